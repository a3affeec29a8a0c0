import io
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitscore as fs
from fitscore import cache
from fitscore.digest import digest

pytestmark = pytest.mark.usefixtures("empty_cache")
KEY = cache.key("test")


def test_arrays_come_back_exactly_under_any_name():
    arrays = {"a[x/y]": np.eye(2), "file": np.array(["é", "<b>"]), "names": np.array(True)}
    cache.save(KEY, arrays)
    loaded = cache.load(KEY)
    assert list(loaded) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)


def test_cached_computes_once():
    calls = []
    for _ in range(2):
        assert cache.cached(KEY, lambda: calls.append(1) or {"x": np.array(3)})["x"] == 3
    assert calls == [1]


def test_different_values_have_different_digests():
    frame = pd.DataFrame({"x": [1, 2]})
    tagged = frame.copy()
    tagged.attrs["centre"] = 1
    long = np.zeros(10_000)
    values = [
        *(1, 1.0, True, "1", b"1", None, [1], (1,), {1}, {1: 1}, 0.0, -0.0, np.float32(1)),
        *(["a", "b"], ["ab"], [["a"], "b"], {"a": 1, "b": 2}, {"b": 2, "a": 1}),
        *(np.zeros(4), np.zeros((2, 2)), np.zeros(4, int), long, long + (np.arange(10_000) == 99)),
        *(np.array(["a"], object), np.array(["b"], object), frame, tagged, frame.x, frame + 1),
        *(frame.set_axis([1, 0]), frame.set_axis(["y"], axis=1), frame.astype("Int64")),
        *(frame.astype(pd.CategoricalDtype(order)) for order in ([1, 2], [2, 1], [1, 2, 3])),
    ]
    assert len({digest(value) for value in values}) == len(values)


def test_memory_layout_does_not_change_a_digest():
    matrix = np.arange(6.0).reshape(2, 3)
    assert digest(matrix) == digest(np.asfortranarray(matrix))


def test_an_unknown_object_is_refused_as_a_key():
    with pytest.raises(fs.FitscoreError, match="object cannot be part of a cache key"):
        cache.key(object())


def test_key_follows_library_versions(monkeypatch):
    before = cache.key(libraries=["pytest"])
    monkeypatch.setattr(pytest, "__version__", "0")
    assert cache.key(libraries=["pytest"]) != before
    monkeypatch.setattr(np, "__version__", "0")
    assert cache.key("test") != KEY


@pytest.mark.slow
def test_key_is_stable_between_processes_and_follows_our_source(tmp_path):
    shutil.copytree(Path(fs.__file__).parent, tmp_path / "fitscore")
    script = (
        "from fitscore import cache, errors; print(cache.key('test'));"
        "print('#', file=open(errors.__file__, 'a'), flush=True); print(cache.key('test'))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    before, after = output.split()
    assert before == KEY != after


def test_any_damage_reads_as_absent(empty_cache):
    cache.save(KEY, {"x": np.arange(5.0)})
    [file] = empty_cache.glob("*/*")
    whole = file.read_bytes()
    for at in range(0, len(whole), 7):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            assert cache.load(KEY) is None
    assert cache.cached(KEY, lambda: {"x": np.array(1)}) == cache.load(KEY) == {"x": 1}


def test_pickles_are_neither_written_nor_read(empty_cache):
    objects = np.array([{}])
    with pytest.raises(ValueError, match="allow_pickle"):
        cache.save(KEY, {"x": objects})
    cache.save(KEY, {"x": 1})
    [file] = empty_cache.glob("*/*")
    buffer = io.BytesIO()
    np.savez(buffer, objects, names=["x"])
    file.write_bytes(cache._checksum(KEY, "result", buffer.getvalue()) + buffer.getvalue())
    assert cache.load(KEY) is None


def test_readers_never_see_a_partial_write(empty_cache):
    def write_then_read(value):
        cache.save(KEY, {"x": np.full(50_000, value)})
        return len(set(cache.load(KEY)["x"][::1000]))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_then_read, range(60))) == {1}
    assert len(list(empty_cache.glob("*/*"))) == 1


def test_an_unwritable_folder_costs_only_the_caching(empty_cache, caplog):
    empty_cache.write_text("a file where the folder should be")
    for _ in range(2):
        assert cache.cached(KEY, lambda: {"x": np.array(1)}) == {"x": 1}
    assert cache.parts(KEY) == []
    assert caplog.text.count("not being cached") == 1


def test_clearing_deletes_only_our_entries(empty_cache, tmp_path):
    cache.save(KEY, {"x": 1})
    cache.save(cache.key("other"), {"x": 1}, part="0-10")
    size = sum(file.stat().st_size for file in empty_cache.glob("*/*"))
    foreign = [
        empty_cache / "thesis.npz",
        empty_cache / "fitscore-notes" / "result.fitscore",
        empty_cache / f"fitscore-{KEY}" / "notes.txt",
        tmp_path / "elsewhere" / "result.fitscore",
    ]
    for file in foreign:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    os.symlink(tmp_path / "elsewhere", empty_cache / f"fitscore-{'0' * 64}")
    assert fs.clear_cache() == size
    assert cache.load(KEY) is None
    assert all(file.read_text() == "mine" for file in foreign)
    assert fs.clear_cache() == 0


def test_the_entries_unused_for_longest_go_first(empty_cache, monkeypatch):
    monkeypatch.setenv("FITSCORE_CACHE_MB", "0.35")
    keys = [cache.key(number) for number in range(4)]
    for age, key in enumerate(keys[:3]):
        cache.save(key, {"x": np.zeros(100_000, np.uint8)})
        os.utime(empty_cache / f"fitscore-{key}", (age, age))
    (empty_cache / "notes.txt").write_text("mine")
    cache.load(keys[0])
    cache.save(keys[3], {"x": np.zeros(100_000, np.uint8)})
    cache.save(KEY, {"x": np.zeros(400_000, np.uint8)})  # Too large to keep at all.
    assert [bool(cache.load(key)) for key in [*keys, KEY]] == [True, False, True, True, False]
    assert (empty_cache / "notes.txt").exists()


def test_many_small_entries_stay_within_the_limit(empty_cache, monkeypatch):
    monkeypatch.setenv("FITSCORE_CACHE_MB", "0.03")
    for number in range(80):
        cache.save(f"{number:064}", {"x": number})
        size = sum(file.stat().st_size for file in empty_cache.glob("*/*"))
        assert size <= 30_000
    assert size > 25_000


@pytest.mark.parametrize("limit", ["2 GB", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(limit, monkeypatch):
    monkeypatch.setenv("FITSCORE_CACHE_MB", limit)
    with pytest.raises(fs.FitscoreError, match="number of megabytes"):
        cache.save(KEY, {"x": 1})


def test_folder_follows_the_environment(empty_cache, monkeypatch):
    assert fs.cache_folder() == empty_cache
    monkeypatch.setenv("FITSCORE_CACHE", "~/results")
    assert fs.cache_folder() == Path.home() / "results"
    monkeypatch.setenv("FITSCORE_CACHE", "")
    assert "fitscore" in fs.cache_folder().parts

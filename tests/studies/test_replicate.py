"""The table, its random streams and its refusals. Clusters are in test_clusters.py."""

import io
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fitscore as fs
from fitscore import cache
from fitscore.studies import dispatch

pytestmark = pytest.mark.usefixtures("empty_cache")
CHECKS = 3  # Two cached replicates, and a repeat of the first new one.


def replicate(*arguments, **options):
    return fs.replicate(*arguments, **{"workers": 0} | options)


def draw(rng, **cell):
    return {"x": rng.normal()}


def loud(rng, n):
    print("computed")
    return {"x": rng.normal(size=n).mean()}


def test_the_table_is_tidy_and_keeps_types_and_values():
    def function(rng, n, prior):
        return {"third": n / 3, "big": 2**62 + n, "flag": np.bool_(n > 1), "odd": -np.inf}

    for _ in range(2):
        table = replicate(function, {"n": np.array([1, 2]), "prior": "<b>"}, 2)
        expected = {
            "n": [1, 1, 2, 2],
            "prior": ["<b>"] * 4,
            "replicate": [0, 1, 0, 1],
            "third": [1 / 3, 1 / 3, 2 / 3, 2 / 3],
            "big": [2**62 + 1] * 2 + [2**62 + 2] * 2,
            "flag": [False, False, True, True],
            "odd": [-np.inf] * 4,
        }
        assert_frame_equal(table, pd.DataFrame(expected), check_exact=True)


def test_cells_may_return_different_results():
    table = replicate(lambda rng, k: pd.Series({f"b{j}": j for j in range(k)}), {"k": [1, 2]}, 1)
    np.testing.assert_array_equal(table[["b0", "b1"]], [[0, np.nan], [0, 1]])


def test_a_grid_may_be_empty_or_hold_any_object():
    assert list(replicate(draw, {}, 3)) == ["replicate", "x"]
    grid = {"summary": [np.mean, max], "values": [np.array([1, 3]), (5, 7)]}
    table = replicate(lambda rng, summary, values: {"x": summary(values)}, grid, 1)
    assert table.x.tolist() == [2, 6, 3, 7]


@pytest.mark.slow
def test_streams_are_independent_across_cells_replicates_and_seeds():
    tables = [replicate(draw, {"n": [1, 2]}, 2000, seed=seed) for seed in (1, 2)]
    x = pd.concat(tables).x.to_numpy()
    assert len(set(x)) == 8000
    np.testing.assert_allclose(np.cov(x.reshape(4, -1)), np.eye(4), atol=0.1)


def test_paired_cells_share_their_streams():
    x = replicate(draw, {"n": [1, 2]}, 5, paired=True).x.to_numpy()
    np.testing.assert_array_equal(x[:5], x[5:])
    assert len(set(x)) == 5


def test_a_replicate_does_not_depend_on_the_rest_of_the_study():
    small = replicate(draw, {"n": [2], "s": [1]}, 20, cache=False)
    large = replicate(draw, {"s": [0.5, 1.0], "n": [3, 2]}, 200, cache=False)
    assert large.query("n == 2 and s == 1").x[:20].tolist() == small.x.tolist()


@pytest.mark.slow
def test_default_seeds_are_fresh_repeatable_and_leave_rng_alone():
    def function(rng, n):
        first, second = (fs.sim_plants(2).h0[0] for _ in range(2))
        inner = fs.replicate(draw, {}, 1, workers=0).x[0]
        return {"first": first, "second": second, "inner": inner, "x": rng.normal()}

    table = replicate(function, {"n": [1, 2]}, 5)
    assert len(np.unique(table[["first", "second", "inner", "x"]])) == 40
    assert table.x.tolist() == replicate(draw, {"n": [1, 2]}, 5).x.tolist()
    assert_frame_equal(replicate(function, {"n": [1]}, 3, cache=False), table[:3])
    assert replicate(function, {"n": [1, 2]}, 5, paired=True)["first"].nunique() == 5


@pytest.mark.parametrize(
    "simulate",
    [
        lambda **seed: fs.sim_plants(**seed).h1.sum(),
        lambda **seed: fs.sim_happiness(70, **seed).query("married == 1").happiness.sum(),
        lambda **seed: fs.sim_train_test(5, 1, 1, 1, workers=0, **seed).test[0],
    ],
)
def test_a_simulator_varies_between_replicates_unless_it_has_a_seed(simulate):
    table = replicate(lambda rng: {"free": simulate(), "fixed": simulate(seed=5)}, {}, 3)
    assert table.free.nunique() == 3
    assert set(table.fixed) == {simulate(seed=5)}


def test_a_replicate_adds_nothing_to_the_cache(empty_cache):
    def function(rng):
        x = rng.normal()
        return cache.cached(cache.key(x), lambda: {"x": np.array(x)})

    replicate(function, {}, 3, cache=False)
    assert not empty_cache.exists()


def test_only_what_is_new_is_computed(capsys):
    # Two cached replicates are recomputed as a check, and the first new one is computed twice.
    steps = [([2], 20, 20 + 1), ([2], 50, 2 + 30 + 1), ([3, 2], 50, 2 + 50 + 1), ([3], 7, 2)]
    for grid, replicates, new in steps:
        table = replicate(loud, {"n": grid}, replicates)
        assert capsys.readouterr().out.count("computed") == new
        assert_frame_equal(table, replicate(loud, {"n": grid}, replicates, cache=False))
        capsys.readouterr()


def test_cache_false_writes_nothing(empty_cache):
    replicate(draw, {}, 3, cache=False)
    assert not empty_cache.exists()


def test_a_truncated_file_is_recomputed_alone(empty_cache, capsys):
    table = replicate(loud, {"n": 2}, 40)
    [file] = empty_cache.glob("*/1-*")
    first, stop = map(int, file.stem.split("-"))
    file.write_bytes(file.read_bytes()[:-20])
    capsys.readouterr()
    assert_frame_equal(replicate(loud, {"n": 2}, 40), table, check_exact=True)
    assert capsys.readouterr().out.count("computed") == stop - first + CHECKS < 40


def test_overlapping_pieces_from_two_runs_join_up(empty_cache, capsys):
    replicate(loud, {"n": 2}, 25)
    first_run = {file: file.read_bytes() for file in empty_cache.glob("*/*")}
    fs.clear_cache()
    table = replicate(loud, {"n": 2}, 40)
    for file, content in first_run.items():
        file.write_bytes(content)
    capsys.readouterr()
    assert_frame_equal(replicate(loud, {"n": 2}, 40), table, check_exact=True)
    assert capsys.readouterr().out.count("computed") == 2


def test_an_unwritable_cache_still_gives_the_table(empty_cache):
    empty_cache.write_text("not a folder")
    assert_frame_equal(replicate(draw, {}, 5), replicate(draw, {}, 5, cache=False))


def test_an_interrupted_run_resumes(monkeypatch, capsys):
    take = dispatch.Backlog.take

    def interrupt_halfway(backlog, threads):
        if backlog.left < 50:
            raise KeyboardInterrupt
        return take(backlog, threads)

    with monkeypatch.context() as patch:
        patch.setattr(dispatch.Backlog, "take", interrupt_halfway)
        with pytest.raises(KeyboardInterrupt):
            replicate(loud, {"n": 2}, 100)
    resumed = replicate(loud, {"n": 2}, 100)
    assert capsys.readouterr().out.count("computed") == 100 + 1 + CHECKS
    assert_frame_equal(resumed, replicate(loud, {"n": 2}, 100, cache=False))


def test_a_failure_names_its_cell_and_replicate():
    x = replicate(draw, {"n": 2}, 30).x
    worst = x.max()

    def fragile(rng, n):
        return {"x": 1 / float(rng.normal() - worst)}

    message = f"Replicate {x.idxmax()} of the cell n=2 failed: ZeroDivisionError"
    for _ in range(2):  # The cache does not hide it.
        with pytest.raises(fs.FitscoreError, match=message) as caught:
            replicate(fragile, {"n": [1, 2]}, 30)
        assert (caught.value.cell, caught.value.replicate) == ({"n": 2}, x.idxmax())
        assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_warnings_are_summed_up_from_the_cache_too():
    def doubtful(rng, n):
        if n == 2:
            warnings.warn("shaky", stacklevel=1)
        return {"x": 1}

    for count in (9, 9, 4):
        message = f"{count} of {2 * count} replicates .* replicate 0 of the cell n=2: .*shaky"
        with pytest.warns(fs.FitscoreWarning, match=message) as caught:
            replicate(doubtful, {"n": [1, 2]}, count)
        assert len(caught) == 1


def test_progress_shows_only_in_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("fitscore.progress._DELAY", 0)
    replicate(draw, {}, 7, cache=False)
    assert capsys.readouterr() == ("", "")
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    replicate(draw, {}, 7, cache=False)
    assert "0/7" in terminal.getvalue()


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (0.5, "must return a dict of numbers"),
        (None, "must return a dict of numbers"),
        ({}, "must return a dict of numbers"),
        ({"x": np.ones(2)}, "'x' must be one number"),
        ({"x": "1"}, "'x' must be one number"),
        ({"x": 1j}, "'x' must be one number"),
        ({"n": 1}, "cannot be called 'n'"),
        ({"replicate": 1}, "cannot be called 'replicate'"),
        ({1: 1}, "cannot be called 1"),
    ],
)
def test_bad_results_are_refused(result, message):
    with pytest.raises(fs.FitscoreError, match=message):
        replicate(lambda rng, n: result, {"n": 1}, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"function": {"x": 1}}, "must be a function"),
        ({"function": lambda n: 0}, "generator first"),
        ({"grid": {"m": [1]}}, r"function\(rng, m=...\)"),
        ({"grid": [1, 2]}, "grid must map"),
        ({"grid": {"n": []}}, "n has no values"),
        ({"grid": {"n": [1, 1.0]}}, "twice"),
        ({"grid": {"replicate": [1]}}, "own column"),
        ({"grid": {"n": range(10**12)}}, "limit is 100,000"),
        ({"replicates": 0}, "replicates must be a whole number"),
        ({"replicates": 10**12}, "Ask for fewer"),
        ({"seed": -1}, "seed must be"),
        ({"workers": -1}, "workers must be"),
        ({"client": 4, "workers": None}, "pass workers"),
        ({"client": "tcp://127.0.0.1:1"}, "not both"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(fs.FitscoreError, match=message):
        replicate(**{"function": loud, "grid": {"n": [1]}, "replicates": 2} | change)


@pytest.mark.parametrize("repeated", [None, (1, "a")])
def test_any_plain_value_listed_twice_is_refused(repeated):
    with pytest.raises(fs.FitscoreError, match="twice"):
        replicate(draw, {"a": [repeated, 3, repeated]}, 1)


def test_a_set_of_mixed_values_has_a_fixed_order():
    assert replicate(draw, {"a": {None, "b", 10, 9}}, 1).a.tolist() == [9, 10, None, "b"]

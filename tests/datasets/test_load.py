"""The data sets against their published summaries, and downloads against a local server."""

import hashlib
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from downloads import load_or_skip

import fitscore as fs
from fitscore import datasets

CONTENT = b'"x";"y"\n1;NA\n2;0.5\n'


@pytest.mark.parametrize(
    ("name", "shape", "column", "mean"),
    [
        # Means as printed by McElreath (2020), and by R's summary(cars).
        ("howell1", (544, 4), "weight", 35.61),
        ("waffle_divorce", (50, 13), "MedianAgeMarriage", 26.05),
        ("cars", (50, 2), "dist", 42.98),
        ("hominins", (7, 3), "mass", 45.5),
        # And by R's summary of each.
        ("mammals", (62, 3), "brain", 283.13),
        ("sleepstudy", (180, 3), "Reaction", 298.51),
        ("cherry_blossoms", (1215, 5), "doy", 104.54),
    ],
)
def test_published_summaries(name, shape, column, mean):
    data = load_or_skip(name)
    assert data.shape == shape
    assert data[column].mean() == pytest.approx(mean, abs=0.005)


@pytest.mark.parametrize(
    ("name", "shape"), [("laffer", (29, 2)), ("foxes", (116, 5)), ("student", (382, 32))]
)
def test_other_downloads_are_whole_and_numeric(name, shape):
    assert load_or_skip(name).select_dtypes("number").dropna().shape == shape


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("galton", (934, 8)),
        ("ames", (2930, 30)),
        ("kidiq", (434, 5)),
        ("earnings", (1816, 15)),
        ("mesquite", (46, 8)),
        ("reedfrogs", (48, 5)),
    ],
)
def test_tables_with_text_have_their_published_size(name, shape):
    assert load_or_skip(name).shape == shape


@pytest.mark.parametrize("name", datasets.SHIPPED)
def test_every_column_can_be_named_in_a_model(name):
    assert all(column.isidentifier() for column in fs.load(name))


def test_each_call_gives_a_fresh_frame():
    cars = fs.load("cars")
    cars.loc[0, "dist"] = -1
    assert fs.load("cars").dist[0] == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [("Howell1", "Did you mean 'howell1'"), ("../x", "cars, hominins"), (["cars"], "no data set")],
)
def test_unknown_name(name, message):
    with pytest.raises(fs.FitscoreError, match=message):
        fs.load(name)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture
def register(monkeypatch, tmp_path):
    """Give a function that adds the data set "toy", served from a port on this machine."""
    monkeypatch.delenv("FITSCORE_DATA", raising=False)
    monkeypatch.setenv("FITSCORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The pauses between attempts.

    def add(port):
        checksum = hashlib.sha256(CONTENT).hexdigest()
        source = datasets.Download(f"http://127.0.0.1:{port}/", "toy.csv", checksum)
        monkeypatch.setitem(datasets.DOWNLOADS, "toy", source)

    return add


@pytest.fixture
def served(register, tmp_path):
    """The file that the local server hands out."""
    path = tmp_path / "served" / "toy.csv"
    path.parent.mkdir()
    path.write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=path.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        register(server.server_port)
        yield path
        server.shutdown()


def test_downloads_once_then_reads_the_cache(served):
    first = fs.load("toy")
    assert first.fillna(-1).to_dict("list") == {"x": [1, 2], "y": [-1, 0.5]}
    served.unlink()
    assert fs.load("toy").equals(first)


def test_damaged_cache_is_fetched_again(served, tmp_path):
    first = fs.load("toy")
    (tmp_path / "cache" / "data" / "toy.csv").write_text("x;y\n9;9\n")
    assert fs.load("toy").equals(first)


def test_altered_download_is_refused_and_not_kept(served, tmp_path):
    served.write_bytes(CONTENT + b"3;1\n")
    with pytest.raises(datasets.DownloadError, match="SHA256"):
        fs.load("toy")
    assert not list((tmp_path / "cache" / "data").iterdir())


def test_silent_host_times_out_with_the_cure(register, monkeypatch):
    monkeypatch.setattr(datasets, "TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        register(silent.getsockname()[1])
        with pytest.raises(datasets.DownloadError, match=r"FITSCORE_DATA.*timed out"):
            fs.load("toy")


@pytest.mark.parametrize("faults", [("503", "stall"), ("cut short", "hang up", "error page")])
@pytest.mark.slow
def test_a_host_that_fails_and_then_answers_is_tried_again(faults, register, monkeypatch):
    left, done = list(faults), threading.Event()

    class Unsteady(QuietHandler):
        def do_GET(self):
            fault = left.pop(0) if left else None
            if fault == "stall":
                done.wait()
            elif fault == "503":
                self.send_error(503)
            elif fault != "hang up":
                body = b"<html>Busy</html>" if fault == "error page" else CONTENT
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body[:5] if fault == "cut short" else body)

    monkeypatch.setattr(datasets, "TIMEOUT_SECONDS", 0.5)
    with ThreadingHTTPServer(("127.0.0.1", 0), Unsteady) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        register(server.server_port)
        try:
            assert fs.load("toy").x.tolist() == [1, 2]
        finally:
            done.set()
            server.shutdown()
    assert not left


def test_data_folder_comes_first_and_is_never_written(served, tmp_path, monkeypatch):
    monkeypatch.setenv("FITSCORE_DATA", str(served.parent))
    assert len(fs.load("toy")) == 2
    assert not (tmp_path / "cache").exists()

    served.write_bytes(b"edited")
    with pytest.raises(fs.FitscoreError, match="not the published file"):
        fs.load("toy")
    assert served.read_bytes() == b"edited"


def test_file_missing_from_data_folder_goes_to_the_cache(served, tmp_path, monkeypatch):
    monkeypatch.setenv("FITSCORE_DATA", str(tmp_path / "empty"))
    assert len(fs.load("toy")) == 2
    assert not (tmp_path / "empty").exists()


@pytest.mark.parametrize(
    ("ci", "outcome"), [("", pytest.skip.Exception), ("1", pytest.fail.Exception)]
)
def test_unavailable_data_skips_except_in_ci(served, monkeypatch, ci, outcome):
    served.unlink()
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match="404"):
        load_or_skip("toy")

"""Real processes: the cluster we start, the user's own, scripts and notebooks."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import distributed
import nbclient
import nbformat
import psutil
import pytest
from pandas.testing import assert_frame_equal

import fitscore as fs

pytestmark = [pytest.mark.usefixtures("empty_cache"), pytest.mark.slow]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
SCRIPT = """
import sys, time
import fitscore as fs

def slow(rng, pause):
    print("computed")
    time.sleep(pause)
    return {"x": rng.normal()}
"""


def slow(rng, pause):
    time.sleep(pause)
    return {"x": rng.normal()}


def serial(replicates, pause):
    return fs.replicate(lambda rng, pause: slow(rng, 0), pause, replicates, workers=0, cache=False)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def listening(*processes):
    sockets = [each for process in processes for each in process.net_connections()]
    return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_the_default_cluster_stays_on_loopback_and_leaves_nothing(empty_cache, capfd):
    me, grid = psutil.Process(), {"pause": [0, 0.02]}
    children, ports, environment = set(me.children()), listening(me), dict(os.environ)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(fs.replicate, slow, grid, 40)
        wait_until(lambda: empty_cache.exists() or running.done())
        hosts = {address.ip for address in listening(me, *set(me.children()) - children) - ports}
        assert_frame_equal(running.result(), serial(40, grid), check_exact=True)
    assert hosts == {"127.0.0.1"}
    assert (set(me.children()), listening(me), dict(os.environ)) == (children, ports, environment)
    assert capfd.readouterr() == ("", "")


def test_the_study_is_identical_on_any_number_of_workers():
    first, second = (
        fs.sim_train_test([7, 100], 3, 1, 30, "psis", cache=False, workers=count)
        for count in (0, 3)
    )
    assert_frame_equal(first, second, check_exact=True)


def test_an_error_on_a_worker_brings_its_traceback():
    def fragile(rng, n):
        return {"x": 1 // n}

    children = set(psutil.Process().children())
    with pytest.raises(fs.FitscoreError, match=r"Replicate \d of the cell n=0 failed") as caught:
        fs.replicate(fragile, {"n": [1, 0]}, 3, workers=1)
    assert "in fragile" in caught.value.__notes__[0]
    assert set(psutil.Process().children()) == children


def test_a_replicate_that_kills_its_worker_is_reported():
    with pytest.raises(fs.FitscoreError, match=r"Replicate 0 of the cell code=3 failed: .* died"):
        fs.replicate(lambda rng, code: os._exit(code), {"code": 3}, 1)


def test_what_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with pytest.raises(fs.FitscoreError, match=r"cannot be sent .*lock.*workers=0"):
        fs.replicate(lambda rng: {"x": lock.locked()}, {}, 1, cache=False)


def test_the_current_or_given_client_is_used_and_left_open():
    def where(rng):
        return {"process": os.getpid(), "x": rng.normal()}

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.Client(processes=False, threads_per_worker=3, **settings) as client:
        for given in (None, client, client.cluster):
            table = fs.replicate(where, {}, 50, client=given, cache=False)
            assert_frame_equal(table, fs.replicate(where, {}, 50, workers=0, cache=False))
        assert client.submit(abs, -1).result() == 1
    with pytest.raises(fs.FitscoreError, match="closed"):
        fs.replicate(where, {}, 1, client=client)


def test_an_adaptive_cluster_grows_and_gives_the_same_table():
    def where(rng):
        time.sleep(0.05)
        return {"worker": int(distributed.get_worker().name), "x": rng.normal()}

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    settings |= {"n_workers": 1, "threads_per_worker": 1, "processes": False}
    with distributed.LocalCluster(**settings) as cluster:
        cluster.adapt(minimum=1, maximum=4, interval="100ms")
        # That is 20 s of work, and Dask asks for a worker for every 5 s.
        table = fs.replicate(where, {}, 400, client=cluster, cache=False)
    assert table.worker.nunique() >= 3
    assert table.x.tolist() == fs.replicate(lambda rng: slow(rng, 0), {}, 400, workers=0).x.tolist()


def test_a_cached_study_is_rechecked_on_the_cluster_that_is_given(monkeypatch):
    def function(rng):
        distributed.get_worker()  # It raises anywhere else.
        return {"x": rng.normal(float(os.environ["MEAN"]), 1e-9)}

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.Client(processes=False, **settings):
        for mean in (1, 1, 2):
            monkeypatch.setenv("MEAN", str(mean))
            assert fs.replicate(function, {}, 5).x.tolist() == pytest.approx([mean] * 5)


def test_an_address_without_a_scheduler_is_refused():
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": 0.2}):
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(fs.FitscoreError, match="No Dask scheduler answers"):
            fs.replicate(slow, {"pause": 0}, 1, client=f"127.0.0.1:{unused.getsockname()[1]}")


@contextlib.contextmanager
def dask_command(folder, *arguments):
    command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
    command += ["--scheduler-file", folder / "scheduler.json"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_losing_a_worker_of_a_real_cluster_changes_nothing(tmp_path, empty_cache):
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
    grid = {"pause": [0.02]}
    with (
        ThreadPoolExecutor(1) as thread,
        dask_command(tmp_path, "scheduler", "--port", "0"),
        dask_command(tmp_path, *worker) as doomed,
        dask_command(tmp_path, *worker),
        distributed.Client(
            scheduler_file=str(tmp_path / "scheduler.json"), set_as_default=False
        ) as observer,
    ):
        observer.wait_for_workers(2, timeout=60)
        running = thread.submit(fs.replicate, slow, grid, 100, client=observer.scheduler.address)
        wait_until(lambda: len(list(empty_cache.glob("*/*"))) >= 4 or running.done())
        assert not running.done()
        doomed.kill()
        assert_frame_equal(running.result(60), serial(100, grid), check_exact=True)
        assert len(observer.nthreads()) == 1


def test_a_script_needs_no_guard_and_a_cached_call_no_dask(tmp_path):
    script = tmp_path / "study.py"
    script.write_text(
        SCRIPT + "for count in 2, 3: fs.replicate(slow, {'pause': 0}, count)\n"
        "print(bool({'dask', 'distributed'} & set(sys.modules)))"
    )
    # A call checks two cached replicates, and computes its first new one twice.
    for computed, uses_dask in [(2 + 1 + 2 + 1 + 1, "True"), (2 + 2, "False")]:
        run = subprocess.run(
            [sys.executable, "-W", "error", script], capture_output=True, text=True
        )
        assert run.stderr == ""
        assert (run.stdout.count("computed"), run.stdout.split()[-1]) == (computed, uses_dask)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_script_leaves_no_workers_and_resumes(how, tmp_path, empty_cache):
    script = tmp_path / "study.py"
    script.write_text(SCRIPT + "print(fs.replicate(slow, {'pause': 0.02}, 50).x.tolist())")
    command = [sys.executable, script]
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        wait_until(lambda: len(list(empty_cache.glob("*/*.fitscore"))) >= 2)
        workers = psutil.Process(process.pid).children()
        process.send_signal(how)
    assert workers
    wait_until(lambda: all(map(has_ended, workers)))
    output = subprocess.check_output(command, text=True)
    assert 3 < output.count("computed") < 50 + 3  # Three are checks.
    assert json.loads(output.splitlines()[-1]) == serial(50, {"pause": 0.02}).x.tolist()


def test_a_rendered_notebook_is_quiet_and_cached_across_kernels():
    cells = [
        "import sys, numpy as np, fitscore as fs\nNAMES = {'a', 'b', 'c'}",
        "class Noise:\n  def draw(self, rng): return rng.normal(size=len(NAMES))",
        "def f(rng): return {'x': np.mean(Noise().draw(rng))}",
        "for count in 2, 3: table = fs.replicate(f, {}, count)",
        "print(table.x.tolist(), 'distributed' in sys.modules)",
    ]
    printed = []
    for padding in ([], ["pass"]):
        notebook = nbformat.v4.new_notebook(
            cells=[*map(nbformat.v4.new_code_cell, padding + cells)]
        )
        nbclient.execute(notebook)
        [output] = [output for cell in notebook.cells for output in cell.outputs]
        printed.append(output.text)
    assert printed[0].endswith("True\n")
    assert printed[1] == printed[0].replace("True", "False")


def test_a_local_cluster_follows_the_setting_of_dask():
    def where(rng):
        time.sleep(0.02)
        return {"process": os.getpid()}

    with dask.config.set(num_workers=1):
        [process] = fs.replicate(where, {}, 100, cache=False).process.unique()
    assert process != os.getpid()

"""Find or start the Dask cluster that a study runs on."""

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from fitscore.errors import FitscoreError, require

_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",  # Apple's Accelerate, which threadpoolctl cannot limit.
    # Keep freed memory. Handing it back to the system after every array, as Dask's own workers
    # are told to, makes NumPy several times slower.
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_TOP_PAD_": str(2**26),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "PYTHONHASHSEED": "1",  # Sets of strings then have the same order on every worker.
    "PYTHONUNBUFFERED": "1",
}
_SCHEDULER_SETTINGS: dict[str, object] = {
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.worker-ttl": None,  # A long call into C is not a dead worker.
    "distributed.scheduler.allowed-failures": 2,
    "distributed.worker.profile.enabled": False,
}
_RESTARTS_PER_WORKER = 10


@dataclass(frozen=True)
class Pool:
    """A cluster's executor, and a check-up that returns how many threads the cluster has."""

    executor: Executor
    check: Callable[[], int]
    target_seconds: float  # An adaptive cluster wants a thread for each such span of queued work.

    def seconds_to_grow(self, threads: int) -> float:
        """Return how much work to queue for an adaptive cluster to more than double."""
        return self.target_seconds * (2 * threads + 6)


@contextlib.contextmanager
def open_pool(client: Any, workers: int | None, most_useful: int) -> Iterator[Pool]:
    """Use the given client, or else start a cluster. Close only what was opened."""
    dask = require("dask", "dask")
    with contextlib.ExitStack() as stack:
        processes = None
        if client is None:
            cores = require("dask.system", "dask").CPU_COUNT
            count = workers or dask.config.get("num_workers", None) or cores
            processes = stack.enter_context(contextlib.closing(_Processes()))
            processes.launch(min(count, most_useful))  # They load while the scheduler starts.
            client = _start_scheduler(stack, processes)
        elif not hasattr(client, "get_executor"):
            client = _connect(stack, client)
        if client.status != "running" or client.asynchronous:
            raise FitscoreError(
                "This Dask client is closed or asynchronous. Pass an ordinary open Client, or "
                "leave client out to use this machine."
            )
        # Every chunk carries the function's data, and the chunks are sized to allow for it.
        stack.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})
        )
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)
        if processes:
            yield Pool(executor, processes.revive, target_seconds=0)
        else:
            target = dask.config.get("distributed.adaptive.target-duration")
            yield Pool(executor, lambda: _threads(client), dask.utils.parse_timedelta(target))


def _threads(client: Any) -> int:
    return int(sum(client.nthreads().values()))


def current_client() -> Any:
    """Return the Dask client that the user has open, if there is one."""
    # Nobody can have made a client without importing the library.
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None


def _connect(stack: contextlib.ExitStack, address: Any) -> Any:
    try:
        client = require("distributed", "dask").Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FitscoreError(
            f"No Dask scheduler answers at {address!r}: {error}. Give the address that "
            "`dask scheduler` printed, such as 'tcp://127.0.0.1:8786'."
        ) from error
    stack.callback(client.close)
    return client


def _start_scheduler(stack: contextlib.ExitStack, processes: "_Processes") -> Any:
    distributed = require("distributed", "dask")
    log = logging.getLogger("distributed")
    stack.callback(log.setLevel, log.level)
    log.setLevel(logging.CRITICAL)  # `silence_logs` quiets only Dask's own handler, not the user's.
    with require("dask", "dask").config.set(_SCHEDULER_SETTINGS):
        cluster = distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # The default is every interface, whatever the host.
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
    stack.callback(cluster.close)
    stack.callback(processes.close)  # Or the scheduler would wait for busy workers.
    processes.join(cluster.scheduler_address)
    return _connect(stack, cluster)


class _Processes:
    """Worker processes, each a fresh Python.

    Dask's own way of starting them runs the caller's script again, which fails unless it has a
    ``__main__`` guard, and leaves the workers' environment variables set in the caller.
    """

    def __init__(self) -> None:
        self._running: list[subprocess.Popen[bytes]] = []
        self._scratch = tempfile.TemporaryDirectory(prefix="fitscore-", ignore_cleanup_errors=True)
        self._address = ""
        self._restarts = 0

    def launch(self, count: int) -> None:
        path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
        for _ in range(count):
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "fitscore.studies.worker", str(os.getpid())],
                stdin=subprocess.PIPE,
                bufsize=0,
                env=os.environ | _WORKER_ENVIRONMENT | {"PYTHONPATH": path},
                start_new_session=True,  # Ctrl-C is for the caller, who then stops them.
            )
            self._running.append(process)

    def join(self, address: str) -> None:
        self._address = address
        for process in self._running:
            self._direct(process)

    def revive(self) -> int:
        """Replace any worker that has died, and return how many there are."""
        for process in [process for process in self._running if process.poll() is not None]:
            process.communicate()
            self._restarts += 1
            if self._restarts > _RESTARTS_PER_WORKER * len(self._running):
                raise FitscoreError(
                    f"Workers keep dying (exit code {process.returncode}), perhaps for lack of "
                    "memory. Try fewer with workers=1, or run in this process with workers=0."
                )
            self._running.remove(process)
            self.launch(1)
            self._direct(self._running[-1])
        return len(self._running)

    def close(self) -> None:
        for process in self._running:
            process.kill()
        while self._running:
            self._running.pop().communicate()
        self._scratch.cleanup()

    def _direct(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # It has died, which `revive` will see.
            process.stdin.write(os.fsencode(f"{self._address}\n{self._scratch.name}\n"))

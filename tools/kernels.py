"""Jupyter kernels that start at once, as forks of a process that has imported the libraries.

Importing them and tearing them down again takes longer than most pages' own code. Each page still
gets a process of its own, so nothing that one page does can reach another.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

PRELOADED = (
    *("ipykernel.kernelapp", "matplotlib.pyplot", "scipy.stats", "fitscore.plots"),
    *("formulaic", "distributed", "pymc", "nutpie"),
)

# What Jupyter starts in place of a kernel. It lasts as long as its fork, whose errors it passes on.
STAND_IN = """
import json, os, signal, socket, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
server = socket.socket(socket.AF_UNIX)
server.connect(sys.argv[1])
server.sendall(json.dumps([sys.argv[2], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
sys.stderr.buffer.write(server.makefile("rb").read())
"""


@contextlib.contextmanager
def forked_kernels(environment: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yield the environment under which Quarto gets such kernels. Only Linux forks safely."""
    if sys.platform != "linux":
        yield environment
        return
    environment = environment | {
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",  # As a kernel would set it.
        "JE_ARROW_MALLOC_CONF": "background_thread:false",  # A fork keeps no threads.
    }
    with tempfile.TemporaryDirectory() as folder:
        address, spec = f"{folder}/socket", Path(folder, "kernels/python3/kernel.json")
        command = [sys.executable, "-S", "-c", STAND_IN, address, "{connection_file}"]
        spec.parent.mkdir(parents=True)
        spec.write_text(
            json.dumps({"argv": command, "display_name": "Python 3", "language": "python"})
        )
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            server = subprocess.Popen(
                [sys.executable, "-P", __file__],
                stdin=listener.fileno(),
                stdout=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
            )
        with server:
            try:
                yield environment | {"JUPYTER_PATH": folder}
            finally:
                os.killpg(server.pid, signal.SIGKILL)


def serve(listener: socket.socket) -> None:
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()
    gc.set_threshold(100_000)  # Compiling and drawing make many objects, and few are garbage.
    while True:
        connection, _ = listener.accept()
        if not os.fork():
            return become_kernel(connection)
        connection.close()


def become_kernel(connection: socket.socket) -> None:
    from ipykernel.kernelapp import IPKernelApp

    connection_file, folder, environment = json.loads(connection.makefile("rb").readline())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(connection.fileno(), 2)
    os.chdir(folder)
    os.environ.update(environment)
    importlib.reload(sys.modules["plotnine.options"])  # It reads Quarto's figure size.
    IPKernelApp.launch_instance(["-f", connection_file])
    os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=os.dup(0)))

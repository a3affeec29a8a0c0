"""Execute the pages whose output is out of date, several at a time.

Quarto executes pages one by one, and again only when their own text changes. So the stale pages
are rendered here in small throwaway books, and their output moved into the book's _freeze/, where
Quarto finds it.
"""

import hashlib
import math
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from pathlib import Path

import yaml

from fitscore.datasets import DownloadError, load
from tools.frozen import RESULT, Frozen, drop_random_ids
from tools.pages import QUARTO, Page, settings

# Everything besides its own text that a page's output depends on.
INPUTS = (
    "src/**/*.py",
    "src/fitscore/data/*",
    "data/README.md",
    "published/*.py",
    "tools/api_*.py",
    "tools/published_table.py",
    "environment.yml",
    "pyproject.toml",
)
MOST_WORKERS, MOST_IN_A_BATCH = 4, 6
# Only the execution is wanted, so Quarto is given no text to typeset.
_BLANK = "function Pandoc(page) return pandoc.Pandoc({}, page.meta) end"


def execute_stale(
    pages: list[Page],
    environment: dict[str, str] | None = None,
    ready: Callable[[Page], None] = lambda _: None,
) -> list[str]:
    """Bring every page up to date, tell `ready` of each that is, and return what went wrong."""
    stale = [page for page in pages if page.freezes and not is_current(page)]
    offline = [page for page in stale if not all(map(can_load, page.downloads))]
    problems = list(_keep_tracked_output(offline))
    queue = [page for page in stale if page not in offline]
    for page in set(pages) - set(stale if problems else queue):
        ready(page)

    def run(batch: list[Page]) -> list[str]:
        errors = execute(batch, environment)
        for page in () if errors else batch:
            ready(page)
        return errors

    workers = min(os.process_cpu_count() or 1, MOST_WORKERS)
    with ThreadPoolExecutor(workers) as pool:
        return [*problems, *chain.from_iterable(pool.map(run, _batches(queue, workers)))]


def _batches(queue: list[Page], workers: int) -> Iterator[list[Page]]:
    """Let a few pages share each start of Quarto, and fewer towards the end."""
    while queue:
        size = min(math.ceil(len(queue) / (workers + 1)), MOST_IN_A_BATCH)
        yield queue[:size]
        queue = queue[size:]


def is_current(page: Page) -> bool:
    stamp = _stamp_file(page)
    return stamp.exists() and Frozen.read(page) is not None and stamp.read_text() == _stamp(page)


def mark_current(page: Page) -> None:
    _stamp_file(page).write_text(_stamp(page))


def _stamp_file(page: Page) -> Path:
    return page.freeze.with_suffix(".stamp")


def _stamp(page: Page) -> str:
    """Digest a page's inputs, and its output too, since a `git pull` can replace that."""
    digest = hashlib.sha256(_project_settings([page]).encode())
    inputs = sorted(path for pattern in INPUTS for path in page.root.glob(pattern))
    for path in (*inputs, page.source, page.freeze / RESULT):
        digest.update(str(path.relative_to(page.root)).encode() + path.read_bytes())
    return digest.hexdigest()


@cache
def can_load(name: str) -> bool:
    try:
        load(name)
    except DownloadError:
        return False
    return True


def _keep_tracked_output(pages: list[Page]) -> Iterator[str]:
    for page in pages:
        missing = ", ".join(name for name in page.downloads if not can_load(name))
        if (frozen := Frozen.read(page)) and frozen.matches(page):
            print(f"{page.path} keeps its tracked output: could not download {missing}.")
        else:
            yield (
                f"{page.path} has changed and needs {missing}, which could not be downloaded. "
                "Connect to the internet, or set FITSCORE_DATA to a folder that holds the data."
            )


def execute(pages: list[Page], environment: dict[str, str] | None, retries: int = 2) -> list[str]:
    """Execute some pages into _freeze/, and return Quarto's account of any that fails."""
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        copies = [Page(page.path, root) for page in pages]
        for page, copy in zip(pages, copies, strict=True):
            copy.source.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(page.source, copy.source)
        (root / "index.qmd").touch()
        (root / "blank.lua").write_text(_BLANK)
        (root / "_quarto.yml").write_text(_project_settings(pages))
        result = subprocess.run(
            [QUARTO, "render", "--no-execute-daemon"],
            cwd=root,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        for page, copy in zip(pages, copies, strict=True) if not result.returncode else ():
            drop_random_ids(copy.freeze / RESULT)
            shutil.rmtree(page.freeze, ignore_errors=True)
            shutil.copytree(copy.freeze, page.freeze)
            mark_current(page)
    if not result.returncode:
        names = ", ".join(str(page.path) for page in pages)
        print(f"Executed {names} in {time.perf_counter() - started:.0f} s", flush=True)
        return []
    if len(pages) > 1:
        return [error for page in pages for error in execute([page], environment)]
    # Jupyter picks free ports before its kernel binds them, and another may get there first.
    if retries and "Address already in use" in result.stderr:
        return execute(pages, environment, retries - 1)
    return [f"{pages[0].path} failed:\n{result.stderr}"]


def _project_settings(pages: list[Page]) -> str:
    """Return the part of _quarto.yml that affects execution, with the cheapest HTML around it."""
    book = settings(pages[0].root)
    figures = {key: value for key, value in book["format"]["html"].items() if key.startswith("fig")}
    chapters = dict.fromkeys(["index.qmd", *(page.path.as_posix() for page in pages)])
    chosen = {
        "project": {"type": "book"},  # Elsewhere, Quarto moves a heading into the front matter.
        "book": {"chapters": list(chapters), "search": False},
        "execute": book["execute"],
        "format": {"html": {"minimal": True, **figures}},
        "filters": [{"at": "pre-ast", "path": "blank.lua"}],
    }
    return str(yaml.safe_dump(chosen))

"""Build the site in _book/, with no stale page."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.execute import can_load, execute_stale
from tools.frozen import Frozen, tracking_problems
from tools.kernels import forked_kernels
from tools.pacing import Pacing
from tools.pages import QUARTO, ROOT, Page, book_pages


def build(pages: list[Page], environment: dict[str, str]) -> list[str]:
    """Execute the stale pages and assemble the site, side by side. Return Quarto's warnings."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as beside:
        pacing = Pacing(pages, Path(folder))
        warnings = beside.submit(render, pacing, environment)
        try:
            if errors := execute_stale(pages, environment, pacing.ready):
                sys.exit("\n\n".join(errors))
        except BaseException:
            pacing.give_up()
            raise
        return warnings.result()


def render(pacing: Pacing, environment: dict[str, str]) -> list[str]:
    if not pacing.may_start():
        return []
    warnings = []
    with subprocess.Popen(
        [QUARTO, "render", *pacing.options],
        cwd=ROOT,
        env=environment | pacing.environment,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    ) as quarto:
        for line in quarto.stderr or ():
            print(line, end="", flush=True)
            # Quarto only logs an unresolved reference, a missing citation or a dead link.
            if ("WARN" in line or "(W)" in line) and "[IPKernelApp]" not in line:
                warnings.append(line.strip())
    if quarto.returncode:
        sys.exit(quarto.returncode)
    return warnings


def cell_warnings(pages: list[Page]) -> Iterator[str]:
    for page in pages:
        if frozen := Frozen.read(page):
            yield from (f"{page.path}: {problem}" for problem in frozen.stderr_problems())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--strict",
        action="store_true",
        help="fail on a warning, a data set out of reach, or tracked output that is out of date",
    )
    strict = parser.parse_args().strict
    pages = book_pages()
    # Every core has a page already. Idle BLAS threads spin, and each worker is slow to start.
    own = {"OPENBLAS_NUM_THREADS": "1", "DASK_NUM_WORKERS": "1", "PYTHONPATH": str(ROOT)}
    # conda-forge's Quarto looks for its HTML parser in the wrong place, and takes a slower one.
    if "DENO_DOM_PLUGIN" in os.environ:
        own["QUARTO_DENO_DOM"] = os.environ["DENO_DOM_PLUGIN"]
    with forked_kernels(os.environ | own) as environment:
        problems = [*build(pages, environment), *cell_warnings(pages)]
    if strict:
        downloads = sorted({name for page in pages for name in page.downloads})
        problems += [f"Could not download {name}." for name in downloads if not can_load(name)]
        problems += tracking_problems(pages, ROOT)
    for problem in problems:
        print(problem, file=sys.stderr)
    sys.exit(1 if strict and problems else 0)


if __name__ == "__main__":
    main()

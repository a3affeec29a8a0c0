"""One analysis, step by step, as a script, in a Jupyter kernel and as a Quarto page.

Each runs in a fresh process with an empty cache. A step's time includes showing its result:
as text or a PNG file in a script, and by Jupyter's rich display in the others.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Row
from jupyter_client.manager import run_kernel

SET_UP = """
import json, os, time
os.environ["FITSCORE_CACHE"] = os.path.abspath("cache")
import pandas as pd, polars as pl, statsmodels.api as sm
table = {table}
polars_table = pl.from_pandas(table)
times = []
import fitscore as fs
from fitscore import plots
terms, groups, family = {terms!r}, {groups!r}, {family!r}
"""
STEPS = {
    "`fit` and `precis`, formula and pandas": (
        "fit = fs.fit(fs.Formula(terms + groups, family=family), table)\nfs.precis(fit)"
    ),
    "the same, text and Polars": "fs.precis(fs.fit(str(fit.model), polars_table))",
    "`predict`": "fs.predict(fit, table)",
    "a second fit and `compare`": (
        "plain = fs.fit(fs.Formula(terms, family=family), table)\n"
        "fs.compare({'groups': fit, 'plain': plain})"
    ),
    "10-fold `cv`": "fs.cv(fit, folds=10)",
    "`select`": "fs.select(plain)",
    "`plots.calibration`": "plots.calibration(fit)",
    "`save` and `load`": "fit.save('saved.fit')\nfs.Fit.load('saved.fit')",
}
FAIR = "sm.datasets.fair.load_pandas().data.assign(affair=lambda d: d.affairs > 0)"
AFFAIRS = "affair ~ rate_marriage + age + yrs_married + children + religious + educ"
TABLES = {
    "220 firm-years": (
        "sm.datasets.grunfeld.load_pandas().data",
        "log(invest) ~ log(value) + log(capital) + year",
        " + (1 | firm)",
        "normal",
    ),
    "6,366 yes-or-no answers": (FAIR, AFFAIRS, " + (1 | occupation)", "bernoulli"),
    "63,660, resampled": (
        f"{FAIR}.sample(frac=10, replace=True, random_state=1, ignore_index=True)",
        AFFAIRS,
        " + (1 | occupation)",
        "bernoulli",
    ),
}


def as_script(cells: list[str], folder: str) -> None:
    lines = []
    for cell in cells:
        *first, last = cell.splitlines()
        if cell in STEPS.values():
            last = f"{last}.save('figure.png', verbose=False)" if "plots." in last else last
            last = f"print({last})"
        lines += [*first, last]
    subprocess.run(
        [sys.executable, "-c", "\n".join(lines)], cwd=folder, check=True, stdout=subprocess.DEVNULL
    )


def in_notebook(cells: list[str], folder: str) -> None:
    with run_kernel(cwd=folder, stderr=subprocess.DEVNULL) as kernel:
        for cell in cells:
            # With standard input allowed, as in JupyterLab, progress bars are drawn.
            reply = kernel.execute_interactive(cell, allow_stdin=True, output_hook=lambda _: None)
            if reply["content"]["status"] != "ok":
                raise RuntimeError(reply["content"]["evalue"])


def as_page(cells: list[str], folder: str) -> None:
    Path(folder, "page.qmd").write_text(
        "\n".join(f"```{{python}}\n{cell}\n```\n" for cell in cells)
    )
    command = [shutil.which("quarto") or "quarto", "render", "page.qmd", "--no-execute-daemon"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def step_times(run: Callable[[list[str], str], None], set_up: str) -> list[float]:
    cells = [set_up]
    for step in STEPS.values():
        cells += ["start = time.perf_counter()", step, "times.append(time.perf_counter() - start)"]
    with tempfile.TemporaryDirectory() as folder:
        run([*cells, "with open('times.json', 'w') as file: json.dump(times, file)"], folder)
        return json.loads(Path(folder, "times.json").read_text())


def rows() -> Iterator[Row]:
    for name, (table, terms, groups, family) in TABLES.items():
        set_up = SET_UP.format(table=table, terms=terms, groups=groups, family=family)
        times = [step_times(run, set_up) for run in (as_script, in_notebook, as_page)]
        for step, script, notebook, page in zip(STEPS, *times, strict=True):
            for place, seconds in {"notebook": notebook, "page": page}.items():
                yield Row(f"{name}: {step}, in a {place}", seconds, "a script", script, goal=None)

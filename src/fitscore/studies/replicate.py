"""Run the user's own simulation many times, for every combination of its settings."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitscore.arrays import default_seeds, resolve_seed
from fitscore.digest import Digester
from fitscore.errors import FitscoreError, check_count
from fitscore.studies.cells import cells_of, labels
from fitscore.studies.chunk import Cell
from fitscore.studies.study import run_study

type Simulation = Callable[..., Mapping[str, Any]]

# Default seeds come from a child of the replicate's stream that `rng.spawn` will never reach.
_LAST_CHILD = 2**32 - 1


def replicate(
    function: Simulation,
    grid: Mapping[str, Any],
    replicates: int,
    client: Any = None,
    cache: bool = True,
    *,
    seed: int | None = None,
    paired: bool = False,
    workers: int | None = None,
) -> pd.DataFrame:
    """Run a simulation many times in every cell of a grid, in parallel, and cache the results.

    Each replicate has its own random stream, fixed by the seed, the cell's values and the
    replicate's number. So the table is the same on any number of workers, and asking for more
    replicates or more cells computes only the new ones. An interrupted run resumes.

    Parameters
    ----------
    function
        Called as ``function(rng, **cell)``, and returns a dict of numbers. It should take all
        its randomness from `rng`, a NumPy generator. A call such as `sim` or `prior` that is
        given no seed takes a fresh one from the replicate. The function runs on a copy of the
        values that it uses, so what it assigns or appends is not seen outside.
    grid
        Maps the function's other arguments to lists of values. Every combination is a cell.
    replicates
        How many times to run each cell.
    client
        A Dask ``Client``, a cluster, or a scheduler's address. By default, the current client if
        there is one, and otherwise a cluster on this machine that lasts only for the call.
    cache
        Whether to keep and reuse results. They are recomputed after any change to the function
        or to the values, functions and libraries that it uses. To notice other changes, as to a
        file that it reads, a few replicates are recomputed and compared before the rest are
        reused. If a replicate does not repeat, nothing is cached and a warning says so.
    seed
        Change it for an independent study.
    paired
        Give a replicate the same stream in every cell. Cells then see the same simulated data,
        which sharpens the differences between them. Cells that differ only in an object with no
        name, such as a lambda or a SciPy distribution, are always paired.
    workers
        How many processes to start on this machine; by default, Dask's ``num_workers`` setting or
        one per core. With 0 the study runs in this process, where a debugger can reach it.

    Returns
    -------
    DataFrame
        A row per cell and replicate: the grid's columns, `replicate` (from 0), and the results.
        A result that only some replicates return is NaN for the others.

    Raises
    ------
    FitscoreError
        If a replicate raises. The message, and the attributes `cell` and `replicate`, say
        which. The warnings of all replicates are summed up in one `FitscoreWarning`.

    Examples
    --------
    The standard error of a mean halves when the sample is four times as large:

    >>> def sample_mean(rng, n):
    ...     return {"mean": rng.normal(size=n).mean()}
    >>> study = replicate(sample_mean, {"n": [25, 100]}, replicates=500)
    >>> study.groupby("n")["mean"].std().round(1).tolist()
    [0.2, 0.1]
    """
    replicates = check_count("replicates", replicates)
    cells = cells_of(grid, replicates)
    _check_signature(function, cells[0])
    compute = _OneByOne(function, resolve_seed(seed), bool(paired))
    rows = run_study(compute, cells, replicates, client, cache, workers)
    records = json.loads(b"[%b]" % b",".join(row for cell in rows for row in cell.tolist()))
    return pd.concat([labels(cells, replicates), pd.DataFrame(records)], axis=1)


@dataclass(frozen=True)
class _OneByOne:
    """Calls the function. Results are kept as JSON, which keeps each number's value and type."""

    function: Simulation
    seed: int
    paired: bool

    def __call__(self, cell: Cell, replicates: range) -> Iterator[NDArray[np.bytes_]]:
        name = _StreamNames().digest({} if self.paired else dict(sorted(cell.items())))
        entropy = [int(name, 16), self.seed]
        for number in replicates:
            rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(number,)))
            with default_seeds(np.random.SeedSequence(entropy, spawn_key=(number, _LAST_CHILD))):
                result = self.function(rng, **cell)
            yield np.array([json.dumps(_numbers(result, cell)).encode()])


class _StreamNames(Digester):
    """Names a cell's stream after its values: not its place in the grid, nor any code."""

    def digest(self, value: object) -> str:
        if isinstance(value, float) and value.is_integer():
            value = int(value)  # So that 1 and 1.0 are the same cell.
        return super().digest(value)

    def describe(self, value: object) -> object:
        return str(getattr(value, "text", None) or getattr(value, "__name__", ""))


def _check_signature(function: Simulation, cell: Cell) -> None:
    if not callable(function):
        raise FitscoreError(
            f"function must be a function, got a {type(function).__name__}. Pass it uncalled."
        )
    try:
        inspect.signature(function, follow_wrapped=False).bind(None, **cell)
    except ValueError:  # Some compiled functions do not tell.
        return
    except TypeError as error:
        call = ", ".join(["rng", *(f"{name}=..." for name in cell)])
        raise FitscoreError(
            f"The function cannot be called as function({call}): {error}. It must take the "
            "random generator first, and then the names in the grid."
        ) from None


def _numbers(result: Any, cell: Cell) -> dict[str, float]:
    if not isinstance(result, Mapping | pd.Series) or len(result) == 0:
        raise FitscoreError(
            f"The function must return a dict of numbers, such as {{'error': 0.3}}, "
            f"but returned {result!r:.80}."
        )
    numbers = {}
    for name, value in result.items():
        if not isinstance(name, str) or name in cell or name == "replicate" or name in numbers:
            raise FitscoreError(
                f"A result cannot be called {name!r}. Each needs a name of its own, as text, "
                "that is neither in the grid nor 'replicate'."
            )
        numbers[name] = _number(name, value)
    return numbers


def _number(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    raise FitscoreError(
        f"The result '{name}' must be one number, but is a {type(value).__name__}. "
        "Return each number under a name of its own, and float('nan') for a missing one."
    )

"""The train/test study: how well do criteria from training data foretell the score on new data?"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fitscore.arrays import FloatArray, resolve_seed, stream
from fitscore.errors import FitscoreError, check_count, check_size, listing, suggestion
from fitscore.studies import deviances
from fitscore.studies.cells import cells_of, labels, values_of
from fitscore.studies.chunk import Cell
from fitscore.studies.cluster import current_client
from fitscore.studies.deviances import Predictions, Samples
from fitscore.studies.study import run_study

CRITERIA = ("waic", "psis", "cv")
_COLUMNS = ("train", "test", *CRITERIA)
_ROWS_PER_BATCH = 10_000
_WORTH_A_CLUSTER = 2.5  # Seconds of one core. Starting workers takes over one.
_NARROWEST_PRIOR = 1e-100
_WIDEST_SATURATED_PRIOR = 1e4  # Beyond it, 1 - leverage is lost to rounding.


def sim_train_test(
    n: int | Iterable[int],
    k: int | Iterable[int],
    prior_sd: float | Iterable[float],
    replicates: int,
    criteria: str | Iterable[str] = (),
    rho: Iterable[float] = (0.15, -0.4),
    *,
    client: Any = None,
    cache: bool = True,
    seed: int | None = None,
    workers: int | None = None,
) -> pd.DataFrame:
    """Fit regressions to simulated data, and score them on those data and on new data.

    This is the experiment of McElreath (2020), section 7.2. Each replicate draws a training
    set and a test set in which the predictors are independent standard normals, and the outcome
    has variance 1 and correlations `rho` with the first of them. It fits an intercept, with a
    flat prior, and the first ``k - 1`` predictors, with sigma fixed at 1.

    For a given `n` and replicate, every `k` and `prior_sd` sees the same data, so differences
    between models are much more precise than their separate means. The scores are exact, except
    that PSIS uses 1,000 posterior draws.

    Parameters
    ----------
    n
        Rows in each data set: a number or a list.
    k
        Coefficients, counting the intercept: a number or a list. With the default `rho`,
        ``k=3`` has the true mean and larger models add predictors that are pure noise.
    prior_sd
        Standard deviation of the slopes' normal prior: a number or a list.
    replicates
        How many pairs of data sets to draw for each `n`.
    criteria
        Which of ``"waic"``, ``"psis"`` and ``"cv"`` (leave-one-out) to compute from the training
        set. PSIS takes far longer than everything else.
    rho
        Correlations of the outcome with the first predictors. Their squares add up to the
        share of its variance that they explain, so to at most 1.
    client, cache, seed
        As in `replicate`.
    workers
        As in `replicate`, but by default a study of a second or two runs in this process.

    Returns
    -------
    DataFrame
        A row per cell and replicate: `n`, `k`, `prior_sd`, `replicate`, and the deviances
        (-2 lppd, lower is better) `train`, `test` and each criterion asked for.

    Examples
    --------
    The largest model fits the training data best, and the true model predicts best:

    >>> study = sim_train_test(n=20, k=[1, 3, 5], prior_sd=100, replicates=1000)
    >>> study.groupby("k")[["train", "test"]].mean().idxmin().to_dict()
    {'train': 5, 'test': 3}
    """
    replicates = check_count("replicates", replicates)
    wanted = _check_criteria(criteria)
    grid = {
        "n": [check_count("n", value, least=2) for value in values_of("n", n)],
        "k": [check_count("k", value) for value in values_of("k", k)],
        "prior_sd": [_check_prior_sd(value) for value in values_of("prior_sd", prior_sd)],
    }
    cells = cells_of(grid, replicates)
    compute = _TrainTest(_check_rho(rho), resolve_seed(seed), "psis" in wanted)
    for cell in cells:
        _check_cell(len(compute.rho), **cell)
    # Without slopes the prior plays no part, so one cell stands for all such.
    settings = [
        (cell["n"], cell["k"], cell["prior_sd"] if cell["k"] > 1 else 1.0) for cell in cells
    ]
    distinct = {setting: dict(zip(grid, setting, strict=True)) for setting in settings}
    seconds = replicates * sum(compute.seconds(n, k) for n, k, _ in distinct)
    is_unplaced = client is None and workers is None and current_client() is None
    if is_unplaced and seconds < _WORTH_A_CLUSTER:
        workers = 0
    rows = run_study(
        compute, list(distinct.values()), replicates, client, cache, workers, trusted=True
    )
    by_setting = dict(zip(distinct, rows, strict=True))
    scores = pd.DataFrame(np.concatenate([by_setting[each] for each in settings]), columns=_COLUMNS)
    return pd.concat([labels(cells, replicates), scores[["train", "test", *wanted]]], axis=1)


@dataclass(frozen=True)
class _TrainTest:
    """Computes replicates in batches.

    Batches start at fixed multiples and are always computed whole, so that neither the random
    numbers nor the rounding of a replicate depends on which others were asked for.
    """

    rho: tuple[float, ...]
    seed: int
    psis: bool

    def __call__(self, cell: Cell, replicates: range) -> Iterator[FloatArray]:
        n, k = cell["n"], cell["k"]
        group = max(deviances.PSIS_ROWS // n, 1)
        for batch in _covering(replicates, _batch_size(n)):
            train, test = deviances.predict(*self.samples(n, k, batch.start), cell["prior_sd"])
            scores = deviances.closed_forms(train, test) | {"psis": np.full(len(batch), np.nan)}
            wanted = range(len(batch))[
                max(replicates.start - batch.start, 0) : replicates.stop - batch.start
            ]
            for sets in _covering(wanted, group) if self.psis else ():
                part = slice(sets.start, sets.stop)
                scores["psis"][part] = deviances.psis_deviance(
                    Predictions(train.residual[part], train.loadings[part]),
                    stream(self.seed, f"train/test draws {n} {k} {batch.start + sets.start}"),
                )
            yield np.column_stack([scores[name] for name in _COLUMNS])[wanted]

    def seconds(self, n: int, k: int) -> float:
        """Return roughly how long one replicate takes."""
        return n * (7e-8 * max(k, len(self.rho)) + 4e-5 * self.psis)

    def samples(self, n: int, k: int, first: int) -> tuple[Samples, Samples]:
        """Return the training and test sets of the batch that starts at replicate `first`."""
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(n, first)))
        return deviances.simulate(rng, _batch_size(n), n, k, self.rho)


def _batch_size(n: int) -> int:
    return max(_ROWS_PER_BATCH // max(n, 50), 1)


def _covering(wanted: range, size: int) -> Iterator[range]:
    """Yield the ranges of this size, counted from 0, that overlap `wanted`."""
    for first in range(wanted.start - wanted.start % size, wanted.stop, size):
        yield range(first, first + size)


def _check_criteria(criteria: str | Iterable[str] | None) -> list[str]:
    names = [criteria] if isinstance(criteria, str) else [] if criteria is None else criteria
    if not isinstance(names, Iterable):
        raise FitscoreError(f"criteria must be a list such as ['waic', 'cv'], got {criteria!r}.")
    wanted = list(dict.fromkeys(str(name).strip().lower() for name in names))
    for name in wanted:
        if name not in CRITERIA:
            raise FitscoreError(
                f"There is no criterion '{name}'.{suggestion(name, CRITERIA)} "
                f"Choose from {listing(CRITERIA)}."
            )
    return sorted(wanted, key=CRITERIA.index) if isinstance(criteria, set) else wanted


def _check_prior_sd(value: object) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and float(value) >= _NARROWEST_PRIOR:
        return float(value)
    raise FitscoreError(
        f"prior_sd must be a positive number (at least {_NARROWEST_PRIOR:g}), got {value!r}."
    )


def _check_rho(rho: Any) -> tuple[float, ...]:
    try:
        values = np.array(list(rho) if np.iterable(rho) else [rho], dtype=np.float64)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim != 1 or isinstance(rho, str) or not np.isfinite(values).all():
        raise FitscoreError(
            f"rho must be a list of correlations, such as (0.15, -0.4), got {rho!r}."
        )
    explained = math.fsum(value * value for value in values.tolist())
    if explained > 1 + 1e-12:
        raise FitscoreError(
            f"No data can have the correlations rho={tuple(values.tolist())}: independent "
            f"predictors would explain {explained:.1%} of the outcome's variance. Choose "
            "correlations whose squares add up to at most 1."
        )
    return tuple(values.tolist())


def _check_cell(correlations: int, n: int, k: int, prior_sd: float) -> None:
    numbers = 8 * _batch_size(n) * (n + k) * max(k, correlations)
    check_size(f"Data sets with n={n:,} and k={k:,}", numbers, "Lower n or k.")
    if k >= n and prior_sd > _WIDEST_SATURATED_PRIOR:
        raise FitscoreError(
            f"With k={k} coefficients and only n={n} rows, the prior has to hold the fit in "
            f"place, and prior_sd={prior_sd:g} is too wide. "
            f"Use {_WIDEST_SATURATED_PRIOR:g} or less."
        )

"""Put the diagnostics of scores into words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fitscore.arrays import FloatArray, IntArray
from fitscore.errors import counted, listing
from fitscore.pareto import FEWEST_DRAWS, k_threshold
from fitscore.scores.display import rows_named
from fitscore.scores.observations import Observations

# Above this a row's WAIC is not to be relied on (Vehtari, Gelman and Gabry 2017).
PENALTY_THRESHOLD = 0.4
_THICKER: dict[str | None, str] = {
    "Normal": "StudentT",
    "Laplace": "StudentT",
    "Poisson": "NegativeBinomial",
}


def worst_first(values: FloatArray, threshold: float) -> IntArray:
    """Return the positions of the values above a threshold, the highest first."""
    above = np.flatnonzero(values > threshold)
    return above[np.argsort(-values[above], kind="stable")]


def high_penalty(labels: pd.Index, worst: float) -> str:
    """Say that WAIC is unreliable in these rows."""
    return (
        f"The WAIC penalty is above {PENALTY_THRESHOLD} in {_where(labels, worst)}, so WAIC may be "
        "too hopeful. Use psis, which copes better and checks itself."
    )


def high_k(labels: pd.Index, worst: float, draws: int, rows: Observations, cure: str) -> str:
    """Say that PSIS is unreliable in these rows, and what to do."""
    threshold = k_threshold(draws)
    if worst < 0.7:
        cure = f"take more draws (2,200 raise the limit to 0.7) or {cure}"
    return (
        f"Pareto k is above {round(threshold, 2):g} in {_where(labels, worst)}. Such a row sways "
        f"the posterior too much for its score to be trusted. For a sound score, {cure}. "
        f"{_steadier(rows)}"
    )


def _steadier(rows: Observations) -> str:
    """Say how to make a model of this outcome lean less on single rows."""
    if rows.family is None and rows.discrete is None:
        return "If it is an outlier, try a likelihood with thicker tails."
    is_continuous = rows.family is None and not np.any(rows.discrete)
    if thicker := _THICKER.get("Normal" if is_continuous else rows.family):
        return f"If it is an outlier, try the thicker tails of {thicker}."
    return "If its predictors are extreme, try tighter priors."


def too_few_draws(draws: int) -> str:
    """Say that no tail could be fitted."""
    return (
        f"Too few draws ({draws}) to fit a Pareto tail, which takes at least {FEWEST_DRAWS} and "
        "more if r_eff is large. The weights are unsmoothed and unchecked: use 1,000 draws or more."
    )


def no_tail(labels: pd.Index) -> str:
    """Explain a missing k that is no cause for alarm."""
    return (
        f"There is no Pareto k for {rows_named(labels)}: the largest weights are tied, so they "
        "were used as they are."
    )


def refitted(labels: pd.Index) -> str:
    """Say which rows were scored by real refits."""
    return f"Pareto k was too high in {rows_named(labels)}, so real refits were used there."


def influential(labels: pd.Index, worst: float, draws: int, rows: Observations) -> str:
    """Point to rows that were refitted unasked: their score is sound, but they may not be."""
    return (
        f"Pareto k is above {round(k_threshold(draws), 2):g} in {_where(labels, worst)}. Such a "
        "row sways the posterior so much that it was scored by a real refit, which psis(fit, "
        f"refit=True) does without this warning. Look at the row. {_steadier(rows)}"
    )


def doubted_refits(cautions: Sequence[str]) -> list[str]:
    """Sum up one caution from each refit that has any."""
    return [f"{len(cautions):,} of the refits are in doubt. The first: {x}" for x in cautions[:1]]


def folds_refitted(count: int, total: int) -> str:
    """Say how the folds of a cross-validation got their draws."""
    if count == total:
        return "Each fold was scored by a real refit."
    refits = f"{count:,} of the {total:,} folds needed a real refit. The rest were" if count else ""
    return f"{refits or 'Each fold was'} scored by reweighted draws that passed their check."


def by_groups(groups: IntArray | None) -> str | None:
    """Say that standard errors count groups, if they do."""
    if groups is None:
        return None
    return f"Standard errors come from the totals of the {groups.max() + 1:,} groups left out."


def normal_tails(labels: pd.Index) -> str:
    """Say that refits by quap misjudge outliers."""
    return (
        f"The score of {rows_named(labels)} is decided far out in the tail of the refit, where a "
        "normal approximation is poor. For the true posterior's score, use cv(fit(model, data))."
    )


def all_clear(draws: int, mcse: float, any_refitted: bool) -> str:
    """Say that every k is low, and how precise the estimate is."""
    other, there = ("other ", ", refits aside,") if any_refitted else ("", "")
    error = f"about {mcse:.2f}" if mcse >= 0.005 else "under 0.01"
    return (
        f"Every {other}Pareto k is below {round(k_threshold(draws), 2):g}. "
        f"The Monte Carlo error of elpd{there} is {error}."
    )


def _where(labels: pd.Index, worst: float) -> str:
    if len(labels) == 1:
        return f"{rows_named(labels)} ({worst:.2f})"
    return f"{counted(len(labels), 'row')} (up to {worst:.2f}; worst first: {listing(labels)})"

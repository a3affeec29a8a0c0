"""The result of scoring a model."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fitscore.arrays import FloatArray, IntArray
from fitscore.errors import counted, warn
from fitscore.scores import verdicts
from fitscore.scores.display import as_html, as_text, decimal
from fitscore.scores.observations import Observations

type Criterion = Literal["lppd", "waic", "psis", "cv"]


def unit_totals(pointwise: ArrayLike, groups: IntArray | None) -> FloatArray:
    """Add up the rows of each group, which leaves the terms that are independent."""
    values = np.asarray(pointwise, dtype=np.float64)
    return values if groups is None else np.asarray(np.bincount(groups, values), np.float64)


def standard_error(pointwise: ArrayLike, groups: IntArray | None) -> float:
    """Return the standard error of a sum over rows. One row alone has none."""
    totals = unit_totals(pointwise, groups)
    return math.sqrt(len(totals) * totals.var(ddof=1)) if len(totals) > 1 else math.nan


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """How well a model predicts, as returned by `lppd`, `waic`, `psis` and `cv`.

    Print it to see the estimate, its standard error and whether it can be trusted.

    Attributes
    ----------
    criterion
        "lppd", "waic", "psis" or "cv".
    title
        The criterion in words, such as "10-fold cross-validation".
    pointwise
        A row for each row of the data, with the same index: `elpd`, `penalty` and, for PSIS,
        `pareto_k`. A k of NaN means that the row's weights have no tail to fit.
    draws
        The number of draws scored.
    mcse
        For PSIS, the Monte Carlo standard error of `elpd`: how much other draws would change it.
        It treats the rows' errors as independent, as R's `loo` does, so it is rough; and it is NaN
        if a high k went unmended. `se`, in contrast, is how much other data would change `elpd`.
    unreliable
        The labels of rows whose Pareto k, or WAIC penalty, is too high, the worst first; or whose
        score by a refit rests on a handful of draws. ``refit=True`` clears those that it mends.
    refitted
        The labels of rows that `cv` or `psis` scored by a real refit. In PSIS
        they keep the Pareto k that called for it.
    folds
        For `cv`, the number of each row's fold, unless rows were left out one at a time.
    cautions
        The reasons to doubt this score, as sentences. Each was also issued as a warning.
    notes
        Other sentences on how the score was made.
    """

    criterion: Criterion
    title: str
    pointwise: pd.DataFrame
    draws: int
    _observations: Observations
    mcse: float = math.nan
    unreliable: pd.Index = field(default_factory=lambda: pd.RangeIndex(0))
    refitted: pd.Index = field(default_factory=lambda: pd.RangeIndex(0))
    cautions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    folds: IntArray | None = None
    _basis: str | None = None  # How the draws were made, where that is worth a sentence.

    @property
    def elpd(self) -> float:
        """The expected log predictive density, summed over rows. Higher is better."""
        return float(self.pointwise["elpd"].to_numpy().sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd`, from the groups' totals if whole groups were left out."""
        return standard_error(self.pointwise["elpd"], self._observations.groups)

    @property
    def penalty(self) -> float:
        """The effective number of parameters: how much the training score flatters the model."""
        return float(self.pointwise["penalty"].to_numpy().sum())

    @property
    def penalty_se(self) -> float:
        """The standard error of `penalty`."""
        return standard_error(self.pointwise["penalty"], self._observations.groups)

    @property
    def lppd(self) -> float:
        """The score before the penalty was taken off."""
        return self.elpd + self.penalty

    @property
    def deviance(self) -> float:
        """-2 times `elpd`, the scale on which WAIC is usually quoted. Lower is better."""
        return -2 * self.elpd

    @property
    def deviance_se(self) -> float:
        """The standard error of `deviance`."""
        return 2 * self.se

    def __repr__(self) -> str:
        return as_text(*self._report())

    def _repr_html_(self) -> str:
        return as_html(*self._report())

    def _report(self) -> tuple[str, pd.DataFrame, list[str]]:
        penalised = self.criterion != "lppd"
        lines = {
            "elpd" if penalised else "lppd": (self.elpd, self.se, "higher is better"),
            "deviance": (self.deviance, self.deviance_se, "lower is better"),
        }
        if penalised:
            lines["penalty"] = (self.penalty, self.penalty_se, "effective parameters")
        places = 1 if abs(self.elpd) >= 10 else 2
        table = pd.DataFrame(
            [
                (decimal(value, places), decimal(se, places), meaning)
                for value, se, meaning in lines.values()
            ],
            index=list(lines),
            columns=["estimate", "se", ""],
        )
        size = f"{counted(len(self.pointwise), 'row')}, {counted(self.draws, 'draw')}"
        last = filter(None, [verdicts.by_groups(self._observations.groups), self._basis])
        return f"{self.title} ({size})", table, [*self.cautions, *self.notes, *last]


def announced(score: Score) -> Score:
    """Issue a score's cautions as warnings. `compare` uses the quiet forms and names the model."""
    warn(*score.cautions)
    return score

"""`quap`: the quadratic approximation."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fitscore.arrays import FloatArray, resolve_seed
from fitscore.density.protocols import AnyProblem
from fitscore.density.shown import quantities, shown_labels, shown_values
from fitscore.errors import FitscoreError, check_count, check_draw_count, warn
from fitscore.fitting.approximation import (
    NORMAL_TITLE,
    Corrected,
    Normal,
    modes_of_problem,
    passed,
    redrawn_cautions,
    rival_cautions,
)
from fitscore.fitting.binding import answering_habits, bind
from fitscore.fitting.mode.modes import Mode
from fitscore.fitting.mode.normal import may_be_impossible
from fitscore.inputs.columns import Data
from fitscore.language.formula import Formula
from fitscore.language.model import Model
from fitscore.posterior.fit import Fit, announced
from fitscore.posterior.record import Posterior, written
from fitscore.posterior.stored_values import saved_as
from fitscore.posterior.summaries import table, tail_of

if TYPE_CHECKING:
    import pymc

# How far the posterior's means may lie from the table's, in sds, and by what factor its sds may
# differ, for the approximation to be called good; and beyond which `precis` warns.
_GOOD, _FAR = (0.3, 1.1), (0.5, 1.25)
# A verdict on fewer draws would be mostly noise.
_DRAWS_TO_JUDGE = 2000
# A table must stay quick, and correcting more parameters than this takes many seconds.
_MOST_TO_CHECK = 500


@saved_as("quap")
class QuapFit(Fit):
    """What `quap` returns: a `Fit` with a mode, whose draws wait until they are asked for."""

    def __init__(
        self, problem: AnyProblem, modes: list[Mode], draws: int, seed: int, correct: bool
    ) -> None:
        check_draw_count(draws, len(problem.labels))
        self._problem, self._modes = problem, modes
        self._count, self._seed, self._correct = draws, seed, correct

    @cached_property
    def _normal(self) -> Posterior:
        return Normal(self._seed, self._count).at(self._problem, self._modes)

    @cached_property
    def _corrected(self) -> Posterior:
        return self._refined(self._count, self._seed, must_pass=True)

    def _refined(self, draws: int, seed: int, must_pass: bool = False) -> Posterior:
        return Corrected(seed, draws, must_pass).at(self._problem, self._modes)

    def _posterior(self, correct: bool | None = None) -> Posterior:
        wanted = self._correct if correct is None else correct
        return passed(self._corrected) if wanted else self._normal

    @property
    def method(self) -> str:
        return "quap"

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def cautions(self) -> tuple[str, ...]:
        return rival_cautions(self._modes, self._problem)

    @cached_property
    def _shown(self) -> tuple[pd.Index, FloatArray, FloatArray]:
        """The labels, the mode and the covariance of what is shown."""
        mode, labels = self._modes[0], pd.Index(shown_labels(self._problem))
        if quantities(self._problem) is None:
            return labels, mode.values, mode.covariance
        # What a formula shows is linear in its parameters, so a step in each gives the exact map.
        steps = np.vstack([mode.values, mode.values + np.diag(mode.sd)])
        shown = shown_values(self._problem, steps)
        slopes = (shown[1:] - shown[0]).T / mode.sd
        return labels, shown[0], slopes @ mode.covariance @ slopes.T

    @property
    def coef(self) -> pd.Series:
        """The posterior mode."""
        labels, mode, _ = self._shown
        return pd.Series(mode, labels.view(), copy=True)

    @property
    def vcov(self) -> pd.DataFrame:
        """The inverse of the negative Hessian at the mode."""
        labels, _, covariance = self._shown
        return pd.DataFrame((covariance + covariance.T) / 2, labels.view(), labels.view())

    @cached_property
    def refined(self) -> Fit:
        """`refine(fit)`, computed once. It does not warn: look at its `doubt`."""
        fitter = Corrected(self._seed, self._count, must_pass=False)
        return Fit(replace(self._corrected, fitter=fitter))

    def refit(self, data: Data) -> "QuapFit":
        problem = written(self._problem).refitted_to(data)
        return _quap(problem, self._count, None, self._seed, self._correct)

    def _to_save(self) -> tuple[Posterior, dict[str, Any]]:
        # A correction that failed is kept too, and its draws stay refused.
        posterior = self._corrected if self._correct else self._normal
        return posterior, {"modes": self._modes, "draws": self._count}

    @classmethod
    def _from_saved(cls, posterior: Posterior, extras: dict[str, Any]) -> "QuapFit":
        correct, seed = not posterior.is_approximate, posterior.fitter.seed
        fit = cls(posterior.problem, extras["modes"], extras["draws"], seed, correct)
        vars(fit)["_corrected" if correct else "_normal"] = posterior
        return fit

    def verdict(self) -> str:
        return (
            self.doubt
            or self._misfit(*_GOOD)
            or (
                "The approximation is good: the true posterior's means are within 0.3 sd of these, "
                "and its sds within 10%."
            )
        )

    def _table(self, prob: float) -> pd.DataFrame:
        labels, mean, covariance = self._shown
        sd = np.sqrt(covariance.diagonal())
        reach = -ndtri(tail_of(prob)) * sd
        return table([mean, sd, mean - reach, mean + reach], labels, prob)

    def _table_cautions(self) -> tuple[str, ...]:
        misfit = self._misfit(*_FAR) if self._correct else None
        return (misfit,) if misfit else ()

    def _heading(self) -> tuple[str, int]:
        return NORMAL_TITLE, self._count

    def _details(self) -> list[str]:
        return []

    def _misfit(self, most_shift: float, most_stretch: float) -> str | None:
        """Say how the table differs from the true posterior, if it does by more than this."""
        cure = "For a table of the posterior itself, use fit(model, data)."
        if len(self.labels) > _MOST_TO_CHECK and "_corrected" not in vars(self):
            return f"The approximation is unchecked, since the model is large. {cure}"
        try:
            enough = self._count >= _DRAWS_TO_JUDGE
            truth = passed(
                self._corrected if enough else self._refined(_DRAWS_TO_JUDGE, self._seed)
            )
        except FitscoreError:
            return f"The approximation is doubtful: it could not be corrected. {cure}"
        (labels, mode, covariance), draws = self._shown, shown_values(self._problem, truth.values)
        sd, means, sds = np.sqrt(covariance.diagonal()), draws.mean(axis=0), draws.std(axis=0)
        shift, stretch = np.abs(means - mode) / sd, np.abs(np.log(sds / sd))
        misfit = np.maximum(shift / most_shift, stretch / np.log(most_stretch))
        if misfit[worst := int(misfit.argmax())] < 1:
            return None
        return (
            f"The approximation is rough: in the true posterior, {labels[worst]} has mean "
            f"{means[worst]:.3g} and sd {sds[worst]:.2g}. {cure}"
        )


def _quap(
    problem: AnyProblem, draws: int, start: Mapping[str, Any] | None, seed: int, correct: bool
) -> QuapFit:
    modes = modes_of_problem(problem, start)
    fit = announced(QuapFit(problem, modes, draws, seed, correct))
    if not correct and may_be_impossible(modes[0], problem):
        warn(*redrawn_cautions(fit._normal, modes[0]))
    return fit


@answering_habits
def quap(
    model: "Model | Formula | str | pymc.Model",
    data: Data = None,
    draws: int = 4000,
    start: Mapping[str, Any] | None = None,
    seed: int | None = None,
    *,
    correct: bool = True,
) -> QuapFit:
    """Fit a model by quadratic approximation: a normal distribution at the posterior's peak.

    The peak and its curvature are those of the parameters as they are written, with no Jacobian
    term, as in McElreath's `quap`, and they give `coef`, `vcov` and the `precis` table. The draws
    are corrected by importance sampling, so that they, and all predictions, scores and figures,
    come from the true posterior. If that fails, asking for them raises. `fit` has no such limit.

    Parameters
    ----------
    model
        A `Formula`; a `Model`, or its text; or a `pymc.Model`, which holds its own data. That needs
        no compiler either, and its fit has no `link`, `sim` or `refit`: PyMC does those.
    data
        A data frame, or a mapping of names to scalars, columns and matrices.
    draws
        How many draws to take.
    start
        Values to climb from, besides those that `quap` finds itself. The highest mode wins.
    seed
        The same seed gives the same draws. The mode does not depend on it.
    correct
        False gives the textbook's draws, from the normal distribution itself, and scores of those.
        A draw that leaves a parameter's support is redrawn.

    Returns
    -------
    Fit
        With the mode as `coef`, and the covariance as `vcov`.

    Raises
    ------
    FitscoreError
        If the posterior has no peak to approximate: its highest point is on a boundary, on a
        kink, on a ridge or at infinity; or the model learns the scale of a group of effects.

    Examples
    --------
    >>> fit = quap("water ~ Binomial(9, p); p ~ Beta(2, 2)", {"water": 4})
    >>> fit.coef.round(3)
    p    0.455
    dtype: float64
    """
    draws, seed = check_count("draws", draws), resolve_seed(seed)
    return _quap(bind(model, data), draws, start, seed, bool(correct))

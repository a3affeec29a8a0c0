"""`fit`: the posterior, by the quickest route that passes its own check."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fitscore.arrays import FloatArray, resolve_seed, stream
from fitscore.density.problem import Problem
from fitscore.density.protocols import AnyProblem
from fitscore.errors import FitscoreError, check_count, check_draw_count
from fitscore.fitting.approximation import Corrected
from fitscore.fitting.binding import answering_habits, bind
from fitscore.fitting.importance.correction import Correction
from fitscore.fitting.marginal.hierarchy import learned_scales
from fitscore.fitting.marginal.integrate import exactly, integrate
from fitscore.fitting.mcmc import RetriedMcmc
from fitscore.fitting.mode.modes import NoPosteriorError
from fitscore.inputs.columns import Data
from fitscore.language.formula import Formula
from fitscore.language.model import Model
from fitscore.posterior.fit import Fit, announced
from fitscore.posterior.record import Fitter, Posterior
from fitscore.posterior.stored_values import saved_as

if TYPE_CHECKING:
    import pymc

# With more parameters than this, and fewer rows for each, integrating is quicker and surer than
# correcting a mode.
_MOST_FOR_A_MODE, _ROWS_FOR_A_MODE = 30, 100


@saved_as("auto")
@dataclass(frozen=True)
class Auto(Fitter):
    draws: int

    def __call__(self, problem: AnyProblem) -> Posterior:
        check_draw_count(self.draws, len(problem.labels))
        if isinstance(problem, Problem) and learned_scales(problem.structure):
            posterior = self._by_integral(problem, integrate)
        elif len(problem.labels) > max(_MOST_FOR_A_MODE, problem.n_rows / _ROWS_FOR_A_MODE):
            posterior = self._by_integral(problem, integrate) or self._by_mode(problem)
        else:
            posterior = (
                self._by_integral(problem, exactly)
                or self._by_mode(problem)
                or self._by_integral(problem, integrate)
            )
        posterior = posterior or RetriedMcmc(self.seed, self.draws)(problem)
        # Other rows may need another route, so a refit starts again from the first.
        return replace(posterior, fitter=self)

    def _by_integral(
        self,
        problem: AnyProblem,
        way: Callable[[AnyProblem, int, np.random.Generator], Correction | None],
    ) -> Posterior | None:
        result = way(problem, self.draws, stream(self.seed, "marginal", problem.fingerprint()))
        if result and isinstance(problem, Problem):
            _check_noise(problem, result.values)
        if not result or result.cautions:
            return None
        return Posterior(
            problem,
            result.values,
            self,
            "marginal",
            "Posterior, by integrating out the coefficients",
            assurance=result.assurance,
            details={"pareto_k": result.pareto_k, "effective_size": result.effective_size},
        )

    def _by_mode(self, problem: AnyProblem) -> Posterior | None:
        try:
            return Corrected(self.seed, self.draws, must_pass=True)(problem)
        except NoPosteriorError:
            raise
        except FitscoreError:
            return None


def _check_noise(problem: Problem, values: FloatArray) -> None:
    """Refuse an exact fit. Its noise has no posterior, and rounding decides the other draws too."""
    likelihood = problem.structure.likelihood
    noise = dict(zip(problem.distribution.arguments, likelihood.arguments, strict=True)).get(
        "sigma"
    )
    if noise is None or not problem.structure.varies(noise):
        return
    (sigma,) = problem.evaluate([noise], values, slice(20))
    size = np.abs(problem.distribution.on_own_scale(problem.outcome)).max() or 1e-100
    if np.mean(sigma.max(axis=0) < 1e-13 * size) > 0.1:
        raise FitscoreError(
            f"The model fits '{likelihood.name}' exactly, to within rounding, so there is no noise "
            "to estimate. Leave out the columns or groups from which the outcome was computed. If "
            "the fit should be exact, fix the noise at a small number; if the outcome's values are "
            "huge, centre them."
        )


@answering_habits
def fit(
    model: "Model | Formula | str | pymc.Model",
    data: Data = None,
    draws: int = 4000,
    *,
    seed: int | None = None,
) -> Fit:
    """Draw from a model's posterior, by the quickest route that passes its own check.

    Most regressions take milliseconds: the approximation at the mode, corrected by importance
    sampling. In multilevel models, under learned priors and under normal noise, the coefficients
    are integrated out, which leaves only their scales to explore. What is left goes to NUTS, which
    retries with smaller steps and a non-centred form before it gives up. Only that last route
    needs PyMC.

    Parameters
    ----------
    model
        A `Formula`; a `Model`, or its text; or a `pymc.Model`, which holds its own data.
    data
        A data frame, or a mapping of names to scalars, columns and matrices.
    draws
        How many draws to take.
    seed
        The same seed gives the same draws. By default it is 1, or inside `replicate` one of the
        replicate's own.

    Returns
    -------
    Fit
        Its `method` names the route: "refine", "marginal" or "mcmc".

    Raises
    ------
    FitscoreError
        If no route passes its check. Divergences in at most 1 draw in 200, at the smallest steps
        and with all else sound, give a warning instead.

    Examples
    --------
    Four successes in nine trials under this prior give a Beta(6, 7) posterior, with mean 6/13.

    >>> globe = fit("water ~ Binomial(9, p); p ~ Beta(2, 2)", {"water": 4})
    >>> round(float(globe.draws["p"].mean()), 2), globe.method
    (0.46, 'refine')
    """
    fitter = Auto(resolve_seed(seed), check_count("draws", draws))
    return announced(Fit(fitter(bind(model, data))))

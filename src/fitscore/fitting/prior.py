"""`prior`: draws from a model's priors alone."""

from dataclasses import dataclass

import numpy as np

from fitscore.arrays import resolve_seed, stream
from fitscore.density.prior_draws import draw_from_prior
from fitscore.density.problem import Problem
from fitscore.density.protocols import AnyProblem
from fitscore.errors import check_count, check_draw_count
from fitscore.inputs.columns import Data
from fitscore.language.formula import Formula
from fitscore.language.model import Model
from fitscore.posterior.fit import Fit
from fitscore.posterior.record import Fitter, Posterior, written
from fitscore.posterior.stored_values import saved_as


@saved_as("prior")
@dataclass(frozen=True)
class Prior(Fitter):
    draws: int

    def __call__(self, problem: AnyProblem) -> Posterior:
        problem = written(problem)
        check_draw_count(self.draws, len(problem.labels))
        rng = stream(self.seed, "prior", problem.fingerprint())
        values = np.empty((self.draws, len(problem.labels)), order="F")
        for one in problem.structure.parents_first:
            values[:, problem.slices[one.name]] = draw_from_prior(problem, one, values, rng).T
        return Posterior(
            problem, values, self, "prior", "Draws from the prior", has_seen_data=False
        )


def prior(
    model: Model | Formula | str, data: Data = None, draws: int = 4000, seed: int | None = None
) -> Fit:
    """Draw from the priors, to see what a model believes before it meets the outcomes.

    Pass the result to `link` or `sim` to judge the priors on the scale of the outcome.

    Parameters
    ----------
    model
        A `Formula`; a `Model`, or its text.
    data
        The predictors that the model uses. The outcome may be left out.
    draws
        How many draws to take.
    seed
        The same seed gives the same draws.

    Examples
    --------
    >>> beliefs = prior("y ~ Normal(mu, sigma); mu ~ Normal(178, 20); sigma ~ Uniform(0, 50)")
    >>> beliefs.draws.shape
    (4000, 2)
    """
    fitter = Prior(resolve_seed(seed), check_count("draws", draws))
    return Fit(fitter(Problem(model, data, needs_outcome=False)))

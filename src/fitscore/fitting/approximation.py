"""The two sets of draws that a posterior's modes give: the normal ones, and the corrected ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from fitscore.arrays import FloatArray, stream
from fitscore.blocks import one_blas_thread
from fitscore.density.problem import Problem
from fitscore.density.protocols import AnyProblem
from fitscore.errors import FitscoreError, check_draw_count, learned_scale_refusal
from fitscore.fitting.importance.correction import correct
from fitscore.fitting.marginal.hierarchy import learned_scales
from fitscore.fitting.marginal.integrate import exactly, integrate
from fitscore.fitting.mode.modes import Mode, rivalry
from fitscore.fitting.mode.normal import (
    culprits,
    normal_draws,
    root_of,
    share_impossible,
    support_test,
)
from fitscore.fitting.mode.search import find_modes
from fitscore.posterior.record import Fitter, Posterior
from fitscore.posterior.stored_values import saved_as

MAX_PARAMETERS = 5000
NORMAL_TITLE = "Quadratic approximation"


@one_blas_thread
def modes_of_problem(problem: AnyProblem, start: Mapping[str, Any] | None = None) -> list[Mode]:
    """Return the modes, highest first, or raise with the reason why there is none to use."""
    if isinstance(problem, Problem) and (scales := learned_scales(problem.structure)):
        raise learned_scale_refusal(scales)
    if len(problem.labels) > MAX_PARAMETERS:
        raise FitscoreError(
            f"The model has {len(problem.labels):,} parameters, and quap's limit is "
            f"{MAX_PARAMETERS:,}, since their covariance matrix grows with the square. Use fit."
        )
    return find_modes(problem, start)


def rival_cautions(modes: list[Mode], problem: AnyProblem) -> tuple[str, ...]:
    return tuple(filter(None, [rivalry(modes, problem)]))


@saved_as("normal")
@dataclass(frozen=True)
class Normal(Fitter):
    """Draws from the normal distribution at the highest mode, as in the textbook."""

    draws: int

    def __call__(self, problem: AnyProblem) -> Posterior:
        return self.at(problem, modes_of_problem(problem))

    @one_blas_thread
    def at(self, problem: AnyProblem, modes: list[Mode]) -> Posterior:
        mode, cautions = modes[0], rival_cautions(modes, problem)
        rng = stream(self.seed, "quap", problem.fingerprint())
        values, redrawn = normal_draws(mode, problem, self.draws, rng)
        details: dict[str, Any] = {"mode": mode.values, "covariance": mode.covariance}
        details["modes"] = len(modes)
        if (impossible := share_impossible(mode, problem, counted=redrawn)) > 0.01:
            details["impossible"] = impossible
        return Posterior(
            problem,
            values,
            self,
            "quap",
            NORMAL_TITLE,
            cautions,
            details=details,
            is_approximate=True,
        )

    def log_density_of(self, posterior: Posterior) -> Callable[[FloatArray], FloatArray]:
        centre, possible = posterior.details["mode"], support_test(posterior.problem)
        root = root_of(posterior.details["covariance"])

        def normal(values: FloatArray) -> FloatArray:
            white = solve_triangular(root, (values - centre).T, lower=True, check_finite=False)
            return np.where(possible(values), -0.5 * np.square(white).sum(axis=0), -np.inf)

        return normal


def redrawn_cautions(normal: Posterior, mode: Mode) -> tuple[str, ...]:
    """Say so if the normal distribution spills over the parameters' bounds."""
    if "impossible" not in normal.details:
        return ()
    return (
        f"{normal.details['impossible']:.1%} of the normal approximation is impossible for "
        f"{culprits(mode, normal.problem)}, and those draws were redrawn. The posterior is not "
        "close to normal there, so prefer fit(model, data).",
    )


@saved_as("corrected")
@dataclass(frozen=True)
class Corrected(Fitter):
    """Draws from the true posterior: exact, or weighted around its modes or over its scales."""

    draws: int
    # Whether a correction that fails is an error, or a result with a caution.
    must_pass: bool

    def __call__(self, problem: AnyProblem) -> Posterior:
        posterior = self.at(problem, modes_of_problem(problem))
        return passed(posterior) if self.must_pass else posterior

    @one_blas_thread
    def at(self, problem: AnyProblem, modes: list[Mode]) -> Posterior:
        check_draw_count(self.draws, 8 * len(problem.labels))
        rng = stream(self.seed, "refine", problem.fingerprint())
        result = exactly(problem, self.draws, rng) or correct(problem, modes, self.draws, rng)
        # Heavy weights are the mark of a funnel, which integrating out the coefficients removes.
        is_shaky = result.cautions or result.pareto_k > 0.5
        if is_shaky and (other := integrate(problem, self.draws, rng)):
            result = result if other.cautions else other
        return Posterior(
            problem,
            result.values,
            self,
            "refine",
            f"{NORMAL_TITLE}, corrected to the true posterior",
            cautions=tuple(
                f"The correction of the quadratic approximation failed ({reason}): the posterior "
                "is too far from normal for its draws to be trusted. Use fit(model, data), which "
                "goes on to slower and surer methods."
                for reason in result.cautions
            ),
            assurance=result.assurance,
            details={
                "mode": modes[0].values,
                "modes": len(modes),
                "pareto_k": result.pareto_k,
                "effective_size": result.effective_size,
            },
        )


def passed(corrected: Posterior) -> Posterior:
    """Return corrected draws, or refuse them if the correction failed."""
    if corrected.cautions:
        raise FitscoreError(
            f"{corrected.cautions[0]} For the textbook's normal draws, pass correct=False to quap."
        )
    return corrected

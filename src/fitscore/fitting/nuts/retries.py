"""Running the sampler again, with whatever cure its diagnostics call for, until they pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitscore.cache import Arrays
from fitscore.density.problem import Problem
from fitscore.density.protocols import AnyProblem
from fitscore.errors import MAX_ARRAY_BYTES, FitscoreError
from fitscore.fitting.marginal.hierarchy import learned_scales
from fitscore.fitting.nuts.diagnostics import (
    HIGHEST_RHAT,
    LEAST_ESS,
    assurance_of,
    findings_of,
    has_missed_a_peak,
    judged,
)
from fitscore.fitting.nuts.runs import Runs
from fitscore.fitting.nuts.settings import Settings
from fitscore.posterior.convergence import measure

_CHAINS, _FEWEST_DRAWS = 4, 1000
# How many times longer than the first run the last may be.
_MOST_LENGTHENING = 16
# Learning correlations cost half a minute with 160 parameters, and a fraction of a second with 55.
_MOST_CORRELATED = 60
# Chains that are still this far apart after a second try will not meet in a longer run.
_HOPELESS_RHAT = 1.5
# A horseshoe's tails give a few divergences even at the smallest steps.
_RARE_DIVERGENCES = 0.005
# Steps times rows and parameters: a few seconds, which are spent on accuracy beyond the minimum.
_SPARE_WORK = 1e8


@dataclass(frozen=True)
class _Attempt:
    settings: Settings
    run: Arrays

    @cached_property
    def r_hat(self) -> float:
        return float(judged(self.run)[0].max())

    @cached_property
    def size(self) -> float:
        """The least effective sample size."""
        return max(float(judged(self.run)[1].min()), 1.0)

    @property
    def divergent(self) -> float:
        return float(self.run["diverging"].mean())

    @property
    def has_mixed(self) -> bool:
        return self.r_hat <= HIGHEST_RHAT and self.size >= LEAST_ESS

    @property
    def passes(self) -> bool:
        return self.has_mixed and not self.divergent


def trusted_run(runs: Runs, draws: int) -> Arrays:
    """Return a run of `draws` draws in all, with its "cautions" and "assurance", or raise."""
    length = max(math.ceil(draws / _CHAINS), _FEWEST_DRAWS)
    best = _best_attempt(runs, Settings(length, _CHAINS, 500, _first_accept(runs.problem), 10))
    findings = findings_of(best.run, runs.problem.labels, best.settings)
    cautions = [finding.with_model_cure() for finding in findings]
    if not best.has_mixed or has_missed_a_peak(best.run) or best.divergent > _RARE_DIVERGENCES:
        raise FitscoreError(
            "No route gave draws that can be trusted, though NUTS was retried. "
            f"{' '.join(cautions)} mcmc returns the chains regardless, for plots.trace to show."
        )
    words = {"cautions": np.array(cautions, str), "assurance": np.array(assurance_of(best.run))}
    return _thinned(best.run, draws) | words


def _first_accept(problem: AnyProblem) -> float:
    """Skip the long steps where each coefficient has a scale of its own: they always diverge."""
    if not isinstance(problem, Problem):
        return 0.8
    structure = problem.structure
    return 0.99 if any(structure.priors[x].axis for x in learned_scales(structure)) else 0.8


def _best_attempt(runs: Runs, first: Settings) -> _Attempt:
    def attempt(settings: Settings) -> _Attempt:
        return _Attempt(settings, runs(settings))

    size = len(runs.problem.labels)
    best = attempt(first)
    if best.run["overlooked"].size:
        return best
    # Neither change suits every model: with much data in each group, the centred form is better.
    if not best.passes and runs.centred:
        best = _better(best, attempt, non_centred=True)
    if not best.has_mixed and size <= _MOST_CORRELATED:
        best = _better(best, attempt, correlations=True)
    fitting = MAX_ARRAY_BYTES // (24 * _CHAINS * (size + 10))
    longest = min(_MOST_LENGTHENING * first.draws, fitting)
    while not has_missed_a_peak(best.run):
        settings = _cured(best, longest, first.draws * _CHAINS, runs.problem.n_rows + size)
        if settings == best.settings:
            break
        previous, best = best, attempt(replace(settings, tune=1000))
        if min(previous.r_hat, best.r_hat) > _HOPELESS_RHAT:
            break
    return best


def _better(best: _Attempt, attempt: Callable[[Settings], _Attempt], **change: Any) -> _Attempt:
    # A longer run would probably need the smaller steps anyway.
    accept = 0.95 if best.divergent else best.settings.target_accept
    other = attempt(replace(best.settings, target_accept=accept, **change))
    return max(best, other, key=lambda one: (one.passes, one.size))


def _cured(last: _Attempt, longest: int, wanted: int, step_cost: int) -> Settings:
    """Return the settings to try next, which are the last ones if nothing is left to try."""
    settings = last.settings
    if last.divergent and (higher := settings.smaller_steps()):
        return replace(settings, target_accept=higher)
    if last.divergent > 4 * _RARE_DIVERGENCES:
        return settings
    affordable = last.size * _SPARE_WORK / (step_cost * float(last.run["n_steps"].sum()))
    goal = max(1.5 * LEAST_ESS, min(wanted / 2, affordable))
    if last.has_mixed and last.size >= goal / 2:
        return settings
    if last.run["reached_max_treedepth"].mean() > 0.25 and settings.max_treedepth < 12:
        return replace(settings, max_treedepth=12)
    length = min(settings.draws * max(2, math.ceil(goal / last.size)), longest)
    return replace(settings, draws=max(length, settings.draws))


def _thinned(run: Arrays, draws: int) -> Arrays:
    """Keep evenly spaced draws. R-hat stays that of the whole run, which is what was judged."""
    length, each = run["values"].shape[1], math.ceil(draws / _CHAINS)
    if length * _CHAINS == draws:
        return run
    positions = np.arange(each) * length // each
    kept = {name: x[:, positions] for name, x in run.items() if x.ndim >= 2}
    # A draw answers for the divergences of those that were dropped after it.
    kept["diverging"] = np.logical_or.reduceat(run["diverging"], positions, axis=1)
    measured = measure(kept["values"]) if each >= 8 else run
    sizes = {name: np.minimum(measured[name], draws) for name in ("ess_bulk", "ess_tail")}
    if draws % _CHAINS:
        # Chains must be equally long, so these become one.
        kept = {name: np.concatenate(x)[None, :draws] for name, x in kept.items()}
    return run | kept | sizes

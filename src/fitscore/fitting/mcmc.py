"""`mcmc`: draws from the posterior by the No-U-Turn Sampler."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING

import numpy as np

from fitscore import cache as result_cache
from fitscore.arrays import resolve_seed
from fitscore.cache import Arrays
from fitscore.density.problem import Problem
from fitscore.density.protocols import AnyProblem
from fitscore.errors import check_size
from fitscore.fitting.binding import answering_habits, bind
from fitscore.fitting.nuts.diagnostics import assurance_of, findings_of
from fitscore.fitting.nuts.retries import trusted_run
from fitscore.fitting.nuts.runs import Runs
from fitscore.fitting.nuts.settings import Settings
from fitscore.inputs.columns import Data
from fitscore.language.formula import Formula
from fitscore.language.model import Model
from fitscore.posterior.fit import Fit, announced
from fitscore.posterior.record import Fitter, Posterior
from fitscore.posterior.stored_values import saved_as

if TYPE_CHECKING:
    import pymc

_LIBRARIES = ("pymc", "pytensor", "nutpie", "numba", "llvmlite", "arviz-stats")


@saved_as("mcmc")
@dataclass(frozen=True)
class Mcmc(Fitter):
    """One run with the user's settings, whose faults become cautions."""

    settings: Settings
    cache: bool

    def __call__(self, problem: AnyProblem) -> Posterior:
        settings = self.settings
        _check_room(settings.chains * (settings.draws + settings.tune), problem)
        return _posterior(self, problem, self._run, self.cache)

    def _run(self, runs: Runs) -> Arrays:
        run = runs(self.settings)
        findings = findings_of(run, runs.problem.labels, self.settings, runs.centred)
        cautions = np.array([finding.with_cures() for finding in findings], str)
        return run | {"cautions": cautions, "assurance": np.array(assurance_of(run))}


@dataclass(frozen=True)
class RetriedMcmc(Fitter):
    """As many runs as it takes to pass the checks, or else an error. `draws` counts all chains."""

    draws: int

    def __call__(self, problem: AnyProblem) -> Posterior:
        _check_room(max(self.draws, 4000) + 2000, problem)
        return _posterior(self, problem, lambda runs: trusted_run(runs, self.draws), cache=True)


def _check_room(draws: int, problem: AnyProblem) -> None:
    numbers = 3 * draws * (len(problem.labels) + 10)
    check_size(f"{draws:,} draws", numbers, "Ask mcmc for fewer.")


def _posterior(
    fitter: Fitter, problem: AnyProblem, sample: Callable[[Runs], Arrays], cache: bool
) -> Posterior:
    def compute() -> Arrays:
        return sample(Runs(problem, fitter.seed))

    # A PyMC model can hold any code, so no key could tell whether it has changed.
    key = _key(problem, fitter) if cache and isinstance(problem, Problem) else None
    run = dict(result_cache.cached(key, compute) if key else compute())
    values = run.pop("values")
    return Posterior(
        problem,
        values.reshape(-1, len(problem.labels)),
        fitter,
        "mcmc",
        "Markov chain Monte Carlo",
        cautions=tuple(run.pop("cautions").tolist()),
        assurance=run.pop("assurance").item(),
        chains=len(values),
        details=run,
    )


def _key(problem: Problem, fitter: Fitter) -> str:
    table = problem.table
    data = [(node.op, node.value, x) for node, x in (table.rows | table.fixed).items()]
    inputs = (problem.model.text, problem.labels, table.n_rows, data, astuple(fitter))
    return result_cache.key("mcmc", *inputs, libraries=_LIBRARIES)


@answering_habits
def mcmc(
    model: "Model | Formula | str | pymc.Model",
    data: Data = None,
    draws: int = 1000,
    chains: int = 4,
    tune: int = 500,
    target_accept: float = 0.8,
    max_treedepth: int = 10,
    seed: int | None = None,
    cache: bool = True,
) -> Fit:
    """Draw from the posterior by Markov chain Monte Carlo, with PyMC and its NUTS sampler, nutpie.

    This assumes nothing about the posterior's shape, and takes every form of model. The first
    fit of each form spends a few seconds compiling; other data and other prior constants then
    reuse that work, as long as the number of parameters is the same.
    It warns, with the cure, if the chains cannot be trusted; `fit` applies such cures by itself.

    Parameters
    ----------
    model
        A `Formula`; a `Model`, or its text; or a `pymc.Model` whose unknowns are all continuous.
        That holds its own data, is compiled on every call and never cached, and its fit has no
        `link`, `sim` or `refit`.
    data
        A data frame, or a mapping of names to scalars, columns and matrices.
    draws
        How many draws to keep from each chain.
    chains
        How many chains to run, each from its own start.
    tune
        How many draws each chain first spends on learning its step size. They are discarded.
    target_accept
        Nearer to 1 means smaller steps: slower, but with fewer divergences.
    max_treedepth
        A draw may take up to ``2**max_treedepth`` steps.
    seed
        The same seed gives the same draws, on any number of cores.
    cache
        Whether to keep the result in `cache_folder`, so that the same call returns at once.

    Returns
    -------
    Fit
        With `r_hat`, `ess_bulk` and `ess_tail` for each parameter, which `precis` also shows, and
        the number of `divergences`. Its `doubt` is None if all of them are good.

    Examples
    --------
    Four successes in nine trials under this prior give a Beta(6, 7) posterior, with mean 6/13.

    >>> fit = mcmc("water ~ Binomial(9, p); p ~ Beta(2, 2)", {"water": 4})
    >>> round(float(fit.draws["p"].mean()), 1), fit.divergences
    (0.5, 0)
    """
    settings = Settings.checked(draws, chains, tune, target_accept, max_treedepth)
    return announced(Fit(Mcmc(resolve_seed(seed), settings, cache)(bind(model, data))))

"""Runs of the sampler on one problem, be it written in our language or in PyMC."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fitscore.arrays import stream
from fitscore.blocks import one_blas_thread
from fitscore.cache import Arrays
from fitscore.density.problem import Problem
from fitscore.density.protocols import AnyProblem
from fitscore.errors import require
from fitscore.fitting.marginal.overlooked import overlooked
from fitscore.fitting.mode.modes import Mode
from fitscore.fitting.nuts import chain_starts
from fitscore.fitting.nuts.free_scale import FreeScale, centred_priors
from fitscore.fitting.nuts.settings import Settings
from fitscore.posterior.convergence import measure
from fitscore.progress import notice

if TYPE_CHECKING:
    from fitscore.bridges.from_pymc.pymc_problem import PymcProblem


class Runs:
    """Call it with settings, for the draws as "values", the statistics and the diagnostics.

    Each run has its own starts and noise. They share the search for modes, and what is compiled.
    """

    def __init__(self, problem: AnyProblem, seed: int) -> None:
        self.problem = problem
        self._rng = stream(seed, "mcmc", problem.fingerprint())
        self._compiled: dict[bool, Any] = {}

    @cached_property
    def centred(self) -> frozenset[str]:
        """The parameters that the non-centred form changes."""
        if isinstance(self.problem, Problem):
            return centred_priors(self.problem)
        from fitscore.bridges.from_pymc.centring import centred_variables

        return centred_variables(cast("PymcProblem", self.problem).source)

    @cached_property
    def _modes(self) -> list[Mode]:
        return chain_starts.important_modes(self.problem)

    @one_blas_thread
    def __call__(self, settings: Settings) -> Arrays:
        with notice("Loading PyMC"):
            sampler = require("fitscore.fitting.nuts.sampler", "mcmc")
        problem, seed, form = self.problem, int(self._rng.integers(2**63)), settings.non_centred
        if isinstance(problem, Problem):
            starts = chain_starts.starting_points(problem, self._modes, settings.chains, self._rng)
            scale = FreeScale(problem, self.centred if form else frozenset())
            run: Arrays = sampler.sample(scale, starts, settings, seed)
        else:
            if form not in self._compiled:
                self._compiled[form] = sampler.compile_own(
                    cast("PymcProblem", problem).source, form
                )
            # nutpie jitters the model's own initial values afresh for each chain.
            chains = [self._compiled[form]] * settings.chains
            run = sampler.run_chains(chains, list(problem.slices), settings, seed)
        values = run["values"]
        draws = values.reshape(-1, values.shape[2])
        run["missed_mode"] = chain_starts.missed_mode(self._modes, draws)
        run["overlooked"] = np.array(
            missed.names if (missed := overlooked(problem, draws)) else (), str
        )
        run.update(measure(values))
        return run

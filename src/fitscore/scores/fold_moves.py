"""Moving a fit's draws to a fold's own `mean` and `sd`.

In a regression those statistics only rename the same fitted lines, so each draw has a counterpart
that gives every row the same likelihood. Only the prior at the new values enters the weight.
"""

from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np

from fitscore.arrays import FloatArray, IntArray
from fitscore.density.model_density import ModelDensity
from fitscore.density.problem import ALL_ROWS, Problem
from fitscore.density.terms import total_value
from fitscore.errors import FitscoreError
from fitscore.fitting.marginal.form import Form, NoFormError, form_of
from fitscore.fitting.marginal.hierarchy import learned_scales
from fitscore.fitting.marginal.term_columns import columns_of, dense, size_of
from fitscore.language.expression import Node, leaves
from fitscore.language.structure import limits_of

_LARGEST_DESIGN = 2**25


class FoldMove(ABC):
    """A posterior's draws, shape (draws, parameters). `width` counts the columns that can move."""

    width: int

    def __init__(self, problem: Problem, values: FloatArray) -> None:
        self._problem, self._values = problem, values
        limits = (limit for it in problem.structure.priors.values() for limit in limits_of(it))
        # A fold with other bounds has draws where the fit has none.
        self._has_own_bounds = bool(leaves(filter(None, limits), "statistic"))

    def prior_gain(self, fold: IntArray) -> FloatArray:
        """Return the change in each draw's log prior, up to a constant: NaN if no move will do."""
        problem, gain = self._problem, None
        if not self._has_own_bounds:
            with suppress(FitscoreError):
                gain = self._gain(problem.with_statistics(problem.statistics_without(fold)))
        return np.full(len(self._values), np.nan) if gain is None else gain

    @abstractmethod
    def _gain(self, own: Problem) -> FloatArray | None:
        """Do that for all the rows under a fold's statistics."""


def move_of(problem: Problem, values: FloatArray) -> FoldMove:
    effects = EffectsMove.of(problem, values) if learned_scales(problem.structure) else None
    return effects or ParametersMove(problem, values)


def _exact_steps(slopes: FloatArray, gaps: FloatArray, sizes: FloatArray) -> FloatArray | None:
    """Return what makes `slopes @ steps` equal `gaps`, to within rounding of their `sizes`."""
    if not (np.isfinite(gaps).all() and np.isfinite(slopes).all()):
        return None
    if not gaps.any():
        return np.zeros((slopes.shape[1], gaps.shape[1]))
    steps = np.linalg.lstsq(slopes, gaps, rcond=1e-10)[0]
    return steps if (np.abs(slopes @ steps - gaps) <= 1e-8 * sizes).all() else None


class ParametersMove(FoldMove):
    """Moves any parameter, under any prior. Each one costs a pass over the rows."""

    def __init__(self, problem: Problem, values: FloatArray) -> None:
        super().__init__(problem, values)
        mean, self._sd, bounds = values.mean(axis=0), values.std(axis=0), problem.bounds
        self.width, self._full = len(mean), None
        if problem.n_rows * (self.width + 1) <= _LARGEST_DESIGN:
            with suppress(FitscoreError):
                self._full = ModelDensity(problem, weights=1.0)  # A weight keeps all the rows.
        if not self._full:
            return
        self._probes = mean + np.vstack([np.zeros(len(mean)), np.diag(self._sd)])
        # Each draw as a blend of the probes, so that what is linear follows from them alone.
        steps = ((values - mean) / np.where(self._sd > 0, self._sd, 1)).T
        self._blend = np.vstack([1 - steps.sum(axis=0), steps])
        self._lines = self._lines_of(self._full)
        reach = np.abs(self._lines[1:] - self._lines[0]).max(axis=0)
        self._reach = np.where(reach > 0, reach, 1)
        self._prior = total_value(self._full.terms[1:], values)
        self._room = np.minimum(values - bounds.lower, bounds.upper - values).T[bounds.bounded]

    def _lines_of(self, density: ModelDensity[Problem]) -> FloatArray:
        """Return all that the likelihood takes from the parameters, in every row, at each probe."""
        shape = (len(self._probes), self._problem.n_rows)
        return np.hstack(
            [np.broadcast_to(m.apply(self._probes), shape) for m in density.terms[0].maps]
        )

    def _gain(self, own: Problem) -> FloatArray | None:
        if not self._full:
            return None
        density = ModelDensity(own, weights=1.0)
        if not all(map(np.array_equal, density.terms[0].fixed, self._full.terms[0].fixed)):
            return None
        lines = self._lines_of(density)
        slopes, gaps = (lines[1:] - lines[0]) / self._reach, (self._lines - lines) / self._reach
        if (steps := _exact_steps(slopes.T, gaps.T, np.array(100.0))) is None:
            return None
        move = (self._sd[:, None] * steps) @ self._blend
        # A move away from a bound would leave the strip along it without draws.
        if (np.abs(move[own.bounds.bounded]) >= self._room).any():
            return None
        return total_value(density.terms[1:], self._values + move.T) - self._prior


class EffectsMove(FoldMove):
    """Moves a multilevel model's few shared effects, and leaves its groups' standard ones still."""

    def __init__(self, problem: Problem, form: Form, values: FloatArray) -> None:
        super().__init__(problem, values)
        self._form = form
        self._terms = {
            term: data
            for term, data in form.terms.items()
            if not (
                term.carrier and term.carrier.op == "codes" and size_of(problem, term.effect) > 1
            )
        }
        nodes = [*form.arguments, *(term.multiplier for term in form.terms)]
        nodes += [n for t, x in form.terms.items() if t not in self._terms for n in (t.entries, x)]
        # What no move can make up for, so that a fold must leave it as it is.
        self._fixed = leaves(nodes, "statistic", "matrix")
        columns = columns_of(problem, self._terms)
        names = [name for name, _ in columns if name]
        if not names or len(set(names)) < len(names):
            raise NoFormError
        self._design = np.hstack([dense(matrix) for matrix in columns.values()])
        self.width = self._design.shape[1]
        multipliers, standard, is_effect = [], [], []
        for (name, node), matrix in columns.items():
            shape = (matrix.shape[1], len(values))
            multipliers.append(np.broadcast_to(self._evaluate(problem, node), shape))
            standard.append(self._standard(name) if name else np.ones(shape))
            is_effect += [bool(name)] * shape[0]
        self._is_effect = np.array(is_effect)
        self._coefficients = np.vstack(multipliers) * np.vstack(standard)
        self._multipliers = np.vstack(multipliers)[self._is_effect]
        self._effects = np.vstack(standard)[self._is_effect]
        self._prior = self._log_prior(problem)

    @classmethod
    def of(cls, problem: Problem, values: FloatArray) -> "EffectsMove | None":
        try:
            return cls(problem, form_of(problem.structure), values)
        except NoFormError:
            return None

    def _evaluate(self, problem: Problem, node: Node) -> FloatArray:
        value: FloatArray = np.atleast_2d(problem.evaluate([node], self._values, ALL_ROWS)[0])
        return value

    def _standard(self, name: str) -> FloatArray:
        problem = self._problem
        mean, sd = (self._evaluate(problem, n) for n in problem.structure.priors[name].arguments)
        return (self._values.T[problem.slices[name]] - mean) / sd

    def _log_prior(self, problem: Problem) -> FloatArray:
        parts = (self._evaluate(problem, node).sum(axis=0) for node in self._form.log_priors)
        return sum(parts, np.zeros(len(self._values)))

    def _gain(self, own: Problem) -> FloatArray | None:
        if not all(np.array_equal(own.known(x), self._problem.known(x)) for x in self._fixed):
            return None
        design = np.hstack([dense(matrix) for matrix in columns_of(own, self._terms).values()])
        sizes = np.abs(design).max(axis=0)
        if (
            steps := _exact_steps(design[:, self._is_effect], self._design - design, sizes)
        ) is None:
            return None
        move = steps @ self._coefficients / self._multipliers
        gain: FloatArray = -(move * (self._effects + move / 2)).sum(axis=0)
        return gain + self._log_prior(own) - self._prior

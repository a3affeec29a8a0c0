"""The likelihood of rows whose noise is not normal, as a function of their linear predictor."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fitscore.arrays import FloatArray
from fitscore.density.problem import Problem
from fitscore.density.program import Program
from fitscore.fitting.marginal.design import Design, largest_grouping
from fitscore.fitting.marginal.form import PREDICTOR, Form
from fitscore.language.expression import Node, apply, fixed_parts, leaf, leaves
from fitscore.language.operations import Value
from fitscore.language.structure import Structure


def _logistic(inputs: list[FloatArray]) -> list[FloatArray]:
    """Return the log likelihood of merged yes-or-no rows, in few passes: most time goes here."""
    log_odds, successes, trials = inputs
    size = np.abs(log_odds)
    total = np.negative(size)
    np.log1p(np.exp(total, out=total), out=total)
    size *= 0.5
    total += size
    total *= -trials
    total += np.multiply(log_odds, successes - trials / 2, out=size)
    return [total]


class Rows:
    """The distinct rows, in the order of their groups."""

    def __init__(self, problem: Problem, form: Form) -> None:
        structure = problem.structure
        is_logistic = problem.distribution.name in ("Bernoulli", "Binomial")
        is_logistic &= form.arguments[-1] is apply("inv_logit", PREDICTOR)
        read = [*structure.likelihood.arguments, structure.outcome]
        if is_logistic:
            read = [structure.likelihood.arguments[-1]]
        grouping = largest_grouping(problem, form)[0]
        kinds = problem.known(grouping) if grouping else np.zeros(problem.n_rows, np.intp)
        for node in leaves(read, "data", "codes", "matrix"):
            if node in problem.table.rows:
                for column in problem.known(node).reshape(problem.n_rows, -1).T:
                    codes, distinct = pd.factorize(column)
                    kinds = np.unique(kinds * len(distinct) + codes, return_inverse=True)[1]
                    if kinds.max() + 1 == problem.n_rows:
                        break
        first, kinds = np.unique(kinds, return_index=True, return_inverse=True)[1:]
        self.design = Design(problem.rows(first), form)
        self._nodes: list[Node] = []
        if is_logistic:
            trials = problem.known(form.arguments[0]) if len(form.arguments) == 2 else 1.0
            counts = [problem.outcome, np.full(problem.n_rows, trials)]
            self._program: Callable[[list[Value]], list[Value]] = _logistic
        else:
            counts = [np.ones(problem.n_rows)]
            self._program, self._nodes = kernel_of(structure, form)
        self._counts = [np.bincount(kinds, count)[:, None] for count in counts]
        # Single precision is twice as fast, and enough for the sum over a small group.
        is_small = is_logistic and np.bincount(self.design.codes[kinds], counts[-1]).max() < 5000
        self.dtype: Any = np.float32 if is_small else np.float64
        # Whether the scales matter to a row whose predictor is known, as a dispersion does.
        self.has_scales = any(map(structure.varies, self._nodes))

    def givens(self, scales: FloatArray) -> list[FloatArray]:
        """Return what `log_lik` needs besides the predictor, each of shape (rows, 1, draws)."""
        values = self.design.evaluate(self._nodes, scales) if self._nodes else []
        return [np.atleast_2d(value)[:, None] for value in [*self._counts, *values]]

    def log_lik(self, predictor: FloatArray, givens: list[FloatArray]) -> FloatArray:
        """Return the log likelihood at a `predictor` of shape (rows, nodes, draws)."""
        shape = np.broadcast_shapes(predictor.shape, givens[0].shape)
        result: FloatArray = self._program([np.broadcast_to(predictor, shape), *givens])[0]
        return result


@lru_cache(maxsize=128)
def kernel_of(structure: Structure, form: Form) -> tuple[Program, list[Node]]:
    """Return the log likelihood of `given` 0 equal rows, and its parts without the predictor."""
    density = structure.log_density(structure.likelihood, structure.outcome, form.arguments)
    fixed = fixed_parts([density], lambda node: node is PREDICTOR)
    count = leaf("given", 0)
    return Program([count * density], [PREDICTOR, count, *fixed]), fixed

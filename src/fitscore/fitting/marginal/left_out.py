"""Leaving out rows of one group, with that group's own effects integrated out.

Where a few rows are all that is known of a group, leaving them out moves its effects too far for
importance weights to follow. The other parameters barely move. So the weights are given only those
to deal with, and quadrature takes the group's effects.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from fitscore.arrays import FloatArray, IntArray
from fitscore.blocks import blocks
from fitscore.density.problem import ALL_ROWS, Problem
from fitscore.density.protocols import AnyProblem
from fitscore.fitting.marginal.conditional import applied, inverse_root
from fitscore.fitting.marginal.design import largest_grouping
from fitscore.fitting.marginal.form import Form, NoFormError, form_of
from fitscore.fitting.marginal.row_likelihood import kernel_of
from fitscore.language.operations import Value

# Beyond this many rows times nodes for one fold, a refit is about as quick.
_MOST_WORK = 10_000
_MOST_ROWS = 1000


class _GroupRows(NamedTuple):
    """Each array ends in (rows, draws). The predictor is `base` plus `slopes` times the effects."""

    predictor: FloatArray
    base: FloatArray
    slopes: FloatArray
    givens: list[FloatArray]


class GroupIntegral:
    """A posterior's draws, shape (draws, parameters), for the largest grouping in its model."""

    def __init__(self, problem: Problem, form: Form, values: FloatArray) -> None:
        grouping, self.names = largest_grouping(problem, form)
        priors = [problem.structure.priors[name] for name in self.names]
        self._terms = [(t, data) for t, data in form.terms.items() if t.effect in self.names]
        multipliers = [term.multiplier for term, _ in self._terms]
        if not grouping or problem.table.has_rows(*multipliers):
            raise NoFormError
        self._problem, self._form, self._values = problem, form, np.asfortranarray(values)
        self._codes = problem.known(grouping)
        self._order = np.argsort(self._codes, kind="stable")
        self._starts = np.append(0, np.cumsum(np.bincount(self._codes)))
        self._priors = [problem.evaluate(p.arguments, self._values, ALL_ROWS) for p in priors]
        self._multipliers = problem.evaluate(multipliers, self._values, ALL_ROWS)
        self._log_lik, self._fixed = kernel_of(problem.structure, form)
        self._nodes, self._log_masses = _grid(len(priors), problem.distribution.is_normal)

    @classmethod
    def of(cls, problem: AnyProblem, values: FloatArray) -> "GroupIntegral | None":
        """Return None if the model has no grouping whose effects can be integrated out."""
        if not isinstance(problem, Problem):
            return None
        try:
            return cls(problem, form_of(problem.structure), values)
        except NoFormError:
            return None

    def log_lik(self, fold: IntArray) -> tuple[FloatArray, FloatArray] | None:
        """Return the log likelihood of a fold given the rest of its group, and that of each row.

        Their shapes are (draws,) and (rows, draws). Returns None for a fold that spans groups.
        """
        group = self._codes[fold[0]]
        members = self._order[self._starts[group] : self._starts[group + 1]]
        if (self._codes[fold] != group).any() or len(members) > _MOST_ROWS:
            return None
        with np.errstate(all="ignore"):
            rows, kinds = self._rows(group, members)
            rest = ~np.isin(members, fold)
            sets = np.vstack([rest | True, rest, rest | (members == fold[:, None])])
            counts, which = np.unique(
                sets @ np.eye(kinds.max() + 1)[kinds], axis=0, return_inverse=True
            )
            if np.count_nonzero(counts) * len(self._log_masses) > _MOST_WORK:
                return None
            evidence = self._log_evidence(rows, counts)[which]
        return evidence[0] - evidence[1], evidence[2:] - evidence[1]

    def _rows(self, group: int, members: IntArray) -> tuple[_GroupRows, IntArray]:
        """Return a group's distinct rows, and which of them each member is."""
        problem, values = self._problem.rows(members), self._values
        predictor, *givens = problem.evaluate(
            [self._form.predictor, *self._fixed], values, ALL_ROWS
        )

        def own(value: Value) -> Value:
            return value[group] if np.ndim(value) and len(value) > 1 else value

        slopes = np.zeros((len(self.names), *predictor.shape))
        for (term, data), multiplier in zip(self._terms, self._multipliers, strict=True):
            column = np.reshape(problem.known(data) * own(problem.known(term.entries)), (-1, 1))
            slopes[self.names.index(str(term.effect))] += column * own(multiplier)
        base = predictor.copy()
        for name, slope, (mean, sd) in zip(self.names, slopes, self._priors, strict=True):
            base -= slope * (values[:, problem.slices[name].start + group] - own(mean)) / own(sd)

        givens = [np.broadcast_to(given, predictor.shape) for given in givens]
        key = np.hstack([part[:, :2] for part in (predictor, *slopes, *givens)])
        _, first, kinds = np.unique(key, axis=0, return_index=True, return_inverse=True)
        rows = _GroupRows(
            predictor[first], base[first], slopes[:, first], [g[first] for g in givens]
        )
        return rows, kinds

    def _log_evidence(self, rows: _GroupRows, counts: FloatArray) -> FloatArray:
        """Integrate the likelihood of each set of rows over the prior of the group's effects."""
        predictor, base, slopes, givens = rows
        # A parabola through each row's likelihood, where its draws lie, places the nodes.
        centre, step = predictor.mean(axis=1)[:, None], predictor.std(axis=1)[:, None] + 1e-6
        below, at, above = (self._log_lik([centre + k * step, 1, *givens])[0] for k in (-1, 0, 1))
        bend = np.maximum(2 * at - below - above, 0) / step**2
        pull = (above - below) / (2 * step) - bend * (base - centre)
        inverse = inverse_root(counts @ (slopes[:, None] * slopes * bend))
        spread = inverse.swapaxes(0, 1)
        peak = applied(spread, applied(inverse, counts @ (slopes * pull)))

        evidence = np.log(np.einsum("ii...->i...", inverse)).sum(axis=0)
        sets, used = counts.nonzero()
        adder = np.equal.outer(np.arange(len(counts)), sets) * counts[sets, used]
        for some in blocks(base.shape[1], len(used) * len(self._log_masses)):
            effects = np.einsum("ijsd,jk->iksd", spread[..., some], self._nodes)
            effects += peak[:, None, :, some]
            moved = np.einsum("ird,ikrd->krd", slopes[:, used, some], effects[:, :, sets])
            inputs = [base[used, some] + moved, 1, *(given[used, some] for given in givens)]
            heights = adder @ self._log_lik(inputs)[0]
            heights += self._log_masses[:, None, None] - np.square(effects).sum(axis=0) / 2
            top = heights.max(axis=0)
            evidence[:, some] += top + np.log(np.exp(heights - top).sum(axis=0))
        return np.asarray(evidence)


@cache
def _grid(size: int, is_normal: bool) -> tuple[FloatArray, FloatArray]:
    """Return Gauss-Hermite nodes, shape (size, nodes), and the log of the volume of each."""
    line, masses = hermegauss(1 if is_normal else {1: 11, 2: 7}.get(size, 5))
    places = np.array(list(product(range(len(line)), repeat=size))).T
    return line[places], (np.log(masses / masses.sum()) + line**2 / 2)[places].sum(axis=0)

"""A check for columns that matter only together, under a prior with a scale for each coefficient.

Where one column nearly equals another, or a sum of a few others, the small difference may be what
predicts the outcome. The posterior then has a peak at large, opposite coefficients. No small step
from the shrunk ones leads there, so every chain can miss it and all of them agree. But the
difference then still predicts what the draws leave unexplained, and that can be tested.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest

import numpy as np

from fitscore.arrays import FloatArray, IntArray
from fitscore.blocks import BLOCK_NUMBERS, blocks
from fitscore.density.calculus import derivative
from fitscore.density.problem import ALL_ROWS, Problem
from fitscore.density.program import evaluate
from fitscore.density.protocols import AnyProblem
from fitscore.fitting.marginal.hierarchy import learned_scales
from fitscore.language.expression import Node, fixed_parts, leaves

DRAWS = 16
_STEPS, _TRIED = 12, 5
# A column is nearly a sum of others once they leave less than this share of its variance.
_NEAR = 0.2
# In nats, beyond the log of the number of columns. Chance gains so much in about 1 fit in 10,000.
_SURPRISING = 8.0
_LENGTHS = 2.0 ** np.arange(-2, 4)

# How strongly a remainder follows the residuals, its values, and each unit column's part in it.
type _Remainder = tuple[float, FloatArray, FloatArray]


@dataclass(frozen=True)
class Overlooked:
    """Some columns of a matrix, and the sd of what each would add to the linear predictor."""

    axis: str
    columns: IntArray
    sizes: FloatArray
    names: list[str]


def overlooked(
    problem: AnyProblem, values: FloatArray, known: Sequence[Overlooked] = ()
) -> Overlooked | None:
    """Return columns, other than those `known`, whose difference the draws leave unexplained."""
    if not isinstance(problem, Problem):
        return None
    structure, values = problem.structure, values[:: -(-len(values) // DRAWS)]
    if not (shrunk := {structure.priors[name].axis for name in learned_scales(structure)} - {None}):
        return None
    for product in leaves([structure.log_likelihood], "matmul"):
        if (axis := product.args[0].value[1]) in shrunk:
            skipped = [column for it in known if it.axis == axis for column in it.columns]
            with np.errstate(all="ignore"):
                gain, sizes = _best_gain(problem, product, values, skipped)
            if gain > _SURPRISING + np.log(len(sizes)):
                chief = np.flatnonzero(sizes > sizes.max() / 8)
                names = [str(problem.table.axes[axis].labels[column]) for column in chief]
                return Overlooked(axis, chief, sizes[chief], names)
    return None


def _best_gain(
    problem: Problem, product: Node, values: FloatArray, skipped: list[int]
) -> tuple[float, FloatArray]:
    """Return the most log likelihood that one remainder could add, and each column's part."""
    log_lik = problem.structure.log_likelihood
    parts = [product, *fixed_parts([log_lik], lambda node: node is product)]
    known = dict(zip(parts, problem.evaluate(parts, values, ALL_ROWS), strict=True))

    def per_row(node: Node, step: FloatArray) -> FloatArray:
        moved = evaluate(node, known | {product: known[product] + step[:, None]})
        return np.asarray(np.broadcast_to(moved, known[product].shape).mean(axis=1))

    slope, still = derivative(log_lik, product), np.zeros(problem.n_rows)
    height, slopes, bends = (
        per_row(x, still) for x in (log_lik, slope, derivative(slope, product))
    )
    best, sizes = 0.0, np.ones(1)
    remainders = _remainders(problem.known(product.args[0]), slopes, skipped)
    for _, remainder, shares in nlargest(_TRIED, remainders, key=lambda one: one[0]):
        lengths = _LENGTHS * (remainder @ slopes) / (remainder**2 @ np.abs(bends))
        gains = np.array([(per_row(log_lik, x * remainder) - height).sum() for x in lengths])
        gain = gains[at := np.nan_to_num(gains, nan=-np.inf).argmax()]
        if problem.distribution.scale:  # The noise would then shrink as well.
            gain = -problem.n_rows / 2 * np.log(max(1 - 2 * gain / problem.n_rows, 1e-3))
        if gain > best:
            best, sizes = gain, np.abs(lengths[at] * shares) / np.sqrt(problem.n_rows)
    return best, sizes


def _remainders(matrix: FloatArray, slopes: FloatArray, skipped: list[int]) -> Iterator[_Remainder]:
    """Take from each column whichever other is most like what is left of it, a few times over."""
    unit = matrix - matrix.mean(axis=0)
    unit = np.nan_to_num(unit / np.linalg.norm(unit, axis=0))
    for some in blocks(unit.shape[1], max(unit.shape), BLOCK_NUMBERS):
        own = np.setdiff1d(np.arange(some.start, some.stop), skipped)
        left, each, shares = unit[:, own], np.arange(len(own)), np.zeros((len(own), unit.shape[1]))
        shares[each, own] = 1
        for _ in range(_STEPS if len(own) else 0):
            likeness = left.T @ unit
            likeness[each, own] = 0
            partners = np.abs(likeness).argmax(axis=1)
            shares[each, partners] -= likeness[each, partners]
            left -= unit[:, partners] * likeness[each, partners]
            sizes = np.einsum("ij,ij->j", left, left)
            strengths = np.where((sizes < _NEAR) & (sizes > 1e-20), (slopes @ left) ** 2 / sizes, 0)
            if strengths[at := strengths.argmax()] > 0:
                yield strengths[at], left[:, at].copy(), shares[at].copy()

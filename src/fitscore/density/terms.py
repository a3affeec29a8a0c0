"""A sum over rows of one small function of a few linear maps, with its exact derivatives."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from fitscore.arrays import FloatArray
from fitscore.blocks import BLOCK_SIZE, blocks, map_threads
from fitscore.density.calculus import derivative
from fitscore.density.linear import LinearMap, add_curvature, cut
from fitscore.density.program import Program
from fitscore.language.expression import ZERO, Node, fixed_parts, leaf, leaves
from fitscore.language.operations import Value

_NARROW = 12
# Long sums are made in this many shares on any machine, each with a Hessian of its own.
_SHARES, _LARGEST_SHARED = 4, 2**20


class Kernel:
    """One row's log density over `variable` and `given` leaves. Models of a kind share it."""

    def __init__(self, expression: Node, n_variables: int, n_givens: int) -> None:
        variables = [leaf("variable", i) for i in range(n_variables)]
        slopes = [derivative(expression, variable) for variable in variables]
        # The diagonal is halved, because the Hessian is assembled as a matrix plus its transpose.
        bends = {
            (i, j): derivative(slopes[i], variables[j]) * (0.5 if i == j else 1)
            for i in range(n_variables)
            for j in range(i, n_variables)
        }
        self.pairs = [pair for pair, bend in bends.items() if bend is not ZERO]
        self._outputs = [expression, *slopes, *(bends[pair] for pair in self.pairs)]

        # Whatever depends on data alone, such as a log factorial, is computed just once.
        fixed = fixed_parts(self._outputs, lambda node: node.op == "variable")
        self._inputs = variables + fixed
        self.prepare = Program(fixed, [leaf("given", j) for j in range(n_givens)])
        self.derivatives = Program(self._outputs, self._inputs)
        self.has_kinks = bool(leaves([expression], "abs"))

    @cached_property
    def value(self) -> Program:
        return Program(self._outputs[:1], self._inputs)


kernel_for = lru_cache(maxsize=256)(Kernel)


@dataclass(slots=True, eq=False)
class Term:
    """`weights` is a number, an array (batch, rows), or None for ones."""

    kernel: Kernel
    maps: list[LinearMap]
    fixed: list[Value]
    n_rows: int
    weights: Value = None
    # A prior's vector is not cut into blocks of rows.
    divisible: bool = True

    @classmethod
    def of(
        cls, expression: Node, maps: list[LinearMap], givens: list[Value], n_rows: int
    ) -> "Term":
        kernel = kernel_for(expression, len(maps), len(givens))
        return cls(kernel, maps, kernel.prepare(givens), n_rows)

    def _pieces(self, batch: int, size: int) -> list["Term"]:
        if not self.divisible or (batch * self.n_rows <= BLOCK_SIZE and size <= _NARROW):
            return [self]
        # The rows of a wide matrix are cut shorter, so that their products stay in cache too.
        width = max(linear.width() for linear in self.maps) // _NARROW
        return [
            Term(
                self.kernel,
                [linear.cut(rows) for linear in self.maps],
                [cut(value, rows) for value in self.fixed],
                rows.stop - rows.start,
                cut(self.weights, rows),
            )
            for rows in blocks(self.n_rows, min(batch * max(width, 1), 256))
        ]

    def _run(self, program: Program, values: FloatArray) -> list[FloatArray]:
        outputs = program([linear.apply(values) for linear in self.maps] + self.fixed)
        if self.weights is not None:
            outputs = [output * self.weights for output in outputs]
        shape = (len(values), self.n_rows)
        return [x if getattr(x, "shape", ()) == shape else np.full(shape, x) for x in outputs]

    def add_value(self, values: FloatArray, total: FloatArray) -> None:
        for piece in self._pieces(len(values), 1):
            total += piece._run(self.kernel.value, values)[0] @ np.ones(piece.n_rows)

    def add_derivatives(
        self, values: FloatArray, total: FloatArray, gradient: FloatArray, half: FloatArray
    ) -> None:
        """Add to the value, the gradient, and `half`, which plus its transpose is the Hessian."""
        pieces = self._pieces(*values.shape)
        # A narrow piece is over so quickly that only many of them repay the threads.
        enough = _SHARES if values.shape[1] > _NARROW else 4 * _SHARES
        if len(pieces) < enough or half.size > _LARGEST_SHARED:
            for piece in pieces:
                piece._add_piece(values, total, gradient, half)
            return

        def of_share(share: list[Term]) -> list[FloatArray]:
            own = [np.zeros(whole.shape) for whole in (total, gradient, half)]
            for piece in share:
                piece._add_piece(values, *own)
            return own

        for parts in map_threads(of_share, [pieces[i::_SHARES] for i in range(_SHARES)]):
            for whole, part in zip((total, gradient, half), parts, strict=True):
                whole += part

    def _add_piece(
        self, values: FloatArray, total: FloatArray, gradient: FloatArray, half: FloatArray
    ) -> None:
        density, *per_row = self._run(self.kernel.derivatives, values)
        total += np.add.reduce(density, axis=1)
        for linear, slope in zip(self.maps, per_row, strict=False):
            for block in linear.blocks:
                gradient[:, block.positions] += block.pull(slope[:, None, :])[:, 0]
        for (i, j), bend in zip(self.kernel.pairs, per_row[len(self.maps) :], strict=True):
            for k, first in enumerate(self.maps[i].blocks):
                for second in self.maps[j].blocks[k if i == j else 0 :]:
                    twice = i == j and first is not second
                    add_curvature(half, first, second, 2 * bend if twice else bend)


def total_value(terms: list[Term], values: FloatArray) -> FloatArray:
    total = np.zeros(len(values))
    for term in terms:
        term.add_value(values, total)
    return total


def total_derivatives(
    terms: list[Term], values: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    batch, size = values.shape
    total, gradient, half = np.zeros(batch), np.zeros((batch, size)), np.zeros((batch, size, size))
    for term in terms:
        term.add_derivatives(values, total, gradient, half)
    return total, gradient, half + half.mT

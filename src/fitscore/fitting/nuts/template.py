"""A problem split into its `Template`, which is compiled, and its numbers, which are not.

A template holds no name and no number, so one compilation serves other rows, other columns and
other prior constants. Its expressions have these leaves:

===========  =====================  ===========================================================
kind         value                  meaning
===========  =====================  ===========================================================
``free``     block                  the sampler's own, unconstrained, values for one block
``entries``  (block, start, size)   parameters of one block; a size of None means a scalar
``stored``   (array, start, size)   part of a shared array; a start of None means all of it
===========  =====================  ===========================================================
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitscore.density.problem import Problem
from fitscore.fitting.nuts.compression import Regression, regression_of
from fitscore.fitting.nuts.free_scale import FreeScale
from fitscore.language.expression import ZERO, Node, apply, fold, leaf, leaves, verbatim, walk
from fitscore.language.graph import Variable
from fitscore.language.operations import Value
from fitscore.language.structure import implied_bounds


@dataclass(frozen=True)
class Template:
    # Parameters that share a family of prior: how many, and their values in terms of `free`.
    blocks: tuple[tuple[int, Node], ...]
    # Their entries add up to the log density on the sampler's scale, less a constant.
    terms: tuple[Node, ...]
    # Each shared array's name, type and shape. A number of rows is left open, as None.
    arrays: tuple[tuple[str, str, tuple[int | None, ...]], ...]


class Separation:
    """Takes a problem apart.

    Attributes
    ----------
    template
        What to compile.
    arrays
        The values of the `stored` leaves, by the name of their array.
    order
        The position in the problem's labels of each parameter of the blocks, one after another.
    """

    def __init__(self, scale: FreeScale) -> None:
        self._scale, self._problem = scale, scale.problem
        self._stores: dict[str, list[Any]] = defaultdict(list)
        self._matrices: dict[str, NDArray[Any]] = {}
        self._done: dict[Node, Node] = {}
        self._blocks: list[tuple[int, Node]] = []
        self.order: list[int] = []
        terms = [self._prior(priors) for priors in _grouped(self._problem)]
        regression = regression_of(self._problem)
        terms += self._rotated(regression) if regression else [self._pointwise()]
        terms = [term for term in map(_without_constants, terms) if term is not ZERO]
        stored = leaves([*terms, *(value for _, value in self._blocks)], "stored")
        arrays = self._stores | self._matrices
        self.arrays = {
            name: np.asarray(arrays[name]) for name in sorted({x.value[0] for x in stored})
        }
        forms = [(name, x.dtype.name, _open_shape(name, x)) for name, x in self.arrays.items()]
        self.template = Template(tuple(self._blocks), tuple(terms), tuple(forms))

    def _numbers(self, value: Value) -> Node:
        """Store a number, or a vector whose length is part of the template."""
        store = self._stores["numbers"]
        start = len(store)
        store += np.ravel(value).astype(float).tolist()
        return leaf("stored", ("numbers", start, len(value) if np.ndim(value) else None))

    def _column(self, values: NDArray[Any]) -> Node:
        name = "codes" if values.dtype.kind == "i" else "columns"
        self._stores[name].append(values)
        return leaf("stored", (name, len(self._stores[name]) - 1, None))

    def _whole(self, values: NDArray[Any]) -> Node:
        name = f"array{len(self._matrices)}"
        self._matrices[name] = values
        return leaf("stored", (name, None, None))

    def _store(self, node: Node) -> Node:
        """Store an expression that holds no parameter, afresh: equal numbers may later differ."""
        value = self._problem.known(node)
        if np.ndim(value) == 2:
            return self._whole(value)
        per_row = self._problem.table.has_rows(node)
        return self._column(value) if per_row else self._numbers(value)

    def _expression(self, root: Node) -> Node:
        varies, done = self._problem.structure.varies, self._done
        if not varies(root):
            return self._store(root)
        for node in filter(varies, walk([root], done)):
            args = [
                # A literal power is far cheaper, and PyTensor can differentiate it at 0.
                arg
                if node.op == "pow" and arg.op == "number"
                else done.get(arg) or self._store(arg)
                for arg in node.args
            ]
            done[node] = verbatim(node.op, *args)
        return done[root]

    def _prior(self, priors: list[Variable]) -> Node:
        """Add a block, and return its log prior on the sampler's scale."""
        problem, number = self._problem, len(self._blocks)
        spans = [range(len(problem.labels))[problem.slices[prior.name]] for prior in priors]
        if problem.structure.graph.parents[priors[0].name]:
            arguments = [self._expression(node) for node in priors[0].arguments]
        else:
            columns = [
                [np.broadcast_to(problem.known(node), len(span)) for node in prior.arguments]
                for prior, span in zip(priors, spans, strict=True)
            ]
            arguments = [self._numbers(np.concatenate(x)) for x in zip(*columns, strict=True)]
        for prior, span, start in zip(
            priors, spans, accumulate(map(len, spans), initial=0), strict=False
        ):
            place = (number, start, len(span) if prior.axis else None)
            self._done[leaf("parameter", prior.name)] = leaf("entries", place)
        self.order += [position for span in spans for position in span]
        value, log_slope = self._scale.expression(priors[0], leaf("free", number), arguments)
        self._blocks.append((sum(map(len, spans)), value))
        return problem.structure.log_density(priors[0], value, arguments) + log_slope

    def _pointwise(self) -> Node:
        structure = self._problem.structure
        arguments = [self._expression(node) for node in structure.likelihood.arguments]
        outcome = self._column(self._problem.outcome)
        return structure.log_density(structure.likelihood, outcome, arguments)

    def _rotated(self, regression: Regression) -> list[Node]:
        """Return a normal likelihood whose residuals are `triangle @ [coefficients, 1]`."""
        problem = self._problem
        pieces = {node: self._expression(node) for node in regression.columns}
        order = sorted(pieces, key=lambda node: (pieces[node].value or (np.inf,))[:2])
        # Each further shared array would add a good part of a second to the compilation.
        columns = [self._column(column) for column in regression.triangle(order).T]
        residuals = columns.pop()
        for piece, size in _joined([(pieces[x], regression.columns[x].shape[1]) for x in order]):
            own = leaf("stored", (*columns[0].value[:2], size))
            residuals, columns = residuals + verbatim("weighted_sum", own, piece), columns[size:]
        # A negative scale needs no guard, since its log is already NaN.
        scale = self._expression(problem.structure.likelihood.arguments[1])
        return [
            apply("square", residuals) * (-0.5 / apply("square", scale)),
            -self._numbers(problem.n_rows) * apply("log", scale),
        ]


def _open_shape(name: str, array: NDArray[Any]) -> tuple[int | None, ...]:
    """Fix every length but the number of rows, since each one left open costs compiled checks."""
    shape: list[int | None] = list(array.shape)
    if name != "numbers":
        shape[-1 if name in ("columns", "codes") else 0] = None
    return tuple(shape)


def _without_constants(term: Node) -> Node:
    """Drop the parts of a sum that hold no parameter, such as a count's factorial."""

    def visit(node: Node, args: list[Node]) -> Node:
        if node.op in ("add", "sub"):
            return apply(node.op, *args)
        varies = node.op in ("free", "entries") or any(arg is not ZERO for arg in args)
        return node if varies else ZERO

    kept: dict[Node, Node] = {}
    return fold(term, visit, kept)


def _grouped(problem: Problem) -> list[list[Variable]]:
    """Gather fixed priors of one family and one kind of bound. The others follow their parents."""
    structure = problem.structure
    families: dict[tuple[str, float, float], list[Variable]] = defaultdict(list)
    for name, prior in structure.priors.items():
        if not structure.graph.parents[name]:
            families[prior.distribution.name, *implied_bounds(structure, name)].append(prior)
    dependent = [[x] for x in structure.parents_first if structure.graph.parents[x.name]]
    return [families[key] for key in sorted(families)] + dependent


def _joined(pieces: list[tuple[Node, int]]) -> list[tuple[Node, int]]:
    """Merge neighbouring entries, so that `a + b * x` and `X @ b` are one template.

    Each piece comes with its number of columns.
    """
    joined: list[tuple[Node, int]] = []
    for piece, size in pieces:
        if piece.op == "entries":
            block, start, _ = piece.value
            if joined and (last := joined[-1][0]).op == "entries":
                last_block, last_start, last_size = last.value
                if (last_block, last_start + last_size) == (block, start):
                    joined.pop()
                    start, size = last_start, last_size + size
            piece = leaf("entries", (block, start, size))
        joined.append((piece, size))
    return joined

"""`Design`: a `Form` filled with data, with its effects split into *local* and *shared* ones.

The local effects belong to the largest grouping, so that no row touches two groups and their
curvature is block diagonal. Columns that share one prior scale serve as well under normal noise,
since their singular vectors do not touch either.

Arrays have the draws along their last axis.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import scipy  # Loads `sparse` on first use, which keeps our own import quick.

from fitscore.arrays import FloatArray, IntArray
from fitscore.density.bounds import Bounds
from fitscore.density.problem import ALL_ROWS, Problem
from fitscore.density.qr import triangle_of
from fitscore.fitting.marginal.form import Form, NoFormError, Term
from fitscore.fitting.marginal.hierarchy import learned_scales
from fitscore.fitting.marginal.term_columns import (
    Columns,
    Matrix,
    adder,
    columns_of,
    dense,
    is_scalar,
    size_of,
)
from fitscore.language.expression import ONE, Node
from fitscore.language.operations import Value

# Beyond the first limit, only the learned scales of effects count, as in a horseshoe.
FEW_SCALES, _MOST_SCALES = 12, 64
_MOST_SHARED = 2500
_OFFSET = (None, ONE)


@dataclass(frozen=True)
class Rotation:
    """Effects with one prior scale, replaced by their singular directions."""

    positions: IntArray
    multiplier: Node
    # Orthonormal rows, shape (directions, effects).
    directions: FloatArray

    def undo(self, standard: FloatArray, rng: np.random.Generator) -> None:
        """Turn the first entries, which hold the directions, back into the effects."""
        count, size = self.directions.shape
        turned = standard[self.positions[:count]]
        if count == size:
            standard[self.positions] = self.directions.T @ turned
            return
        # The data say nothing of the other directions, which keep their prior.
        prior = rng.standard_normal((size, standard.shape[1]))
        standard[self.positions] = prior + self.directions.T @ (turned - self.directions @ prior)


class Design:
    """The linear predictor as `sum(local[t] * u[t, codes]) + shared @ d`.

    `u` and `d` are the standard effects times the `multipliers`. The offset is a last shared
    effect, fixed at 1, whose last column has no multiplier.
    """

    def __init__(self, problem: Problem, form: Form) -> None:
        self.problem, self.form = problem, form
        self.scale_positions = self._positions(form.scales)
        learned = learned_scales(problem.structure)
        # Which of the scales set the spread of effects, and whether any does so entry by entry.
        self.is_learned = np.isin(self.scale_positions, self._positions(learned))
        self.has_local_scales = any(size_of(problem, name) > 1 for name in learned)
        if np.count_nonzero(~self.is_learned) > FEW_SCALES or len(self.is_learned) > _MOST_SCALES:
            raise NoFormError
        bounds = problem.bounds
        self.bounds = Bounds(bounds.lower[self.scale_positions], bounds.upper[self.scale_positions])
        for term in form.terms:
            self._check(term)
        self.grouping, names, alike = _choose(problem, form)
        self.rotation: Rotation | None = None
        self._set_local(names)

        columns = columns_of(
            problem, {t: x for t, x in form.terms.items() if t.effect not in names}
        )
        columns[_OFFSET] = columns.pop(_OFFSET, np.zeros((problem.n_rows, 1)))
        self.alike = alike
        self._set_shared(columns)

    def _positions(self, names: Sequence[str]) -> IntArray:
        spans = [self.problem.slices[name] for name in names]
        return np.concatenate([np.arange(0), *(np.arange(s.start, s.stop) for s in spans)])

    def _check(self, term: Term) -> None:
        """Refuse a multiplier that differs between the rows that share an effect."""
        problem = self.problem
        if problem.table.has_rows(term.multiplier):
            raise NoFormError
        is_single = term.effect and not problem.structure.priors[term.effect].axis
        if is_single and not is_scalar(problem, term.multiplier):
            raise NoFormError

    def _set_local(self, names: list[str]) -> None:
        problem = self.problem
        self.codes: IntArray = np.zeros(problem.n_rows, np.intp)
        self.n_groups = 1
        if self.grouping:
            self.codes, self.n_groups = (
                problem.known(self.grouping),
                size_of(self.problem, names[0]),
            )
        self.local_positions = self._positions(names).reshape(len(names), self.n_groups)
        kinds: dict[tuple[Node, Node], int] = {}
        # Each is a column, an effect and their multiplier.
        self.links = [
            (kinds.setdefault((t.entries, data), len(kinds)), names.index(t.effect), t.multiplier)
            for t, data in self.form.terms.items()
            if t.effect in names
        ]
        self.local = np.empty((len(kinds), problem.n_rows))
        for column, (entries, data) in zip(self.local, kinds, strict=True):
            per_group = np.broadcast_to(problem.known(entries), self.n_groups)
            column[:] = per_group[self.codes] * problem.known(data)

    def _set_shared(self, columns: Columns) -> None:
        problem = self.problem
        places = {name: self._positions([name]) for name, _ in columns if name}
        if self.alike:
            keys = [key for key in columns if key[0] in self.alike]
            pieces = [columns.pop(key) for key in keys]
            positions = np.concatenate([places.pop(str(name)) for name, _ in keys])
            if self.form.noise:
                self._rotate([*pieces, *columns.values()], positions, keys[0][1])
            else:
                block = np.hstack([dense(piece) for piece in pieces])
                left, lengths, directions = np.linalg.svd(block, full_matrices=False)
                self.rotation = Rotation(positions, keys[0][1], directions)
                columns = {keys[0]: left * lengths} | columns
                places = {str(keys[0][0]): positions[: len(lengths)]} | places
        self.shared_positions = np.concatenate([np.arange(0), *places.values()])
        size = len(self.shared_positions)
        edges = accumulate(map(len, places.values()), initial=0)
        starts = dict(zip([*places, None], edges, strict=True))
        self._multipliers = [(key[1], matrix.shape[1]) for key, matrix in columns.items()]
        # The effect that each column belongs to.
        self.owners = np.concatenate(
            [
                starts[name] + np.arange(matrix.shape[1]) * (name is not None)
                for (name, _), matrix in columns.items()
            ]
        )
        # Adds up the columns of each effect, if some have several.
        self.merger: Matrix = None
        if len(self.owners) > size + 1:
            self.merger = adder(self.owners, size + 1, np.ones(len(self.owners)))
        blocks = list(columns.values())
        filled = sum(block.size for block in blocks)
        if len(self.owners) > 32 and filled < 0.15 * problem.n_rows * len(self.owners):
            self.shared: Matrix = scipy.sparse.hstack(
                [scipy.sparse.csr_array(b) for b in blocks], format="csr"
            )
        else:
            self.shared = np.hstack([dense(block) for block in blocks])

    def _rotate(self, pieces: list[Matrix], positions: IntArray, multiplier: Node) -> None:
        """Make groups of the singular directions of the first columns, which are at `positions`."""
        weights, targets = self.normal_rows()

        def fill(rows: slice, columns: FloatArray) -> None:
            np.concatenate([dense(piece[rows]).T for piece in pieces], out=columns)
            columns[-1] -= targets[rows]
            columns *= np.sqrt(weights[rows])

        n_rows, size = len(weights), sum(piece.shape[1] for piece in pieces)
        if n_rows > size:
            both = triangle_of(n_rows, size, fill)
        else:
            both = np.empty((n_rows, size))
            fill(ALL_ROWS, both.T)
        block, others = np.hsplit(both, [len(positions)])
        left, lengths, directions = np.linalg.svd(block, full_matrices=False)
        along = left.T @ others
        self.rotated = lengths, along, others - left @ along
        self.rotation = Rotation(positions, multiplier, directions)
        self.n_groups, self.links = len(lengths), [(0, 0, multiplier)]
        self.local_positions = positions[None, : len(lengths)]

    def normal_rows(self) -> tuple[FloatArray, FloatArray]:
        """Return each row's weight and outcome, where the noise is normal."""
        assert self.form.noise
        problem = self.problem
        if not np.all((sds := problem.known(self.form.noise[1])) > 0):
            raise NoFormError
        weights = np.full(problem.n_rows, sds**-2.0)
        return weights, problem.distribution.on_own_scale(problem.outcome)

    def evaluate(self, nodes: Sequence[Node], scales: FloatArray) -> list[Value]:
        """Evaluate functions of the scales, which have shape (draws, scales)."""
        # The pages of the effects are never touched.
        values = np.empty((len(self.problem.labels), len(scales)))
        values[self.scale_positions] = scales.T
        return self.problem.evaluate(nodes, values.T, ALL_ROWS)

    def multipliers(self, scales: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the local and the shared multipliers, and the one of the noise's precision.

        Their shapes are (columns, effects, groups or 1, draws), (columns, draws) and (draws,).
        """
        nodes = [self.form.noise[0] if self.form.noise else ONE]
        nodes += [link[2] for link in self.links] + [node for node, _ in self._multipliers]
        noise, *values = self.evaluate(nodes, scales)
        count, links = len(scales), self.links
        groups = max([1, *(len(value) for value in values[: len(links)] if np.ndim(value))])
        columns = max([-1, *(link[0] for link in links)]) + 1
        local = np.zeros((columns, len(self.local_positions), groups, count))
        for (column, effect, _), value in zip(links, values, strict=False):
            local[column, effect] += value
        shared, start = np.empty((len(self.owners), count)), 0
        for (_, width), value in zip(self._multipliers, values[len(links) :], strict=True):
            shared[start : start + width] = value
            start += width
        return local, shared, np.full(count, np.ravel(noise) ** -2.0)

    def log_prior(self, free: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return unconstrained scales as written, and their log prior on the free scale."""
        scales, slope, _ = self.bounds.constrain(free)
        total = np.log(np.abs(slope)).sum(axis=1)
        densities = self.evaluate(self.form.log_priors, scales)
        for name, density in zip(self.form.scales, densities, strict=True):
            total += np.broadcast_to(density, (size_of(self.problem, name), len(free))).sum(axis=0)
        possible = self.bounds.contains(scales).all(axis=1) & np.isfinite(total)
        for sd in self.evaluate(self.form.positives, scales):
            possible &= (sd > 0).all(axis=0)
        return scales, np.where(possible, total, -np.inf)

    def to_written(self, values: FloatArray, rng: np.random.Generator) -> None:
        """Turn the standard effects in `values`, shape (parameters, draws), into those written."""
        problem = self.problem
        if self.rotation:
            self.rotation.undo(values, rng)
        for name in self.form.effects:
            mean, sd = problem.evaluate(
                problem.structure.priors[name].arguments, values.T, ALL_ROWS
            )
            values[problem.slices[name]] *= sd
            values[problem.slices[name]] += mean


def largest_grouping(problem: Problem, form: Form) -> tuple[Node | None, list[str]]:
    """Return the codes that carry the most effects, and those effects."""
    carriers = defaultdict(set)
    for term in form.terms:
        carriers[term.effect].add(term.carrier)
    groupings = defaultdict(list)
    for name in form.effects:
        carrier, *others = carriers[name] or [None]
        if carrier and carrier.op == "codes" and not others and size_of(problem, name) > 1:
            groupings[carrier].append(name)
    return max(
        groupings.items(),
        key=lambda pair: len(pair[1]) * size_of(problem, pair[1][0]),
        default=(None, []),
    )


def _choose(problem: Problem, form: Form) -> tuple[Node | None, list[str], list[str]]:
    """Return the grouping, its effects, and the effects to rotate."""

    def count(names: Sequence[str]) -> int:
        return sum(size_of(problem, name) for name in names)

    multipliers = defaultdict(set)
    for term in form.terms:
        multipliers[term.effect].add(term.multiplier)
    if not all(multipliers[name] for name in form.effects):
        raise NoFormError
    grouping, local = largest_grouping(problem, form)
    families = defaultdict(list)
    for name in form.effects:
        multiplier, *others = multipliers[name]
        if not others and is_scalar(problem, multiplier) and (form.noise or name not in local):
            families[multiplier].append(name)
    alike = max(families.values(), key=count, default=[])
    n_rows, total, width = problem.n_rows, count(form.effects), count(alike)
    shared = total - count(local)
    if not form.noise:
        alike = alike if width > n_rows else []
        shared -= count(alike) and width - n_rows
    # One decomposition, against a factorisation at each of some thousand values of the scales.
    elif n_rows * total * min(n_rows, total) + 1000 * (total - width) ** 3 < 1e6 + 1000 * shared**3:
        grouping, local, shared = None, [], total - width
    else:
        alike = []
    if shared > _MOST_SHARED or (not form.noise and n_rows * shared**2 > 1e9):
        raise NoFormError
    return grouping, local, alike

"""Draws of the effects at given scales: exact under normal noise, and weighted otherwise."""

from collections.abc import Iterator

import numpy as np

from fitscore.arrays import FloatArray, IntArray
from fitscore.blocks import blocks
from fitscore.density.problem import Problem
from fitscore.fitting.marginal.conditional import Conditional, Gram
from fitscore.fitting.marginal.design import Design
from fitscore.fitting.marginal.form import Form
from fitscore.fitting.marginal.groups import Groups, node_counts
from fitscore.fitting.marginal.row_likelihood import Rows
from fitscore.fitting.marginal.sites import Sites

_BATCH_NUMBERS = 2**17


class NormalJoint:
    """The scales and the effects of a model with normal noise."""

    is_exact = True

    def __init__(self, problem: Problem, form: Form) -> None:
        self.problem, self.design = problem, Design(problem, form)
        self.gram = Gram.of_normal_rows(self.design)

    @property
    def factoring_work(self) -> float:
        """Roughly the nanoseconds that each distinct value of the scales takes."""
        size = len(self.design.owners)
        filled = sum(block.size for block in self.gram.cross) * len(self.gram.cross)
        # With other outcomes, the groups take far longer to draw than to factor.
        local = 25 * self.gram.local.size * self.is_exact
        return size**3 / 150 + 8 * size**2 + filled * size / 30 + local

    @property
    def drawing_work(self) -> float:
        """Roughly the nanoseconds for one draw."""
        return 20.0 * self.design.local_positions.size + len(self.design.owners) ** 2

    def _batches(self, count: int) -> list[slice]:
        design = self.design
        local = design.n_groups * len(design.local_positions) ** 2
        shared = len(design.owners) ** 2
        return blocks(count, max(min(local, _BATCH_NUMBERS // 16), shared), _BATCH_NUMBERS)

    def settle(self, free: FloatArray) -> None:
        """Make `heights` accurate near one value of the scales."""

    def heights(self, free: FloatArray) -> FloatArray:
        """Return the log marginal posterior of unconstrained scales."""
        scales, total = self.design.log_prior(free)
        for some in self._batches(len(free)):
            total[some] += Conditional(self.design, self.gram, scales[some]).log_marginal
        return total

    def draw(
        self, free: FloatArray, repeats: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Draw standard effects `repeats` times at each value of the scales.

        Returns the draws, shape (parameters, draws); the log of the scales' marginal posterior
        times each draw's weight; and about how much of that is rounding.
        """
        design = self.design
        scales, priors = design.log_prior(free)
        values = np.zeros((len(design.problem.labels), len(free) * repeats))
        values[design.scale_positions] = scales.T.repeat(repeats, axis=1)
        heights, errors = priors.repeat(repeats), np.empty(values.shape[1])
        for gram, span in self._grams(free):
            own = range(span.start, span.stop)
            for batch in blocks(len(own), 1, 1) if repeats > 1 else self._batches(len(own)):
                first, last = span.start + batch.start, span.start + batch.stop
                some = slice(first * repeats, last * repeats)
                given = Conditional(design, gram, scales[first:last])
                shared, local, height = self._effects(given, some.stop - some.start, rng)
                values[design.shared_positions, some] = shared
                values[design.local_positions, some] = local
                heights[some] += height
                errors[some] = given.error
        return values, np.where(np.isfinite(heights), heights, -np.inf), errors

    def order(self, free: FloatArray) -> IntArray:
        """Return the order in which `draw` should be given these scales."""
        return np.arange(len(free))

    def _grams(self, free: FloatArray) -> Iterator[tuple[Gram, slice]]:
        yield self.gram, slice(0, len(free))

    def _effects(
        self, given: Conditional, count: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        design = self.design
        shared = given.shared(rng.standard_normal((len(design.shared_positions), count)))
        normals = rng.standard_normal((*design.local_positions.shape, count))
        if design.rotation and len(design.rotation.positions) == design.n_groups:
            # Singular vectors have arbitrary signs, on which a seed's draws should not depend.
            normals = design.rotation.directions @ normals
        return shared, given.local(given.coefficients(shared), normals), given.log_marginal


class GeneralJoint(NormalJoint):
    """The same for other outcomes, whose rows have normal stand-ins."""

    is_exact = False

    def __init__(self, problem: Problem, form: Form) -> None:
        self.problem, self.rows = problem, Rows(problem, form)
        self.design = self.rows.design
        self.sites: Sites | None = None
        self.groups = Groups(self.rows, node_counts(len(self.design.local_positions))[0])
        # At how many values of the scales a pilot sample has its sites matched.
        self.anchors = 4
        # The degrees of freedom of the shared effects' proposal.
        self.nu = 5.0 + 4 * len(self.design.shared_positions)

    @property
    def drawing_work(self) -> float:
        return 4.0 * self.groups.nodes * (self.design.problem.n_rows + 3 * self.design.n_groups)

    def _batches(self, count: int) -> list[slice]:
        return blocks(count, 1, min(super()._batches(count)[0].stop * 4, self.groups.batch))

    def settle(self, free: FloatArray) -> None:
        scales = self.design.bounds.constrain(free[None])[0]
        self.sites = (self.sites or Sites.first(self.rows, scales)).settled(scales)
        self.gram = self.sites.gram

    def heights(self, free: FloatArray) -> FloatArray:
        assert self.sites
        total = super().heights(free) + self.sites.shortfall(self.design.bounds.constrain(free)[0])
        return np.where(np.isfinite(total), total, -np.inf)

    def choose_nodes(self, free: FloatArray, rng: np.random.Generator) -> None:
        """Take the smallest lattice whose noise costs little, at one value of the scales."""
        design = self.design
        given = Conditional(design, self.gram, design.bounds.constrain(free[None])[0])
        coefficients = given.coefficients(
            given.shared(np.zeros((len(design.shared_positions), 48)))
        )
        for nodes in node_counts(len(design.local_positions))[1:]:
            if self.groups.integrate(given, coefficients, rng)[0].var() < 0.1:
                break
            self.groups = Groups(self.rows, nodes)

    def order(self, free: FloatArray) -> IntArray:
        """Put neighbours together, by halving the points along their widest axis."""
        ranks = free.argsort(axis=0).argsort(axis=0)
        parts = [np.arange(len(free))]
        while len(parts) < self._anchors(free):
            axes = [np.ptp(ranks[part], axis=0).argmax() for part in parts]
            order = [part[ranks[part, a].argsort()] for part, a in zip(parts, axes, strict=True)]
            parts = [half for part in order for half in np.array_split(part, 2)]
        return np.concatenate(parts)

    def _anchors(self, free: FloatArray) -> int:
        return 1 if not free.size else self.anchors * (1 if len(free) < 1000 else 2)

    def _grams(self, free: FloatArray) -> Iterator[tuple[Gram, slice]]:
        """Match the sites afresh for each run of neighbours."""
        assert self.sites
        for span in blocks(len(free), 1, -(-len(free) // self._anchors(free))):
            scales = self.design.bounds.constrain(np.median(free[span], axis=0)[None])[0]
            yield self.sites.settled(scales, most_steps=2).gram, span

    def _effects(
        self, given: Conditional, count: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        size, nu = len(self.design.shared_positions), self.nu
        steps = rng.standard_normal((size, count)) * np.sqrt(nu / rng.chisquare(nu, count))
        shared = given.shared(steps)
        log_lik, local = self.groups.integrate(given, given.coefficients(shared), rng)
        proposal = -(nu + size) / 2 * np.log1p(np.square(steps).sum(axis=0) / nu)
        prior = -np.square(shared).sum(axis=0) / 2
        return shared, local, log_lik + prior - proposal + given.log_shared_spread

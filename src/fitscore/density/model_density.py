"""`ModelDensity`: a log posterior with its gradient and Hessian, for batches of values."""

from functools import cache, lru_cache, partial

import numpy as np

from fitscore.arrays import FloatArray, IntArray
from fitscore.blocks import BLOCK_NUMBERS, BLOCK_SIZE, blocks, map_threads
from fitscore.density.affine import Split, linear_map, split
from fitscore.density.bound_model import BoundModel
from fitscore.density.linear import Dense, Gather, LinearMap, listed, positions_of
from fitscore.density.program import evaluate
from fitscore.density.qr import triangle_of
from fitscore.density.terms import Term, total_derivatives, total_value
from fitscore.language.distributions import DISTRIBUTIONS, Distribution
from fitscore.language.expression import ZERO, Node, apply, leaf, leaves, substitute
from fitscore.language.graph import Variable
from fitscore.language.operations import Value
from fitscore.language.outcomes import TRANSFORMS
from fitscore.language.structure import Structure

_NORMAL = DISTRIBUTIONS["Normal"]


class ModelDensity[P: BoundModel]:
    """Log prior plus log likelihood on the written scale, with no Jacobian term.

    Parameters
    ----------
    weights
        One number, by which each row's log likelihood is multiplied.
    rounding
        Rounds off the kink of each Laplace density over this many of its scales.
    priors
        False leaves the likelihood alone.
    """

    def __init__(
        self,
        problem: P,
        weights: float | None = None,
        rounding: float = 0.0,
        priors: bool = True,
    ) -> None:
        self.problem, self.bounds = problem, problem.bounds
        self._weights, self._rounding, self._with_priors = weights, rounding, priors
        self._known = problem.known
        self._constant = 0.0
        # For a linear model with normal noise, a few rows with the same sum of squared residuals.
        self.residuals: LinearMap | None = None
        with np.errstate(all="ignore"):
            self.terms = [self._likelihood(), *(self._priors() if priors else [])]
        self.n_rows = self.terms[0].n_rows
        self.has_kinks = any(term.kernel.has_kinks for term in self.terms)

    def rounded(self, rounding: float) -> "ModelDensity[P]":
        return ModelDensity(
            self.problem, self._weights, rounding=rounding, priors=self._with_priors
        )

    def without_priors(self) -> "ModelDensity[P]":
        return ModelDensity(self.problem, self._weights, rounding=self._rounding, priors=False)

    def sampled(self, rows: IntArray) -> "ModelDensity[P]":
        """Return a cheaper likeness: some of the rows, weighted to stand for all."""
        problem, weight = self.problem.rows(rows), self.problem.n_rows / len(rows)
        return ModelDensity(problem, weight, rounding=self._rounding, priors=self._with_priors)

    def value(self, values: FloatArray) -> FloatArray:
        """Return the log density of each row of `values`: minus infinity where it is undefined."""
        width = min(max(self.n_rows, values.shape[1]), BLOCK_SIZE // 16)
        with np.errstate(all="ignore"):
            batches = [values[some] for some in blocks(len(values), width)]
            is_long = len(values) * self.n_rows > 16 * BLOCK_NUMBERS
            parts = list(
                (map_threads if is_long else map)(partial(total_value, self.terms), batches)
            )
        total = np.concatenate(parts) + self._constant
        return np.where(total < np.inf, total, -np.inf)

    def derivatives(self, values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the log density, its gradient and its Hessian for each row of `values`."""
        total, gradient, hessian = total_derivatives(self.terms, values)
        return total + self._constant, gradient, hessian

    def _term(self, expression: Node, maps: list[LinearMap], givens: list[Value], n: int) -> Term:
        if self._rounding:
            smooth = {
                node: apply("sqrt", apply("square", node.args[0]) + self._rounding**2)
                for node in leaves([expression], "abs")
            }
            expression = substitute(expression, smooth)
        return Term.of(expression, maps, givens, n)

    def _filled(self, parts: Split) -> tuple[list[LinearMap], list[Value]]:
        problem = self.problem
        maps = [linear_map(f, problem.structure, problem.slices, self._known) for f in parts.forms]
        return maps, [self._known(node) for node in parts.givens]

    def _likelihood(self) -> Term:
        problem, structure = self.problem, self.problem.structure
        parts = split(structure, (structure.outcome, *structure.likelihood.arguments))
        maps, givens = self._filled(parts)
        if self._weights is None and (term := self._compressed(parts, maps, givens)):
            return term
        expression = _density(structure, structure.likelihood, parts)
        term = self._term(expression, maps, givens, problem.n_rows)
        term.weights = self._weights
        return term

    def _compressed(self, parts: Split, maps: list[LinearMap], givens: list[Value]) -> Term | None:
        """Rotate n rows into p + 1, after which no evaluation depends on n."""
        problem = self.problem
        expression = _compressed_density(problem.structure, parts)
        if expression is None or any(isinstance(block, Gather) for block in maps[0].blocks):
            return None
        scale = problem.structure.likelihood.arguments[1]
        entries = maps[0].entries()
        size = len(entries) + 1
        if problem.n_rows <= size or problem.table.has_rows(scale):
            return None
        y = problem.distribution.on_own_scale(problem.outcome)
        self._constant += log_jacobian(problem.distribution, problem.outcome)
        triangle = _triangle(maps[0], entries, y)
        design = Dense(positions_of(entries), triangle[:, :-1].T)
        self.residuals = LinearMap([design], triangle[:, -1])
        givens = [problem.n_rows / size - 1, *givens[1:]]
        return self._term(expression, [self.residuals, *maps[1:]], givens, size)

    def _priors(self) -> list[Term]:
        problem, structure = self.problem, self.problem.structure
        terms = []
        families: dict[Distribution, list[Variable]] = {}
        for name, prior in structure.priors.items():
            if structure.graph.parents[name]:
                parts = split(structure, (leaf("parameter", name), *prior.arguments))
                size = len(problem.labels[problem.slices[name]])
                terms.append(
                    self._term(_density(structure, prior, parts), *self._filled(parts), size)
                )
            else:
                families.setdefault(prior.distribution, []).append(prior)
        terms += [term for family in families.values() if (term := self._fixed_priors(family))]
        for term in terms:
            term.divisible = False
        return terms

    def _fixed_priors(self, priors: list[Variable]) -> Term | None:
        """Make one term of all priors that have the same family and constant arguments."""
        distribution, slices = priors[0].distribution, self.problem.slices
        spans = [range(slices[prior.name].start, slices[prior.name].stop) for prior in priors]
        entries = [entry for span in spans for entry in span]
        arguments = np.empty((len(distribution.arguments), len(self.problem.labels)))
        for prior in priors:
            for row, node in enumerate(prior.arguments):
                arguments[row, slices[prior.name]] = self._known(node)
        positions = positions_of(entries)
        expression, is_level = _prior_density(distribution)
        givens = list(arguments[:, positions])
        if is_level:
            known = {leaf("given", j): value for j, value in enumerate(givens)}
            self._constant += float(np.add.reduce(evaluate(expression, known), axis=None))
            return None
        return self._term(expression, [LinearMap([Gather(positions)])], givens, len(entries))


def log_jacobian(distribution: Distribution, y: FloatArray) -> float:
    """Return what the density of a transformed outcome adds to that of its transform."""
    if not distribution.transformed:
        return 0.0
    given = leaf("given", 0)
    return float(
        evaluate(TRANSFORMS[distribution.transformed[0]].log_slope(given), {given: y}).sum()
    )


@lru_cache(maxsize=512)
def _density(structure: Structure, variable: Variable, parts: Split) -> Node:
    return structure.log_density(variable, parts.expressions[0], parts.expressions[1:])


@cache
def _prior_density(distribution: Distribution) -> tuple[Node, bool]:
    givens = [leaf("given", j) for j in range(len(distribution.arguments))]
    expression = distribution.log_density(leaf("variable", 0), *givens)
    return expression, not leaves([expression], "variable")


@lru_cache(maxsize=512)
def _compressed_density(structure: Structure, parts: Split) -> Node | None:
    """Return the density of a rotated row, whose `given` 0 counts the rows that it stands for."""
    if not structure.likelihood.distribution.is_normal:
        return None
    dropped_rows, residual, sigma = parts.expressions
    if residual is not leaf("variable", 0) or residual in leaves([sigma], "variable"):
        return None
    return _rotated_row(dropped_rows, residual, sigma)


@lru_cache(maxsize=64)
def _rotated_row(dropped_rows: Node, residual: Node, sigma: Node) -> Node:
    # A negative sigma needs no guard here, since its log is already NaN.
    return _NORMAL.log_density(residual, ZERO, sigma) + dropped_rows * _NORMAL.log_density(
        ZERO, ZERO, sigma
    )


def _triangle(mean: LinearMap, entries: list[int], y: FloatArray) -> FloatArray:
    """Return R of the QR decomposition of [design, offset - y]."""

    def fill(rows: slice, columns: FloatArray) -> None:
        piece = mean.cut(rows) if columns.shape[1] < len(y) else mean
        for block in piece.blocks:
            assert isinstance(block, Dense)
            places = np.searchsorted(entries, listed(block.positions)).tolist()
            columns[positions_of(places)] += block.design
        columns[-1] = -y[rows] if piece.offset is None else piece.offset - y[rows]

    return triangle_of(len(y), len(entries) + 1, fill)

"""Read a model as a regression: the terms to choose among, and what always stays."""

from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import combinations

import numpy as np

from fitscore.arrays import FloatArray, IntArray
from fitscore.density.affine import Form, form_from_arguments
from fitscore.density.problem import ALL_ROWS, Problem
from fitscore.density.shown import CodedTerm, coded_terms
from fitscore.errors import FitscoreError, listing, suggestion
from fitscore.inputs import recipes
from fitscore.language.derived import Columns, Rescaled
from fitscore.language.expression import ONE, ZERO, Node, apply, fold, leaves
from fitscore.language.notation import plain

_LINKS = {"Normal": "", "Bernoulli": "inv_logit", "Binomial": "inv_logit", "Poisson": "exp"}


@dataclass(frozen=True)
class Term:
    """Columns that enter together, and only after the terms at the positions `parts`."""

    name: str
    columns: range
    parts: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a regression, with `y` on the scale modelled. `trials` is 1 unless binomial."""

    X: FloatArray
    y: FloatArray
    offset: FloatArray
    trials: FloatArray

    def take(self, rows: IntArray | slice) -> "Rows":
        return Rows(self.X[rows], self.y[rows], self.offset[rows], self.trials[rows])


@dataclass(frozen=True, eq=False)
class Candidates:
    """A linear predictor, as the columns of one matrix."""

    # "" for a normal outcome, "inv_logit" or "exp".
    link: str
    # Each scalar parameter or `X @ b` with its multiplier, and its columns in the matrix.
    pieces: tuple[tuple[Node, Node, range], ...]
    offset: Node
    terms: tuple[Term, ...]
    # The columns in no term, such as the intercept's.
    kept: tuple[int, ...]

    @property
    def width(self) -> int:
        return self.pieces[-1][2].stop

    def rows(self, problem: Problem) -> Rows:
        n_rows, likelihood = problem.n_rows, problem.structure.likelihood
        X = np.empty((n_rows, self.width))
        for part, multiplier, own in self.pieces:
            columns = problem.known(part.args[0]) if part.op == "matmul" else 1.0
            X[:, own.start : own.stop] = columns * np.reshape(problem.known(multiplier), (-1, 1))
        trials = likelihood.arguments[0] if problem.distribution.name == "Binomial" else ONE
        with np.errstate(all="ignore"):
            offset = np.full(n_rows, problem.known(self.offset), dtype=np.float64)
        if not np.isfinite(offset).all():
            raise FitscoreError(
                f"The offset `{plain(self.offset)}` is not finite in every row. Drop the rows "
                "with no exposure, which say nothing about the predictors."
            )
        y = problem.distribution.on_own_scale(problem.outcome)
        return Rows(X, y, offset, np.full(n_rows, problem.known(trials), np.float64))

    def draws(self, problem: Problem, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the coefficients, shape (columns, draws), and sigma, or 1 if there is none."""
        nodes = [part.args[1] if part.op == "matmul" else part for part, _, _ in self.pieces]
        sigma = ONE if self.link else problem.structure.likelihood.argument("sigma")
        *found, noise = problem.evaluate([*nodes, sigma], values, ALL_ROWS)
        shapes = [(len(own), len(values)) for _, _, own in self.pieces]
        coefficients = np.concatenate(list(map(np.broadcast_to, found, shapes)))
        return coefficients, np.full((1, len(values)), noise)[0]

    def columns(self, terms: list[int]) -> list[int]:
        """List the columns of a submodel."""
        return [*self.kept, *(column for term in terms for column in self.terms[term].columns)]

    def named(self, names: object, option: str) -> list[int]:
        """Return the positions of some terms, each after the parts that it needs."""
        positions = {term.name: at for at, term in enumerate(self.terms)}
        if not np.iterable(names) or isinstance(names, str):
            names = [names]
        found: list[int] = []
        for name in map(str, names):
            if name not in positions:
                raise FitscoreError(
                    f"{option} names '{name}', which is not a term to choose."
                    f"{suggestion(name, positions)} The terms are {listing(positions, most=30)}."
                )
            found += [*self.terms[positions[name]].parts, positions[name]]
        return list(dict.fromkeys(found))


def candidates_of(problem: Problem) -> Candidates:
    """Read a problem, or say what about it rules out a selection."""
    link, form = _linear_predictor(problem)
    offset = form.pop(ONE, ZERO)
    products = [part for part in form if part.op == "matmul"]
    terms: list[Term] = []
    pieces, start = [], 0
    for part, multiplier in form.items():
        width = problem.known(part.args[0]).shape[1] if part in products else 1
        pieces.append((part, multiplier, range(start, start + width)))
        if part in products:
            terms += _terms(problem, part.args[0], start, len(terms), alone=len(products) == 1)
        start += width
    if not terms:
        raise FitscoreError(
            "This model has no terms to choose among. select needs a Formula with predictors, or "
            "a model that holds them in a matrix, as in `mu = a + X @ b`."
        )
    if len({term.name for term in terms}) < len(terms):
        raise FitscoreError("select needs each matrix to stand in the model once, as `X @ b`.")
    chosen = {column for term in terms for column in term.columns}
    kept = tuple(column for column in range(start) if column not in chosen)
    return Candidates(link, tuple(pieces), offset, tuple(terms), kept)


def _terms(problem: Problem, matrix: Node, start: int, before: int, alone: bool) -> list[Term]:
    """List a matrix's terms, which follow `start` columns and `before` other terms."""
    name, derived = source_of(problem, matrix), problem.structure.graph.derived
    X, text = problem.known(matrix), problem.table.recipes.get(name)
    if text and isinstance(recipes.read(text), recipes.Spline | recipes.Powers):
        return [Term(name, range(start, start + X.shape[1]))]
    coded = coded_terms(problem, matrix.value[1])
    spans = [range(start + term.columns.start, start + term.columns.stop) for term in coded]
    if isinstance(design := derived.get(name), Columns):
        parts = [tuple(before + at for at in own) for own in _parts(coded, design)]
        return list(map(Term, (term.name for term in coded), spans, parts))
    is_intercept = (np.ptp(X, axis=0) == 0) & (X[0] != 0)
    return [
        Term(term.name if alone else f"{name}[{term.name}]", span)
        for term, span, stays in zip(coded, spans, is_intercept, strict=True)
        if not stays
    ]


def source_of(problem: Problem, matrix: Node) -> str:
    """Return the name of a matrix, without any `center` or `scale` around it."""
    made = problem.structure.graph.derived.get(matrix.value[0])
    return str(made.source if isinstance(made, Rescaled) else matrix.value[0])


def _parts(coded: list[CodedTerm], design: Columns) -> list[list[int]]:
    """List what each term must follow: its parts, and any term that its coding leans on.

    In `0 + g + h`, h has no column for its first level, because the columns of g add up to one.
    """
    categories = {f.label for term in design.terms for f in term if f.is_category}
    positions = {term.factors: at for at, term in enumerate(coded)}
    spanned: dict[frozenset[str], int | None] = {frozenset(): None} if design.intercept else {}
    needs: dict[int, set[int]] = {}
    for at, term in enumerate(coded):
        subsets = [
            frozenset(some)
            for size in range(len(term.factors) + 1)
            for some in combinations(term.factors, size)
        ]
        leans = {spanned.setdefault(x, at) for x in subsets if x >= term.factors - categories}
        found = leans | {positions.get(x) for x in subsets}
        needs[at] = {other for other in found if other is not None and other != at}
    closed: dict[int, list[int]] = {}
    for at in TopologicalSorter(needs).static_order():
        chain = (x for part in sorted(needs[at]) for x in (*closed[part], part))
        closed[at] = list(dict.fromkeys(chain))
    return [closed[at] for at in range(len(coded))]


def _linear_predictor(problem: Problem) -> tuple[str, Form]:
    structure, distribution = problem.structure, problem.distribution
    likelihood = structure.likelihood
    family = distribution.transformed[1] if distribution.transformed else distribution.name
    if family not in _LINKS:
        raise FitscoreError(
            f"select takes a Normal, Bernoulli, Binomial or Poisson likelihood, and this one is "
            f"{family}. Fit one of those, or hold a few models against each other "
            "with compare."
        )
    for group in leaves(likelihood.arguments, "take"):
        raise FitscoreError(
            f"select takes no group terms, and this model has `{plain(group)}`. Leave that out, "
            "and keep each group's rows together with folds=; or make the groups a category."
        )
    link, node = _LINKS[family], likelihood.arguments[family == "Binomial"]
    if not link and problem.table.has_rows(likelihood.argument("sigma")):
        raise FitscoreError(
            "select needs one sigma for all rows, and this model's differs from row to row: "
            f"`{plain(likelihood.argument('sigma'))}`. Fit it with a single sigma."
        )
    exposure = ONE
    if link == "exp" and node.op == "mul":
        fixed, varying = sorted(node.args, key=structure.varies)
        if not structure.varies(fixed):
            exposure, node = fixed, varying
    if link and node.op != link:
        written = "log(mu)" if link == "exp" else "logit(p)"
        raise FitscoreError(
            f"select needs the usual link for {distribution.name}, and this model has "
            f"`{plain(node)}`. Write `{written} = a + X @ b`."
        )

    def visit(part: Node, args: list[Form | None]) -> Form | None:
        # A vector that is computed, as under a horseshoe, is still a vector of coefficients.
        return {part: ONE} if part.op == "matmul" else form_from_arguments(structure, part, args)

    form = fold(node.args[0] if link else node, visit, {})
    if form is None:
        raise FitscoreError(
            f"select needs a linear predictor, and `{plain(node)}` is not linear in its "
            "parameters. Write it as a sum, as in `a + X @ b`."
        )
    return link, form | {ONE: form.get(ONE, ZERO) + apply("log", exposure)}

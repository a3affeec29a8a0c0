"""Forward search: add the term that brings a submodel closest to the full model's predictions.

Many folds search at once. Those that have chosen the same terms so far share all the algebra.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fitscore.arrays import BoolArray, FloatArray, IntArray
from fitscore.blocks import blocks
from fitscore.selection.projectors import Projector

# Off the normal, a quadratic approximation ranks all terms, and this many are fitted exactly.
_SHORTLIST = 5
_RIDGE = 1e-13  # A column of length 1 that is already spanned then gains nothing.


def search(projector: Projector, weights: FloatArray, size: int, forced: list[int]) -> IntArray:
    """Return the order of the terms, shape (folds, size), for each row of weights on the draws."""
    terms = projector.candidates.terms
    needs = [(at, set(term.parts)) for at, term in enumerate(terms) if term.parts]
    paths = np.empty((len(weights), size), dtype=np.intp)
    paths[:, : len(forced)] = forced
    if size == len(forced):
        return paths
    step = (_Newton if projector.link else _LeastSquares)(projector, weights)
    for depth in range(len(forced), size):
        for chosen, folds in sharing(paths[:, :depth]):
            allowed = np.ones(len(terms), dtype=bool)
            allowed[[*chosen, *(at for at, parts in needs if not parts.issubset(chosen))]] = False
            paths[folds, depth] = step.best(chosen, folds, allowed)
    return paths


def sharing(paths: IntArray) -> Iterator[tuple[list[int], IntArray]]:
    """Yield each distinct set of terms, with the positions of the paths that consist of it."""
    members: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for at, terms in enumerate(np.sort(paths, axis=1).tolist()):
        members[tuple(terms)].append(at)
    return ((list(terms), np.array(folds)) for terms, folds in members.items())


class _Sweep:
    """How much of a residual each term explains, once the chosen columns are swept out of it."""

    def __init__(self, projector: Projector, matrix: FloatArray, kept: FloatArray) -> None:
        terms = projector.candidates.terms
        # Without the intercept's share, a column such as a year loses no digits when squared.
        spare = matrix - kept @ (kept.T @ matrix)
        lengths = np.linalg.norm(spare, axis=0)
        spare /= np.where(lengths > 1e-11 * projector.lengths, lengths, np.inf)
        widths = np.array([len(term.columns) for term in terms])
        self._count, self._stacks = len(terms), []
        for width in np.unique(widths):
            alike = np.flatnonzero(widths == width)
            stack = spare.T[np.array([terms[at].columns for at in alike])]
            self._stacks.append((alike, stack, stack @ stack.mT))

    def gains(
        self, basis: FloatArray, residuals: FloatArray, scale: FloatArray | None = None
    ) -> FloatArray:
        """Return shape (folds, terms). The basis is orthonormal once rows are times `scale`."""
        gains = np.empty((len(residuals), self._count))
        against = basis if scale is None else basis * scale[:, None]
        for alike, stack, plain in self._stacks:
            count, width, length = stack.shape
            gram = plain if scale is None else (stack * scale**2) @ stack.mT
            flat = stack.reshape(-1, length)
            shared = (flat @ against).reshape(count, width, -1)
            slopes = (flat @ residuals.T).reshape(count, width, -1)
            if width == 1:
                left = np.maximum(gram[:, 0] - np.vecdot(shared, shared), 0) + _RIDGE
                gains[:, alike] = (slopes[:, 0] ** 2 / left).T
            else:
                sizes, axes = np.linalg.eigh(gram - shared @ shared.mT)
                left = np.maximum(sizes, 0)[..., None] + _RIDGE
                gains[:, alike] = ((axes.mT @ slopes) ** 2 / left).sum(axis=1).T
        return gains


class _LeastSquares:
    def __init__(self, projector: Projector, weights: FloatArray) -> None:
        self._projector = projector
        self._targets = projector.centre.T + weights @ projector.deviations.T
        kept = projector.span(projector.candidates.columns([])).basis
        self._sweep = _Sweep(projector, projector.root, kept)

    def best(self, chosen: list[int], folds: IntArray, allowed: BoolArray) -> IntArray:
        basis = self._projector.span(self._projector.candidates.columns(chosen)).basis
        targets = self._targets[folds]
        gains = self._sweep.gains(basis, targets - targets @ basis @ basis.T)
        return np.asarray(np.where(allowed, gains, -1.0).argmax(axis=1))


class _Newton:
    def __init__(self, projector: Projector, weights: FloatArray) -> None:
        self._projector, rows = projector, projector.rows
        self._targets = np.zeros((len(weights), len(rows.y)))
        used = np.flatnonzero(weights.any(axis=0))
        for some in blocks(len(used), len(rows.y), size=2**20):
            predictor = projector.coefficients[:, used[some]].T @ rows.X.T + rows.offset
            self._targets += weights[:, used[some]] @ projector.mean(predictor)
        # Each fold's latest fit, less the offset, from which its next one starts.
        self._fitted = np.zeros_like(self._targets)
        self._is_fitted = np.zeros(len(weights), dtype=bool)
        kept = projector.in_rows(projector.span(projector.candidates.columns([])))
        self._sweep = _Sweep(projector, rows.X, kept)

    def _fit(self, basis: FloatArray, folds: IntArray) -> tuple[FloatArray, FloatArray]:
        start = self._fitted[folds] @ basis
        points, losses = self._projector.closest(basis, self._targets[folds], start)
        return points @ basis.T, losses

    def _basis(self, terms: list[int]) -> FloatArray:
        projector = self._projector
        return projector.in_rows(projector.span(projector.candidates.columns(terms)))

    def best(self, chosen: list[int], folds: IntArray, allowed: BoolArray) -> IntArray:
        projector, basis = self._projector, self._basis(chosen)
        if not self._is_fitted[folds].all():
            self._fitted[folds], self._is_fitted[folds] = self._fit(basis, folds)[0], True
        mean = projector.mean(self._fitted[folds] + projector.rows.offset)
        scale = np.sqrt(projector.variance(mean).mean(axis=0))
        weighted = np.linalg.qr(basis * scale[:, None])[0]
        gains = self._sweep.gains(weighted, self._targets[folds] - mean, scale)
        ranked = np.argsort(-np.where(allowed, gains, -1.0), axis=1, kind="stable")
        shortlists = ranked[:, : min(_SHORTLIST, np.count_nonzero(allowed))]
        best, least, fitted = shortlists[:, 0].copy(), np.full(len(folds), np.inf), mean
        for term in np.unique(shortlists).tolist():
            asking = np.flatnonzero((shortlists == term).any(axis=1))
            found, losses = self._fit(self._basis([*chosen, term]), folds[asking])
            wins = losses < least[asking]
            best[asking[wins]], least[asking[wins]] = term, losses[wins]
            fitted[asking[wins]] = found[wins]
        self._fitted[folds] = fitted
        return best

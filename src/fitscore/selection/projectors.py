"""Projection: the submodel whose predictions diverge least from those of a draw.

That is a maximum-likelihood fit to the draw's own predictions, in place of the outcomes (Piironen,
Paasiniemi and Vehtari 2020, "Projective inference in high-dimensional problems"). For a normal
outcome it is least squares, and what the submodel cannot explain is added to its noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitscore.arrays import FloatArray, IntArray
from fitscore.blocks import blocks
from fitscore.errors import FitscoreError
from fitscore.language.operations import softplus
from fitscore.selection.candidates import Candidates, Rows

type Draws = IntArray | slice

_DEPENDENT = 1e-11  # Below this share of the largest, a singular value is rounding error.
_MOST_STEPS, _MOST_HALVINGS = 200, 60
# Newton's method squares its error, so the step that promises less than this is the last.
_CLOSE = 1e-6


@dataclass(frozen=True, eq=False)
class Span:
    """An orthonormal `basis` for some `columns`, and the map from it to their coefficients."""

    columns: list[int]
    basis: FloatArray
    to_coefficients: FloatArray


class Projector:
    """The draws of a full model, to be projected on its training rows.

    The rows enter least squares only through `root`, the R of their QR decomposition, so a normal
    model costs the same for any number of them.
    """

    def __init__(
        self, candidates: Candidates, rows: Rows, coefficients: FloatArray, sigma: FloatArray
    ) -> None:
        self.candidates, self.rows, self.link = candidates, rows, candidates.link
        self.coefficients, self.sigma = coefficients, sigma
        self.root = np.linalg.qr(rows.X, mode="r")
        self.lengths = _lengths(self.root)
        # Each draw's linear predictor, as their mean and its distance from that. Taken apart, a
        # large mean cannot swamp a small residual.
        mean = coefficients.mean(axis=1, keepdims=True)
        self.centre, self.deviations = self.root @ mean, self.root @ (coefficients - mean)
        self._squares = np.einsum("ij,ij->j", self.deviations, self.deviations)

    def span(self, columns: list[int]) -> Span:
        lengths = self.lengths[columns]
        left, sizes, right = np.linalg.svd(self.root[:, columns] / lengths, full_matrices=False)
        rank = np.count_nonzero(sizes > _DEPENDENT)
        return Span(columns, left[:, :rank], right[:rank].T / sizes[:rank] / lengths[:, None])

    def project(self, columns: list[int], draws: Draws) -> tuple[FloatArray, FloatArray]:
        """Return the submodel's coefficients, shape (columns, draws), and its sigma."""
        span, sigma = self.span(columns), self.sigma[draws]
        deviations = self.deviations[:, draws]
        centre, spread = span.basis.T @ self.centre, span.basis.T @ deviations
        coordinates = centre + spread
        if self.link:
            basis, full = self.in_rows(span), self.coefficients[:, draws]
            # Least squares misses alike for all draws, so each block starts by the last one's miss.
            miss = np.zeros((len(centre), 1))
            for some in blocks(len(sigma), len(basis) * (len(centre) + 4), size=2**19):
                target = self.mean(self.rows.offset + full[:, some].T @ self.rows.X.T)
                found = self.closest(basis, target, (coordinates[:, some] + miss).T)[0].T
                miss = np.median(found - coordinates[:, some], axis=1, keepdims=True)
                coordinates[:, some] = found
        else:
            missed = (self.centre - span.basis @ centre)[:, 0]
            squares = self._squares[draws] - np.einsum("ij,ij->j", spread, spread)
            squares += missed @ missed + 2 * missed @ deviations
            sigma = np.sqrt(sigma**2 + np.maximum(squares, 0) / len(self.rows.y))
        if len(centre) == len(columns):
            return span.to_coefficients @ coordinates, sigma
        # Where these rows cannot tell columns apart, the draw keeps its own coefficients.
        own = self.coefficients[columns][:, draws]
        coordinates -= span.basis.T @ self.root[:, columns] @ own
        return own + span.to_coefficients @ coordinates, sigma

    def log_lik(
        self, rows: Rows, columns: list[int] | slice, coefficients: FloatArray, sigma: FloatArray
    ) -> FloatArray:
        """Return the log likelihood, shape (rows, draws), less what no draw changes."""
        predictor = rows.X[:, columns] @ coefficients + rows.offset[:, None]
        if self.link:
            total = rows.trials[:, None] * self._cumulant(predictor)
            return np.asarray(rows.y[:, None] * predictor - total)
        predictor -= rows.y[:, None]
        predictor /= sigma
        return np.asarray(-0.5 * np.square(predictor, out=predictor) - np.log(sigma))

    def in_rows(self, span: Span) -> FloatArray:
        """Return a span's basis with a row for each row of the data."""
        return self.rows.X[:, span.columns] @ span.to_coefficients

    def mean(self, predictor: FloatArray) -> FloatArray:
        """Return the expected outcomes for linear predictors, with rows along the last axis."""
        with np.errstate(over="ignore"):
            if self.link == "exp":
                return np.exp(predictor)
            return np.asarray(self.rows.trials / (1 + np.exp(-predictor)))

    def variance(self, mean: FloatArray) -> FloatArray:
        return mean if self.link == "exp" else mean * (1 - mean * self._per_trial)

    @cached_property
    def _per_trial(self) -> FloatArray:
        return 1 / np.maximum(self.rows.trials, 1)

    def _cumulant(self, predictor: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(predictor) if self.link == "exp" else softplus(predictor))

    def closest(
        self, basis: FloatArray, target: FloatArray, start: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Fit each row of expected outcomes by Newton's method, from a start in the basis.

        Returns the coordinates, and the divergence up to a constant that each target has.
        """
        offset, across = self.rows.offset, np.ascontiguousarray(basis.T)
        totals = target @ basis

        def loss(points: FloatArray, which: Draws) -> FloatArray:
            cumulants = self._cumulant(points @ across + offset) @ self.rows.trials
            return np.asarray(cumulants - np.vecdot(totals[which], points))

        points, losses = start.copy(), loss(start, slice(None))
        # Least squares can start far out where a draw is extreme, and a constant cannot.
        flat = np.outer(self._level(target), across.sum(axis=1))
        doubtful = np.flatnonzero(~(np.abs(points @ across).max(axis=1) < 10))
        better = doubtful[~(losses[doubtful] <= loss(flat[doubtful], doubtful))]
        points[better], losses[better] = flat[better], loss(flat[better], better)
        moving = np.arange(len(points))
        for _ in range(_MOST_STEPS):
            mean = self.mean(points[moving] @ across + offset)
            slope, variance = totals[moving] - mean @ basis, self.variance(mean)
            ridge = 1e-13 * variance.max(axis=1) + 1e-12
            curvature = (variance[:, None, :] * across) @ basis
            curvature += ridge[:, None, None] * np.eye(len(across))
            step = np.linalg.solve(curvature, slope[..., None])[..., 0]
            promise = np.vecdot(step, slope) / 2
            rounding = 1e-13 * np.abs(losses[moving])
            done = promise < _CLOSE + 10 * rounding
            points[moving[done]] += step[done]
            losses[moving[done]] -= promise[done]
            moving, step = moving[~done], step[~done]
            if not len(moving):
                return points, losses
            trying = moving
            for _ in range(_MOST_HALVINGS):
                found = loss(points[trying] + step, trying)
                good = found <= losses[trying]
                points[trying[good]] += step[good]
                losses[trying[good]] = found[good]
                trying, step = trying[~good], step[~good] / 2
                if not len(trying):
                    break
        raise FitscoreError(
            "Some draws of this fit predict such extreme outcomes that no submodel can be fitted "
            "to them. Fit the full model with tighter priors, such as a shrinkage prior."
        )

    def _level(self, target: FloatArray) -> FloatArray:
        """Return a constant that roughly suits each target, on the scale of the link."""
        offset, total = self.rows.offset, target.sum(axis=1) + 0.1
        if self.link == "exp":
            return np.asarray(np.log(total / np.exp(offset - offset.max()).sum()) - offset.max())
        return np.asarray(np.log(total / (self.rows.trials.sum() + 0.2 - total)) - offset.mean())


def _lengths(columns: FloatArray) -> FloatArray:
    lengths = np.linalg.norm(columns, axis=0)
    return np.where(lengths > 0, lengths, 1.0)

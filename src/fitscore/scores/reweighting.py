"""Draws from each fold's posterior without a refit: the full fit's draws, reweighted.

Dividing out the likelihood of a fold's rows turns the full posterior into the fold's own. A fold
also has its own `mean(x)` and `sd(x)`, which `fold_moves` allows for.
"""

from collections.abc import Collection, Iterator

import numpy as np

from fitscore.arrays import FloatArray, IntArray
from fitscore.blocks import blocks, map_threads, one_blas_thread
from fitscore.fitting.marginal.left_out import GroupIntegral
from fitscore.posterior.record import Posterior, written
from fitscore.progress import progress
from fitscore.scores.fold_moves import EffectsMove, move_of
from fitscore.scores.pointwise import log_average, psis_weights
from fitscore.scores.workload import check_shifts

# Far stricter than PSIS, since `cv` is the check on it: the weights must have a finite variance,
# and any estimate from them must be about as good as one from a refit.
_MOST_K, _LEAST_EFFICIENCY, _LEAST_EFFECTIVE = 0.5, 1 / 3, 200
_NUMBERS = 2**18


def can_reweight(posterior: Posterior) -> bool:
    """Say whether the draws are the true posterior's, and reach wherever a fold's could."""
    structure = written(posterior.problem).structure
    likelihood = structure.likelihood
    domains = likelihood.distribution.arguments.values()
    # Where coefficients were integrated out, only the likelihood's own limits depend on the rows.
    is_open = posterior.method == "marginal" and all(
        map(structure.is_safe, likelihood.arguments, domains)
    )
    return not (
        posterior.is_approximate
        or posterior.cautions
        or posterior.details.get("modes", 1) > 1
        or (structure.has_moving_limits and not is_open)
    )


@one_blas_thread
def reweighted(posterior: Posterior, folds: list[IntArray]) -> tuple[FloatArray, FloatArray]:
    """Return each row's training `lppd`, and its held-out `elpd`: NaN where the weights fail."""
    problem, values = written(posterior.problem), np.asfortranarray(posterior.values)
    shift = move_of(problem, values) if problem.statistics else None
    if shift:
        check_shifts(problem, len(folds), shift.width)
    lppd, elpd = np.full((2, problem.n_rows), np.nan)

    def score(some: list[IntArray]) -> int:
        positions = np.concatenate(some)
        rows, pieces = problem.rows(positions), blocks(len(positions), len(values), _NUMBERS)
        member = np.repeat(np.arange(len(some)), list(map(len, some)))
        # For each fold and draw, the log of the full posterior over the fold's.
        taught = -np.array([shift.prior_gain(fold) for fold in some]) if shift else 0.0
        for piece in pieces:
            log_lik = rows.log_lik(values, piece)
            if len(some) == len(positions):
                taught = taught + log_lik
            else:
                taught = taught + (member[piece] == np.arange(len(some))[:, None]) @ log_lik
        weights = _checked_weights(np.asarray(taught), posterior.chains)
        for piece in pieces:
            log_lik = log_lik if len(pieces) == 1 else rows.log_lik(values, piece)
            peak = log_lik.max(axis=1)
            likelihood = np.exp(log_lik - peak[:, None])
            own = weights if len(some) in (1, len(positions)) else weights[member[piece]]
            lppd[positions[piece]] = peak + np.log(likelihood.mean(axis=1))
            elpd[positions[piece]] = peak + np.log(np.vecdot(likelihood, own))
        return len(some)

    batches = [
        folds[some] for some in blocks(len(folds), max(map(len, folds)) * len(values), _NUMBERS)
    ]
    with progress(len(folds), "folds") as advance, np.errstate(all="ignore"):
        # Moving draws is many small steps, which threads would only slow down.
        for finished in (map if shift else map_threads)(score, batches):
            advance(finished)
    return lppd, np.where(np.isfinite(elpd), elpd, np.nan)


def within_groups(
    posterior: Posterior, folds: list[tuple[IntArray, Collection[str]]]
) -> Iterator[tuple[IntArray, FloatArray]]:
    """Yield the folds that lie in one group with their `elpd`, by integrating out its effects.

    Each fold comes with the vectors in which it leaves an entry without rows.
    """
    problem = written(posterior.problem)
    if not folds or not (left_out := GroupIntegral.of(problem, posterior.values)):
        return
    shift = EffectsMove.of(problem, posterior.values) if problem.statistics else None
    if problem.statistics and not shift:
        return
    with progress(len(folds), "folds") as advance, one_blas_thread:
        for fold, emptied in folds:
            advance(1)
            if not set(emptied) <= set(left_out.names) or not (found := left_out.log_lik(fold)):
                continue
            taught, log_lik = found
            with np.errstate(all="ignore"):
                gain = shift.prior_gain(fold) if shift else 0.0
                weights = _checked_weights((taught - gain)[None], posterior.chains)[0]
                elpd = log_average(log_lik, weights)
            if np.isfinite(elpd).all():
                yield fold, elpd


def _checked_weights(taught: FloatArray, chains: int | None) -> FloatArray:
    """Return each fold's weights, or NaN for a fold whose weights cannot be trusted."""
    weights, k = psis_weights(taught, chains)
    least = max(_LEAST_EFFICIENCY * weights.shape[1], _LEAST_EFFECTIVE)
    weights[(k > _MOST_K) | (1 / np.vecdot(weights, weights) < least)] = np.nan
    return weights

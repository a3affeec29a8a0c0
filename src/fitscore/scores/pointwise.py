"""The arithmetic of lppd, WAIC and PSIS on one block of log-likelihoods.

A block has shape (rows, draws), in any memory order and any float type, and is never changed.
Nothing here checks its input: a row with a NaN or an infinity gets an `elpd` that is not finite.
"""

import numpy as np

from fitscore.arrays import FloatArray, IntArray
from fitscore.pareto import smooth_tails, smooth_weights, tail_lengths
from fitscore.scores.efficiency import relative_efficiency

type Columns = dict[str, FloatArray]

_TILE = 256  # Draws transposed at a time, so that both sides of the copy stay in cache.


def lppd_rows(block: FloatArray) -> Columns:
    """Return each row's `elpd`: the log of its likelihood, averaged over draws."""
    with np.errstate(all="ignore"):
        shifted, largest = _below_largest(block)
        # An infinitely unlikely draw would otherwise vanish in the average.
        elpd = np.where(np.isfinite(shifted.sum(axis=1)), _log_mean_exp(shifted) + largest, np.nan)
    return {"elpd": elpd, "penalty": np.zeros(len(block))}


def waic_rows(block: FloatArray) -> Columns:
    """Return each row's `elpd` and `penalty`, the variance of its log-likelihood over draws."""
    draws = block.shape[1]
    with np.errstate(all="ignore"):
        shifted, largest = _below_largest(block)
        # One shifted value is 0, which bounds the cancellation in this one-pass variance.
        squares = np.einsum("ij,ij->i", shifted, shifted)
        penalty = (squares - shifted.sum(axis=1) ** 2 / draws) / (draws - 1)
        return {"elpd": _log_mean_exp(shifted) + largest - penalty, "penalty": penalty}


def psis_rows(
    block: FloatArray, r_eff: FloatArray | float | None = 1.0, chains: int = 1
) -> Columns:
    """Return each row's leave-one-out `elpd`, `penalty`, `pareto_k` and Monte Carlo error `mcse`.

    With `r_eff=None` the relative efficiency is estimated from the chains.

    >>> block = np.random.default_rng(1).normal(-1, 0.1, size=(2, 1000))
    >>> psis_rows(block)["penalty"].round(2)
    array([0.01, 0.01])
    """
    draws = block.shape[1]
    with np.errstate(all="ignore"):
        likelihood, smallest = _relative_likelihood(block)
        lppd = np.log(likelihood.sum(axis=1) / draws)
        wide = ~(lppd < 300)  # These rows overflow, or would once squared.
        if wide.any():
            lppd[wide] = lppd_rows(block[wide])["elpd"] - smallest[wide]
        efficiency = _efficiency(block, likelihood, r_eff, chains)
        elpd, k, variance = _leave_one_out(likelihood, tail_lengths(draws, efficiency))
        return {
            "elpd": np.where(np.isfinite(lppd), elpd + smallest, np.nan),
            "penalty": lppd - elpd,
            "pareto_k": k,
            "mcse": np.sqrt(np.log1p(variance / efficiency)),
        }


def psis_weights(block: FloatArray, chains: int | None = None) -> tuple[FloatArray, FloatArray]:
    """Return the weights, summing to 1 in each row, that leave that row out; and each row's k."""
    with np.errstate(all="ignore"):
        likelihood, _ = _relative_likelihood(block)
        efficiency = _efficiency(block, likelihood, None if chains else 1.0, chains or 1)
        weights = np.reciprocal(likelihood, out=likelihood)
        k = smooth_weights(weights, tail_lengths(block.shape[1], efficiency))
        weights /= weights.sum(axis=1, keepdims=True)
    return weights, k


def log_average(block: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the log of each row's likelihood, averaged with weights that sum to 1."""
    shifted, largest = _below_largest(block)
    return np.asarray(largest + np.log(np.vecdot(np.exp(shifted, out=shifted), weights)))


def _below_largest(block: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return a copy with each row's largest value subtracted, and those values."""
    shifted = block.astype(np.float64, order="K")
    largest = shifted.max(axis=1)
    shifted -= largest[:, None]
    return shifted, largest


def _log_mean_exp(shifted: FloatArray) -> FloatArray:
    """Average each row on the likelihood scale, using `shifted` as scratch space."""
    return np.asarray(np.log(np.exp(shifted, out=shifted).sum(axis=1) / shifted.shape[1]))


def _relative_likelihood(block: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each likelihood over its row's smallest, in C order, and the log of that smallest.

    The importance weights are the reciprocals, so one exponential serves for both.
    """
    values = np.empty(block.shape)
    if abs(block.strides[1]) <= abs(block.strides[0]):
        values[:] = block
    else:
        for start in range(0, block.shape[1], _TILE):
            values[:, start : start + _TILE] = block[:, start : start + _TILE]
    smallest = values.min(axis=1)
    values -= smallest[:, None]
    return np.exp(values, out=values), smallest


def _efficiency(
    block: FloatArray, likelihood: FloatArray, r_eff: FloatArray | float | None, chains: int
) -> FloatArray:
    if r_eff is not None:
        return np.full(len(block), r_eff)
    efficiency = relative_efficiency(likelihood, chains)
    wide = likelihood.max(axis=1) > 1e130
    if wide.any():
        efficiency[wide] = relative_efficiency(np.exp(_below_largest(block[wide])[0]), chains)
    return efficiency


def _leave_one_out(
    likelihood: FloatArray, lengths: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the log of the weighted mean likelihood, k, and the mean's relative variance.

    Outside the tail, weight times likelihood is exactly 1, so those draws need no order and enter
    only through their count and two sums. `likelihood` is used as scratch space.
    """
    draws = likelihood.shape[1]
    width = min(int(lengths.max()) + 1, draws)
    likelihood.partition(width - 1, axis=1)
    likelihood[:, :width].sort(axis=1)
    weights = np.reciprocal(likelihood, out=likelihood)
    raw, body = weights[:, :width].copy(), weights[:, width:]
    body_sum, body_squares, body_count = body.sum(axis=1), np.vecdot(body, body), draws - width

    tail, k = smooth_tails(raw, lengths)
    weighted = np.where(tail == raw, 1.0, tail / raw)
    numerator = body_count + weighted.sum(axis=1)
    denominator = body_sum + tail.sum(axis=1)

    errors = weighted / numerator[:, None] - tail / denominator[:, None]
    body_variance = (
        body_count / numerator**2
        - 2 * body_sum / (numerator * denominator)
        + body_squares / denominator**2
    )
    variance = np.vecdot(errors, errors) + np.maximum(body_variance, 0)
    return np.log(numerator / denominator), k, variance

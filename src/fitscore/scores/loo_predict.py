"""`loo_predict`: each row's prediction by a posterior that has not seen it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitscore.arrays import FloatArray, IntArray, resolve_seed
from fitscore.errors import warn
from fitscore.language.domains import BINARY
from fitscore.pareto import FEWEST_DRAWS, k_threshold
from fitscore.posterior import row_summaries
from fitscore.posterior.fit import Fit
from fitscore.posterior.predict import Quantity, check_quantity
from fitscore.posterior.predictive import Predictive
from fitscore.posterior.record import Posterior
from fitscore.posterior.report import Report
from fitscore.posterior.summaries import table, tail_of
from fitscore.scores import verdicts
from fitscore.scores.display import rows_named
from fitscore.scores.fits import need_posterior
from fitscore.scores.holdout import refit_without, refits_for_high_k, to_refit
from fitscore.scores.pointwise import psis_weights
from fitscore.scores.redrawn_groups import redrawn
from fitscore.scores.small_groups import SUSPECT_K
from fitscore.scores.workload import should_refit


def loo_predict(
    fit: Fit,
    *,
    of: Quantity = "outcome",
    prob: float = 0.89,
    refit: bool | None = None,
    seed: int | None = None,
) -> Report:
    """Predict each training row as if it had been left out of the fit.

    The draws are reweighted as in `psis`, so these predictions are as honest as those of new rows.
    Where a row is most of what is known about its group, that group's effects are drawn afresh. A
    row whose Pareto k still says that the weights have failed gets a real refit.

    Parameters
    ----------
    fit
        A fit that has seen the data.
    of, prob
        As in `predict`.
    refit
        As in `psis`.
    seed
        For breaking ties in `pit`.

    Returns
    -------
    DataFrame
        The table of `predict`, plus `pit`: the probability of an outcome below the one observed.
        If the model is right, these are uniform between 0 and 1. For that to hold of a discrete
        outcome too, it gets a random share of the probability of the observed value itself.

    Examples
    --------
    Without the last row, the mean is that of the other three.

    >>> import fitscore as fs
    >>> fit = fs.fit("y ~ Normal(mu, 3); mu ~ Normal(0, 100)", {"y": [1, 2, 3, 6]})
    >>> last = loo_predict(fit).loc[3]
    >>> round(last["mean"]), round(float(last["pit"]), 1)
    (2, 0.9)
    """
    check_quantity(of)
    posterior = need_posterior(fit, "loo_predict")
    result = left_out(posterior, of, tail_of(prob), refit)
    warn(*result.cautions)
    predictions = table(list(result.summary), posterior.problem.index, prob)
    predictions["pit"] = result.pit(posterior, resolve_seed(seed))
    return predictions


@dataclass(frozen=True)
class LeftOut:
    summary: FloatArray  # Shape (4, rows); with no interval asked for, only the mean is set.
    # The probability of an outcome less than the observed one, and of that one itself.
    below: FloatArray
    equal: FloatArray
    cautions: tuple[str, ...]

    def pit(self, posterior: Posterior, seed: int) -> FloatArray:
        share = Predictive.of(posterior).stream(seed, "pit").random(len(self.below))
        return np.clip(self.below + share * self.equal, 0, 1)


def left_out(
    posterior: Posterior, of: Quantity | None, tail: float = 0.0, refit: bool | None = None
) -> LeftOut:
    """Predict each row without it. `of=None` saves the time that the intervals take."""
    predictive = Predictive.of(posterior)
    problem, draws, chains = predictive.problem, len(posterior.values), posterior.chains
    numbers, k = np.full((6, problem.n_rows), np.nan), np.empty(problem.n_rows)

    def fill(rows: slice) -> None:
        log_lik = problem.log_lik(predictive.values, rows)
        weights, k[rows] = psis_weights(log_lik, chains)
        # A draw that calls the outcome impossible would need an infinite weight.
        if (broken := ~np.isfinite(weights.sum(axis=1))).any():
            weights[broken], k[rows][broken] = 1 / draws, np.inf
        numbers[:, rows] = _block(predictive, rows, of, tail, weights)

    predictive.each_block(fill)
    suspects = np.flatnonzero((k > SUSPECT_K) & (not posterior.is_approximate))
    for row, own, taught in redrawn(predictive, suspects):
        weights, (own_k,) = psis_weights(taught[None], chains)
        if np.isfinite(weights).all() and not own_k > max(k[row], k_threshold(draws)):
            numbers[:, row], k[row] = _block(own, slice(0, 1), of, tail, weights)[:, 0], own_k
    high = verdicts.worst_first(k, k_threshold(draws))
    cautions = [f"These predictions rest on doubtful draws. {it}" for it in posterior.cautions[:1]]
    otherwise = "use loo_predict(fit, refit=True), and wait"
    refits = should_refit(posterior, len(high) * (draws >= FEWEST_DRAWS), refit, otherwise)
    if refits:
        high = _refit(posterior, high, of, tail, numbers)
    if draws < FEWEST_DRAWS:
        cautions.append(verdicts.too_few_draws(draws))
    elif len(high):
        cautions.append(_unreliable(problem.index[high], refits))
    return LeftOut(numbers[:4], numbers[4], numbers[5], tuple(cautions))


def _block(
    predictive: Predictive,
    rows: slice,
    of: Quantity | None,
    tail: float,
    weights: FloatArray | None,
) -> FloatArray:
    """Return the fields of `LeftOut`, one above the other."""
    support, y = predictive.problem.distribution.support, predictive.problem.outcome[rows]
    numbers = np.zeros((6, len(y)))
    outcomes = None if support is BINARY else predictive.even_outcomes(rows)
    if of == "outcome":
        numbers[:4] = row_summaries.of_outcomes(predictive, rows, tail, weights, outcomes)
    elif of == "mean":
        numbers[:4] = row_summaries.of_means(predictive, rows, tail, weights)
    else:
        numbers[0] = row_summaries.average(predictive.moments(rows)[0], weights)
    if outcomes is None:
        numbers[4:] = y * (1 - numbers[0]), np.where(y, numbers[0], 1 - numbers[0])
        return numbers
    numbers[4] = row_summaries.average(outcomes < y[:, None], weights)
    if support.whole:
        numbers[5] = row_summaries.average(outcomes == y[:, None], weights)
    return numbers


def _refit(
    posterior: Posterior, rows: IntArray, of: Quantity | None, tail: float, numbers: FloatArray
) -> IntArray:
    """Replace these rows' numbers by those of real refits, and return the rows still in doubt."""
    doubted = []
    for fold in to_refit(posterior, list(rows[:, None])):
        with refits_for_high_k("loo_predict"):
            other, unseen = refit_without(posterior, fold)
        predictive = Predictive(other, unseen, other.values)
        numbers[:, fold] = _block(predictive, slice(0, 1), of, tail, None)
        doubted += [fold[0]] if other.cautions else []
    return np.array(doubted, dtype=np.intp)


def _unreliable(labels: pd.Index, tried_refits: bool) -> str:
    cure = (
        "The refit without such a row is in doubt too, so use fit(model, data), or tighter priors."
        if tried_refits
        else "For sound ones, use loo_predict(fit, refit=True)."
    )
    return (
        f"Pareto k is too high in {rows_named(labels)}. Such a row sways the posterior so much "
        f"that its leave-one-out prediction is likely too close to it. {cure}"
    )

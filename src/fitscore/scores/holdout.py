"""Refitting a model without some rows, and scoring those rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from fitscore.arrays import BoolArray, FloatArray, IntArray
from fitscore.blocks import each_block, one_blas_thread
from fitscore.density.problem import Problem
from fitscore.errors import FitscoreError, listing
from fitscore.inputs.rows import describe_rows
from fitscore.posterior.record import Posterior, written
from fitscore.progress import progress
from fitscore.scores.surprising_rows import surprising_scores
from fitscore.scores.verdicts import doubted_refits
from fitscore.scores.workload import check_refits

# A row's score is a plain average over draws. With fewer effective draws than the first number it
# is worth a better estimate, and with fewer than the second it means little.
_NOISY, _UNRELIABLE = 100, 4
_MOST_SURPRISES = 30


class RefitError(FitscoreError):
    """The model cannot be fitted without some rows, or cannot then predict them."""


@contextmanager
def refits_for_high_k(function: str) -> Iterator[None]:
    """If a refit fails, say why it was tried, since the caller may not have asked for one."""
    try:
        yield
    except RefitError as error:
        raise RefitError(
            f"Pareto k is too high to trust the weights, so a real refit was needed. {error} "
            f"To see the unreliable numbers all the same, use {function}(fit, refit=False)."
        ) from None


@dataclass(frozen=True)
class HeldOut:
    lppd: FloatArray
    # The positions of the rows that the far tail of a refit decides, and of those among them
    # whose score still rests on a handful of draws.
    surprising: IntArray
    unreliable: IntArray
    cautions: tuple[str, ...]


@one_blas_thread
def held_out(posterior: Posterior, folds: list[IntArray]) -> HeldOut:
    """Return each row's log predictive density under a refit without its fold.

    A fold lists row positions. Rows in no fold get NaN. Each refit has its own `mean(x)` and
    `sd(x)`, so nothing about the held-out rows reaches it; and it keeps every parameter, so a
    group left with no rows is predicted from its prior.
    """
    problem = written(posterior.problem)
    _check_flat_groups(problem, folds)
    scores, moved = np.full((2, problem.n_rows), np.nan)
    surprising = np.zeros(problem.n_rows, bool)
    doubted: list[str] = []
    for fold in to_refit(posterior, folds):
        refit, unseen = refit_without(posterior, fold)
        doubted += refit.cautions[:1]
        scores[fold], surprising[fold], moved[fold] = unseen_scores(posterior, refit, unseen)
    if (impossible := scores == -np.inf).any():
        raise RefitError(
            f"The held-out log-likelihood is not finite in "
            f"{describe_rows(impossible, problem.index)}: a model fitted to the other rows calls "
            "that outcome impossible. Check the outcome, or use a likelihood that allows it."
        )
    cautions = doubted_refits(doubted)
    if (unreliable := surprising & np.isnan(moved)).any():
        cautions.append(
            f"The refits found {describe_rows(unreliable, problem.index)} so surprising that a "
            "handful of draws decide the score there, which is likely too low. Take many more "
            "draws, or use tighter priors."
        )
    return HeldOut(scores, np.flatnonzero(surprising), np.flatnonzero(unreliable), tuple(cautions))


def to_refit(posterior: Posterior, folds: list[IntArray]) -> Iterator[IntArray]:
    """Yield each fold under a progress bar, having refused if there are too many."""
    check_refits(posterior, len(folds))
    with progress(len(folds), "refits") as advance:
        for fold in folds:
            yield fold
            advance(1)


def unseen_scores(
    posterior: Posterior, refit: Posterior, unseen: Problem
) -> tuple[FloatArray, BoolArray, FloatArray]:
    """Score a refit's unseen rows. Also mark those that its far tail decides.

    The third array is how far a better estimate moved each score, or NaN where none was made.
    """
    scores, support = _score(unseen, refit.values)
    few, moved = len(posterior.values) / 20, np.full(unseen.n_rows, np.nan)
    worst = np.argsort(support)[:_MOST_SURPRISES]
    noisy = worst[support[worst] < min(_NOISY, few)]
    for row, score in surprising_scores(posterior, refit, unseen, noisy):
        scores[row], moved[row] = score, score - scores[row]
    return scores, support < min(_UNRELIABLE, few), moved


def emptied_groups(problem: Problem, folds: list[IntArray]) -> dict[int, dict[str, list[str]]]:
    """For each fold that holds all the rows of some groups, list those entries of each vector."""
    fold_of_row = np.full(problem.n_rows, -1)
    for number, fold in enumerate(folds):
        fold_of_row[fold] = number
    emptied: dict[int, dict[str, list[str]]] = {}
    for name, prior in problem.structure.priors.items():
        labels = problem.labels[problem.slices[name]]
        first, last = np.full(len(labels), len(folds)), np.full(len(labels), -1)
        for node, codes in problem.table.rows.items():
            if node.op == "codes" and node.value[1] == prior.axis:
                np.minimum.at(first, codes, fold_of_row)
                np.maximum.at(last, codes, fold_of_row)
        for level in np.flatnonzero((first == last) & (last >= 0)):
            emptied.setdefault(int(last[level]), {}).setdefault(name, []).append(labels[level])
    return emptied


def _check_flat_groups(problem: Problem, folds: list[IntArray]) -> None:
    for number, by_vector in emptied_groups(problem, folds).items():
        for name, entries in by_vector.items():
            if problem.structure.priors[name].distribution.draw is None:
                raise RefitError(
                    f"Holding out {_describe(problem, folds[number])} leaves no rows for "
                    f"{listing(entries)}, and a flat prior cannot stand in for them. Give a proper "
                    "prior, or choose folds that keep some rows of every group."
                )


def _describe(problem: Problem, fold: IntArray) -> str:
    return describe_rows(np.isin(np.arange(problem.n_rows), fold), problem.index)


def _score(unseen: Problem, values: FloatArray) -> FloatArray:
    """Return the log of each row's average likelihood, and the effective draws behind it."""
    scored = np.empty((2, unseen.n_rows))

    def score(rows: slice) -> None:
        log_lik = unseen.log_lik(values, rows)
        peak = np.maximum(log_lik.max(axis=1), -1e300)
        likelihood = np.exp(log_lik - peak[:, None])
        total = likelihood.sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            scored[0, rows] = peak + np.log(total / len(values))
            scored[1, rows] = total**2 / np.vecdot(likelihood, likelihood)

    each_block(score, unseen.n_rows, len(values))
    return scored


def refit_without(posterior: Posterior, fold: IntArray) -> tuple[Posterior, Problem]:
    """Return a refit to the other rows, and the fold's rows with that refit's `mean` and `sd`."""
    problem = written(posterior.problem)
    try:
        trained = problem.trained_on(np.delete(np.arange(problem.n_rows), fold))
        return posterior.fitter(trained), problem.rows(fold, trained.statistics)
    except FitscoreError as error:
        raise RefitError(f"The refit without {_describe(problem, fold)} failed. {error}") from None

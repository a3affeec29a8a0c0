"""Leave-one-out cross-validation without refits, by Pareto-smoothed importance sampling."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fitscore.arrays import FloatArray
from fitscore.density.problem import Problem
from fitscore.errors import FitscoreError
from fitscore.pareto import SHORTEST_TAIL, k_threshold, tail_lengths
from fitscore.scores import verdicts
from fitscore.scores.fits import basis_of, inherited_cautions, need_fit, posterior_source
from fitscore.scores.holdout import held_out, refits_for_high_k
from fitscore.scores.pointwise import Columns, psis_rows
from fitscore.scores.score import Score, announced
from fitscore.scores.small_groups import mend_small_groups
from fitscore.scores.sources import Source
from fitscore.scores.workload import should_refit


def psis(
    x: Any,
    r_eff: ArrayLike | None = None,
    refit: bool | None = None,
    correct: bool | None = None,
    *,
    var_name: str | None = None,
) -> Score:
    """Estimate leave-one-out cross-validation by Pareto-smoothed importance sampling.

    Weighting each draw by one over a row's likelihood undoes what that row taught the model, so
    one fit stands in for a refit without each row. The largest weights are smoothed, and the shape
    of their tail, Pareto k, tells for each row whether this worked (Vehtari, Simpson, Gelman, Yao
    and Gabry 2024). A row whose k is above 0.7, or a lower limit for under 2,200 draws, is scored
    by a real refit, and named in a warning. Where only draws are given, it can only warn.
    Where a row is most of what a fit knows about its group, that group's effects are integrated
    out first, since no weights could undo so much.

    Parameters
    ----------
    x
        A `Fit`, ArviZ data, or a NumPy or Dask array of log-likelihoods with shape (draws, rows)
        or (chains, draws, rows).
    r_eff
        Effective draws per actual draw: one number, or one for each row. By default it is
        estimated for each row where there are Markov chains, and is 1 otherwise.
    refit
        Whether to score the rows whose k is too high by refitting without them. By default it does,
        but refuses if one fails or they would take over about two minutes. True waits longer, and
        does not warn. False gives plain PSIS, as does `correct=False`.
    correct
        By default a `quap` fit is scored by its own draws. False scores the normal approximation
        itself, as McElreath (2020) does, which exaggerates both k and the penalty.
    var_name
        The observed variable to score, if ArviZ data has several.

    Returns
    -------
    Score
        With each row's k in `pointwise`, the rows that it warns of in `unreliable`, and those
        that were `refitted`.

    Examples
    --------
    >>> import numpy as np
    >>> import fitscore as fs
    >>> y = np.random.default_rng(1).normal(size=200)
    >>> fit = fs.quap("y ~ Normal(mu, 1)\\nmu ~ Normal(0, 10)", {"y": y})
    >>> score = fs.psis(fit)
    >>> round(score.elpd), len(score.unreliable)
    (-270, 0)
    """
    return announced(quiet_psis(x, r_eff, refit, correct, var_name))


def quiet_psis(
    x: Any,
    r_eff: ArrayLike | None = None,
    refit: bool | None = None,
    correct: bool | None = None,
    var_name: str | None = None,
) -> Score:
    """Return `psis` without issuing its warnings."""
    if refit:
        need_fit(x, "refit=True", correct)
    source, posterior = posterior_source(x, "PSIS", correct, var_name)
    efficiency = _given_efficiency(r_eff, source)
    columns = source.score(partial(_psis_block, efficiency, source.chains or 1))
    if posterior:
        mend_small_groups(posterior, columns, efficiency)
    errors = columns.pop("mcse")
    high = verdicts.worst_first(columns["pareto_k"], k_threshold(source.draws))
    index, cautions = source.observations.index, inherited_cautions(posterior)
    shortest = tail_lengths(source.draws, 1.0 if efficiency is None else efficiency.max())
    too_few_draws = bool(shortest < SHORTEST_TAIL)
    held, cure = None, "refit the model without each such row"
    if posterior and (refit or (isinstance(posterior.problem, Problem) and not too_few_draws)):
        cure = "use psis(fit, refit=True)"
        if should_refit(posterior, len(high), refit, f"use cv(fit, folds=10); or {cure}"):
            with refits_for_high_k("psis"):
                held = held_out(posterior, list(high[:, None]))
    if held:
        columns["penalty"][high] += columns["elpd"][high] - held.lppd[high]
        columns["elpd"][high], errors[high] = held.lppd[high], 0.0
    score = Score(
        "psis",
        "PSIS leave-one-out cross-validation",
        pd.DataFrame(columns, index),
        source.draws,
        source.observations,
        mcse=math.sqrt(errors @ errors),
        unreliable=index[held.unreliable if held and refit else high],
        refitted=index[high] if held else index[:0],
        cautions=cautions + (held.cautions if held else ()),
        _basis=basis_of(posterior),
    )
    return _with_psis_verdict(score, too_few_draws, bool(refit), cure)


def _with_psis_verdict(score: Score, too_few_draws: bool, asked_to_refit: bool, cure: str) -> Score:
    if too_few_draws:
        caution = verdicts.too_few_draws(score.draws)
        return replace(score, mcse=math.nan, cautions=(*score.cautions, caution))
    k = score.pointwise["pareto_k"].to_numpy()
    notes = [verdicts.no_tail(score.pointwise.index[np.isnan(k)])] if np.isnan(k).any() else []
    if len(score.unreliable) and not asked_to_refit:
        about = score.unreliable, np.nanmax(k), score.draws, score._observations
        if len(score.refitted):
            caution = verdicts.influential(*about)
        else:
            score, caution = replace(score, mcse=math.nan), verdicts.high_k(*about, cure)
        return replace(score, cautions=(*score.cautions, caution), notes=(*notes,))
    if len(score.refitted):
        notes.insert(0, verdicts.refitted(score.refitted))
    if not score.cautions and np.count_nonzero(~np.isnan(k)) > len(score.refitted):
        notes.append(verdicts.all_clear(score.draws, score.mcse, len(score.refitted) > 0))
    return replace(score, notes=(*notes,))


def _given_efficiency(r_eff: ArrayLike | None, source: Source) -> FloatArray | None:
    """Return one relative efficiency or one for each row, or None if the chains supply it."""
    n_rows = len(source.observations.index)
    if r_eff is None:
        return None if source.chains else np.ones(1)
    message = f"r_eff must be one positive number, or one for each of the {n_rows:,} rows."
    try:
        values = np.asarray(r_eff, dtype=np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise FitscoreError(message) from error
    if len(values) not in (1, n_rows) or not (np.isfinite(values) & (values > 0)).all():
        raise FitscoreError(message)
    return values


def _psis_block(r_eff: FloatArray | None, chains: int, block: FloatArray, rows: slice) -> Columns:
    return psis_rows(block, r_eff if r_eff is None or len(r_eff) == 1 else r_eff[rows], chains)

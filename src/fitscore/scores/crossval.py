"""Cross-validation: each fold scored by the posterior of the other rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fitscore.posterior.fit import Fit
from fitscore.posterior.record import written
from fitscore.scores import verdicts
from fitscore.scores.fits import basis_of, inherited_cautions, need_posterior
from fitscore.scores.folds import split_of
from fitscore.scores.holdout import emptied_groups, held_out
from fitscore.scores.pointwise import lppd_rows
from fitscore.scores.reweighting import can_reweight, reweighted, within_groups
from fitscore.scores.score import Score, announced
from fitscore.scores.sources import source_of_fit
from fitscore.scores.workload import check_refits


def cv(fit: Fit, folds: Any = None, *, seed: int | None = None) -> Score:
    """Score each row by a posterior that has not seen it.

    This is the quantity that `waic` and `psis` estimate from a single fit. Each fold has its own
    `mean` and `sd`. Where it barely moves the posterior, the fit's draws are reweighted, under a
    far stricter check than that of `psis`. Any other fold is refitted by the fit's own method.

    Parameters
    ----------
    fit
        A fit of a model written in the model language.
    folds
        None leaves out one row at a time. A number deals the rows at random into that many folds.
        A label for each row, such as ``data["school"]``, leaves out one group at a time, which
        asks how well the model predicts a group that it has never met. Standard errors then come
        from the groups' totals, since the rows of a group err together.
    seed
        Decides the random folds. The same seed gives every model the same folds.

    Returns
    -------
    Score
        Its `penalty` is how far the score falls short of the training `lppd`.

    Raises
    ------
    FitscoreError
        If a refit fails, or the refits would take more than about a quarter of an hour.

    Examples
    --------
    >>> import numpy as np
    >>> import fitscore as fs
    >>> y = np.random.default_rng(1).normal(size=200)
    >>> fit = fs.quap("y ~ Normal(mu, 1)\\nmu ~ Normal(0, 10)", {"y": y})
    >>> round(fs.cv(fit).elpd)
    -270
    >>> fs.cv(fit, folds=10).title
    '10-fold cross-validation'
    """
    return announced(quiet_cv(fit, folds, seed))


def quiet_cv(
    fit: Fit, folds: Any = None, seed: int | None = None, correct: bool | None = None
) -> Score:
    """Return `cv` without issuing its warnings."""
    posterior = need_posterior(fit, "cv", correct)
    problem, source = written(posterior.problem), source_of_fit(posterior)
    index = source.observations.index
    split = split_of(folds, source.observations, seed)
    fold_of_row, members = split.fold_of_row, split.members
    if can_reweight(posterior):
        training, elpd = reweighted(posterior, members)
        # A group without rows spreads out to its prior, in a way that no weight can show.
        emptied = emptied_groups(problem, members)
        elpd[np.isin(fold_of_row, list(emptied))] = np.nan
        left = np.unique(fold_of_row[np.isnan(elpd)]).tolist()
        for rows, scores in within_groups(
            posterior, [(members[f], emptied.get(f, {})) for f in left]
        ):
            elpd[rows] = scores
    else:
        check_refits(posterior, len(members))
        training = source.score(lambda block, _: lppd_rows(block))["elpd"]
        elpd = np.full(len(index), np.nan)
    failed = np.unique(fold_of_row[np.isnan(elpd)])
    held = held_out(posterior, [members[fold] for fold in failed])
    elpd = np.where(np.isnan(held.lppd), elpd, held.lppd)
    one_by_one = len(members) == len(index)
    notes = [verdicts.folds_refitted(len(failed), len(members))]
    if posterior.is_approximate and len(held.surprising):
        notes.append(verdicts.normal_tails(index[held.surprising]))
    return Score(
        "cv",
        f"{'Leave-one-out' if one_by_one else f'{len(members)}-fold'} cross-validation",
        pd.DataFrame({"elpd": elpd, "penalty": training - elpd}, index=index),
        source.draws,
        replace(source.observations, groups=split.groups),
        unreliable=index[held.unreliable],
        refitted=index[np.isin(fold_of_row, failed)],
        cautions=inherited_cautions(posterior) + held.cautions,
        notes=tuple(notes),
        folds=None if one_by_one else fold_of_row,
        _basis=basis_of(posterior),
    )

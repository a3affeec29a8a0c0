"""Scores from one set of draws: lppd and WAIC; and AIC, their ancestor."""

from typing import Any

import numpy as np
import pandas as pd

from fitscore.fitting.mode.likelihood import maximum_log_likelihood
from fitscore.posterior.fit import Fit
from fitscore.posterior.record import written
from fitscore.scores import verdicts
from fitscore.scores.fits import (
    basis_of,
    inherited_cautions,
    need_fit,
    need_posterior,
    posterior_source,
)
from fitscore.scores.given_arrays import source_of_stored
from fitscore.scores.pointwise import lppd_rows, waic_rows
from fitscore.scores.score import Score, announced
from fitscore.scores.sources import source_of_fit


def lppd(x: Any, data: Any = None, *, var_name: str | None = None) -> Score:
    """Return the log pointwise predictive density: the log score, averaged over the draws.

    Each row's likelihood is averaged over the draws, and the logs of those averages are summed. On
    the training rows this flatters the model; `waic` and `psis` estimate by how much. On rows that
    the model has not seen, it needs no correction.

    Parameters
    ----------
    x
        A `Fit`, ArviZ data, or a NumPy or Dask array of log-likelihoods with shape (draws, rows)
        or (chains, draws, rows). Exactly these draws are scored.
    data
        Test rows, with their outcome, to score instead of a fit's training rows.
    var_name
        The observed variable to score, if ArviZ data has several.

    Returns
    -------
    Score
        The lppd is its `elpd`, and its `penalty` is 0.

    Examples
    --------
    Two draws give one row the likelihoods 0.2 and 0.6:

    >>> import numpy as np
    >>> print(np.exp(lppd(np.log([[0.2], [0.6]])).elpd).round(3))
    0.4
    """
    return announced(quiet_lppd(x, data, var_name))


def waic(x: Any, correct: bool | None = None, *, var_name: str | None = None) -> Score:
    """Estimate the score on new data by the widely applicable information criterion.

    A row whose log-likelihood varies much from draw to draw is one that the model bends to fit.
    WAIC takes that variance off the row's `lppd` as a penalty. It warns if any row's penalty is
    above 0.4, where `psis` does better (Vehtari, Gelman and Gabry 2017).

    Parameters
    ----------
    x
        A `Fit`, ArviZ data, or a NumPy or Dask array of log-likelihoods with shape (draws, rows)
        or (chains, draws, rows).
    correct
        By default a `quap` fit is scored by its own draws. False scores the normal approximation
        itself, as McElreath (2020) does, which inflates the penalty in small samples.
    var_name
        The observed variable to score, if ArviZ data has several.

    Returns
    -------
    Score
        The number usually called WAIC is its `deviance`.

    Examples
    --------
    A model with one well-determined parameter pays a penalty of about 1:

    >>> import numpy as np
    >>> import fitscore as fs
    >>> y = np.random.default_rng(1).normal(size=200)
    >>> fit = fs.quap("y ~ Normal(mu, 1)\\nmu ~ Normal(0, 10)", {"y": y})
    >>> round(fs.waic(fit).penalty)
    1
    """
    return announced(quiet_waic(x, correct, var_name))


def aic(fit: Fit) -> float:
    """Return Akaike's criterion: the lowest deviance attainable, plus 2 for each parameter.

    The priors play no part, so it suits only weak priors and many more rows than parameters.
    `waic` needs neither.

    Parameters
    ----------
    fit
        A fit of a model written in the model language.

    Returns
    -------
    float
        On the deviance scale: lower is better.

    Examples
    --------
    >>> import fitscore as fs
    >>> fit = fs.quap("y ~ Normal(mu, 1)\\nmu ~ Normal(0, 10)", {"y": [-1.0, 1.0]})
    >>> round(fs.aic(fit), 2)
    7.68
    """
    # The draws only give the search its start, so they need no correction.
    posterior = need_posterior(fit, "aic", correct=False)
    near = np.median(posterior.values, axis=0)
    return -2 * maximum_log_likelihood(written(posterior.problem), near) + 2 * len(fit.labels)


def quiet_lppd(
    x: Any, data: Any = None, var_name: str | None = None, correct: bool | None = None
) -> Score:
    """Return `lppd` without issuing its warnings."""
    is_fit = isinstance(x, Fit) or data is not None
    posterior = need_fit(x, "lppd on new data", correct) if is_fit else None
    source = source_of_fit(posterior, data) if posterior else source_of_stored(x, var_name)
    title, notes = "lppd", []
    if posterior:
        title = "lppd on the training rows" if data is None else "lppd on new rows"
        if not posterior.has_seen_data:
            notes.append("These draws come from the prior, which has not seen the data.")
        elif data is None:
            notes.append("A score on training rows flatters the model; waic and psis correct that.")
    columns = source.score(lambda block, _: lppd_rows(block))
    return Score(
        "lppd",
        title,
        pd.DataFrame(columns, source.observations.index),
        source.draws,
        source.observations,
        cautions=inherited_cautions(posterior),
        notes=tuple(notes),
    )


def quiet_waic(x: Any, correct: bool | None = None, var_name: str | None = None) -> Score:
    """Return `waic` without issuing its warnings."""
    source, posterior = posterior_source(x, "WAIC", correct, var_name)
    columns = source.score(lambda block, _: waic_rows(block))
    high = verdicts.worst_first(columns["penalty"], verdicts.PENALTY_THRESHOLD)
    labels = source.observations.index[high]
    cautions = inherited_cautions(posterior)
    if high.size:
        cautions += (verdicts.high_penalty(labels, columns["penalty"][high[0]]),)
    return Score(
        "waic",
        "WAIC",
        pd.DataFrame(columns, source.observations.index),
        source.draws,
        source.observations,
        unreliable=labels,
        cautions=cautions,
        _basis=basis_of(posterior),
    )

"""Set models side by side."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fitscore.arrays import FloatArray, IntArray
from fitscore.errors import FitscoreError, counted, listing, suggestion, warn
from fitscore.scores.criteria import quiet_lppd, quiet_waic
from fitscore.scores.crossval import quiet_cv
from fitscore.scores.psis import quiet_psis
from fitscore.scores.ranking import Comparison, cautions_by_model, remarks, verdict
from fitscore.scores.same_rows import check_same_observations
from fitscore.scores.score import Score, standard_error
from fitscore.scores.weights import akaike_weights, stacking_weights

_CRITERIA: dict[str, Callable[[Any, bool | None, IntArray | None], Score]] = {
    "psis": lambda x, correct, folds: quiet_psis(x, correct=correct),
    "waic": lambda x, correct, folds: quiet_waic(x, correct),
    "cv": lambda x, correct, folds: quiet_cv(x, folds, correct=correct),
    "lppd": lambda x, correct, folds: quiet_lppd(x, correct=correct),
}
_SCALES = {"deviance": -2.0, "elpd": 1.0}
_WEIGHTS = ("akaike", "stacking")


def compare(
    models: Mapping[Any, Any],
    criterion: str | None = None,
    scale: str = "deviance",
    weights: str = "akaike",
    *,
    correct: bool | None = None,
) -> Comparison:
    """Rank models by how well they should predict new data.

    Judge a gap by `diff_se`, not by the two models' own `se`: models tend to stumble on the same
    rows, so a difference is known far better than either score. And the best predictor need not be
    the right causal model.

    Parameters
    ----------
    models
        A name for each model, mapped to a `Fit`, ArviZ data, a log-likelihood array or a `Score`.
        All must concern the same outcome in the same rows, in the same order.
    criterion
        "psis", "waic", "cv" (leave-one-out) or "lppd". The default is "psis", unless `models`
        holds scores: then it is theirs, folds included. Only PSIS and leave-one-out `cv` may be
        mixed.
    scale
        "deviance", where lower is better, or "elpd", where higher is.
    weights
        "akaike" weighs each model by its own score. "stacking" finds the mixture that predicts
        best, so near-copies of one model share a single weight. If `cv` left out whole groups,
        Akaike weights are averaged over a bootstrap of the groups, and standard errors and the
        verdict count groups, not rows.
    correct
        False scores `quap` fits by the normal approximation, as in `waic` and `psis`.

    Returns
    -------
    DataFrame
        A row for each model, best first: its `score` and `se`, its `diff` from the best with the
        standard error `diff_se`, its `penalty` and its `weight`. It prints with a verdict.

    Examples
    --------
    >>> import numpy as np
    >>> import fitscore as fs
    >>> rng = np.random.default_rng(1)
    >>> x = rng.normal(size=200)
    >>> data = {"x": x, "y": rng.normal(x)}
    >>> flat = fs.quap("y ~ Normal(a, 1.4)\\na ~ Normal(0, 1)", data)
    >>> line = fs.quap("y ~ Normal(a + b * x, 1)\\na, b ~ Normal(0, 1)", data)
    >>> fs.compare({"flat": flat, "line": line})["weight"].round(2).to_dict()
    {'line': 1.0, 'flat': 0.0}
    """
    scale, weights = _option("scale", scale, _SCALES), _option("weights", weights, _WEIGHTS)
    scores = _ranked_scores(models, criterion, correct)
    elpd, groups = _pointwise_elpd(scores), _groups(scores)
    gaps = elpd[:, :1] - elpd
    gap_se = [0.0, *(standard_error(column, groups) for column in gaps.T[1:])]
    factor = _SCALES[scale]
    table = Comparison(
        {
            "score": [factor * score.elpd for score in scores.values()],
            "se": [abs(factor) * standard_error(column, groups) for column in elpd.T],
            "diff": -factor * gaps.sum(axis=0) + 0.0,
            "diff_se": abs(factor) * np.array(gap_se),
            "penalty": [score.penalty for score in scores.values()],
            "weight": akaike_weights(elpd, groups)
            if weights == "akaike"
            else stacking_weights(elpd),
        },
        index=_names(scores),
    )
    titles = " and ".join(dict.fromkeys(score.title for score in scores.values()))
    by_name = dict(zip(scores, zip(gaps.sum(axis=0), gap_se, strict=True), strict=True))
    table.attrs = {
        "criterion": next(iter(scores.values())).criterion,
        "scale": scale,
        "heading": (
            f"{titles} ({counted(len(elpd), 'row')}) on the {scale} scale: "
            f"{'lower' if factor < 0 else 'higher'} is better. {weights.capitalize()} weights."
        ),
        "notes": [
            *verdict(by_name, len(elpd), groups),
            *cautions_by_model(scores),
            *remarks(scores),
        ],
    }
    return table


def pairwise_se(
    models: Mapping[Any, Any],
    criterion: str | None = None,
    scale: str = "deviance",
    *,
    correct: bool | None = None,
) -> pd.DataFrame:
    """Return the standard error of the difference between every two models.

    `compare` sets each model against the best only. Use this to set the others against each other.

    Parameters
    ----------
    models, criterion, scale, correct
        As in `compare`.

    Returns
    -------
    DataFrame
        Symmetric, with both rows and columns in the order of `compare`.

    Examples
    --------
    >>> one_draw = {"a": [[-1.0, -1.0]], "b": [[-1.0, -4.0]]}
    >>> pairwise_se(one_draw, "lppd", scale="elpd")
         a    b
    a  0.0  3.0
    b  3.0  0.0
    """
    factor = abs(_SCALES[_option("scale", scale, _SCALES)])
    scores = _ranked_scores(models, criterion, correct)
    by_model, groups = _pointwise_elpd(scores).T, _groups(scores)
    errors = np.array(
        [[factor * standard_error(a - b, groups) for b in by_model] for a in by_model]
    )
    np.fill_diagonal(errors, 0.0)
    return pd.DataFrame(errors, index=_names(scores), columns=_names(scores))


def _option(name: str, value: object, known: Collection[str]) -> str:
    if isinstance(value, str) and value.lower() in known:
        return value.lower()
    raise FitscoreError(
        f"{name} must be one of {listing(known)}; got {value!r}.{suggestion(str(value), known)}"
    )


def _names(scores: Mapping[Hashable, Score]) -> pd.Index:
    return pd.Index(list(scores), tupleize_cols=False)


def _pointwise_elpd(scores: Mapping[Hashable, Score]) -> FloatArray:
    return np.column_stack([score.pointwise["elpd"].to_numpy() for score in scores.values()])


def _groups(scores: Mapping[Hashable, Score]) -> IntArray | None:
    """Return the groups that were left out whole. All the scores have the same folds."""
    every = (score._observations.groups for score in scores.values())
    return next((groups for groups in every if groups is not None), None)


def _ranked_scores(
    models: Mapping[Any, Any], criterion: str | None, correct: bool | None
) -> dict[Hashable, Score]:
    """Score the models, check that the scores can be compared, and put the best first."""
    if not isinstance(models, Mapping) or not models:
        raise FitscoreError('Pass the models by name, as in {"line": fit_1, "curve": fit_2}.')
    given = {name: x for name, x in models.items() if isinstance(x, Score)}
    if criterion is None:
        criterion = next((score.criterion for score in given.values()), "psis")
    else:
        criterion = _option("criterion", criterion, _CRITERIA)
        _check_criterion(given, criterion)
    folds = next((score.folds for score in given.values()), None)
    scores = {name: _score(name, x, criterion, correct, folds) for name, x in models.items()}
    # Handed on as labels, random folds must not pass for groups.
    if _groups(given) is None:
        scores = {name: _ungrouped(score) for name, score in scores.items()}
    check_same_observations({name: score._observations for name, score in scores.items()})
    _check_same_question(scores)
    scores = dict(sorted(scores.items(), key=lambda item: -item[1].elpd))
    warn(*cautions_by_model(scores))
    return scores


def _score(
    name: Hashable, x: Any, criterion: str, correct: bool | None, folds: IntArray | None
) -> Score:
    if isinstance(x, Score):
        return x
    try:
        return _CRITERIA[criterion](x, correct, folds)
    except FitscoreError as error:
        raise FitscoreError(f"'{name}': {error}") from error


def _ungrouped(score: Score) -> Score:
    return replace(score, _observations=replace(score._observations, groups=None))


def _question(score: Score) -> str:
    """Name what a score estimates. PSIS and leave-one-out refits estimate the same thing."""
    return "psis" if score.criterion == "cv" and score.folds is None else score.criterion


def _check_criterion(given: Mapping[Hashable, Score], criterion: str) -> None:
    for name, score in given.items():
        if criterion not in (score.criterion, _question(score)):
            raise FitscoreError(
                f"'{name}' is already scored by {score.title}, but criterion is '{criterion}'. "
                "Pass the fit itself, or leave criterion out."
            )


def _check_same_question(scores: Mapping[Hashable, Score]) -> None:
    (first_name, first), *others = scores.items()
    for name, score in others:
        pair = f"'{first_name}' and '{name}'"
        titles_differ = score.criterion == "lppd" and len({score.title, first.title} - {"lppd"}) > 1
        if _question(score) != _question(first) or titles_differ:
            raise FitscoreError(
                f"{pair} were scored by different criteria ({first.title}; {score.title}), so "
                "their gap would partly be one between criteria. Score all models the same way."
            )
        if not np.array_equal(score.folds, first.folds):  # type: ignore[arg-type]
            raise FitscoreError(
                f"{pair} were cross-validated on different folds, so their gap would partly be one "
                "between splits. Give cv the same folds and seed for every model."
            )

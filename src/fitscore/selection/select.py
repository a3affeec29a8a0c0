"""`select`: the few terms that predict as well as all, and an honest score for each size."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fitscore.arrays import IntArray
from fitscore.blocks import one_blas_thread
from fitscore.density.problem import Problem
from fitscore.errors import FitscoreError, check_count, counted, warn
from fitscore.pareto import k_threshold
from fitscore.posterior.fit import Fit
from fitscore.posterior.record import Posterior, written
from fitscore.scores.display import rows_named
from fitscore.scores.fits import inherited_cautions, need_posterior
from fitscore.scores.folds import split_of
from fitscore.scores.psis import quiet_psis
from fitscore.scores.score import standard_error
from fitscore.scores.sources import source_of_fit
from fitscore.scores.verdicts import doubted_refits
from fitscore.scores.workload import check_refits
from fitscore.selection.candidates import candidates_of
from fitscore.selection.path_scores import Scored, Validation, order_of, projector_of
from fitscore.selection.result import Selection
from fitscore.selection.suggested_size import suggest
from fitscore.selection.validation import Folds, Placement, check_work, run_folds

_DEFAULT_SIZE, _MOST_TERMS = 30, 200
_FOLDS = 10
_MOST_ROWS_FOR_PSIS = 2000
_FEWEST_DRAWS = 100
_NOT_VALIDATED = (
    " The search was not validated: it saw the rows that score it, so the scores are too hopeful."
)


def select(
    fit: Fit,
    size: int | None = None,
    validate: bool = True,
    client: Any = None,
    *,
    force: str | Iterable[str] = (),
    folds: Any = None,
    seed: int | None = None,
    workers: int | None = None,
    cache: bool = True,
) -> Selection:
    """Find the few terms that predict as well as the full model, and score each size honestly.

    Terms are added one at a time, each the one that brings a submodel's predictions closest to
    the full model's. No submodel is fitted to the outcomes: the full model's draws are projected
    onto it (Piironen, Paasiniemi and Vehtari 2020). Choosing is part of fitting, so the whole
    search is repeated for each row left out, by PSIS. Up to ten rows whose Pareto k is too high
    get a real refit; with more of those, or over 2,000 rows, ten folds of refits take its place.

    Parameters
    ----------
    fit
        The full model, best with a shrinkage prior: a `Formula`, or a model with ``X @ b``, with
        a normal, Bernoulli, binomial or Poisson outcome and no group terms. A category or a spline
        is one term, and an interaction enters after its parts. The intercept, an offset and any
        other coefficient outside the matrix always stay.
    size
        The most terms to add. By default all of them, up to 30.
    validate
        False scores the one search on all the rows, which flatters the terms that it chose.
    client
        A Dask ``Client``, a cluster or a scheduler's address, as for `replicate`. By default a
        small job runs in this process, and a large one on the current client or a local cluster.
    force
        Terms that come first, whatever they add.
    folds
        As for `cv`: a number of folds, or a label for each row, such as ``data["school"]``, which
        keeps each group together. Each fold costs a refit.
    seed
        Decides the random folds.
    workers, cache
        As for `replicate`. ``workers=0`` keeps even a large job in this process, uncached.

    Returns
    -------
    Selection
        With the `order` of the terms, a `table` of scores, a `suggested` size and `project`.

    Examples
    --------
    >>> import fitscore as fs
    >>> rng = np.random.default_rng(1)
    >>> X = pd.DataFrame(rng.normal(size=(100, 6)), columns=list("pqrstu"))
    >>> data = {"X": X, "y": rng.normal(2 * X.r - X.p)}
    >>> model = "y ~ Normal(a + X @ b, sigma); a, b ~ Normal(0, 2); sigma ~ Exponential(1)"
    >>> selection = select(fs.fit(model, data))
    >>> selection.order[: selection.suggested]
    ['r', 'p']
    >>> selection.project().labels
    ('a', 'b[r]', 'b[p]', 'sigma')
    """
    posterior = _reference(fit)
    candidates = candidates_of(written(posterior.problem))
    forced = candidates.named(force, "force")
    size = _size(size, len(candidates.terms), len(forced), posterior.problem.n_rows)
    if not isinstance(validate, bool | np.bool_):
        raise FitscoreError(
            f"validate must be True or False, got {validate!r}. For k folds, pass folds=k."
        )
    plan, groups, basis, cautions = _plan(fit, posterior, validate, folds, seed)
    validation = Validation(posterior, candidates, size, forced)
    if client is None:
        check_work(validation, plan)
    with one_blas_thread:
        (order,) = order_of(projector_of(candidates, posterior), size, forced)
    if not validate:
        validation = replace(validation, forced=order.tolist())
    scored = run_folds(validation, plan, Placement(client, workers, cache))
    if not np.isfinite(scored.gaps + scored.full[:, None]).all():
        raise FitscoreError(
            "Some draws call a row that was left out impossible, so it has no score. Look for an "
            "extreme predictor, or fit the full model with tighter priors."
        )
    cautions = (*inherited_cautions(posterior), *cautions, *doubted_refits(scored.cautions))
    warn(*cautions)
    table = _table(scored, order, groups, validate)
    table.insert(0, "term", ["", *(candidates.terms[term].name for term in order)])
    suggested, best = suggest(scored.gaps, groups, len(forced), validate)
    return Selection(
        table,
        suggested,
        float(scored.full.sum()),
        standard_error(scored.full, groups),
        bool(validate),
        cautions,
        posterior,
        candidates,
        len(forced),
        best,
        basis,
    )


def _reference(fit: Fit) -> Posterior:
    posterior = need_posterior(fit, "select")
    if not isinstance(posterior.problem, Problem):
        raise FitscoreError(
            "select cannot read a PyMC model's terms. Write it as a Formula, or as a Model with "
            "`X @ b`."
        )
    if len(posterior.values) < _FEWEST_DRAWS or posterior.problem.n_rows < 3:
        raise FitscoreError(
            f"select needs at least {_FEWEST_DRAWS} draws and 3 rows, and this fit has "
            f"{len(posterior.values):,} and {posterior.problem.n_rows:,}. Fit it with more."
        )
    return posterior


def _size(size: int | None, terms: int, forced: int, n_rows: int) -> int:
    if size is None:
        return min(terms, max(forced, min(forced + _DEFAULT_SIZE, n_rows - 2)))
    size = min(check_count("size", size, least=0), terms)
    if size < forced:
        raise FitscoreError(
            f"size is {size}, but it counts the {forced} terms that are forced in, with their "
            "parts. Raise it."
        )
    if size > _MOST_TERMS:
        raise FitscoreError(
            f"size may be at most {_MOST_TERMS}, but it is {size:,}. Ask for fewer, or keep the "
            "full model."
        )
    return size


def _plan(
    fit: Fit, posterior: Posterior, validate: bool, folds: Any, seed: int | None
) -> tuple[Folds, IntArray | None, str, tuple[str, ...]]:
    """Return the folds, each row's group if it has one, a sentence on them, and any cautions."""
    index = posterior.problem.index
    start = "The search was repeated" if validate else "The submodels were scored"
    end = "" if validate else _NOT_VALIDATED
    why = f", since there are over {_MOST_ROWS_FOR_PSIS:,} rows" if folds is None else ""
    if folds is None and len(index) <= _MOST_ROWS_FOR_PSIS:
        k = quiet_psis(fit, refit=False).pointwise["pareto_k"].to_numpy()
        is_high = k > k_threshold(len(posterior.values))
        high, basis = np.flatnonzero(is_high), f"{start} for each row left out, by PSIS"
        if not len(high) or not validate:
            doubt = (
                f"Pareto k is too high in {rows_named(index[high])}, so these scores are "
                "unreliable. Leave validate=True, which refits, or pass folds=10."
            )
            return Folds(np.arange(len(k)), []), None, f"{basis}.{end}", (doubt,)[: len(high)]
        if len(high) <= _FOLDS:
            basis += f", and by a refit for {rows_named(index[high])}, where Pareto k is high."
            return Folds(np.flatnonzero(~is_high), list(high[:, None])), None, basis, ()
        why = f", since Pareto k is high in {counted(len(high), 'row')}"
    observations = source_of_fit(posterior).observations
    split = split_of(_FOLDS if folds is None else folds, observations, seed)
    check_refits(posterior, len(split.members))
    basis = f"{start} in {len(split.members):,} folds, each with a real refit{why}."
    if split.groups is not None:
        basis += " Each fold is a group, and the standard errors count groups."
    return Folds(np.arange(0), split.members), split.groups, basis + end, ()


def _table(
    scored: Scored, order: IntArray, groups: IntArray | None, validate: bool
) -> pd.DataFrame:
    elpd = scored.gaps + scored.full[:, None]
    agreement = [
        (scored.paths[:, : at + 1] == term).any(axis=1).mean() if validate else np.nan
        for at, term in enumerate(order)
    ]
    columns = {
        "elpd": elpd.sum(axis=0),
        "se": [standard_error(pointwise, groups) for pointwise in elpd.T],
        "diff": scored.gaps.sum(axis=0),
        "diff_se": [standard_error(pointwise, groups) for pointwise in scored.gaps.T],
        "agreement": [np.nan, *agreement],
    }
    return pd.DataFrame(columns).rename_axis("size")

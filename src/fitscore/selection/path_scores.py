"""Search in each fold, and score the rows left out by the submodels that their own fold chose."""

from dataclasses import dataclass

import numpy as np

from fitscore.arrays import FloatArray, IntArray
from fitscore.blocks import blocks, one_blas_thread
from fitscore.fitting.importance.proposals import evenly_chosen
from fitscore.inputs.rows import describe_rows
from fitscore.posterior.record import Posterior, written
from fitscore.scores.holdout import refit_without, unseen_scores
from fitscore.scores.pointwise import log_average, psis_weights
from fitscore.selection.candidates import Candidates, Rows
from fitscore.selection.forward_search import search, sharing
from fitscore.selection.projectors import Draws, Projector

# Rows times draws, for one submodel: scored if it is normal, and otherwise fitted by Newton.
_NORMAL_BUDGET, _NEWTON_BUDGET = 2_000_000, 100_000
_FEWEST_DRAWS = 100
# A search needs only the draws' mean prediction, which 400 give to a twentieth of its sd.
_SEARCH_BUDGET, _FEWEST_TO_SEARCH = 8_000_000, 400
# In elpd, for one row.
_FAR_OFF = 4


@dataclass(frozen=True, eq=False)
class Scored:
    """What some folds found, with a row for each row that they left out."""

    paths: IntArray  # Shape (folds, size).
    full: FloatArray  # The full model's elpd.
    gaps: FloatArray  # Each size's elpd less that, shape (rows, size + 1).
    cautions: tuple[str, ...] = ()


def projector_of(candidates: Candidates, posterior: Posterior) -> Projector:
    problem = written(posterior.problem)
    draws = candidates.draws(problem, posterior.values)
    return Projector(candidates, candidates.rows(problem), *draws)


def order_of(projector: Projector, size: int, forced: list[int]) -> IntArray:
    """Search with the draws alike, for one path of shape (1, size)."""
    draws = len(projector.sigma)
    most = max(_SEARCH_BUDGET // len(projector.rows.y), _FEWEST_TO_SEARCH)
    used = min(most, draws) if projector.link else draws
    counts = np.bincount(evenly_chosen(np.ones(draws), used, 0.5), minlength=draws)
    return search(projector, counts[None] / used, size, forced)


@dataclass(frozen=True, eq=False)
class Validation:
    """A search to repeat. If all of its terms are `forced`, it is only scored."""

    posterior: Posterior
    candidates: Candidates
    size: int
    forced: list[int]

    @one_blas_thread
    def by_weights(self, rows: IntArray) -> Scored:
        """Leave out each of some rows by PSIS."""
        posterior, problem = self.posterior, written(self.posterior.problem)
        log_lik = problem.rows(rows).log_lik(posterior.values)
        weights, _ = psis_weights(log_lik, posterior.chains)
        projector = projector_of(self.candidates, posterior)
        paths = search(projector, weights, self.size, self.forced)
        left_out = projector.rows.take(rows)
        whole = _elpd(projector, None, left_out, slice(None), weights)
        gaps = np.empty((len(rows), self.size + 1))
        for size in range(self.size + 1):
            for terms, folds in sharing(paths[:, :size]):
                sample = left_out.take(folds), *_thinned(projector, weights[folds], len(folds))
                full = (
                    whole[folds]
                    if isinstance(sample[1], slice)
                    else _elpd(projector, None, *sample)
                )
                gaps[folds, size] = _elpd(projector, terms, *sample) - full
        return Scored(paths, log_average(log_lik, weights), gaps)

    @one_blas_thread
    def by_refit(self, rows: IntArray) -> Scored:
        """Leave out some rows together, by fitting the full model without them."""
        refit, unseen = refit_without(self.posterior, rows)
        projector = projector_of(self.candidates, refit)
        paths = order_of(projector, self.size, self.forced)
        alike = np.full((1, len(refit.values)), 1 / len(refit.values))
        sample = self.candidates.rows(unseen), *_thinned(projector, alike, len(rows))
        sizes = [_elpd(projector, paths[0, :n].tolist(), *sample) for n in range(self.size + 1)]
        gaps = np.transpose(sizes - _elpd(projector, None, *sample))
        full, _, moved = unseen_scores(self.posterior, refit, unseen)
        cautions = list(refit.cautions)
        # The full model's score can be mended, but not a projection's gap from it.
        if (surprising := moved > _FAR_OFF).any():
            cautions.append(
                f"The outcome in {describe_rows(surprising, unseen.index)} is so surprising that "
                "a handful of draws decide how the sizes compare there. Check for an outlier or "
                "an extreme predictor before you trust the table."
            )
        return Scored(paths, full, gaps, tuple(cautions[:1]))


def _elpd(
    projector: Projector, terms: list[int] | None, rows: Rows, draws: Draws, weights: FloatArray
) -> FloatArray:
    """Score rows by a submodel, or with no `terms` by the full model, up to a constant."""
    columns: list[int] | slice = slice(None)
    if terms is None or len(terms) == len(projector.candidates.terms):
        parameters = projector.coefficients[:, draws], projector.sigma[draws]
    else:
        columns = projector.candidates.columns(terms)
        parameters = projector.project(columns, draws)
    elpd = np.empty(len(rows.y))
    for some in blocks(len(elpd), weights.shape[1], size=2**16):
        log_lik = projector.log_lik(rows.take(some), columns, *parameters)
        elpd[some] = log_average(log_lik, weights if len(weights) == 1 else weights[some])
    return elpd


def _thinned(projector: Projector, weights: FloatArray, n_rows: int) -> tuple[Draws, FloatArray]:
    """Return the draws with which to score some rows, and each fold's weights on them.

    Where all would cost too much, they are resampled evenly by the folds' mean weight. The full
    model then takes the same few, so that most of the Monte Carlo error cancels in the difference.
    """
    most = _NEWTON_BUDGET // len(projector.rows.y) if projector.link else _NORMAL_BUDGET // n_rows
    most = max(most, _FEWEST_DRAWS)
    if weights.shape[1] <= most:
        return slice(None), weights
    mixture = weights.mean(axis=0)
    draws, counts = np.unique(evenly_chosen(mixture, most, 0.5), return_counts=True)
    own = weights[:, draws] * (counts / mixture[draws])
    return draws, own / own.sum(axis=1, keepdims=True)

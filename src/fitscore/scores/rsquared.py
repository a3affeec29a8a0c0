"""The share of the outcome's variance that a model explains: classical, Bayesian and leave-one-out.

The Bayesian forms follow Gelman, Goodrich, Gabry and Vehtari (2019), "R-squared for Bayesian
regression models". All work on blocks of rows, so the (draws, rows) matrix is never built.
"""

import functools
from dataclasses import dataclass

import numpy as np

from fitscore.arrays import FloatArray, checksum, resolve_seed, stream
from fitscore.blocks import map_blocks
from fitscore.errors import FitscoreError, check_count, check_draw_count, counted, warn
from fitscore.posterior.fit import Fit
from fitscore.posterior.predictive import Predictive
from fitscore.posterior.record import Posterior, written
from fitscore.scores.fits import inherited_cautions, need_fit, need_posterior
from fitscore.scores.loo_predict import left_out


def r2(fit: Fit) -> float:
    """Return the classical R²: one minus the residuals' variance over the outcome's.

    Residuals are taken from the posterior mean prediction. This R² rises with almost every
    predictor added, useful or not, so it cannot choose between models; `loo_r2` can fall.

    Parameters
    ----------
    fit
        A fit of a model written in the model language.

    Examples
    --------
    >>> import fitscore as fs
    >>> data = {"x": [0, 1, 2, 3], "y": [0, 2, 1, 3]}
    >>> fit = fs.quap("y ~ Normal(a + b * x, 1)\\na, b ~ Normal(0, 100)", data)
    >>> round(fs.r2(fit), 2)
    0.64
    """
    posterior = need_posterior(fit, "r2")
    outcome = _varying_outcome(posterior)
    predictive = Predictive.of(posterior)
    means = map_blocks(lambda rows: predictive.moments(rows)[0].mean(axis=1), *_shape(posterior))
    warn(*inherited_cautions(posterior))
    return float(1 - _residuals(outcome, np.concatenate(list(means))).var() / np.var(outcome))


def bayes_r2(fit: Fit, variance: str = "model") -> FloatArray:
    """Return, for each draw, explained variance over explained plus unexplained variance.

    The explained part is the variance, over rows, of that draw's expected outcomes. Unlike `r2`,
    the result always lies between 0 and 1 and comes with its uncertainty. On a `prior` fit it
    shows how much the priors expect the predictors to explain.

    Like every score, it is on the outcome's own scale, for a model of `log(y)` too. For the R² of
    the logs, add them to the data as a column, and model that.

    Parameters
    ----------
    fit
        Any fit of a model written in the model language.
    variance
        Where the unexplained part comes from. "model" takes it from the likelihood, so it is
        sigma² for a normal one. "residual" takes the variance of that draw's residuals, and is
        used for the posterior, with a warning, if the likelihood has no finite variance.

    Returns
    -------
    ndarray
        One value for each draw.

    Examples
    --------
    Signal and noise have the same variance here, so about half is explained:

    >>> import numpy as np
    >>> import fitscore as fs
    >>> rng = np.random.default_rng(1)
    >>> x = rng.normal(size=1000)
    >>> model = "y ~ Normal(b * x, sigma)\\nb ~ Normal(0, 1)\\nsigma ~ Exponential(1)"
    >>> fit = fs.quap(model, {"x": x, "y": rng.normal(x)})
    >>> print(np.median(fs.bayes_r2(fit)).round(1))
    0.5
    """
    if variance not in ("model", "residual"):
        raise FitscoreError(f"variance must be 'model' or 'residual'; got {variance!r}.")
    posterior = need_fit(fit, "bayes_r2")
    if written(posterior.problem).n_rows < 2:
        raise FitscoreError("R² compares variances over rows, so it needs at least two rows.")
    explained, unexplained = _variances(posterior, variance)
    unbounded = np.isfinite(explained) & ~np.isfinite(unexplained)
    if variance == "model" and unbounded.any() and posterior.has_seen_data:
        warn(
            f"The likelihood has no finite variance in {counted(int(unbounded.sum()), 'draw')}, so "
            "the variance of the residuals is used. Pass variance='residual' to ask for that."
        )
        explained, unexplained = _variances(posterior, "residual")
    elif unbounded.all():
        warn("The likelihood has no finite variance, so the share explained is 0 in every draw.")
    with np.errstate(all="ignore"):
        shares: FloatArray = 1 / (1 + unexplained / explained)
    if undefined := int(np.isnan(shares).sum()):
        warn(
            f"R² is NaN in {counted(undefined, 'draw')}, where both variances overflow or both "
            "are 0. The priors allow absurd outcomes: tighten them, or standardize the predictors."
        )
    warn(*inherited_cautions(posterior))
    return shares


def loo_r2(
    fit: Fit, correct: bool | None = None, *, draws: int = 4000, seed: int | None = None
) -> FloatArray:
    """Return R² for predictions that have not seen their own row.

    Each row is predicted as in `loo_predict`. The gap between this and
    `bayes_r2` measures overfitting. The spread comes from the Bayesian bootstrap over rows, so it
    shows how R² would vary with other data; these are not posterior draws.

    Parameters
    ----------
    fit
        A fit of a model written in the model language.
    correct
        False uses the normal approximation of a `quap` fit, as in `psis`.
    draws, seed
        The number of bootstrap values, and their seed.

    Returns
    -------
    ndarray
        Values up to 1, with no lower limit. Below 0, the model predicts worse than the outcome's
        mean; below -1, its errors have over twice the outcome's variance.

    Examples
    --------
    Twenty useless predictors seem to explain something, until each row is left out:

    >>> import numpy as np
    >>> import fitscore as fs
    >>> rng = np.random.default_rng(1)
    >>> data = {"X": rng.normal(size=(200, 20)), "y": rng.normal(size=200)}
    >>> fit = fs.quap("y ~ Normal(X @ b, 1)\\nb ~ Normal(0, 1)", data)
    >>> print(np.median(fs.bayes_r2(fit)) > 0.1, np.median(fs.loo_r2(fit)) < 0)
    True True
    """
    draws = check_count("draws", draws)
    check_draw_count(draws, 32)
    posterior = need_posterior(fit, "loo_r2", correct)
    outcome = _varying_outcome(posterior)
    predicted = left_out(posterior, None)
    errors = _residuals(outcome, predicted.summary[0])
    warn(*predicted.cautions)
    return _bootstrap(errors, outcome, draws, resolve_seed(seed))


@dataclass(frozen=True)
class _Spread:
    """For each draw, the mean and the summed squared deviations over some rows."""

    rows: int
    mean: FloatArray
    squares: FloatArray

    @classmethod
    def of(cls, values: FloatArray) -> "_Spread":
        mean = values.mean(axis=0)
        deviations = values - mean
        return cls(len(values), mean, np.einsum("ij,ij->j", deviations, deviations))

    def __add__(self, other: "_Spread") -> "_Spread":
        rows, gap = self.rows + other.rows, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * (self.rows * other.rows / rows)
        return _Spread(rows, self.mean + gap * (other.rows / rows), squares)

    @property
    def variance(self) -> FloatArray:
        return self.squares / (self.rows - 1)


def _variances(posterior: Posterior, variance: str) -> tuple[FloatArray, FloatArray]:
    """Return each draw's explained and unexplained variance."""
    predictive = Predictive.of(posterior)

    def of_block(rows: slice) -> tuple[_Spread, _Spread]:
        means, variances = predictive.moments(rows)
        with np.errstate(all="ignore"):
            noise = (
                variances if variance == "model" else posterior.problem.outcome[rows, None] - means
            )
            return _Spread.of(means), _Spread.of(noise)

    with np.errstate(all="ignore"):
        signal, noise = functools.reduce(
            lambda a, b: (a[0] + b[0], a[1] + b[1]), map_blocks(of_block, *_shape(posterior))
        )
    unexplained = noise.mean if variance == "model" else noise.variance
    # Where infinities meet they leave NaN, but the variance is then simply enormous.
    return _nan_as_infinite(signal.variance), _nan_as_infinite(unexplained)


def _nan_as_infinite(values: FloatArray) -> FloatArray:
    return np.where(np.isnan(values), np.inf, values)


def _residuals(outcome: FloatArray, predictions: FloatArray) -> FloatArray:
    if not np.isfinite(predictions).all():
        raise FitscoreError(
            "R² needs a finite expected outcome, but under some draws this model has none. "
            "Score it with psis instead."
        )
    return outcome - predictions


def _bootstrap(errors: FloatArray, outcome: FloatArray, draws: int, seed: int) -> FloatArray:
    """Return 1 - var(errors) / var(outcome) under flat Dirichlet weights on the rows."""
    errors, outcome = errors - errors.mean(), outcome - outcome.mean()
    terms = np.stack([np.ones(len(errors)), errors, outcome, errors**2, outcome**2])

    identity = checksum(errors, outcome)

    def weighted_sums(rows: slice) -> FloatArray:
        # Exponentials over their total are Dirichlet, and the total can wait until the end.
        generator = stream(seed, "loo_r2", identity, rows.start)
        weights = generator.standard_exponential((rows.stop - rows.start, draws))
        return np.asarray(terms[:, rows] @ weights)

    sums = functools.reduce(np.add, map_blocks(weighted_sums, len(errors), draws))
    means = sums[1:] / sums[0]
    unexplained, total = means[2:] - means[:2] ** 2
    return np.asarray(1 - unexplained / total)


def _shape(posterior: Posterior) -> tuple[int, int]:
    return posterior.problem.n_rows, len(posterior.values)


def _varying_outcome(posterior: Posterior) -> FloatArray:
    problem = written(posterior.problem)
    if np.ptp(problem.outcome) == 0:
        raise FitscoreError(
            f"{problem.outcome_name} is the same in every row, so there is no variance to explain. "
            "Score the model with psis instead."
        )
    outcome: FloatArray = problem.outcome
    return outcome

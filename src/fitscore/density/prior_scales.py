"""Scales for the prior on many coefficients, from a guess at what they explain together."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitscore.arrays import FloatArray
from fitscore.density.problem import Problem
from fitscore.errors import FitscoreError, listing
from fitscore.inputs import columns
from fitscore.inputs.containers import column_labels, has_columns, in_memory
from fitscore.language.formula_writer import FAMILIES
from fitscore.language.shrinkage import Outcome

# A subset of standardized rows, or 0/1 columns beside z-scores, stays well within this ratio.
_MOST_UNEVEN = 5

_LOG_LINK = ("poisson", "negative_binomial", "gamma")
_FAMILIES = ("normal", "student", "lognormal", "bernoulli", *_LOG_LINK)


def shared_scale(X: Any, y: ArrayLike, r2: float, *, family: str | None = None) -> float:
    """Return the sd of a normal prior that shares a guessed R² equally among the predictors.

    With p standardized predictors it is ``sd(y) * sqrt(r2 / p)``. Under ``b ~ Normal(0, s)`` the
    variance of ``X @ b`` is then `r2` times that of `y`, on average. It suits many small effects
    (Gelman, Hill and Vehtari, 2020, ch. 12). The prior on sigma also shapes the R² that a model
    expects, so look at ``bayes_r2(prior(model, data))`` too.

    Under a logit or log link, the scale is the one at which a normally distributed ``X @ b`` makes
    the outcome's *mean* vary by `r2` times the variance of `y`.

    Parameters
    ----------
    X
        The predictors as the model will see them, usually ``standardize(frame)``. One scale cannot
        suit columns whose standard deviations differ more than fivefold, so those are refused.
        Otherwise the result is divided by their root mean square, which is 1 for z-scores.
    y
        The outcome. Only its mean and standard deviation are used.
    r2
        The share of the outcome's variance that you expect all the predictors to explain.
    family
        The likelihood: "normal", "student", "lognormal", "bernoulli" (logit link), or "poisson",
        "negative_binomial" or "gamma" (log link). By default it is "bernoulli" if `y` is 0 or 1,
        and otherwise "normal"; but if `y` looks like counts, you have to say which.

    Examples
    --------
    >>> import fitscore as fs
    >>> rng = np.random.default_rng(1)
    >>> X, y = fs.standardize(rng.normal(size=(80, 25))), fs.standardize(rng.normal(size=80))
    >>> s = shared_scale(X, y, r2=0.25)
    >>> round(s, 3)
    0.1
    >>> fit = fs.quap(fs.Model("y ~ Normal(X @ b, 1); b ~ Normal(0, s)", s=s), {"X": X, "y": y})
    """
    outcome, family = _outcome(y, family)
    _, p, spread = _measure(X, outcome)
    return float(_sizes(outcome, r2, family)[0] / (np.sqrt(p) * spread))


def horseshoe_scales(
    X: Any, y: ArrayLike, relevant: float, r2: float, *, family: str | None = None
) -> dict[str, float]:
    """Return the two scales of a regularised horseshoe prior, which suits a few large effects.

    For n rows of p standardized predictors, the global scale `tau_0` is
    ``relevant / ((p - relevant) * sqrt(n))`` (Piironen and Vehtari, 2017), and `slab`, the typical
    size of a coefficient that matters, is ``sd(y) * sqrt(r2 / relevant)``. The model must multiply
    `tau_0` by sigma, as below, and must not multiply `slab` by it.

    A family with a logit or log link has no sigma, so write ``tau = tau_0 * g``. Its `tau_0`
    already holds what stands in for sigma: for a yes-or-no outcome with mean m,
    ``1 / sqrt(m * (1 - m))``. Its `slab` is on the scale of the link, as in `shared_scale`.

    Parameters
    ----------
    X, y, r2, family
        As in `shared_scale`.
    relevant
        How many of the predictors you expect to matter. A rough guess will do.

    Returns
    -------
    dict
        `tau_0` and `slab`, to pass to `Model` as constants.

    Examples
    --------
    >>> import fitscore as fs
    >>> rng = np.random.default_rng(1)
    >>> X, y = fs.standardize(rng.normal(size=(100, 24))), fs.standardize(rng.normal(size=100))
    >>> scales = horseshoe_scales(X, y, relevant=4, r2=0.36)
    >>> round(scales["tau_0"], 3), round(scales["slab"], 3)
    (0.02, 0.3)
    >>> horseshoe = fs.Model('''
    ...     y ~ Normal(a + X @ b, sigma)
    ...     a ~ Normal(mean(y), 2.5 * sd(y))
    ...     sigma ~ Exponential(1 / sd(y))
    ...     b = z * tau * lam * c / sqrt(c**2 + tau**2 * lam**2)
    ...     z[X] ~ Normal(0, 1)
    ...     lam[X] ~ HalfCauchy(1)
    ...     tau = tau_0 * sigma * g
    ...     g ~ HalfCauchy(1)
    ...     c = slab * sqrt(v)
    ...     v ~ InverseGamma(2, 2)
    ... ''', **scales)
    >>> fs.link(fs.prior(horseshoe, {"X": X, "y": y}), name="b").shape
    (4000, 24)
    """
    outcome, family = _outcome(y, family)
    n, p, spread = _measure(X, outcome)
    if not _between(relevant, 0, p):
        raise FitscoreError(
            f"relevant must be a number above 0 and below the {p} columns of X, got {relevant!r}. "
            "If you expect every predictor to matter, use shared_scale."
        )
    explained, noise = _sizes(outcome, r2, family)
    return {
        "tau_0": float(noise * relevant / ((p - relevant) * np.sqrt(n) * spread)),
        "slab": float(explained / (np.sqrt(relevant) * spread)),
    }


def _between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def _sizes(y: FloatArray, r2: float, family: str) -> tuple[float, float]:
    """Return the sd of a linear predictor that explains the share `r2`, and that of the noise.

    Both are on the scale of the link, and the second is 1 if the model has a sigma.
    """
    if not _between(r2, 0, 1):
        raise FitscoreError(f"r2 must lie between 0 and 1 (0.3 for 30%), but it is {r2!r}.")
    modelled = "log(y)" if family == "lognormal" else "y"
    outcome = Outcome(modelled, FAMILIES[family].link, "1", is_poisson=family == "poisson")
    text = f"y ~ Normal(m, {outcome.noise}); m ~ Normal(0, {outcome.explained(repr(float(r2)))})"
    problem = Problem(text, {"y": y})
    noise, explained = (problem.known(it.argument("sigma")) for it in problem.structure.variables)
    return float(explained), float(noise)


def _outcome(y: ArrayLike, family: str | None) -> tuple[FloatArray, str]:
    """Read the outcome, and settle its family."""
    values = columns.vector("y", y)
    if not len(values) or np.ptp(values) == 0:
        raise FitscoreError("y does not vary, so there is nothing to explain. Check the outcome.")
    yes_or_no = bool(((values == 0) | (values == 1)).all())
    if family is None and not yes_or_no and _looks_like_counts(values):
        raise FitscoreError(
            "y looks like counts, and the scale depends on the model's link. Pass "
            "family='poisson' or 'negative_binomial' for a log link, or family='normal'."
        )
    family = ("bernoulli" if yes_or_no else "normal") if family is None else family
    if family not in _FAMILIES:
        raise FitscoreError(f"family must be one of {listing(_FAMILIES)}, but it is {family!r}.")
    if family == "bernoulli" and not yes_or_no:
        raise FitscoreError("With family='bernoulli', y must be 0 or 1. Recode it.")
    if (family in ("lognormal", "gamma") and values.min() <= 0) or (
        family in _LOG_LINK and values.min() < 0
    ):
        raise FitscoreError(f"y is {values.min():g}, which {family} rules out. Choose another.")
    return values, family


def _looks_like_counts(y: FloatArray) -> bool:
    """Whole numbers that pile up against zero, unlike marks or heights."""
    near_zero = y.min() >= 0 and y.mean() < 3 * y.std()
    return bool(
        near_zero and (y % 1 == 0).all() and np.mean((y - y.mean()) ** 3) > 0.3 * y.std() ** 3
    )


def _measure(X: Any, y: FloatArray) -> tuple[int, int, float]:
    """Return the numbers of rows and columns, and the root mean square of the columns' sds."""
    X = in_memory(X)
    names = [str(name) for name in column_labels(X)] if has_columns(X) else []
    values = columns.table("X", X, names)[0] if names else columns.numbers("X", X, copy=False)
    if values.ndim != 2 or len(values) < 2 or not values.size:
        raise FitscoreError(
            f"X has shape {values.shape}. Pass a table with a column for each predictor and at "
            "least two rows, such as standardize(frame)."
        )
    n, p = values.shape
    if len(y) != n:
        raise FitscoreError(f"X has {n:,} rows and y has {len(y):,}. Give both the same rows.")
    names = names or [str(number) for number in range(p)]
    if (constant := np.ptp(values, axis=0) == 0).any():
        raise FitscoreError(
            f"Column '{names[constant.argmax()]}' of X does not vary. Leave it out: the intercept "
            "needs a prior of its own."
        )
    sds = values.std(axis=0, ddof=1)
    if sds.max() > _MOST_UNEVEN * sds.min():
        raise FitscoreError(
            f"No one scale suits both column '{names[sds.argmax()]}' of X (sd {sds.max():.3g}) and "
            f"column '{names[sds.argmin()]}' (sd {sds.min():.3g}). Use standardize(X), here and "
            "in the model's data."
        )
    return n, p, float(np.sqrt(np.mean(sds**2)))

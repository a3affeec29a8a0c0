"""`calibration`: whether outcomes happen as often as the leave-one-out predictions say."""

import numpy as np
import pandas as pd
import plotnine as p9
from scipy.optimize import isotonic_regression
from scipy.stats import binom

from fitscore.arrays import FloatArray, resolve_seed, stream
from fitscore.errors import warn
from fitscore.language.domains import BINARY
from fitscore.plots.fitted_rows import equal_bins, share_label, thinned
from fitscore.plots.style import (
    BLUE,
    GREY,
    INK,
    legends_in_a_row,
    percent,
    percentages,
    theme_book,
)
from fitscore.posterior.fit import Fit, problem_of
from fitscore.posterior.summaries import percentile_interval, tail_of
from fitscore.scores.fits import need_posterior
from fitscore.scores.loo_predict import left_out

_POINTS, _SIMULATIONS = 100, 1000


def calibration(fit: Fit, *, prob: float = 0.95, seed: int | None = None) -> p9.ggplot:
    """Draw whether outcomes fall where the predictions of `loo_predict` say that they should.

    For most outcomes, the curve is how many more rows than promised fall below each quantile of
    their own prediction: the distribution function of the PIT, less the uniform one. If it dips
    and then peaks, predictions are too wide; if it peaks and then dips, too narrow; and if it
    stays to one side, they are too high (above) or too low (below). A calibrated model keeps the
    whole curve inside the band (Säilynoja, Bürkner and Vehtari 2022).

    For a yes-or-no outcome, the curve is how often it happened at each predicted probability,
    smoothed only by making it rise (Dimitriadis, Gneiting and Jordan 2021). This band holds at each
    point alone, so a brief step outside it means little.

    Parameters
    ----------
    fit
        A fit that has seen the data.
    prob
        The probability of the band.
    seed
        For the band, and for the PIT of a discrete outcome.

    Returns
    -------
    ggplot
        Its ``.data`` holds `x`, the curve as `observed`, and the band's `lower` and `upper`.

    Examples
    --------
    >>> import fitscore as fs
    >>> y = np.random.default_rng(1).normal(0, 2, size=200)
    >>> curve = calibration(fs.fit("y ~ Normal(mu, 1); mu ~ Normal(0, 1)", {"y": y})).data
    >>> print((curve.observed > curve.upper).any())  # The sd is 2, and the model insists on 1.
    True
    """
    posterior, problem = need_posterior(fit, "calibration"), problem_of(fit)
    tail_of(prob)
    # In a large table each row sways the fit so little that fewer draws are enough.
    result = left_out(thinned(posterior, max(1000, 10**7 // problem.n_rows)), None)
    warn(*result.cautions)
    seed = resolve_seed(seed)
    rng = stream(seed, "calibration")
    if problem.distribution.support is BINARY:
        table = _reliability(result.summary[0], problem.outcome, prob, rng)
        slope, band = 1, "at each point"
        labels = p9.labs(
            x="Predicted probability, with the row left out",
            y=share_label(problem),
        )
    else:
        table = _pit_curve(result.pit(posterior, seed), prob, rng)
        slope, band = 0, "throughout"
        labels = p9.labs(
            x="Quantile of the prediction, with the row left out (LOO-PIT)",
            y="Excess share of outcomes below it",
        )
    key = f"A calibrated model: {percent(prob)} band, {band}"
    plot: p9.ggplot = (
        p9.ggplot(table, p9.aes("x"))
        + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper", fill=repr(key)), alpha=0.22)
        + p9.geom_abline(slope=slope, intercept=0, colour=GREY, linetype="dashed")
        + p9.geom_line(p9.aes(y="observed", colour=repr("Observed")), size=1)
        + p9.scale_colour_manual([INK])
        + p9.scale_fill_manual([BLUE])
        + p9.scale_x_continuous(labels=percentages)
        + p9.scale_y_continuous(labels=percentages)
        + labels
        + p9.labs(fill="", colour="")
        + theme_book()
        + legends_in_a_row("colour", "fill")
    )
    return plot


def _pit_curve(pit: FloatArray, prob: float, rng: np.random.Generator) -> pd.DataFrame:
    n, points = len(pit), min(len(pit), _POINTS)
    x = np.linspace(0, 1, points + 1)
    # Find the pointwise level at which `prob` of uniform samples stay inside at every point.
    counts = rng.multinomial(n, np.full(points, 1 / points), _SIMULATIONS).cumsum(axis=1)
    nearest = np.ones(_SIMULATIONS)
    for level, column in zip(x[1:-1], counts.T, strict=False):
        seen, where = np.unique(column, return_inverse=True)
        tails = np.minimum(binom.cdf(seen, n, level), binom.sf(seen - 1, n, level))
        nearest = np.minimum(nearest, tails[where])
    tail = min(np.quantile(nearest, 1 - prob), 0.5) * (1 - 1e-9)
    lower, upper = (binom.ppf(level, n, x) / n for level in (tail, 1 - tail))
    below = np.append(0, np.sort(pit).searchsorted(x[1:], "right")) / n
    return pd.DataFrame({"x": x, "observed": below - x, "lower": lower - x, "upper": upper - x})


def _reliability(
    predicted: FloatArray, y: FloatArray, prob: float, rng: np.random.Generator
) -> pd.DataFrame:
    bins = equal_bins(predicted, 2 * _POINTS)
    sizes = np.bincount(bins)
    x = np.clip(np.bincount(bins, predicted) / sizes, 0, 1)
    ones = [np.bincount(bins, y), *rng.binomial(sizes, x, (_SIMULATIONS, len(x)))]
    curves = np.array([isotonic_regression(it / sizes, weights=sizes).x for it in ones])
    lower, upper = percentile_interval(curves[1:], prob)
    return pd.DataFrame({"x": x, "observed": curves[0], "lower": lower, "upper": upper})

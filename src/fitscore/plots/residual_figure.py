"""`residuals`: what the model leaves unexplained, against its predictions or any column."""

from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9
from scipy.special import ndtri

from fitscore.arrays import FloatArray, stream
from fitscore.density.problem import Problem
from fitscore.errors import FitscoreError, unknown_predictor
from fitscore.inputs import labels
from fitscore.inputs.columns import vector
from fitscore.inputs.containers import in_memory, name_of
from fitscore.inputs.rows import aligned
from fitscore.language.distributions import DISTRIBUTIONS
from fitscore.plots.fitted_rows import equal_bins, fitted_moments, thinned
from fitscore.plots.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    crowded_points,
    legends_in_a_row,
    literal,
    named_columns,
    percent,
    plain_numbers,
    theme_book,
)
from fitscore.plots.variables import Variables
from fitscore.posterior.fit import Fit, posterior_of
from fitscore.posterior.predictive import Predictive
from fitscore.posterior.summaries import tail_of

_DRAWS, _MOST_POINTS = 500, 10_000


def residuals(fit: Fit, by: Any = None, *, prob: float = 0.95) -> p9.ggplot:
    """Draw each outcome less its expected value. A pattern is something that the model lacks.

    The residuals are also averaged in bins of equally many rows, with a band for where the model
    expects those averages. A discrete outcome's single residuals fall in stripes that say nothing,
    so it gets only the averages: the binned residual plot of Gelman, Hill and Vehtari (2020). An
    outcome that is modelled in logs or roots has its residuals on that scale.

    Parameters
    ----------
    fit
        Any fit whose data has the outcome.
    by
        The horizontal axis: by default the expected outcome; or the name of a predictor or a
        grouping column; or a column with a value for each row, such as one left out of the model.
    prob
        The probability that an average falls inside the band, if the model is right.

    Returns
    -------
    ggplot
        Its ``.data`` has a row for each bin: `x`, `rows`, `residual`, `lower` and `upper`.

    Examples
    --------
    >>> import fitscore as fs
    >>> people = fs.load("howell1")
    >>> model = "height ~ Normal(a + b * weight, s); a, b ~ Normal(0, 99); s ~ Exponential(0.1)"
    >>> bins = residuals(fs.fit(model, people), by=people.age).data
    >>> print(bins.residual[0] < bins.lower[0])  # A straight line makes infants too tall.
    True
    """
    predictive = Predictive.of(thinned(posterior_of(fit), _DRAWS))
    problem, reach = predictive.problem, -ndtri(tail_of(prob))
    variables = Variables(problem, {})
    name, y, expected, variance = _modelled(predictive, variables)
    title, x = (f"Expected {name}", expected) if by is None else _column(problem, variables, by)
    levels = [literal(it) for it in x.categories] if isinstance(x, pd.Categorical) else []
    x = x.codes.astype(np.float64) if isinstance(x, pd.Categorical) else x
    discrete, errors = problem.distribution.support.whole, y - expected
    bins = equal_bins(x, len(levels) or int(np.clip(len(y) ** 0.5 / (2 - discrete), 2, 40)))
    rows = np.bincount(bins)
    # Where the noise has no variance, neither do the averages, and there is no band.
    bound = reach * np.sqrt(np.bincount(bins, np.where(variance < np.inf, variance, np.nan))) / rows
    averages = {"x": np.bincount(bins, x) / rows, "residual": np.bincount(bins, errors) / rows}
    table = pd.DataFrame({**averages, "rows": rows, "lower": -bound, "upper": bound})

    figure = p9.ggplot(table, p9.aes("x", "residual"))
    if not discrete:
        rng = stream(0, "residuals")
        shown = rng.permutation(len(y))[:_MOST_POINTS]
        spread = rng.uniform(-0.25, 0.25, len(y)) if levels else 0.0
        points = pd.DataFrame({"x": x + spread, "residual": errors}).iloc[shown]
        figure += p9.geom_point(data=points, colour="#A8A8A8", **crowded_points(len(shown)))
        if len(shown) < len(y):
            figure += p9.labs(caption=f"The points are {len(shown):,} rows, chosen at random")
    if np.isfinite(bound).all():
        key = f"{percent(prob)} band under the model"
        band = {"ymin": "lower", "ymax": "upper", "fill": repr(key)}
        if levels or len(table) == 1:
            figure += p9.geom_rect(p9.aes(xmin="x - 0.35", xmax="x + 0.35", **band), alpha=0.25)
        else:
            figure += p9.geom_ribbon(p9.aes(**band), alpha=0.25)
    inside = np.where(table["residual"].abs() > bound, "Outside the band", "Average of a bin")
    plot: p9.ggplot = (
        figure
        + p9.geom_hline(yintercept=0, colour=GREY, linetype="dashed")
        + p9.geom_point(p9.aes(colour="place"), table.assign(place=inside), size=2.6, stroke=0)
        + p9.scale_colour_manual({"Average of a bin": INK, "Outside the band": ORANGE})
        + p9.scale_fill_manual([BLUE])
        + p9.scale_y_continuous(labels=plain_numbers)
        + p9.labs(x=literal(title), y=literal(f"Residual of {name}"), fill="", colour="")
        + theme_book()
        + legends_in_a_row("colour", "fill")
        + (named_columns(levels) if levels else p9.scale_x_continuous(labels=plain_numbers))
    )
    return plot


def _modelled(
    predictive: Predictive, variables: Variables
) -> tuple[str, FloatArray, FloatArray, FloatArray]:
    """Return the outcome's name, values, means and variances, on the scale where noise is added."""
    problem, axis = predictive.problem, variables.y
    if problem.distribution.transformed:
        function, family = problem.distribution.transformed
        y = problem.distribution.on_own_scale(problem.outcome)
        return f"{function}({axis.label})", y, *fitted_moments(predictive, DISTRIBUTIONS[family])
    expected, variance = fitted_moments(predictive)
    unit = np.ptp(axis.natural(np.array([0.0, 1.0])))
    return axis.label, axis.natural(problem.outcome), axis.natural(expected), variance * unit**2


def _column(problem: Problem, variables: Variables, by: Any) -> tuple[str, Any]:
    """Return a title, and numbers or a Categorical."""
    if isinstance(by, str):
        if by in variables.groups:
            return by, variables.groups[by]
        if by not in variables.keys:
            known = [*variables.predictors, *variables.groups]
            raise unknown_predictor(by, known, f"For any other column, pass it as by=data['{by}'].")
        key = variables.keys[by]
        return variables.label(key), variables.observed(variables.predictors[key][0])
    by = aligned("by", in_memory(by), problem.index)
    title = name_of(by) or "by"
    if np.shape(by) != (problem.n_rows,):
        raise FitscoreError(
            f"by needs a value for each of the {problem.n_rows:,} fitted rows, but has shape "
            f"{np.shape(by)}. Take it from the data frame that was fitted."
        )
    if np.asarray(by).dtype.kind in "fiumM" and not isinstance(pd.Series(by).array, pd.Categorical):
        return title, vector(title, by)
    codes, axis = labels.groups(title, by, None)
    return title, pd.Categorical.from_codes(codes, axis.index)

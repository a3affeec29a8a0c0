"""`precis`: the table of a fit or of a frame of draws."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fitscore.errors import FitscoreError, warn
from fitscore.inputs import columns
from fitscore.inputs.containers import has_columns, in_memory, kind_of
from fitscore.posterior.by_name import as_names, defined_draws, matching, merged
from fitscore.posterior.fit import Fit, posterior_of, summary_of
from fitscore.posterior.summaries import summarise


def precis(
    fit: Fit | pd.DataFrame | Mapping[str, Any],
    prob: float = 0.89,
    *,
    names: str | Iterable[str] | None = None,
) -> pd.DataFrame:
    """Summarise each parameter by its mean, its sd and an equal-tailed interval.

    For a `quap` fit these come from the mode and the covariance, as in the textbook, and it
    warns if they are far from the posterior. For any other fit they come from the draws.

    Parameters
    ----------
    fit
        A `Fit`, or draws as a data frame, a Series or a mapping of names to columns. A mapping
        of names to fits gives their tables side by side, with gaps where a fit lacks a parameter.
    prob
        The probability inside the interval.
    names
        The rows to show; by default every parameter. "b" stands for every ``b[...]``. A name may
        also be one that the model defines from parameters, as in ``b = z * tau``; those rows
        always come from the draws.

    Returns
    -------
    DataFrame
        A row for each parameter. Its `to_markdown` and `to_latex` (which needs LaTeX's booktabs
        package) round the numbers and escape the labels.

    Examples
    --------
    >>> import fitscore as fs
    >>> globe = fs.quap("water ~ Binomial(90, p); p ~ Uniform(0, 1)", {"water": 60})
    >>> precis(globe).round(3)
        mean    sd   5.5%  94.5%
    p  0.667  0.05  0.587  0.746
    >>> odds = fs.quap("water ~ Binomial(90, p); p = inv_logit(a); a ~ Normal(0, 9)", {"water": 63})
    >>> precis(odds, names=["a", "p"])["mean"].round(2).to_dict()
    {'a': 0.85, 'p': 0.7}
    >>> few = fs.quap("water ~ Binomial(30, p); p ~ Uniform(0, 1)", {"water": 18})
    >>> precis({"many": globe, "few": few}).round(2)  # doctest: +NORMALIZE_WHITESPACE
       many                    few
       mean    sd  5.5% 94.5% mean    sd  5.5% 94.5%
    p  0.67  0.05  0.59  0.75  0.6  0.09  0.46  0.74
    """
    wanted = None if names is None else as_names(names)
    if isinstance(fit, Mapping) and any(isinstance(value, Fit) for value in fit.values()):
        table = _side_by_side(fit, prob, wanted)
    elif isinstance(fit, Fit):
        table = _summarise_fit(fit, prob, wanted)
    else:
        table = _summarise_frame(fit, prob)
    if wanted is None:
        return table
    row_of = {str(label): row for row, label in enumerate(table.index)}
    return table.iloc[[row_of[label] for label in matching(wanted, list(row_of))]]


def _summarise_fit(
    fit: Fit, prob: float, wanted: list[str] | None, about: str = ""
) -> pd.DataFrame:
    table = fit._table(prob)
    for caution in fit._table_cautions():
        warn(about + caution)
    if wanted and (defined := defined_draws(fit, wanted)):
        return pd.concat([table, summary_of(posterior_of(fit), prob, pd.DataFrame(defined))])
    return table


def _side_by_side(fits: Mapping[str, Any], prob: float, wanted: list[str] | None) -> pd.DataFrame:
    tables = {}
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise FitscoreError(
                f"'{name}' is a {kind_of(fit)}, where the others are fits. Fit it, or leave it out."
            )
        tables[name] = _summarise_fit(fit, prob, wanted, f"{name}: ").iloc[:, :4]
    labels = merged(table.index for table in tables.values())
    joined = pd.concat([table.reindex(labels) for table in tables.values()], axis=1)
    titles = pd.Index(list(tables), tupleize_cols=False)
    joined.columns = pd.MultiIndex.from_product([titles, tables[name].columns])
    return joined


def _summarise_frame(fit: Any, prob: float) -> pd.DataFrame:
    draws = in_memory(fit)
    draws = draws.to_frame() if isinstance(draws, pd.Series) else draws
    if not has_columns(draws):
        raise FitscoreError(
            f"precis takes a Fit or a data frame of draws, but got a {kind_of(fit)}. "
            "Fit a model first, or wrap an array as pandas.DataFrame(draws)."
        )
    named = columns.Named(draws)
    series = [
        np.atleast_1d(columns.column(name, value, if_text="Leave it out."))
        for name, value in named.items()
    ]
    if len({len(values) for values in series}) != 1:
        raise FitscoreError("precis needs one or more columns of draws, all of the same length.")
    return summarise(np.array(series).T, pd.Index(list(getattr(draws, "columns", draws))), prob)

"""`contrast`: how much the expected outcome differs between two values of a predictor."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fitscore.arrays import FloatArray
from fitscore.density.problem import Problem
from fitscore.density.reading import to_read
from fitscore.errors import FitscoreError, unknown_predictor
from fitscore.inputs import recipes
from fitscore.inputs.columns import Data, Named
from fitscore.language.structure import name_of
from fitscore.posterior.fit import Fit, posterior_of, problem_of
from fitscore.posterior.predictive import Predictive
from fitscore.posterior.report import Report
from fitscore.posterior.summaries import summarise, tail_of


def contrast(fit: Fit, data: Data = None, /, *, prob: Any = 0.89, **changes: Any) -> Report:
    """Compare the expected outcome at two values of a predictor, averaged over the rows.

    Every row is predicted twice, with its other predictors as they are. This is the average
    predictive comparison of Gelman, Hill and Vehtari (2020). It is on the outcome's own scale, so
    it can be read where a coefficient cannot: under a link, an interaction or a curve. It is a
    causal effect only if the model is a causal one.

    Parameters
    ----------
    fit
        Any fit.
    data
        The rows to average over, given by position; by default the training rows.
    prob
        The probability inside the interval.
    **changes
        A predictor, a grouping column or a column of a matrix, with its two values as the data
        would hold them: ``x=(low, high)``. Several change together, as they must if you have
        computed one column from another.

    Returns
    -------
    DataFrame
        One row, with the columns of `precis`: the outcome at `high` less that at `low`.

    Examples
    --------
    >>> import fitscore as fs
    >>> data = {"x": [0, 1, 2, 3], "y": [1, 3, 9, 19]}
    >>> fit = fs.fit("y ~ Normal(a + b * x**2, 0.1); a, b ~ Normal(0, 10)", data)
    >>> contrast(fit, x=(1, 2))["mean"].round(1).to_dict()
    {'x: 1 to 2': 6.0}
    """
    if isinstance(prob, tuple | list):  # A predictor can be called prob too.
        prob, changes = 0.89, changes | {"prob": prob}
    if data is None and isinstance(changes.get("data"), Mapping | pd.DataFrame):
        data = changes.pop("data")
    tail_of(prob)
    problem, pairs = problem_of(fit), _pairs(changes)
    rows = Named(problem.table.as_data() if data is None else data)
    low, high = (
        _average(fit, _with(problem, rows, dict(zip(pairs, side, strict=True))))
        for side in zip(*pairs.values(), strict=True)
    )
    label = ", ".join(f"{name}: {first} to {second}" for name, (first, second) in pairs.items())
    return summarise((high - low)[:, None], pd.Index([label]), prob)


def _average(fit: Fit, rows: Named) -> FloatArray:
    """Return the rows' average expected outcome under each draw."""
    batches = Predictive.in_batches(posterior_of(fit), rows)
    totals, sizes = zip(*((it.total(), it.problem.n_rows) for it in batches), strict=True)
    return np.asarray(np.sum(totals, axis=0) / sum(sizes))


def _pairs(changes: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    if not changes:
        raise FitscoreError("Name a predictor and its two values, as in contrast(fit, x=(0, 1)).")
    pairs, named = {}, Named(changes)
    for name, pair in named.items():
        values = list(pair) if isinstance(pair, tuple | list | np.ndarray | pd.Series) else []
        if len(values) != 2 or any(isinstance(x, list | np.ndarray | pd.Series) for x in values):
            raise FitscoreError(
                f"'{name}' needs two values to compare, as in {name}=(0, 1), but got {pair!r:.60}."
            )
        pairs[name] = (values[0], values[1])
    return pairs


def _with(problem: Problem, rows: Named, settings: dict[str, Any]) -> Named:
    """Return the rows with these predictors set, in every column that holds them."""
    table = problem.table
    needed = to_read(problem.structure, problem.structure.likelihood.arguments)
    used = [node for node in needed if name_of(node) not in table.derived]
    plain = [name_of(node) for node in used if node.op != "matrix"]
    matrices = {name_of(node): table.axes[node.value[1]] for node in used if node.op == "matrix"}
    known = [*plain, *(str(label) for axis in matrices.values() for label in axis.labels)]
    data = {name: rows[name] for name in (*plain, *matrices) if name in rows}
    for name, value in settings.items():
        if name not in known:
            raise unknown_predictor(name, known)
        if name in plain:
            data[name] = value
        for matrix, axis in matrices.items():
            if name in (labels := [str(label) for label in axis.labels]):
                _refuse_basis(matrix, table.recipes.get(matrix))
                (node,) = [it for it in used if name_of(it) == matrix][:1]
                read = problem.on(Named(data, as_given=rows.as_given), [node]).table.rows[node]
                frame = pd.DataFrame(read, columns=axis.index)
                frame.isetitem(labels.index(name), value)
                data[matrix] = frame if axis.named else frame.to_numpy()
    return Named(data, as_given=rows.as_given)


def _refuse_basis(name: str, recipe: str | None) -> None:
    if recipe and isinstance(recipes.read(recipe), recipes.Powers | recipes.Spline):
        raise FitscoreError(
            f"The columns of '{name}' all come from one predictor, so none can change alone. Write "
            "the curve in the model, as poly(x, 2) @ b or bs(x, df=6) @ w, and compare values of x."
        )

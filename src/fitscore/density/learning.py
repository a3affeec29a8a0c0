"""What a model learns from its training rows, and the matrices that it makes from any rows."""

from collections.abc import Iterable

import numpy as np

from fitscore.arrays import FloatArray
from fitscore.density import checks, coding
from fitscore.density.bound_model import BoundModel
from fitscore.errors import FitscoreError
from fitscore.language.derived import Columns, Rescaled, statistic
from fitscore.language.expression import Node, leaf
from fitscore.language.notation import plain
from fitscore.language.operations import Value
from fitscore.language.shrinkage import logit_sd
from fitscore.language.structure import name_of


def _statistic(problem: BoundModel, node: Node) -> Value:
    function, argument = node.value
    graph = problem.structure.graph
    if function == "logit_sd":
        mean, r2 = (float(problem.known(x)) for x in argument.args)
        return np.float64(logit_sd(mean, r2) if 0 < mean < 1 and 0 < r2 < 1 else np.nan)
    if argument.value in graph.matrices:
        values = problem.known(leaf("matrix", (argument.value,) * 2))
        if function in ("nrow", "ncol"):
            return np.float64(values.shape[function == "ncol"])
        if function == "sd" and argument.value in graph.derived:
            return coding.column_sds(values)
    else:
        checks.check_finite(problem, (argument,), problem.structure.likelihood.line)
        values = problem.known(argument)
    if np.ndim(values) == 0 or (function == "sd" and len(values) < 2):
        raise FitscoreError(
            f"`{plain(node)}` needs a column with several rows. Give one, or write a number."
        )
    if function not in ("mean", "sd"):
        try:
            return function.learn(values)
        except FitscoreError as error:
            raise FitscoreError(f"For `{plain(argument)}`, {error}") from None
    return values.sum(axis=0) / len(values) if function == "mean" else values.std(0, ddof=1)


def derive(
    problem: BoundModel, known: dict[Node, Value], nodes: Iterable[Node], learning: bool = False
) -> None:
    """Make the derived matrices among `nodes`, and if `learning` the statistics, in order.

    `known` is the problem's store of values, which gains them.
    """
    graph = problem.structure.graph
    for node in nodes:
        if node.op == "statistic":
            if learning:
                known[node] = problem.statistics[node] = _statistic(problem, node)
        elif isinstance(made := graph.derived.get(name_of(node)), Columns | Rescaled):
            key = node if node.op == "matrix" else leaf("matrix", (made.name, made.name))
            if key not in known:
                known[key] = _matrix(problem, made)
    # Keep only what the model multiplies: X itself is often needed only for center(X).
    for node in [x for x in known if x.op == "matrix" and name_of(x) in graph.derived]:
        if node in problem.structure.inputs:
            problem.table.rows[node] = known[node]
        else:
            del known[node]


def _matrix(problem: BoundModel, made: Columns | Rescaled) -> FloatArray:
    if isinstance(made, Columns):
        line = problem.structure.graph.lines[made.name]
        checks.check_finite(problem, tuple(made.needs), line)
        return coding.build(made, problem.table.axes, problem.known, problem.n_rows)
    _, mean, *sd = made.needs
    values: FloatArray = problem.known(leaf("matrix", (made.source,) * 2)) - problem.known(mean)
    if sd:
        if not problem.known(sd[0]).all():
            raise FitscoreError(f"`{made.name}` has a column that is constant. Leave it out.")
        values /= problem.known(sd[0])
    return values


def check_columns(problem: BoundModel) -> None:
    """Refuse redundant coded columns. A fold may have some, so only the whole is checked."""
    graph, y = problem.structure.graph, None
    if problem.has_outcome and problem.distribution.scale:
        y = problem.distribution.on_own_scale(problem.outcome)
    for node, matrix in problem.table.rows.items():
        if node.op == "matrix" and isinstance(graph.derived.get(node.value[1]), Columns):
            axis = node.value[1]
            sds = problem.statistics[statistic("sd", leaf("data", axis))]
            if getattr(graph.derived[name_of(node)], "function", "") == "scale":
                sds = np.ones_like(sds)
            try:
                coding.check_columns(matrix, sds, problem.table.axes[axis].labels, y)
            except FitscoreError as error:
                raise graph.lines[axis].error(str(error)) from None

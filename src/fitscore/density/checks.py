"""Checks that data and draws hold values that the model can take."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from fitscore.density.bound_model import BoundModel
from fitscore.errors import listing
from fitscore.inputs.rows import describe_rows
from fitscore.language.domains import REAL
from fitscore.language.expression import Node, fixed_parts, leaves
from fitscore.language.graph import Variable
from fitscore.language.lines import Line
from fitscore.language.notation import plain
from fitscore.language.operations import Value
from fitscore.language.structure import Structure, data_leaves, limits_of, name_of


def check_data(problem: BoundModel, variables: Iterable[Variable]) -> None:
    structure = problem.structure
    for variable in variables:
        check_finite(problem, variable.arguments, variable.line)
        _check_arguments(problem, variable)
    if problem.has_outcome:
        _check_outcome(problem, structure.likelihood)


def check_new_data(problem: BoundModel, needed: Sequence[Node]) -> None:
    likelihood = problem.structure.likelihood
    check_finite(problem, tuple(needed), likelihood.line)
    if set(likelihood.arguments) <= set(needed):
        _check_arguments(problem, likelihood)
        if problem.has_outcome:
            _check_outcome(problem, likelihood)


def _where(problem: BoundModel, node: Node, good: Value) -> str:
    """Describe the first offending value of `node`, and its rows if it has rows."""
    values = np.broadcast_to(problem.known(node), np.shape(good))
    bad = ~np.asarray(good)
    per_row = bad.ndim and problem.table.has_rows(node)
    return f"{values[bad][0]:g}" + (f" in {describe_rows(bad, problem.index)}" if per_row else "")


@lru_cache(maxsize=256)
def _computed_data(structure: Structure, roots: tuple[Node, ...]) -> list[Node]:
    """List the largest parts of `roots` that are computed from data alone."""
    parts = fixed_parts(roots, structure.varies)
    return [node for node in parts if node.args or node.op == "statistic"]


def check_finite(problem: BoundModel, roots: tuple[Node, ...], line: Line) -> None:
    for node in _computed_data(problem.structure, roots):
        finite = np.isfinite(problem.known(node))
        if not finite.all():
            names = [name_of(x) for x in data_leaves([node], {}) if x.op != "statistic"]
            at = problem.structure.graph.lines[names[0]] if names and not line.hint else line
            raise at.error(
                f"`{plain(node)}` is {_where(problem, node, finite)}. {_cure(problem, node)}"
            )


def _cure(problem: BoundModel, node: Node) -> str:
    for part in leaves([node], "statistic"):
        function, column = part.value
        if function == "sd" and not np.any(problem.known(part)):
            return f"`{plain(column)}` is the same in every row, so drop it or leave it unscaled."
    return (
        "Look for the log or root of a number that is not positive, or a division by zero; "
        "change or drop those rows."
    )


def _check_arguments(problem: BoundModel, variable: Variable) -> None:
    distribution = variable.distribution
    for (name, domain), node in zip(
        distribution.arguments.items(), variable.arguments, strict=True
    ):
        if domain is not REAL and not problem.structure.varies(node):
            valid = domain.contains(problem.known(node))
            if valid is not True and not np.all(valid):
                raise variable.line.error(
                    f"{distribution.name}'s {name} must be {domain.wording}, but `{plain(node)}` "
                    f"is {_where(problem, node, valid)}. Correct that value."
                )


def _check_outcome(problem: BoundModel, likelihood: Variable) -> None:
    support, y = likelihood.distribution.support, problem.outcome
    rules = [] if support is REAL else [(support.contains(y), support.wording)]
    for limit, compare, wording in zip(
        limits_of(likelihood), (np.greater_equal, np.less_equal), ("least", "most"), strict=True
    ):
        if limit and not problem.structure.varies(limit):
            rules.append((compare(y, problem.known(limit)), f"at {wording} {plain(limit)}"))
    for valid, wording in rules:
        if not valid.all():
            raise likelihood.line.error(
                f"under {likelihood.distribution.name}, '{likelihood.name}' must be {wording}, "
                f"but it is {_where(problem, problem.structure.outcome, valid)}. "
                "Correct the data, or choose a likelihood that allows such values."
            )


def check_draws(variable: Variable, arguments: list[Value]) -> None:
    """Refuse arguments that some draw of the parameters has pushed out of their domain."""
    distribution = variable.distribution
    for (name, domain), node, value in zip(
        distribution.arguments.items(), variable.arguments, arguments, strict=True
    ):
        if not (domain.contains(np.min(value)) and domain.contains(np.max(value))):
            parameters = [part.value for part in leaves([node], "parameter")]
            if node.op == "exp" or np.isinf(value).any():
                raise variable.line.error(
                    f"under some draws `{plain(node)}` is too large or too small for floating "
                    f"point. Narrow the priors of {listing(parameters)}, or standardize the "
                    "predictors."
                )
            raise variable.line.error(
                f"{distribution.name}'s {name} must be {domain.wording}, but under some draws "
                f"`{plain(node)}` is not. Define it through a link that keeps it in range, as in "
                f"`log(sigma) = ...` or `logit(p) = ...`, or narrow the priors of "
                f"{listing(parameters)}."
            )

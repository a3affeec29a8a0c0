"""Groups that the fit has not seen, drawn from the population that it has learnt."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitscore.arrays import FloatArray, stream
from fitscore.density.prior_draws import draw_from_prior, prior_sampler
from fitscore.density.problem import ALL_ROWS, Problem
from fitscore.density.reading import read_constant
from fitscore.errors import FitscoreError, check_size
from fitscore.inputs.columns import Data, Named
from fitscore.inputs.labels import Axis
from fitscore.language.derived import Crossed
from fitscore.language.expression import Node, leaf, leaves
from fitscore.language.graph import Variable
from fitscore.language.operations import Value
from fitscore.language.structure import name_of
from fitscore.posterior.record import Posterior, written


def group_axes(problem: Problem) -> list[str]:
    """List the grouping columns for which the model has a parameter in each group."""
    axes = dict.fromkeys(prior.axis for prior in problem.structure.priors.values())
    return [axis for axis in axes if axis and leaf("codes", (axis, axis)) in problem.table.rows]


def priors_on(problem: Problem, axis: str) -> list[Variable]:
    return [prior for prior in problem.structure.parents_first if prior.axis == axis]


def with_new_groups(
    posterior: Posterior, data: Data, needed: Sequence[Node]
) -> tuple[Problem, FloatArray]:
    """Return new rows, not yet coded, and draws that hold any new groups' parameters too."""
    fitted, data = written(posterior.problem), Named(data)
    problem = fitted.with_entries(_opened(fitted), {}).uncoded(data, needed)
    new = {
        axis: added
        for axis in group_axes(fitted)
        if (added := problem.table.axes[axis].labels[len(fitted.table.axes[axis].labels) :])
    }
    if not new:
        return problem, posterior.values
    _refuse_sums(fitted, needed, list(new))
    constants = {
        node: np.append(known, _for_new_groups(problem, node, new[node.value[1]], data))
        for node, known in fitted.table.fixed.items()
        if np.ndim(known) and node.value[1] in new
    }
    problem = problem.with_entries(problem.table.axes, constants)
    draws, size = len(posterior.values), len(problem.labels)
    check_size("The draws of so many new groups", draws * size, "Pass the rows in batches.")
    values = np.empty((draws, size), order="F")
    for name, entries in fitted.slices.items():
        known = posterior.values[:, entries]
        values[:, problem.slices[name]][:, : known.shape[1]] = known
    identity = fitted.fingerprint()
    for axis, labels in new.items():
        for prior in priors_on(problem, axis):
            draw, own = prior_sampler(problem, prior, values), values[:, problem.slices[prior.name]]
            for at, label in enumerate(labels, own.shape[1] - len(labels)):
                # A stream for each name, so that every call means the same group by it.
                key = zlib.crc32(str(label).encode())
                rng = stream(posterior.fitter.seed, f"new {prior.name}", identity, key)
                own[:, at] = draw(slice(at, at + 1), rng)[0]
    return problem, values


def _opened(problem: Problem) -> dict[str, Axis]:
    """Let every grouping grow, unless it is also coded as columns: a new one has no prior."""
    coded = [it for it in problem.structure.graph.derived.values() if not isinstance(it, Crossed)]
    closed = {node.value[1] for made in coded for node in leaves(made.needs, "codes")}
    groupings = {node.value[1] for node in problem.table.rows if node.op == "codes"} - closed
    return {name: replace(it, is_open=name in groupings) for name, it in problem.table.axes.items()}


def _refuse_sums(problem: Problem, needed: Sequence[Node], axes: list[str]) -> None:
    in_priors = [
        it for axis in axes for prior in priors_on(problem, axis) for it in prior.arguments
    ]
    if summed := summed_axes(problem, [*needed, *in_priors]) & set(axes):
        raise FitscoreError(
            f"The model sums over every {min(summed)}, so a new one would change the others' "
            "predictions. Write it without sum(), or refit with the new groups."
        )


def summed_axes(problem: Problem, nodes: Sequence[Node]) -> set[str]:
    vectors = [problem.structure.graph.axes_of(total.args[0]) for total in leaves(nodes, "sum")]
    return {axis for axes in vectors for axis in axes.values()}


def _for_new_groups(problem: Problem, node: Node, labels: tuple[object, ...], data: Named) -> Value:
    """Read a predictor of the groups themselves, which their prior uses."""
    name, axis = name_of(node), node.value[1]
    given = data.get(name, problem.model.constants.get(name))
    if given is None:
        raise FitscoreError(f"The prior of a new {axis} needs its '{name}'. Add it to the data.")
    values = read_constant(node, given, replace(problem.table, axes={axis: Axis(labels)}))
    return values[-len(labels) :] if np.ndim(values) else np.full(len(labels), values)


def from_population(posterior: Posterior, axis: str) -> FloatArray:
    """Return the draws, with every group of one column as if it had never been seen."""
    problem, values = written(posterior.problem), posterior.values.copy(order="F")
    rng = stream(posterior.fitter.seed, "population", problem.fingerprint())
    for prior in priors_on(problem, axis):
        drawn = draw_from_prior(problem, prior, values, rng)
        arguments = problem.evaluate(prior.arguments, values, ALL_ROWS)
        # Groups with the same prior share their draws, so that chance does not set them apart.
        alike = all(len(np.atleast_2d(argument)) == 1 for argument in arguments)
        values[:, problem.slices[prior.name]] = (drawn[:1] if alike else drawn).T
    return values

"""A fit as ArviZ's container."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd

from fitscore.arrays import FloatArray
from fitscore.blocks import blocks
from fitscore.bridges.names import Names, outcome_type, recorded_definitions
from fitscore.density.problem import ALL_ROWS, Problem
from fitscore.density.protocols import AnyProblem
from fitscore.errors import check_size, require

_SAMPLES = ("chain", "draw")


@dataclass(frozen=True)
class Layout:
    """The dimensions of each parameter and of each outcome's rows, in order, and their labels."""

    parameters: dict[str, tuple[str, ...]]
    outcomes: dict[str, tuple[str, ...]]
    # The dimensions and the values of each outcome.
    observed: dict[str, tuple[tuple[str, ...], Any]]
    coords: Mapping[str, Any]

    def split(self, flat: Any, variables: dict[str, tuple[str, ...]]) -> dict[str, Any]:
        """Cut (chains, draws, numbers) into variables, as xarray takes them."""
        pieces, start = {}, 0
        for name, dims in variables.items():
            shape = [len(self.coords[dim]) for dim in dims]
            size = int(np.prod(shape))
            piece = flat[..., start : start + size].reshape([*flat.shape[:-1], *shape])
            pieces[name] = ((*_SAMPLES, *dims), piece)
            start += size
        return pieces


class _LaidOut(Protocol):
    layout: Layout


def _layout_of(problem: Problem) -> Layout:
    names = Names(problem)
    parameters: dict[str, tuple[str, ...]] = {
        names.of[name]: (names.dims[prior.axis],) if prior.axis else ()
        for name, prior in problem.structure.priors.items()
    }
    if not problem.has_outcome:
        return Layout(parameters, {}, {}, names.coords)
    name, dims = names.of[problem.outcome_name], (names.rows,)
    outcome = problem.outcome.astype(outcome_type(problem))
    return Layout(parameters, {name: dims}, {name: (dims, outcome)}, names.coords)


def arviz_data(
    problem: AnyProblem,
    values: FloatArray,
    method: str,
    sample_stats: pd.DataFrame | None,
    outcomes: FloatArray | None,
    is_prior: bool,
) -> Any:
    """Lay out draws (chains, draws, parameters), and simulated `outcomes` (all draws, rows)."""
    xarray = require("xarray", "mcmc")
    shape = values.shape[:2]
    layout = _layout_of(problem) if isinstance(problem, Problem) else cast(_LaidOut, problem).layout
    draws = layout.split(values.copy(), layout.parameters)
    # ArviZ's functions read "posterior" unless told otherwise, so a prior fit fills both.
    groups = {"posterior": draws} | ({"prior": draws} if is_prior else {})
    if isinstance(problem, Problem):
        names = Names(problem)
        draws |= _defined(problem, names, values)
        # What a fit shows comes first. The rest must stay, or PyMC would draw it from its prior.
        shown = [names.of[name] for name in problem.model.shown or ()]
        for name in [name for name in draws if name not in shown] if shown else []:
            draws[name] = draws.pop(name)
        if predictors := names.of_predictors(problem):
            groups["constant_data"] = {
                # PyMC keeps positions as 32-bit integers, and refuses to compare them with others.
                label: (dims, problem.table.rows[node].astype("i4" if node.op == "codes" else "f8"))
                for node, (label, dims) in predictors.items()
            }
        if outcomes is not None:
            simulated = outcomes.astype(outcome_type(problem), order="C").reshape(*shape, -1)
            groups["prior_predictive" if is_prior else "posterior_predictive"] = {
                names.of[problem.outcome_name]: ((*_SAMPLES, names.rows), simulated)
            }
    if layout.outcomes:
        groups["observed_data"] = {k: (dims, x.copy()) for k, (dims, x) in layout.observed.items()}
    # A projection's terms were chosen by these rows, so ArviZ must not score it on them either.
    if layout.outcomes and method != "projection":
        groups["log_likelihood"] = layout.split(
            _log_lik(problem, values.reshape(-1, values.shape[2])).reshape(*shape, -1),
            layout.outcomes,
        )
    if sample_stats is not None:
        groups["sample_stats"] = {
            str(name): (_SAMPLES, column.to_numpy(copy=True).reshape(shape))
            for name, column in sample_stats.items()
        }
    coords = {**layout.coords, "chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    datasets = {}
    for group, variables in groups.items():
        used = {dim: coords[dim] for dims, _ in variables.values() for dim in dims}
        attrs = {"inference_library": "fitscore", "method": method}
        datasets[group] = xarray.Dataset(variables, used, attrs)
    return xarray.DataTree.from_dict(datasets)


def _defined(problem: Problem, names: Names, values: FloatArray) -> dict[str, Any]:
    flat, variables = values.reshape(-1, values.shape[2]), {}
    for name, (node, axis) in recorded_definitions(problem).items():
        dims = [names.dims[axis]] if axis else []
        entries = [len(names.coords[dim]) for dim in dims]
        (result,) = problem.evaluate([node], flat, ALL_ROWS)
        draws = np.full((*(entries or [1]), len(flat)), result).T
        variables[names.of[name]] = (*_SAMPLES, *dims), draws.reshape(*values.shape[:2], *entries)
    return variables


def _log_lik(problem: AnyProblem, values: FloatArray) -> Any:
    shape = (len(values), problem.n_rows)
    check_size("The log likelihood", shape[0] * shape[1], "Fit with fewer draws.")
    log_lik = np.empty(shape)
    for rows in blocks(shape[1], shape[0], size=2**20):
        log_lik[:, rows] = problem.log_lik(values, rows).T
    return log_lik

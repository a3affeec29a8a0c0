"""A model with its data, as an ordinary `pymc.Model`. Importing this module imports PyMC."""

from typing import Any

import numpy as np
import pymc as pm

from fitscore.bridges.names import Names, outcome_type, recorded_definitions
from fitscore.bridges.tensors import Tensor, constant, tensor_of
from fitscore.density.problem import Problem
from fitscore.inputs.columns import Data
from fitscore.language.distributions import Distribution
from fitscore.language.expression import ZERO, Node, leaf
from fitscore.language.graph import Variable
from fitscore.language.model import Model
from fitscore.language.structure import Structure, implied_bounds, limits_of

# A family's positive half, where PyMC has it, and the argument that must be 0 for that.
_HALVES = {"Normal": "mu", "Cauchy": "alpha", "StudentT": "mu", "Flat": None}


def to_pymc(model: Model, data: Data) -> Any:
    """Return the PyMC model that has the same posterior."""
    problem = Problem(model, data, needs_outcome=False)
    structure, names = problem.structure, Names(problem)
    # With no parent, it stays apart from any model whose `with` block we are called in.
    with pm.Model(coords=names.coords, model=None) as model:
        known = _data(problem, names)
        for prior in _in_order(structure):
            known[leaf("parameter", prior.name)] = _prior(problem, prior, names, known)
        _definitions(problem, names, known)
        likelihood = structure.likelihood
        _family(likelihood.distribution)(
            names.of[likelihood.name],
            **_keywords(likelihood, known),
            observed=_observed(problem, names),
            dims=names.rows,
        )
    return model


def _family(distribution: Distribution) -> Any:
    """Return PyMC's class for a likelihood, or one that acts like it for a transformed outcome."""
    if not distribution.transformed or distribution.name == "LogNormal":
        return getattr(pm, distribution.name)
    given = [leaf("given", j) for j in range(1 + len(distribution.arguments))]
    draw: Any = distribution.draw

    def logp(*tensors: Tensor) -> Tensor:
        return tensor_of(distribution.log_density(*given), dict(zip(given, tensors, strict=True)))

    def random(*arguments: Any, rng: np.random.Generator, size: Any) -> Any:
        return draw(rng, *arguments, size or np.broadcast(*arguments).shape)

    def family(name: str, observed: Tensor, dims: str, **arguments: Tensor) -> Tensor:
        return pm.CustomDist(
            name, *arguments.values(), logp=logp, random=random, observed=observed, dims=dims
        )

    return family


def _keywords(variable: Variable, known: dict[Node, Tensor]) -> dict[str, Tensor]:
    """Return a distribution's arguments as PyMC takes them."""
    given = {}
    for name, domain in variable.distribution.arguments.items():
        tensor = tensor_of(variable.argument(name), known)
        given[name] = tensor.astype("int64") if domain.whole else tensor
    return given


def _in_order(structure: Structure) -> list[Variable]:
    """List the priors as they were written, except that PyMC needs parents first."""
    depths: dict[str, int] = {}
    for name in structure.graph.parents_first:
        depths[name] = 1 + max((depths[p] for p in structure.graph.parents[name]), default=0)
    return sorted(structure.priors.values(), key=lambda prior: depths[prior.name])


def _data(problem: Problem, names: Names) -> dict[Node, Tensor]:
    """Make `pm.Data` of what has a value per row. The rest is fixed, `mean` and `sd` included."""
    fixed = problem.table.fixed | problem.statistics
    known = {node: constant(value) for node, value in fixed.items()}
    for node, (label, dims) in names.of_predictors(problem).items():
        known[node] = pm.Data(label, problem.table.rows[node].copy(), dims=dims)
    return known


def _observed(problem: Problem, names: Names) -> Tensor:
    if not problem.has_outcome:
        return None
    values = problem.outcome.astype(outcome_type(problem))
    return pm.Data(names.fresh(f"{problem.outcome_name}_observed"), values, dims=names.rows)


def _definitions(problem: Problem, names: Names, known: dict[Node, Tensor]) -> None:
    for name, (node, axis) in recorded_definitions(problem).items():
        dims = names.dims[axis] if axis else None
        pm.Deterministic(names.of[name], tensor_of(node, known), dims=dims)


def _prior(problem: Problem, prior: Variable, names: Names, known: dict[Node, Tensor]) -> Tensor:
    name, dims = names.of[prior.name], names.dims[prior.axis] if prior.axis else None
    distribution, family = prior.distribution, getattr(pm, prior.distribution.name)
    given = _keywords(prior, known)
    lower, upper = _cuts(problem, prior)
    if lower is None and upper is None:
        return family(name, **given, dims=dims)
    if distribution.name in _HALVES and upper is None:
        centre = _HALVES[distribution.name]
        if centre is None or prior.argument(centre) is ZERO:
            given.pop(centre or "", None)
            return getattr(pm, f"Half{distribution.name}")(name, **given, dims=dims)
    if distribution.draw is None:
        return pm.Uniform(name, lower, upper, dims=dims)
    whole = family.dist(**given)
    variable = pm.Truncated(name, whole, lower=lower, upper=upper, dims=dims)
    if problem.structure.graph.parents[prior.name]:
        # PyMC rescales what is left to total 1, by a factor that here depends on other parameters.
        # Our density is only cut off, so take the factor out again.
        cut = pm.Truncated.dist(whole, lower=lower, upper=upper)
        kept = pm.logp(whole, variable, warn_rvs=False) - pm.logp(cut, variable, warn_rvs=False)
        pm.Potential(names.fresh(f"{prior.name}_kept"), kept)
    return variable


def _cuts(problem: Problem, prior: Variable) -> tuple[Tensor, Tensor]:
    """Return the bounds that a parameter's use adds to its prior's own: None where it adds none."""
    domains = problem.structure.implied[prior.name]
    own = [domains[0].lower, domains[0].upper]
    for side, limit in enumerate(limits_of(prior)):
        if limit and not problem.structure.varies(limit):
            own[side] = problem.known(limit)
    lower, upper = implied_bounds(problem.structure, prior.name)
    return (
        constant(lower) if np.any(lower > own[0]) else None,
        constant(upper) if np.any(upper < own[1]) else None,
    )

"""The unconstrained scale on which the sampler moves."""

from dataclasses import dataclass

import numpy as np

from fitscore.arrays import FloatArray
from fitscore.density.problem import ALL_ROWS, Problem
from fitscore.language.expression import ZERO, Node, apply, leaf
from fitscore.language.graph import Variable
from fitscore.language.operations import Value
from fitscore.language.structure import implied_bounds, limits_of


def centred_priors(problem: Problem) -> frozenset[str]:
    """Name the parameters whose prior has a location, and a scale that is itself learned."""
    structure = problem.structure
    return frozenset(
        name
        for name, prior in structure.priors.items()
        if (family := prior.distribution).scale
        and structure.varies(prior.argument(family.scale))
        and implied_bounds(structure, name) == (family.support.lower, family.support.upper)
    )


@dataclass(frozen=True)
class FreeScale:
    """The scale of `Bounds`, except where a prior's limits can move, and for `non_centred`.

    Each of those parameters is measured from its prior's location, in units of its prior's scale.
    Arrays have the shape (draws, parameters).
    """

    problem: Problem
    non_centred: frozenset[str] = frozenset()

    def expression(self, prior: Variable, free: Node, arguments: list[Node]) -> tuple[Node, Node]:
        """Return a parameter in terms of its `free` value, and the log of its derivative."""
        distribution, log_slope = prior.distribution, ZERO
        given: dict[str | None, Node] = dict(zip(distribution.arguments, arguments, strict=True))
        if prior.name in self.non_centred:
            log_slope = apply("log", given[distribution.scale])
            free = given[distribution.location] + given[distribution.scale] * free
        bounds, ends = implied_bounds(self.problem.structure, prior.name), []
        for bound, limit, op in zip(
            bounds, distribution.limits, ("maximum", "minimum"), strict=True
        ):
            own = leaf("number", bound) if np.isfinite(bound) else None
            ends.append(apply(op, given[limit], own) if limit and own else given.get(limit, own))
        floor, ceiling = ends
        if floor and ceiling:
            logistic = apply("log", ceiling - floor) - free - 2 * apply("softplus", -free)
            return floor + (ceiling - floor) * apply("inv_logit", free), log_slope + logistic
        return (floor + apply("exp", free), log_slope + free) if floor else (free, log_slope)

    def constrained(self, free: FloatArray) -> FloatArray:
        values = free.copy()
        # Each parameter is still free when its turn comes, and its parents no longer are.
        for prior in self.problem.structure.parents_first:
            node, _ = self.expression(prior, leaf("parameter", prior.name), list(prior.arguments))
            (values[:, self.problem.slices[prior.name]],) = self._evaluate([node], values)
        return values

    def unconstrained(self, values: FloatArray) -> FloatArray:
        structure, bounds = self.problem.structure, self.problem.bounds
        free = bounds.unconstrain(values)
        for name, prior in structure.priors.items():
            entries, family = self.problem.slices[name], prior.distribution
            limits = [limit for limit in limits_of(prior) if limit]
            if name in self.non_centred:
                roles = [prior.argument(role) for role in (family.location, family.scale) if role]
                location, scale = self._evaluate(roles, values)
                free[:, entries] = (free[:, entries] - location) / scale
            elif any(map(structure.varies, limits)):
                floor, ceiling = self._evaluate(limits, values)
                above = values[:, entries] - np.maximum(bounds.lower[entries], floor)
                below = np.minimum(bounds.upper[entries], ceiling) - values[:, entries]
                free[:, entries] = np.log(above / below)
        return free

    def _evaluate(self, nodes: list[Node], values: FloatArray) -> list[Value]:
        return [np.transpose(x) for x in self.problem.evaluate(nodes, values, ALL_ROWS)]

"""A model's roles: which `~` line is the likelihood, which are priors, and what data they need."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from fitscore.errors import listing, suggestion
from fitscore.language.derived import Columns, Derived, statistic
from fitscore.language.domains import REAL, Domain
from fitscore.language.expression import Node, apply, fold, leaf, leaves, walk
from fitscore.language.graph import Graph, Variable
from fitscore.language.lines import Line

DATA_LEAVES = ("data", "constant", "codes", "matrix", "statistic")


def data_leaves(
    roots: Iterable[Node], derived: Mapping[str, Derived], *, learning: bool = True
) -> list[Node]:
    """List the leaves that data must supply, each after those that it is made from.

    Unless `learning`, the statistics are known, and what they summarise is left out.
    """
    found: dict[Node, None] = {}

    def add(parts: Iterable[Node]) -> None:
        for node in leaves(parts, *DATA_LEAVES):
            if node in found:
                continue
            if node.op == "statistic":
                add([node.value[1]] if learning else [])
            elif made := derived.get(name_of(node)):
                add(made.needs)
            found[node] = None

    add(roots)
    return list(found)


def name_of(node: Node) -> str:
    """Return the name in the data that a leaf reads."""
    return str(node.value if node.op == "data" else node.value[0])


def find_outcome(graph: Graph, given: Collection[str]) -> str:
    """Return the `~` name that is the outcome, given the names in the data."""
    used = set().union(*graph.parents.values())
    unused = [name for name in graph.variables if name not in used]
    candidates = [name for name in unused if name in given] or unused
    outcome = max(candidates, key=lambda name: len(_ancestors(graph, name)))
    for name, variable in graph.variables.items():
        if name in given and name != outcome:
            raise variable.line.error(
                f"'{name}' is both a name in the data and a parameter. Rename one of the two. "
                f"(A model has one likelihood, and here that is the line for '{outcome}'.)"
            )
    return outcome


def _ancestors(graph: Graph, name: str) -> set[str]:
    found = set(graph.parents[name])
    for other in reversed(graph.parents_first):
        if other in found:
            found |= graph.parents[other]
    return found


class Structure:
    """A graph whose outcome is known."""

    def __init__(self, graph: Graph, outcome: str) -> None:
        self.graph = graph
        self.likelihood = graph.variables[outcome]
        level = graph.statements[outcome].level
        self.outcome = leaf("data", level.name if level else outcome)
        self.priors = {
            name: replace(v, arguments=tuple(graph.along(a, v.axis, v.line) for a in v.arguments))
            for name, v in graph.variables.items()
            if name != outcome
        }
        self.parents_first = [self.priors[name] for name in graph.parents_first if name != outcome]
        self.variables = [self.likelihood, *self.priors.values()]
        used = _ancestors(graph, outcome)
        self.unused = [name for name in self.priors if name not in used]
        self._varies: dict[Node, bool] = {}

        self.definitions = {name: self._shaped(name) for name in graph.definitions}
        roots = [argument for variable in self.variables for argument in variable.arguments]
        roots += [node for node, _ in self.definitions.values()]
        # Every coded matrix is checked by its columns' sds.
        coded = [leaf("data", name) for name, x in graph.derived.items() if isinstance(x, Columns)]
        self.inputs = data_leaves([*roots, *(statistic("sd", x) for x in coded)], graph.derived)
        self.to_learn = data_leaves([x for x in self.inputs if x.op == "statistic"], graph.derived)
        self._bare_matrices = [n.value for n in leaves(roots, "data") if n.value in graph.matrices]
        self.implied = self._implied_domains()

    def varies(self, node: Node) -> bool:
        """Say whether a node depends on any parameter."""
        return fold(node, lambda n, args: n.op == "parameter" or any(args), self._varies)

    def check(self, given: Collection[str]) -> None:
        """Refuse a model that cannot be fitted, given the names in the data."""
        self._check_names(given)
        for name in self._bare_matrices:
            raise self.graph.lines[name].error(
                f"'{name}' is a matrix, but is also used as a column. Use it only through "
                f"`{name} @ b`, and do any arithmetic on it before it goes into the data."
            )
        if self.unused:
            name = self.unused[0]
            raise self.priors[name].line.error(
                f"'{name}' has a prior but is unused: the likelihood does not depend on it. "
                "Use it or remove its prior."
            )
        self._check_likelihood()
        for prior in self.priors.values():
            if (written := self.graph.statements[prior.name]).link or written.level:
                raise prior.line.error(
                    f"only the outcome may be transformed, and '{prior.name}' is a parameter. "
                    f"Write `log({prior.name}) = u`, and give u the prior."
                )
            if prior.distribution.support.whole:
                raise prior.line.error(
                    f"'{prior.name}' is not in the data, so it is a parameter, and a parameter "
                    f"needs a continuous prior, which {prior.distribution.name} is not."
                )

    def _check_names(self, given: Collection[str]) -> None:
        names = [name_of(node) for node in self.inputs if node.op != "statistic"]
        names += [prior.axis for prior in self.priors.values() if prior.axis]
        for name in names:
            if name in self.graph.derived:
                if name in given and name.isidentifier():
                    raise self.graph.lines[name].error(
                        f"'{name}' is both made here and in the data. Rename one of the two."
                    )
                continue
            if name in self.priors:
                raise self.graph.line_of(name).error(
                    f"'{name}' is a parameter, but mean() and sd() take only data. "
                    "Apply them to a column."
                )
            if name not in given:
                others = [*given, *self.priors, *self.definitions]
                raise self.graph.lines[name].error(
                    f"'{name}' is not in the data, and has no prior or definition."
                    f"{suggestion(name, [*self.unused]) or suggestion(name, others)} If it is a "
                    f"parameter, add a line such as `{name} ~ Normal(0, 1)`. "
                    f"The data has: {listing(given, most=12) or 'nothing'}."
                )

    def _check_likelihood(self) -> None:
        likelihood = self.likelihood
        line, distribution = likelihood.line, likelihood.distribution
        if likelihood.axis:
            raise line.error(f"the outcome takes no index. Write `{likelihood.name} ~ ...`.")
        if distribution.draw is None:
            raise line.error(f"{distribution.name} can only be a prior. Use, say, Normal.")
        if not self.priors:
            raise line.error("the model has no parameters. Give at least one name a prior.")
        for (name, domain), node in zip(
            distribution.arguments.items(), likelihood.arguments, strict=True
        ):
            if domain.whole and self.varies(node):
                raise line.error(
                    f"{name} is a count, so it must be a number or come from the data."
                )
            self._check_per_row(node, line)

    def _check_per_row(self, node: Node, line: Line) -> None:
        for vector, axis in self.graph.axes_of(node).items():
            raise line.error(
                f"'{vector}' has a value for each column of {axis}, not for each row. "
                f"Use it through `{axis} @ {vector}`."
            )

    def _shaped(self, name: str) -> tuple[Node, str | None]:
        """Return a definition and its axis, which is None if it has a value per row."""
        node = self.graph.definitions[name]
        line = self.graph.line_of(name)
        if leaves([node], "take", "matmul"):
            self._check_per_row(node, line)
        axis = next(iter(self.graph.axes_of(node).values()), None)
        return (self.graph.along(node, axis, line) if axis else node), axis

    def _arguments(self) -> list[tuple[Node, Domain]]:
        return [
            pair
            for variable in self.variables
            for pair in zip(
                variable.arguments, variable.distribution.arguments.values(), strict=True
            )
        ]

    def _implied_domains(self) -> dict[str, list[Domain]]:
        """A parameter that serves as a scale is positive whatever its prior, and so on."""
        domains = {name: [prior.distribution.support] for name, prior in self.priors.items()}
        for node, domain in self._arguments():
            whole = node.args[0] if node.op == "take" else node
            if whole.op == "parameter" and whole.value in domains:
                domains[whole.value].append(domain)
        return domains

    def is_safe(self, node: Node, domain: Domain) -> bool:
        """Say whether an argument stays in its domain while the parameters stay in theirs."""
        if domain is REAL or not self.varies(node) or node.op in ("parameter", "take", "inv_logit"):
            return True
        return node.op == "exp" and domain.upper == float("inf")

    @cached_property
    def has_moving_limits(self) -> bool:
        """Whether parameters inside their own bounds can still make the model impossible."""
        if any(self.varies(limit) for v in self.variables for limit in limits_of(v) if limit):
            return True
        if not all(self.is_safe(node, domain) for node, domain in self._arguments()):
            return True
        nodes = walk(node for node, _ in self._arguments())
        return any(
            node.op in ("log", "log10", "sqrt", "pow")
            and self.varies(node.args[0])
            and not _whole(node)
            for node in nodes
        )

    def log_density(self, variable: Variable, x: Node, arguments: Iterable[Node]) -> Node:
        """Build the log density of `x`, with `arguments` standing in for the variable's own."""
        distribution = variable.distribution
        guarded = {
            name: given if self.is_safe(own, domain) else domain.guard(given)
            for (name, domain), own, given in zip(
                distribution.arguments.items(), variable.arguments, arguments, strict=True
            )
        }
        density = distribution.log_density(x, *guarded.values())
        if any(self.varies(limit) for limit in limits_of(variable) if limit):
            lower, upper = (guarded[name] for name in distribution.limits if name)
            return density + apply("log_between", x, lower, upper)
        return density

    @cached_property
    def log_likelihood(self) -> Node:
        return self.log_density(self.likelihood, self.outcome, self.likelihood.arguments)


def implied_bounds(structure: Structure, name: str) -> tuple[float, float]:
    """Return the range that a parameter's family and its uses leave it."""
    domains = structure.implied[name]
    return float(max(d.lower for d in domains)), float(min(d.upper for d in domains))


def limits_of(variable: Variable) -> list[Node | None]:
    """Return the arguments that bound a variable from below and from above."""
    return [variable.argument(name) if name else None for name in variable.distribution.limits]


def _whole(node: Node) -> bool:
    return node.op == "pow" and node.args[1].op == "number" and node.args[1].value % 1 == 0

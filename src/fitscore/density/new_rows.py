"""Checks that new rows were prepared as the training rows were."""

import numpy as np

from fitscore.density.table import Table
from fitscore.errors import FitscoreError
from fitscore.inputs import labels, recipes, units
from fitscore.inputs.columns import Named
from fitscore.language.expression import Node, leaves, walk
from fitscore.language.structure import Structure, name_of


def check_dummies(training: Table, table: Table, data: Named) -> None:
    """Refuse a new g_z beside the dummies g_b and g_c, where the model reads each by its name."""
    known = {*training.names(), *training.ignored}
    for name in data:
        if name in known or not (prefix := name.rpartition("_")[0]):
            continue
        fellows = [x for x in table.raw if x in training.rows and x.op != "matrix"]
        fellows = [x for x in fellows if name_of(x).rpartition("_")[0] == prefix]
        if len(fellows) < 2 or any(x.op == "codes" and not _is_flag(training, x) for x in fellows):
            continue
        old, new = (np.column_stack([it.rows[x] for x in fellows]) for it in (training, table))
        # Flags such as has_pool and has_garden share a prefix too, but do not exclude each other.
        if np.isin(old, (0, 1)).all() and old.sum(axis=1).max() == 1:
            labels.check_no_new_category(
                {name: data[name]}, [*map(name_of, fellows)], new, others_expected=True
            )


def _is_flag(table: Table, codes: Node) -> bool:
    return table.axes[codes.value[1]].labels == (False, True)


def check_units(
    structure: Structure, training: Table, table: Table, node: Node, learned: bool
) -> None:
    """Refuse a new column or matrix that was not treated as the training one was."""
    name = name_of(node)
    text = training.recipes.get(name)
    if text and name in table.recipes:
        if table.recipes[name] != text:
            raise FitscoreError(
                f"The new '{name}' was built with a centre, scale or knots of its own, so the "
                "fitted coefficients do not apply to it. Build it from the training one, "
                f"as {name}.transform(new_x)."
            )
        return
    old = training.rows[node].reshape(training.n_rows, -1)
    new = np.reshape((table.fixed | table.rows)[node], (-1, old.shape[1]))
    recipe = recipes.read(text) if text else None
    with np.errstate(all="ignore"):
        for at in units.suspects(old, new):
            label = training.axes[node.value[1]].labels[at] if node.op == "matrix" else name
            shown = f"{name}[{label}]" if node.op == "matrix" else name
            scaling, ours, theirs = recipes.scaling_of(recipe, label), old[:, at], new[:, at]
            # High powers and basis functions grow fast under the mildest extrapolation.
            any_size = node in _amounts(structure) or (recipe is not None and scaling is None)
            if node in _logged(structure) and min(ours.min(), theirs.min()) > 0:
                shown, ours, theirs = f"log({name})", np.log(ours), np.log(theirs)
            units.check_column(shown, ours, theirs, scaling, any_size=any_size, learned=learned)


def _logged(structure: Structure) -> list[Node]:
    needs = [node for made in structure.graph.derived.values() for node in made.needs]
    nodes = walk([*structure.likelihood.arguments, *needs])
    return [node.args[0] for node in nodes if node.op in ("log", "log10")]


def _amounts(structure: Structure) -> list[Node]:
    """List the data that may honestly have any size: the outcome, trials and exposures."""
    likelihood, found = structure.likelihood, [structure.outcome]
    domains = likelihood.distribution.arguments.values()
    for domain, argument in zip(domains, likelihood.arguments, strict=True):
        if domain.whole:
            found += leaves([argument], "data")
        elif argument.op == "mul" and likelihood.distribution.support.whole:
            found += argument.args
    terms = [term for node in walk(likelihood.arguments) if node.op == "add" for term in node.args]
    return found + leaves([term for term in terms if term.op == "log"], "data")

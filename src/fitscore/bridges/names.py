"""The names that a model's parts take in PyMC and ArviZ, where all must differ."""

import re
from collections.abc import Callable, Sequence
from itertools import chain, count

import pandas as pd

from fitscore.density.problem import Problem
from fitscore.density.shown import quantities
from fitscore.inputs.labels import storable
from fitscore.language.expression import Node, walk
from fitscore.language.structure import name_of

# ArviZ's own dimensions.
RESERVED = ("chain", "draw", "sample")


class Namespace:
    """The user's names are kept wherever possible. One that is taken gains an underscore.

    Attributes
    ----------
    of
        What each of the user's names becomes.
    coords
        The labels along each dimension.
    """

    def __init__(self, own: Sequence[str], spell: Callable[[str], str] = str) -> None:
        self._taken = {*RESERVED, *own}
        self.of = {
            x: self.fresh(spell(x)) if x in RESERVED or x != spell(x) else x
            for x in dict.fromkeys(own)
        }
        self.coords: dict[str, pd.Index] = {}

    def fresh(self, name: str) -> str:
        """Return a name like `name` that nothing else has."""
        # PyMC hides a name that ends in two underscores, so the third try is name_2.
        candidates = chain([name, f"{name}_"], (f"{name}_{i}" for i in count(2)))
        chosen = next(candidate for candidate in candidates if candidate not in self._taken)
        self._taken.add(chosen)
        return chosen


def _plain(name: str) -> str:
    """Return a name that PyMC and netCDF accept, for one such as `center(X)` or `km/h`."""
    return name if name.isidentifier() else "_".join(re.findall(r"\w+", name)) or "column"


def row_labels(index: pd.Index) -> pd.Index:
    """Return the data's own index if it can label a dimension, and otherwise positions."""
    usable = index.is_unique and index.nlevels == 1
    return storable(index) if usable else pd.RangeIndex(len(index))


def outcome_type(problem: Problem) -> str:
    return "int64" if problem.distribution.support.whole else "float64"


def recorded_definitions(problem: Problem) -> dict[str, tuple[Node, str | None]]:
    """Return the definitions to export: not those with a value per row, which would fill memory."""
    shown = {it.name: (it.node, it.axis) for it in quantities(problem) or []}
    definitions = {
        name: shown.get(name, own) for name, own in problem.structure.definitions.items()
    }
    return {
        name: (node, axis)
        for name, (node, axis) in definitions.items()
        if problem.structure.varies(node) and not problem.table.has_rows(node)
    }


class Names(Namespace):
    """The names of a model's variables, definitions and data, and of its dimensions.

    Attributes
    ----------
    dims
        The dimension that stands for each grouping column, or for the columns of each matrix.
    rows
        The dimension of the rows.
    """

    def __init__(self, problem: Problem) -> None:
        structure, table = problem.structure, problem.table
        data = [name_of(node) for node in [*table.rows, *table.fixed] if node.op != "codes"]
        super().__init__([*structure.graph.variables, *structure.definitions, *data], _plain)
        self.dims = {
            axis: self.fresh(_plain(axis) + ("_column" if axis in structure.graph.matrices else ""))
            for axis in table.axes
        }
        self.rows = self.fresh("obs")
        self.coords = {dim: storable(table.axes[axis].index) for axis, dim in self.dims.items()}
        self.coords[self.rows] = row_labels(table.index)

    def of_predictors(self, problem: Problem) -> dict[Node, tuple[str, tuple[str, ...]]]:
        """Name each predictor that has a value per row, and give its dimensions."""
        named, made = {}, set()
        structure = problem.structure
        roots = [*structure.likelihood.arguments, *(x for x, _ in structure.definitions.values())]
        # Columns that only feed derived data are left out: changing them would change nothing.
        sources = {x for made in structure.graph.derived.values() for x in walk(made.needs)}
        sources = sources.difference(walk(roots))
        for node in problem.table.rows:
            if node is structure.outcome or node in sources:
                continue
            name = name_of(node)
            if node.op == "codes":
                label = self.fresh(f"{_plain(name)}_index")
            else:
                # One matrix can multiply two vectors whose entries are in different orders.
                label = self.fresh(name) if name in made else self.of[name]
                made.add(name)
            columns = [self.dims[node.value[1]]] if node.op == "matrix" else []
            named[node] = label, (self.rows, *columns)
        return named

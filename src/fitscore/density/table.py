"""The data that a model uses, read and checked, by the leaf of the graph that needs it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fitscore.arrays import IntArray
from fitscore.inputs.labels import Axis
from fitscore.inputs.transformed import stamp
from fitscore.language.expression import Node, walk
from fitscore.language.operations import Value
from fitscore.language.structure import name_of


@dataclass
class Table:
    """`rows` holds the leaves with a value per row; `fixed` holds the rest."""

    n_rows: int = 1
    own_index: pd.Index | None = None
    rows: dict[Node, Any] = field(default_factory=dict)
    fixed: dict[Node, Value] = field(default_factory=dict)
    axes: dict[str, Axis] = field(default_factory=dict)
    # How `standardize` and its kin made a value, so that new data can be held to the same.
    recipes: dict[str, str] = field(default_factory=dict)
    # The names in `rows` that the model made from the others, such as a formula's matrix.
    derived: Collection[str] = ()
    # The names in the training data that the model did not read.
    ignored: Collection[str] = ()

    @property
    def raw(self) -> dict[Node, Any]:
        """The part of `rows` that the user gave."""
        return {node: x for node, x in self.rows.items() if name_of(node) not in self.derived}

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.n_rows) if self.own_index is None else self.own_index

    def without_matrices(self) -> "Table":
        """Leave out the derived matrices, which depend on what the training rows teach."""
        rows = {
            node: values
            for node, values in self.rows.items()
            if node.op != "matrix" or name_of(node) not in self.derived
        }
        return replace(self, rows=rows)

    def subset(self, positions: IntArray) -> "Table":
        return replace(
            self,
            n_rows=len(positions),
            own_index=self.index[positions],
            rows={node: values[positions] for node, values in self.rows.items()},
        )

    def has_rows(self, *nodes: Node) -> bool:
        """Say whether any of these expressions differs from row to row."""
        return any(part in self.rows for part in walk(nodes))

    def names(self) -> set[str]:
        return {name_of(node) for node in [*self.raw, *self.fixed]}

    def constants(self) -> dict[str, Any]:
        constants = {}
        for node, value in self.fixed.items():
            if np.ndim(value):
                value = pd.Series(value, self.axes[node.value[1]].index, copy=True)
            constants[name_of(node)] = value
        return constants

    def as_data(self) -> pd.DataFrame | dict[str, Any]:
        """Return a copy as the user might have given it: a frame, if all of it is columns."""
        data: dict[str, Any] = {}
        for node, values in self.raw.items():
            value: Any
            if node.op == "matrix":
                value = pd.DataFrame(values, self.index, self.axes[node.value[1]].index, copy=True)
            elif node.op == "codes":
                value = pd.Series(self.axes[node.value[1]].column(values), self.index)
            else:
                value = pd.Series(values, self.index, copy=True)
            if name_of(node) in self.recipes and node.op != "codes":
                stamp(value, self.recipes[name_of(node)], values)
            data.setdefault(name_of(node), value)
        data = self.constants() | data
        all_columns = not self.fixed and all(node.op != "matrix" for node in self.raw)
        return pd.DataFrame(data, self.index) if all_columns else data

"""A fit's variables as a figure shows them: one at a time, and in natural units."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitscore.arrays import FloatArray
from fitscore.density.problem import Problem
from fitscore.errors import FitscoreError, unknown_predictor
from fitscore.inputs import recipes
from fitscore.inputs.recipes import Powers, Scaling, Spline, TableScaling
from fitscore.inputs.transformed import recipe_text
from fitscore.language.structure import name_of


@dataclass(frozen=True)
class Axis:
    """A variable in natural units, and the recipe that turns it into the model's data."""

    name: str
    label: str
    recipe: Scaling | Powers | Spline | None = None
    # Set for one column of a matrix whose other columns are separate predictors.
    column: int | None = None

    def natural(self, values: FloatArray) -> FloatArray:
        return values if self.recipe is None else self.recipe.undo(values)

    def for_model(self, x: FloatArray) -> FloatArray:
        return x if self.recipe is None else self.recipe.apply(x)


class Variables:
    """The outcome `y`, the `groups` by name, and the numeric `predictors`.

    A predictor is a list of axes, because one column can enter a model in several forms, such as
    a z-score and a spline, and these have to move together.
    """

    def __init__(self, problem: Problem, scaling: Mapping[str, Any]) -> None:
        self._table = table = problem.table
        self._texts = table.recipes | {
            name: _recipe_text(name, value)
            for name, value in scaling.items()
            if name in table.names()
        }
        self.groups = {
            name_of(node): pd.Categorical.from_codes(codes, table.axes[node.value[1]].index)
            for node, codes in table.raw.items()
            # An outcome of text is read as groups too, but it is no predictor.
            if node.op == "codes" and name_of(node) != problem.outcome_name
        }
        self.numbers = {
            name_of(node): values
            for node, values in table.raw.items()
            if name_of(node) not in (*self.groups, problem.outcome_name)
        }
        self.y = self._axis(problem.outcome_name)
        self.predictors = self._by_key([it for name in self.numbers for it in self._axes_of(name)])
        # A predictor answers to its name in the model, and to the column that it was built from.
        pairs = [(axis, key) for key, forms in self.predictors.items() for axis in forms]
        labels = Counter(forms[0].label for forms in self.predictors.values())
        self.keys = {axis.label: key for axis, key in pairs if labels[axis.label] == 1}
        self.keys |= {_full_name(axis): key for axis, key in pairs}

    def key(self, name: object) -> str:
        """Return the key in `predictors` of what the user calls `name`."""
        if str(name) not in self.keys:
            raise unknown_predictor(name, [*self.predictors, *self.groups])
        return self.keys[str(name)]

    def label(self, key: str) -> str:
        """Return the name to show for a predictor or a grouping column."""
        label = self.predictors[key][0].label if key in self.predictors else key
        return label if self.keys.get(label) == key else key

    def observed(self, axis: Axis) -> FloatArray:
        """Return the fitted values along an axis, in natural units."""
        values = self.numbers[axis.name]
        return axis.natural(values if axis.column is None else values[:, axis.column])

    def _recipe(self, name: str) -> recipes.Recipe | None:
        return recipes.read(self._texts[name]) if name in self._texts else None

    def _axis(self, name: str) -> Axis:
        recipe = self._recipe(name)
        if isinstance(recipe, TableScaling):
            return Axis(name, name, recipe.columns().get(name))
        return Axis(name, recipe.name if recipe and recipe.name else name, recipe)

    def _axes_of(self, name: str) -> list[Axis]:
        """List what can run along an axis: a column, a basis, or each column of a matrix."""
        axis, values = self._axis(name), self.numbers[name]
        if isinstance(axis.recipe, Powers | Spline):
            if values.shape[1:] != (axis.recipe.width,) or not np.allclose(
                axis.for_model(axis.natural(values)), values, atol=1e-6
            ):
                raise FitscoreError(
                    f"'{name}' was changed after it was built, so it cannot be rebuilt at new "
                    "values. Fit with the matrix as it came, or draw the figure from `link`."
                )
        elif values.ndim == 2:
            recipe = self._recipe(name)
            scales = recipe.columns() if isinstance(recipe, TableScaling) else {}
            labels = map(str, self._table.axes[name].labels)
            return [Axis(name, label, scales.get(label), at) for at, label in enumerate(labels)]
        return [axis]

    def _by_key(self, axes: list[Axis]) -> dict[str, list[Axis]]:
        """Gather the forms of each predictor, under the shortest name that tells it apart."""
        by_label: dict[str, list[list[Axis]]] = {}
        for axis in axes:
            namesakes = by_label.setdefault(axis.label, [])
            if same := [forms for forms in namesakes if self._agree(forms[0], axis)]:
                same[0].append(axis)
            else:
                namesakes.append([axis])
        taken = {*self.groups, *(axis.name for axis in axes if axis.column is None)}
        predictors = {}
        for label, namesakes in by_label.items():
            for forms in namesakes:
                short = forms[0].column is not None and len(namesakes) == 1 and label not in taken
                predictors[label if short else _full_name(forms[0])] = forms
        return predictors

    def _agree(self, first: Axis, second: Axis) -> bool:
        a, b = self.observed(first), self.observed(second)
        return bool(np.abs(a - b).max() <= 1e-6 * np.ptp(a))


def _full_name(axis: Axis) -> str:
    return axis.name if axis.column is None else f"{axis.name}[{axis.label}]"


def _recipe_text(name: str, value: Any) -> str:
    if (text := recipe_text(value)) is None:
        raise FitscoreError(f"scaling['{name}'] must be the result of standardize itself.")
    return text

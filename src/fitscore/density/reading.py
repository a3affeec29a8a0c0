"""Reading the data of a fit, and new rows, into a `Table`."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fitscore.arrays import FloatArray, IntArray
from fitscore.density import coding
from fitscore.density.new_rows import check_dummies, check_units
from fitscore.density.table import Table
from fitscore.errors import FitscoreError, listing, suggestion
from fitscore.inputs import columns, labels
from fitscore.inputs.columns import Named
from fitscore.inputs.containers import in_memory
from fitscore.inputs.labels import Axis
from fitscore.inputs.rows import index_of, only_counts, shared_index, shared_length
from fitscore.inputs.transformed import recipe_text, was_learned
from fitscore.language.derived import Columns, Crossed, Level
from fitscore.language.expression import Node, leaf
from fitscore.language.operations import Value
from fitscore.language.structure import Structure, data_leaves, name_of


def read_training(structure: Structure, given: Mapping[str, Any], data: Named) -> Table:
    """Read the data of a fit, which also settles the entries of every vector."""
    graph = structure.graph
    declared = [prior.axis for prior in structure.priors.values() if prior.axis]
    wanted = [leaf("matrix" if a in graph.matrices else "codes", (a, a)) for a in declared]
    if structure.likelihood.name in given:
        wanted.append(structure.outcome)
    wanted = to_read(structure, [*wanted, *structure.inputs])
    table = Table(derived=frozenset(graph.derived))
    raw = [node for node in wanted if name_of(node) not in graph.derived]
    _read_rows(table, structure, raw, given, data)
    _derive_groups(table, structure, wanted)
    for node in structure.inputs:
        if node.op == "constant":
            try:
                table.fixed[node] = read_constant(node, given[name_of(node)], table)
            except FitscoreError as error:
                raise graph.lines[name_of(node)].error(str(error)) from None
    read = table.names()
    table.ignored = tuple(name for name in data if name not in read)
    return table


def to_read(structure: Structure, roots: Iterable[Node]) -> list[Node]:
    """List the leaves with a value per row that `roots` need, once the statistics are known."""
    graph = structure.graph
    # A bare matrix stands only inside such functions as mean(), which read the whole of it.
    nodes = (
        leaf("matrix", (node.value, node.value)) if node.value in graph.matrices else node
        for node in data_leaves(roots, graph.derived, learning=False)
        if node.op not in ("statistic", "constant")
    )
    return list(dict.fromkeys(nodes))


def _derive_groups(table: Table, structure: Structure, wanted: list[Node]) -> None:
    """Make the derived data that learn nothing but labels. `Problem` makes the matrices."""
    for node in wanted:
        name = name_of(node)
        try:
            match made := structure.graph.derived.get(name):
                case Level():
                    table.rows[node] = coding.indicator(made, table.rows, table.axes)
                case Crossed():
                    codes, found = coding.combinations(made, table.rows, table.axes)
                    axis = node.value[1]
                    value = pd.Categorical.from_codes(codes, pd.Index(found), ordered=True)
                    known = table.axes.get(axis)
                    table.rows[node], table.axes[axis] = labels.groups(name, value, known)
                case Columns() if name not in table.axes:
                    table.axes[name] = coding.column_axis(made, table.axes, table.n_rows)
        except FitscoreError as error:
            raise structure.graph.lines[name].error(str(error)) from None


def read_new(structure: Structure, training: Table, needed: list[Node], data: Named) -> Table:
    """Read data to predict. Constants that it leaves out keep their training values."""
    table = Table(fixed=dict(training.fixed), axes=dict(training.axes), derived=training.derived)
    wanted = [node for node in needed if name_of(node) not in training.derived]
    wanted = [node for node in wanted if name_of(node) in data or node not in training.fixed]
    for name in map(name_of, wanted):
        if name not in data:
            data.check_file_was_read([name_of(node) for node in wanted])
            raise structure.graph.lines[name].error(
                f"the new data has no '{name}'.{suggestion(name, data)} "
                f"It needs {listing(dict.fromkeys(map(name_of, wanted)))}."
            )
    _read_rows(table, structure, wanted, data, data)
    _derive_groups(table, structure, needed)
    if not data.as_given:
        for node in wanted:
            if node.op in ("data", "matrix") and node in training.rows:
                check_units(structure, training, table, node, was_learned(data[name_of(node)]))
        check_dummies(training, table, data)
    return table


def _read_rows(
    table: Table,
    structure: Structure,
    wanted: Iterable[Node],
    given: Mapping[str, Any],
    data: Named,
) -> None:
    arrays: dict[Node, Any] = {}
    indexes: dict[str, pd.Index | None] = {}
    for node in wanted:
        name = name_of(node)
        try:
            value = in_memory(given[name])
            if node.op == "data":
                arrays[node] = _column(name, value, is_outcome=node is structure.outcome)
            else:
                as_groups = partial(labels.groups, declared=name in structure.graph.categories)
                read: Any = as_groups if node.op == "codes" else labels.matrix
                axis = node.value[1]
                arrays[node], table.axes[axis] = read(name, value, table.axes.get(axis))
        except FitscoreError as error:
            raise structure.graph.lines[name].error(str(error)) from None
        indexes[name] = index_of(value)
        if text := recipe_text(value):
            table.recipes[name] = text

    if structure.outcome in arrays:
        arrays[structure.outcome] = np.atleast_1d(arrays[structure.outcome])
    lengths = {name_of(node): len(array) for node, array in arrays.items() if array.ndim}
    try:
        length = shared_length(lengths)
    except FitscoreError as error:
        raise structure.graph.lines[next(reversed(lengths))].error(str(error)) from None
    table.n_rows = _length_of(data) if length is None else length
    if table.n_rows == 0:
        raise FitscoreError("The data has no rows. Check the filter that produced it.")
    is_frame = isinstance(data.source, pd.DataFrame)
    table.own_index = data.source.index if is_frame else shared_index(indexes)

    for node, array in arrays.items():
        table.fixed.pop(node, None)
        if array.ndim:
            table.rows[node] = array
        elif node.op == "data":
            table.fixed[node] = array[()]
        else:
            table.rows[node] = np.full(table.n_rows, array)


def _column(name: str, value: Any, is_outcome: bool) -> FloatArray:
    if is_outcome:
        if_text = "An outcome is a number, so model one category against the rest."
        return columns.column(name, value, if_text=if_text, if_wide="A model has one outcome.")
    return columns.column(
        name,
        value,
        if_text=f"For a parameter for each group, write `a[{name}]`.",
        if_wide=f"For a matrix of predictors, write `{name} @ b`.",
    )


def _length_of(data: Named) -> int:
    """Count the rows of data of which the model reads no column."""
    if hasattr(data.source, "columns"):
        return len(data.source)
    sized = (value for value in data.values() if hasattr(value, "__len__") and np.ndim(value))
    return len(next(sized, [None]))


def read_constant(node: Node, value: Any, table: Table) -> Value:
    """Read data that a prior or a vector uses: one number, or one for each entry."""
    name, axis = node.value
    value = pd.Series(value) if isinstance(value, Mapping) else in_memory(value)
    array = columns.column(name, value)
    if array.ndim == 0:
        return array[()]
    if axis is None:
        if len(array) == 1:
            return array[0]
        raise FitscoreError(
            f"'{name}' has {len(array)} values, but a prior needs a single number here. "
            f"Use a constant, or a summary such as `mean({name})`."
        )
    entries, index = table.axes[axis].labels, index_of(value)
    codes = table.rows.get(leaf("codes", (axis, axis)))
    if codes is not None and len(array) == table.n_rows and _fits_rows(index, table):
        return _by_group(array, codes, name, axis)
    if index is not None and index.is_unique:
        found = Axis(tuple(index)).find(entries)
        if None not in found:
            return array[np.array(found)]
    if len(array) == len(entries) and (index is None or only_counts(index)):
        return array
    raise FitscoreError(
        f"'{name}' must be one number, or one for each of the {len(entries)} entries of "
        f"{axis} ({listing(entries)}). Give a Series with those labels."
    )


def _fits_rows(index: pd.Index | None, table: Table) -> bool:
    return index is None or index.equals(table.index)


def _by_group(array: FloatArray, codes: IntArray, name: str, axis: str) -> FloatArray:
    per_group = np.empty(codes.max() + 1)
    per_group[codes] = array
    if (per_group[codes] != array).any():
        raise FitscoreError(
            f"'{name}' varies within a {axis}, but a prior needs one value for each {axis}. "
            "Move it to the likelihood, or average it within groups."
        )
    return per_group

"""`Problem`: a model bound to its data."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fitscore.arrays import BoolArray, FloatArray, IntArray
from fitscore.blocks import blocks
from fitscore.density import checks, learning
from fitscore.density.bounds import Bounds
from fitscore.density.identity import fingerprint_of
from fitscore.density.model_density import ModelDensity
from fitscore.density.program import evaluate, program_for
from fitscore.density.reading import read_new, read_training, to_read
from fitscore.density.table import Table
from fitscore.errors import FitscoreError, suggestion
from fitscore.inputs.columns import Data, Named
from fitscore.inputs.labels import Axis
from fitscore.language.distributions import Distribution
from fitscore.language.expression import Node, leaf
from fitscore.language.formula import Formula, as_model
from fitscore.language.model import Model
from fitscore.language.operations import Value
from fitscore.language.structure import find_outcome, implied_bounds, limits_of

ALL_ROWS = slice(None)


class Problem:
    """A model with a checked copy of its data.

    Parameter `values` are arrays of shape (draws, parameters), in the order of `labels`. What is
    computed from them has shape (rows, draws), so that a block of rows is contiguous.
    """

    def __init__(
        self, model: Model | Formula | str, data: Data, needs_outcome: bool = True
    ) -> None:
        named = Named(data)
        self.model = as_model(model, named)
        constants = self.model.constants
        for name in constants:
            if name in named:
                raise self.model.graph.lines[name].error(
                    f"'{name}' is both a constant of the model and in the data. Remove one of them."
                )
        graph = self.model.graph
        from_data = graph.lines.keys() - graph.variables.keys() - graph.definitions.keys()
        if not any(name in named for name in graph.lines):
            named.check_file_was_read({*from_data, find_outcome(graph, ())} - constants.keys())
        given = ChainMap[str, Any](constants, named) if constants else named  # type: ignore[arg-type]
        self.structure = self.model.structure(given)
        likelihood = self.structure.likelihood
        if needs_outcome and likelihood.name not in given:
            raise likelihood.line.error(
                f"the outcome '{likelihood.name}' is not in the data, so the model has no "
                f"likelihood.{suggestion(likelihood.name, given)} "
                "Add that column or correct the name."
            )
        self._train_on(read_training(self.structure, given, named))
        learning.check_columns(self)

    def _train_on(self, table: Table) -> None:
        self.table = table = table.without_matrices()
        # The values of leaves, and of any expression of them that has been asked for.
        self._known: dict[Node, Value] = table.rows | table.fixed
        self.statistics: dict[Node, Value] = {}
        self._label_parameters()
        with np.errstate(all="ignore"):
            learning.derive(self, self._known, self.structure.inputs, learning=True)
            checks.check_data(self, self.structure.variables)
            self.bounds = self._bounds()

    def _label_parameters(self) -> None:
        self.slices: dict[str, slice] = {}
        labels: list[str] = []
        for name, prior in self.structure.priors.items():
            first = len(labels)
            entries = self.table.axes[prior.axis].labels if prior.axis else None
            labels += [name] if entries is None else [f"{name}[{entry}]" for entry in entries]
            self.slices[name] = slice(first, len(labels))
        self.labels = tuple(labels)

    def _bounds(self) -> Bounds:
        lower, upper = np.empty((2, len(self.labels)))
        for name, prior in self.structure.priors.items():
            domains, entries = self.structure.implied[name], self.slices[name]
            lower[entries], upper[entries] = implied_bounds(self.structure, name)
            floor, ceiling = limits_of(prior)
            if floor and not self.structure.varies(floor):
                lower[entries] = np.maximum(lower[entries], self.known(floor))
            if ceiling and not self.structure.varies(ceiling):
                upper[entries] = np.minimum(upper[entries], self.known(ceiling))
            if (floor or ceiling) and (lower[entries] >= upper[entries]).any():
                raise prior.line.error(
                    f"no value is left for '{name}': its lower limit must be below its upper one"
                    + "".join(f", and its use requires it to be {d.wording}" for d in domains[1:2])
                    + "."
                )
        return Bounds(lower, upper)

    @property
    def own_table(self) -> Table:
        """The data from which `of_table` rebuilds this problem."""
        return self.table.without_matrices()

    @classmethod
    def of_table(cls, model: Model, table: Table) -> "Problem":
        problem = object.__new__(cls)
        problem.__setstate__({"model": model, "table": table})
        return problem

    def __getstate__(self) -> dict[str, Any]:
        # The graph can be too deep to pickle, and the model's text rebuilds it.
        return {"model": self.model, "table": self.own_table}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.model, table = state["model"], state["table"]
        self.structure = self.model.structure(table.names())
        self._train_on(table)

    def _with(self, table: Table) -> "Problem":
        other = object.__new__(Problem)
        other.__dict__.update(self.__dict__, table=table)
        other._known = table.rows | table.fixed | self.statistics
        return other

    def rows(self, positions: IntArray, statistics: dict[Node, Value] | None = None) -> "Problem":
        """Return some rows to score, with this problem's `mean` and `sd` or those given."""
        other = self._with(self.table.subset(positions))
        return other.with_statistics(statistics) if statistics else other

    def with_statistics(self, statistics: dict[Node, Value]) -> "Problem":
        """Return the same rows, with the `mean` and `sd` of others."""
        other = self._with(self.own_table)
        other.statistics = statistics
        other._known |= statistics
        learning.derive(other, other._known, self.structure.inputs)
        return other

    def statistics_without(self, fold: IntArray) -> dict[Node, Value]:
        """Return the `mean` and `sd` that a refit without some rows would learn."""
        table, kept = self.own_table, np.delete(np.arange(self.n_rows), fold)
        rows = {node: values[kept] for node, values in table.rows.items()}
        other = self._with(replace(table, n_rows=len(kept), own_index=None, rows=rows))
        other._known, other.statistics = rows | table.fixed, {}
        learning.derive(other, other._known, self.structure.to_learn, learning=True)
        return other.statistics

    def trained_on(self, positions: IntArray) -> "Problem":
        """Return some rows to fit, with their own `mean` and `sd` but the same parameters."""
        other = self._with(self.table)
        other._train_on(self.own_table.subset(positions))
        return other

    def with_entries(self, axes: dict[str, Axis], constants: dict[Node, Value]) -> "Problem":
        """Return the problem with other entries in its vectors, and their priors' data."""
        other = self._with(replace(self.table, axes=axes, fixed=self.table.fixed | constants))
        other._label_parameters()
        other.bounds = other._bounds()
        return other

    def without_prior_limits(self) -> "Problem":
        """Return the problem with only the bounds that the likelihood itself imposes."""
        other = self._with(self.table)
        lower, upper = np.full((2, len(self.labels)), [[-np.inf], [np.inf]])
        for name, entries in self.slices.items():
            for domain in self.structure.implied[name][1:]:
                lower[entries] = np.maximum(lower[entries], domain.lower)
                upper[entries] = np.minimum(upper[entries], domain.upper)
        other.bounds = Bounds(lower, upper)
        return other

    def on(self, data: Data, needed: Sequence[Node] | None = None) -> "Problem":
        """Return new data, treated like the training data. By default it needs an outcome."""
        structure = self.structure
        needed = [structure.outcome, *structure.likelihood.arguments] if needed is None else needed
        return self.uncoded(data, needed).coded(needed)

    def uncoded(self, data: Data, needed: Sequence[Node]) -> "Problem":
        """Read new data, but leave its derived matrices, which can be far larger, to `coded`."""
        wanted = to_read(self.structure, needed)
        return self._with(read_new(self.structure, self.table, wanted, Named(data)))

    def coded(self, needed: Sequence[Node]) -> "Problem":
        other = self._with(replace(self.table, rows=dict(self.table.rows)))
        with np.errstate(all="ignore"):
            learning.derive(other, other._known, to_read(self.structure, needed))
            checks.check_new_data(other, needed)
        return other

    def refitted_to(self, data: Data) -> "Problem":
        """Bind the model to other training data, keeping any constant that it leaves out."""
        named = Named(data)
        kept = self.table.constants().items()
        extra = {k: v for k, v in kept if k not in named and k not in self.model.constants}
        used = {name: named[name] for name in named if name in self.model.graph.lines}
        return Problem(self.model, used | extra if extra else named, self.has_outcome)

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def index(self) -> pd.Index:
        return self.table.index

    @property
    def distribution(self) -> Distribution:
        return self.structure.likelihood.distribution

    @property
    def outcome_name(self) -> str:
        return self.structure.likelihood.name

    @property
    def discrete(self) -> BoolArray:
        return np.full(self.n_rows, self.distribution.support.whole)

    @property
    def has_outcome(self) -> bool:
        return self.structure.outcome in self.table.rows

    @property
    def outcome(self) -> FloatArray:
        if not self.has_outcome:
            raise FitscoreError(f"This needs the outcome. Add '{self.outcome_name}' to the data.")
        outcome: FloatArray = self.table.rows[self.structure.outcome]
        return outcome

    def fingerprint(self) -> int:
        """Return a number that differs whenever the model or any of its data does."""
        return fingerprint_of(self.structure, self.table)

    def known(self, node: Node) -> Value:
        """Return the value of an expression that holds no parameter."""
        return evaluate(node, self._known)

    def evaluate(self, nodes: Sequence[Node], values: FloatArray, rows: slice) -> list[Value]:
        """Evaluate expressions. Each result broadcasts to (rows, draws), or (entries, draws)."""
        program = program_for(*nodes)
        inputs = []
        for node in program.inputs:
            if node.op == "parameter":
                inputs.append(np.ascontiguousarray(values.T[self.slices[node.value]]))
                continue
            value = self._known[node][rows] if node in self.table.rows else self._known[node]
            inputs.append(value[:, None] if node.op != "codes" and value.ndim == 1 else value)
        with np.errstate(all="ignore"):
            return program(inputs)

    def _full(self, result: Value, values: FloatArray, rows: slice) -> FloatArray:
        shape = (len(range(self.n_rows)[rows]), len(values))
        full: FloatArray = result if np.shape(result) == shape else np.full(shape, result)
        return full

    def log_lik(self, values: FloatArray, rows: slice = ALL_ROWS) -> FloatArray:
        """Return the log likelihood of each row under each draw, shape (rows, draws)."""
        self.outcome  # noqa: B018  (refuses data with no outcome)
        (result,) = self.evaluate([self.structure.log_likelihood], values, rows)
        if np.isnan(np.max(result)):
            self.arguments(values, rows)
            raise self.structure.likelihood.line.error(
                "the likelihood overflows under some draws. Narrow the priors or rescale the data."
            )
        return self._full(result, values, rows)

    def arguments(self, values: FloatArray, rows: slice = ALL_ROWS) -> list[Value]:
        """Return the likelihood's arguments, refusing any that is outside its domain."""
        arguments = self.evaluate(self.structure.likelihood.arguments, values, rows)
        checks.check_draws(self.structure.likelihood, arguments)
        return arguments

    def simulate(self, values: FloatArray, rows: slice, rng: np.random.Generator) -> FloatArray:
        """Return one outcome for each row under each draw, shape (rows, draws)."""
        arguments, draw = self.arguments(values, rows), self.distribution.draw
        assert draw is not None
        try:
            with np.errstate(over="ignore", divide="ignore"):
                outcomes: FloatArray = draw(
                    rng, *arguments, (len(range(self.n_rows)[rows]), len(values))
                )
        except ValueError as error:
            raise self.structure.likelihood.line.error(
                f"some draws imply outcomes too large to simulate ({error}). "
                "Narrow the priors, or standardize the predictors."
            ) from None
        return outcomes

    def log_density(self, values: FloatArray) -> FloatArray:
        """Return log prior plus log likelihood for each draw: minus infinity where impossible.

        This takes every form of model. `ModelDensity.value` is faster on those that it takes.
        """
        structure, total = self.structure, np.zeros(len(values))
        for name, prior in structure.priors.items():
            density = structure.log_density(prior, leaf("parameter", name), prior.arguments)
            (result,) = self.evaluate([density], values, ALL_ROWS)
            shape = (len(self.labels[self.slices[name]]), len(values))
            total += np.broadcast_to(result, shape).sum(axis=0)
        for rows in blocks(self.n_rows, len(values)):
            (result,) = self.evaluate([structure.log_likelihood], values, rows)
            total += self._full(result, values, rows).sum(axis=0)
        return np.where(self.bounds.contains(values).all(axis=1) & (total < np.inf), total, -np.inf)

    def density(self) -> "ModelDensity[Problem]":
        return ModelDensity(self)

    def prior_scales(self) -> tuple[FloatArray, FloatArray]:
        """Return a typical value of each parameter under its prior, and a typical spread."""
        centre, spread = np.empty((2, len(self.labels)))
        known = dict(self._known)
        for prior in self.structure.parents_first:
            arguments = [np.float64(evaluate(node, known)) for node in prior.arguments]
            entries = self.slices[prior.name]
            centre[entries], spread[entries] = prior.distribution.centre_and_spread(*arguments)
            if len(self.structure.implied[prior.name]) > 1:
                centre[entries] = self.bounds.pull_inside(centre, spread)[entries]
            known[leaf("parameter", prior.name)] = centre[entries]
        return centre, spread

"""`grid`: the posterior evaluated at every combination of some parameter values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import length_hint

import numpy as np
from numpy.typing import ArrayLike

from fitscore.arrays import FloatArray, resolve_seed, stream
from fitscore.blocks import blocks
from fitscore.density.problem import Problem
from fitscore.density.protocols import AnyProblem
from fitscore.errors import (
    FitscoreError,
    check_count,
    check_draw_count,
    check_size,
    listing,
    suggestion,
)
from fitscore.inputs import columns
from fitscore.inputs.columns import Data
from fitscore.language.formula import Formula
from fitscore.language.model import Model
from fitscore.posterior.fit import Fit, announced
from fitscore.posterior.record import Fitter, Posterior, written
from fitscore.posterior.stored_values import saved_as

MAX_CELLS = 20_000_000
MAX_EVALUATIONS = 20_000_000_000


@saved_as("grid")
@dataclass(frozen=True)
class Grid(Fitter):
    draws: int
    axes: Mapping[str, ArrayLike]

    def __call__(self, problem: AnyProblem) -> Posterior:
        problem = written(problem)
        check_draw_count(self.draws, len(problem.labels))
        axes = _read_axes(problem, self.axes)
        probability = _posterior(problem, list(axes.values()))
        rng = stream(self.seed, "grid", problem.fingerprint())
        cells = rng.choice(probability.size, self.draws, p=probability.ravel())
        details = {f"axis {i}": axis for i, axis in enumerate(axes.values())}
        return Posterior(
            problem,
            _points(list(axes.values()), cells),
            replace(self, axes=axes),
            "grid",
            "Grid approximation",
            _cautions(problem, axes, probability),
            details=details | {"probability": probability},
        )

    def log_density_of(self, posterior: Posterior) -> None:
        """The draws lie on the grid's points, and so have no density."""


def _cautions(
    problem: Problem, axes: dict[str, FloatArray], probability: FloatArray
) -> tuple[str, ...]:
    bounds = problem.bounds
    cautions: list[str] = []
    for i, (label, axis) in enumerate(axes.items()):
        mass = probability.sum(axis=tuple(j for j in range(len(axes)) if j != i))
        density, widths = mass / _widths(axis), _widths(axis)
        earlier = len(cautions)
        for end, bound in ((0, bounds.lower[i]), (-1, bounds.upper[i])):
            # A normal density at 5% of its peak leaves 0.7% of the probability beyond.
            if density[end] > 0.05 * density.max() and abs(axis[end] - bound) > 1.01 * widths[end]:
                cautions.append(
                    f"The grid cuts off the posterior of {label}, which is still at "
                    f"{density[end] / density.max():.0%} of its peak at {axis[end]:g}. "
                    "Extend that axis."
                )
        # A cut piles probability on the last point, and finer steps would not help.
        if mass.max() > 0.6 and len(cautions) == earlier:
            cautions.append(
                f"The grid is too coarse for {label}: the value {axis[mass.argmax()]:g} holds "
                f"{mass.max():.0%} of the probability. Put more points near it."
            )
    return tuple(cautions)


def _read_axes(problem: Problem, axes: Mapping[str, ArrayLike]) -> dict[str, FloatArray]:
    wanted = f"Give the values to try for each of {listing(problem.labels)}, say with np.linspace."
    if not isinstance(axes, Mapping):
        raise FitscoreError(f"axes must map each parameter to its values. {wanted}")
    for name in axes:
        if name not in problem.labels:
            hint = suggestion(str(name), problem.labels)
            raise FitscoreError(f"axes names '{name}', which is not a parameter.{hint} {wanted}")
    read = {}
    for label in problem.labels:
        axis = axes.get(label, [])
        check_size(f"The axis of '{label}'", length_hint(axis), "Use fewer points.")
        read[label] = np.unique(columns.numbers(label, axis))
        if len(read[label]) < 2:
            raise FitscoreError(f"axes has fewer than two values for '{label}'. {wanted}")
    return read


def _points(axes: list[FloatArray], cells: ArrayLike) -> FloatArray:
    places = np.unravel_index(np.asarray(cells), [len(axis) for axis in axes])
    return np.array([axis[place] for axis, place in zip(axes, places, strict=True)]).T


def _widths(axis: FloatArray) -> FloatArray:
    """Unevenly spaced points stand for cells of unequal size."""
    return np.asarray(np.gradient(axis))


def _posterior(problem: Problem, axes: list[FloatArray]) -> FloatArray:
    shape, model_density = [len(axis) for axis in axes], problem.density()
    cells = math.prod(shape)
    most = min(MAX_CELLS, MAX_EVALUATIONS // model_density.n_rows)
    if cells > most:
        raise FitscoreError(
            f"The grid has {cells:,} cells, and the limit for this model is {most:,}. Each added "
            "parameter multiplies the count, so use fewer points, or use quap or mcmc."
        )
    log_density = np.empty(cells)
    for some in blocks(cells, len(axes), size=2**18):
        log_density[some] = model_density.value(_points(axes, np.arange(some.start, some.stop)))
    log_density = log_density.reshape(shape)
    for i, axis in enumerate(axes):
        outside = (axis < problem.bounds.lower[i]) | (axis > problem.bounds.upper[i])
        np.moveaxis(log_density, i, 0)[outside] = -np.inf
    if log_density.max() == -np.inf:
        raise FitscoreError(
            f"The posterior is zero on the whole grid. Move the axes of {listing(problem.labels)} "
            "to values that the priors and the data allow."
        )
    weights = np.exp(log_density - log_density.max()) * reduce(
        np.multiply.outer, map(_widths, axes)
    )
    probability: FloatArray = weights / weights.sum()
    return probability


def grid(
    model: Model | Formula | str,
    data: Data,
    axes: Mapping[str, ArrayLike],
    draws: int = 4000,
    seed: int | None = None,
) -> Fit:
    """Fit a model by evaluating its posterior at every combination of parameter values.

    It assumes nothing about the posterior's shape, but each added parameter multiplies the work,
    so it suits one to three of them. It warns if the axes cut the posterior off or are too coarse.

    Parameters
    ----------
    model
        A `Formula`; a `Model`, or its text.
    data
        A data frame, or a mapping of names to scalars, columns and matrices.
    axes
        The values to try for each parameter. They may make at most 20 million cells.
    draws
        How many cells to draw, each in proportion to its probability.
    seed
        The same seed gives the same draws.

    Returns
    -------
    Fit
        Its `grid` is a frame of the cells with their `probability`.

    Examples
    --------
    >>> globe = "water ~ Binomial(9, p); p ~ Uniform(0, 1)"
    >>> grid(globe, {"water": 6}, {"p": np.linspace(0, 1, 6)}).grid.round(2)
         p  probability
    0  0.0         0.00
    1  0.2         0.01
    2  0.4         0.15
    3  0.6         0.50
    4  0.8         0.35
    5  1.0         0.00
    """
    fitter = Grid(resolve_seed(seed), check_count("draws", draws), axes)
    return announced(Fit(fitter(Problem(model, data))))

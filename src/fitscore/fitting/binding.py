"""From what a user passes to a fitting function, to a problem."""

import functools
from collections.abc import Callable
from typing import Any

from fitscore.density.problem import Problem
from fitscore.density.protocols import AnyProblem
from fitscore.errors import FitscoreError, refusing_weights
from fitscore.inputs.columns import Data
from fitscore.language.formula import Formula
from fitscore.language.model import Model, is_pymc_model


def bind(model: Any, data: Data) -> AnyProblem:
    """Return a model in our language with its data, or a frozen copy of a PyMC model."""
    if isinstance(data, Model | Formula) or (isinstance(data, str) and "~" in data):
        raise FitscoreError("The model comes first and the data second. Swap the two.")
    if not is_pymc_model(model):
        return Problem(model, data)
    if data is not None:
        raise FitscoreError("A PyMC model holds its own data, so pass the model alone.")
    from fitscore.bridges.from_pymc.compiled_problem import CompiledProblem
    from fitscore.bridges.from_pymc.free_variables import check_variables
    from fitscore.bridges.from_pymc.traced_problem import TracedProblem

    check_variables(model)
    try:
        return TracedProblem(model)
    except FitscoreError as error:
        refusal = str(error)
    return CompiledProblem(model, refusal)


def answering_habits[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Answer `weights=` and `family=`, habits from other libraries, with what to do instead."""

    @functools.wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> R:
        if misplaced := options.keys() & {"family", "prior", "trials"}:
            name = min(misplaced)
            raise FitscoreError(
                f"`{name}` belongs to the formula. Pass it there, as in "
                f"{function.__name__}(Formula('y ~ x', {name}=...), data)."
            )
        return function(*args, **options)

    return refusing_weights(checked)

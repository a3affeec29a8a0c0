"""Choosing draws by name: parameters, and what a model defines from them."""

from collections.abc import Collection, Iterable
from itertools import chain

from fitscore.arrays import FloatArray
from fitscore.density.problem import Problem
from fitscore.density.shown import draws_of, quantity, shown_labels
from fitscore.errors import FitscoreError, listing, suggestion
from fitscore.posterior.fit import Fit, any_problem_of


def as_names(names: str | Iterable[str]) -> list[str]:
    """Return one name, or several, as a list."""
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return [*map(str, names)] if several else [str(names)]


def defined_draws(fit: Fit, wanted: list[str]) -> dict[str, FloatArray]:
    """Return, by label, the draws of what is wanted but not shown, such as b = z * tau."""
    if not isinstance(problem := any_problem_of(fit), Problem):
        return {}
    structure, shown = problem.structure, set(shown_labels(problem))
    draws: dict[str, FloatArray] = {}
    for name in [*structure.definitions, *structure.priors]:
        if not any(label.partition("[")[0] == name and label not in shown for label in wanted):
            continue
        it = quantity(problem, name, name)
        if problem.table.has_rows(it.node):
            raise FitscoreError(
                f"'{name}' has a value for every row of the data. Get its draws with "
                f"link(fit, name='{name}')."
            )
        if not shown.issuperset(it.labels):
            draws |= zip(it.labels, draws_of(problem, [it], fit.values).T, strict=True)
    return draws


def merged(label_sets: Iterable[Collection[str]]) -> list[str]:
    """List the labels of several fits. The fullest sets the order, so that sigma stays last."""
    return list(dict.fromkeys(chain(*sorted(label_sets, key=len, reverse=True))))


def matching(wanted: list[str], known: list[str]) -> list[str]:
    """Return the labels that are wanted, in that order. "b" stands for every b[...]."""
    chosen = []
    for name in wanted:
        labels = [label for label in known if label == name or label.startswith(f"{name}[")]
        if not labels:
            raise FitscoreError(
                f"No parameter is called '{name}'. There are {listing(known)}."
                f"{suggestion(name, known)}"
            )
        chosen += labels
    return list(dict.fromkeys(chosen))

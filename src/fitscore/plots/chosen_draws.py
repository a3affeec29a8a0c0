"""The draws that a figure shows, chosen by name from fits, frames and columns."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from fitscore.arrays import FloatArray
from fitscore.errors import FitscoreError, listing
from fitscore.inputs.columns import vector
from fitscore.inputs.containers import column_labels, has_columns, in_memory, name_of
from fitscore.plots.style import titled
from fitscore.posterior.by_name import as_names, defined_draws, matching, merged
from fitscore.posterior.fit import Fit

type Names = str | Iterable[str] | None
type Columns = dict[str, FloatArray]


def is_several(draws: Any) -> bool:
    """Tell whether these are fits or frames by title, and not one set of columns."""
    parts = list(draws.values()) if isinstance(draws, Mapping) else []
    return bool(parts) and all(isinstance(it, Fit) or has_columns(it) for it in parts)


def chosen_draws(draws: Any, names: Names) -> tuple[dict[str, Columns], list[str]]:
    """Return each set's chosen columns under its title, and all their labels in drawing order.

    A single set has the title "". A name selects every entry of a vector, and may be missing from
    some of the sets.
    """
    wanted = None if names is None else as_names(names)
    sets = titled(draws if is_several(draws) else {"": draws})
    available = {title: _available(part, wanted) for title, part in sets.items()}
    known = merged(available.values())
    order = known if wanted is None else matching(wanted, known)
    if not order:
        raise FitscoreError("There is nothing to draw. Give at least one column of draws.")
    chosen = {
        title: {label: vector(label, columns[label]) for label in order if label in columns}
        for title, columns in available.items()
    }
    return chosen, order


def _available(draws: Any, wanted: list[str] | None) -> dict[str, Any]:
    """Return every column by label, with any wanted one that the model defines."""
    if isinstance(draws, Fit):
        return _available(draws.draws, wanted) | defined_draws(draws, wanted or [])
    draws = in_memory(draws)
    if not has_columns(draws):
        return {name_of(draws) or "value": draws}
    if isinstance(draws, pd.DataFrame) and wanted is None:
        draws = draws.select_dtypes("number")
    return {str(label): draws[label] for label in column_labels(draws)}


def check_few(labels: Collection[str], most: int) -> None:
    if len(labels) > most:
        raise FitscoreError(
            f"{len(labels)} parameters are too many to read, and the limit is {most}. "
            f"Choose some with names=[...], from: {listing(labels)}."
        )

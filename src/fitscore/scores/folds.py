"""Dealing rows into folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitscore.arrays import IntArray, resolve_seed, stream
from fitscore.errors import FitscoreError, check_count
from fitscore.inputs.containers import in_memory
from fitscore.inputs.rows import aligned
from fitscore.scores.display import rows_named
from fitscore.scores.observations import Observations


@dataclass(frozen=True, eq=False)
class Split:
    """Rows dealt into folds, numbered in order of appearance so that equal splits are equal."""

    fold_of_row: IntArray
    # The positions of each fold's rows.
    members: list[IntArray]
    # The same as `fold_of_row` if the folds are the user's groups, whose rows err together.
    groups: IntArray | None


def split_of(folds: Any, observations: Observations, seed: int | None) -> Split:
    """Read the `folds` of `cv` or `select`."""
    fold_of_row = _assigned(folds, observations, seed)
    sizes = np.bincount(fold_of_row)
    if len(sizes) < 2:
        raise FitscoreError(
            "Cross-validation needs at least two folds: with one, no rows are left to fit."
        )
    members = np.split(np.argsort(fold_of_row, kind="stable"), np.cumsum(sizes)[:-1])
    are_groups = sizes.max() > 1 and (isinstance(folds, str) or not np.isscalar(folds))
    return Split(fold_of_row, members, fold_of_row if are_groups else None)


def _assigned(folds: Any, observations: Observations, seed: int | None) -> IntArray:
    index = observations.index
    if folds is None:
        return np.arange(len(index))
    if isinstance(folds, str):
        folds = _column(folds, observations)
    elif np.isscalar(folds):
        folds = _random_folds(check_count("folds", folds, least=2), len(index), resolve_seed(seed))
    else:
        folds = aligned("folds", in_memory(folds), index)
    labels = np.asarray(folds, dtype=object)
    if labels.shape != (len(index),):
        raise FitscoreError(
            f"folds must be a number, or one label for each of the {len(index):,} rows; got shape "
            f"{labels.shape}."
        )
    codes = pd.factorize(labels)[0]
    if (codes < 0).any():
        raise FitscoreError(f"folds has no label for {rows_named(index[codes < 0])}. Give it one.")
    return codes


def _random_folds(count: int, n_rows: int, seed: int) -> IntArray:
    if count > n_rows:
        raise FitscoreError(
            f"{n_rows:,} rows cannot fill {count:,} folds. Use fewer, or folds=None to leave out "
            "one row at a time."
        )
    return stream(seed, "cv folds").permutation(n_rows) % count


def _column(name: str, observations: Observations) -> np.ndarray:
    if name not in observations.columns:
        raise FitscoreError(
            f"The fit keeps only the columns that its model uses, and '{name}' is not one of them. "
            f"Pass the column itself: folds=data[{name!r}]."
        )
    return observations.columns[name]

"""The package's errors and its one warning, with the checks and the wording that many share."""

import difflib
import functools
import importlib
import warnings
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from types import ModuleType

import numpy as np

_PACKAGE_FOLDER = str(Path(__file__).parent)

MAX_ARRAY_BYTES = 4 * 2**30

NO_WEIGHTS = (
    "There are no row weights. If a weight counts identical rows, repeat the rows, as in "
    "data.loc[data.index.repeat(data['weight'])]. If it is a precision, put it in the model, as "
    "in Normal(mu, sigma / sqrt(weight))."
)
WEIGHT_NAMES = frozenset({"weight", "weights", "sample_weight"})


class FitscoreError(ValueError):
    """The base of every refusal. The message names the cause and the cure."""


class FitscoreWarning(UserWarning):
    """The base of every warning: a result exists, but there is reason to doubt it."""


class MissingExtraError(FitscoreError, ImportError):
    """An optional library is not installed."""


def warn(*messages: str) -> None:
    """Issue each as a `FitscoreWarning` that points at the caller's own line."""
    for message in messages:
        warnings.warn(message, FitscoreWarning, skip_file_prefixes=(_PACKAGE_FOLDER,))


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or give the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which comes with fitscore's '{extra}' extra. "
            f'In a clone of the project, run: pip install ".[{extra}]"'
        ) from error


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join names for a message, cutting a long list short.

    >>> listing("abcd", most=2)
    'a, b and 2 more'
    """
    names = [str(item) for item in items]
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def counted(count: int, noun: str) -> str:
    """Return a count with its noun.

    >>> counted(1, "row"), counted(4000, "draw")
    ('1 row', '4,000 draws')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Iterable[object]) -> str:
    """Return " Did you mean ...?" for the nearest known name, or nothing if none is near."""
    names = sorted(map(str, known))
    nearest = difflib.get_close_matches(name.lower(), [other.lower() for other in names], n=1)
    # Of names that differ only in case, offer the one most like what was typed.
    spellings = [other for other in names if other.lower() in nearest]
    best = difflib.get_close_matches(name, spellings, n=1, cutoff=0)
    return f" Did you mean '{best[0]}'?" if best else ""


def check_count(name: str, value: object, least: int = 1) -> int:
    """Return `value` as an int, refusing anything but a whole number of at least `least`."""
    if (
        isinstance(value, int | float | np.integer | np.floating)
        and not isinstance(value, bool)
        and value >= least
        and value % 1 == 0
    ):
        return int(value)
    raise FitscoreError(f"{name} must be a whole number of at least {least}, got {value!r}.")


def check_size(what: str, numbers: float, cure: str) -> None:
    """Refuse an array of so many floats that it would pass `MAX_ARRAY_BYTES`."""
    if 8 * numbers > MAX_ARRAY_BYTES:
        raise FitscoreError(
            f"{what} would take {8 * numbers / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_ARRAY_BYTES / 2**30:.0f} GiB. {cure}"
        )


def check_draw_count(draws: int, numbers_each: int) -> None:
    check_size(f"{draws:,} draws", draws * numbers_each, "Ask for fewer draws.")


def refusing_weights[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Answer `weights=` with what to do instead, and keep the signature that `help` shows."""

    @functools.wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> R:
        if WEIGHT_NAMES & options.keys():
            raise FitscoreError(NO_WEIGHTS)
        return function(*args, **options)

    return checked


def unknown_predictor(name: object, known: Collection[str], cure: str = "") -> FitscoreError:
    return FitscoreError(
        f"The model has no predictor '{name}'.{suggestion(str(name), known)} "
        f"It has: {listing(known) or 'none'}. {cure}".rstrip()
    )


def learned_scale_refusal(scales: Iterable[str]) -> FitscoreError:
    """Explain why a multilevel model has no quadratic approximation."""
    return FitscoreError(
        f"The model learns the spread of a group of effects ({listing(scales)}). The joint mode of "
        "such a model says little about its posterior, so there is no quadratic approximation. "
        "Use fit(model, data)."
    )

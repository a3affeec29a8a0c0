"""Published numbers beside ours.

Each chapter's module has a list called ``NUMBERS``. The tests check every entry, and the book's
"Published and reproduced" appendix prints them.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from typing import Any

import fitscore as fs

PARTS = {"Fit": "geocentric", "Score": "overfitting", "Shrink": "many_predictors"}


@dataclass(frozen=True)
class Number:
    """One number in print, and the way to compute it again.

    Attributes
    ----------
    what
        The example and the quantity, as plain text: "Height on weight: slope".
    source
        The one work that prints it: "McElreath (2020), ch. 4".
    published
        Its value there.
    tolerance
        The largest absolute difference that rounding and Monte Carlo error explain.
    compute
        Returns our value. Numbers that share a fit get it from a ``functools.cache`` function.
    downloads
        The name of the downloaded data set that ``compute`` loads, if any.
    place
        Where to look in the source: "R code 4.42".
    section
        The label of our section on the example: "sec-lines-fit".
    why
        A sentence on why ours differs by more than rounding, or differs from our chapter's.
    decimals
        How many decimals the source prints. Needed only when the last is a zero, as in 0.90.
    """

    what: str
    source: str
    published: float
    tolerance: float
    compute: Callable[[], float]
    downloads: str | None = None
    _: KW_ONLY
    place: str = ""
    section: str = ""
    why: str = ""
    decimals: int | None = None

    def agrees(self, ours: float) -> bool:
        return abs(ours - self.published) <= self.tolerance


def sample(model: Any, data: Any, draws: int = 3000) -> fs.Fit:
    """Stand in for a source's four chains of `draws`. The tests put `mcmc` here too."""
    return fs.fit(model, data, 4 * draws)


def numbers(part: str) -> list[Number]:
    """Return the published numbers of one part of the book."""
    return list(import_module(f"published.{PARTS[part]}").NUMBERS)

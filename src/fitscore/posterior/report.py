"""`Report`: a data frame whose Markdown and LaTeX are ready for a paper."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fitscore.language.notation import LATEX_ESCAPES

# After the \\ that ends a line, LaTeX would read a bracket or a star as an option.
_LATEX = str.maketrans(
    LATEX_ESCAPES | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "|": r"\textbar{}"}
)
# An underscore inside a word is plain text, and so are brackets that no link or citation follows.
_MARKDOWN = re.compile(r"[\\`*|<>$~^&@]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[({\[]")


class Report(pd.DataFrame):
    """An ordinary data frame, except that its exports round the numbers and escape the labels."""

    @property
    def _constructor(self) -> type["Report"]:
        return Report

    def to_latex(self, buf: Any = None, **options: Any) -> Any:
        """Return or write a table for LaTeX's booktabs package. The options are pandas' own."""
        if options.keys() & {"escape", "columns", "formatters"}:
            options.setdefault("escape", True)
            return pd.DataFrame(self).to_latex(buf, **options)
        frame = pd.DataFrame(self) if "float_format" in options else self._as_text(options)
        frame = _escaped(frame, lambda text: text.translate(_LATEX))
        labels = self.index.nlevels * options.get("index", True)
        layout = {"column_format": "l" * labels + "r" * self.shape[1], "multicolumn_format": "c"}
        options = {"na_rep": "", "multirow": False, **layout, **options}
        return frame.to_latex(buf, **options)

    def to_markdown(self, buf: Any = None, **options: Any) -> Any:
        """Return or write a Markdown table. The options are pandas' own."""
        frame = pd.DataFrame(self) if "floatfmt" in options else self._as_text(options)
        frame = _escaped(frame, lambda text: _MARKDOWN.sub(r"\\\g<0>", text).replace("\n", " "))
        if frame.columns.nlevels > 1:  # Markdown has one line of headings.
            frame.columns = pd.Index([" ".join(parts) for parts in frame.columns])
        sides = ["left"] * options.get("index", True) + ["right"] * self.shape[1]
        options = {"colalign": sides, "disable_numparse": "floatfmt" not in options, **options}
        return frame.to_markdown(buf, **options)

    def _as_text(self, options: dict[str, Any]) -> pd.DataFrame:
        """Write each row's floats as the user has rounded them, or else to suit its sd."""
        floats = self.select_dtypes("float")
        values = floats.to_numpy()
        sds = floats.loc[:, floats.columns.get_level_values(-1) == "sd"]
        places = [decimals(sd) for sd in (sds if sds.shape[1] else floats.abs()).min(axis=1)]
        for count in range(7):
            if np.array_equal(values.round(count), values, equal_nan=True):
                places = [count] * len(self)
                break

        def written(x: Any, count: int) -> Any:
            if pd.isna(x):
                return options.get("na_rep", "")
            return f"{x:z.{count}f}" if isinstance(x, float) else str(x)

        rows = zip(self.itertuples(index=False, name=None), places, strict=True)
        text = [[written(x, count) for x in row] for row, count in rows]
        return pd.DataFrame(text, self.index, self.columns)


def decimals(sd: float) -> int:
    """Return two, or as many decimals as give two digits of this sd.

    >>> decimals(5.0), decimals(0.0031)
    (2, 4)
    """
    return max(2, 1 - math.floor(math.log10(sd))) if 0 < sd < 1 else 2


def _escaped(frame: pd.DataFrame, escape: Callable[[str], str]) -> pd.DataFrame:
    def label(name: Any) -> Any:
        return None if name is None else escape(str(name))

    frame = frame.rename(index=label, columns=label)
    frame = frame.rename_axis(index=label, columns=label)
    return frame.map(lambda x: escape(x) if isinstance(x, str) else x)

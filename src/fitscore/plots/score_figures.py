"""Figures of scores: models side by side, and the rows that sway a model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from fitscore.arrays import FloatArray
from fitscore.errors import FitscoreError, listing, warn
from fitscore.inputs.rows import aligned
from fitscore.pareto import k_threshold
from fitscore.plots.style import BLUE, GREY, INK, ORANGE, literal, named_rows, theme_book, titled
from fitscore.posterior.fit import Fit, posterior_of
from fitscore.scores.comparison import compare
from fitscore.scores.criteria import quiet_waic
from fitscore.scores.fits import inherited_cautions
from fitscore.scores.psis import quiet_psis
from fitscore.scores.score import Score

_TRAINING, _ESTIMATE, _DIFFERENCE = "On training rows", "Score ± SE", "± SE of gap to best"
_COLOURS = {_TRAINING: GREY, _ESTIMATE: BLUE, _DIFFERENCE: ORANGE}
_SHAPES = {_TRAINING: "D", _ESTIMATE: "o", _DIFFERENCE: "^"}
_COLUMNS = {"score", "se", "diff", "diff_se", "penalty"}
_NOTABLE = 0.5  # A k or a penalty above this earns a row its label.
_MOST_LABELS = 5
_LINE_HEIGHT = 0.055  # As a share of the panel's height.


def comparison(table: pd.DataFrame | Mapping[Any, Any]) -> p9.ggplot:
    """Draw a comparison of models, the best at the top.

    Each model has its score with one standard error each way, and its score on the training rows.
    The second interval is the standard error of its gap to the best model: that is the one to hold
    against the dashed line.

    Parameters
    ----------
    table
        The result of `compare`, or the models to pass to it.

    Examples
    --------
    >>> import numpy as np
    >>> import fitscore as fs
    >>> data = {"y": np.random.default_rng(1).normal(size=100)}
    >>> fits = {s: fs.quap(f"y ~ Normal(mu, {s})\\nmu ~ Normal(0, 1)", data) for s in (1, 2)}
    >>> figure = comparison(fs.compare(fits))
    """
    table = compare(table) if isinstance(table, Mapping) else table
    is_ours = isinstance(table, pd.DataFrame) and "scale" in table.attrs
    if not is_ours or table.empty or not set(table.columns) >= _COLUMNS:
        raise FitscoreError("comparison draws the table that compare returns. Pass that table.")
    scale, criterion = table.attrs["scale"], table.attrs["criterion"]
    marks = _comparison_marks(table, -2 if scale == "deviance" else 1)
    name = criterion if criterion == "lppd" else criterion.upper()
    better = "lower" if scale == "deviance" else "higher"
    return (
        p9.ggplot(marks, p9.aes("value", "position", colour="mark"))
        + p9.geom_vline(
            xintercept=table["score"].iloc[0] - table["diff"].iloc[0],
            linetype="dashed",
            colour=GREY,
        )
        + p9.geom_segment(
            p9.aes(x="value - se", xend="value + se", yend="position"),
            data=marks.dropna(subset="se"),
            size=0.8,
            show_legend=False,
        )
        + p9.geom_point(p9.aes(shape="mark"), size=2.6)
        + p9.scale_colour_manual(values=_COLOURS)
        + p9.scale_shape_manual(values=_SHAPES)
        + named_rows(table.index)
        + p9.labs(x=f"{name}, {scale} scale ({better} is better)", y="", colour="", shape="")
        + theme_book()
    )


def _comparison_marks(table: pd.DataFrame, factor: int) -> pd.DataFrame:
    models = pd.DataFrame({"position": -np.arange(len(table)), "value": table["score"].to_numpy()})
    training = models.assign(value=models["value"] + factor * table["penalty"].to_numpy())
    gaps = models.assign(position=models["position"] + 0.25, se=table["diff_se"].to_numpy())
    marks = pd.concat(
        [
            models.assign(mark=_ESTIMATE, se=table["se"].to_numpy()),
            training.assign(mark=_TRAINING)[table["penalty"].to_numpy() != 0],
            gaps.assign(mark=_DIFFERENCE)[table["diff"].to_numpy() != 0],
        ],
        ignore_index=True,
    )
    order = [mark for mark in _COLOURS if mark in set(marks["mark"])]
    return marks.assign(mark=pd.Categorical(marks["mark"], order))


def pareto_k(
    x: Any,
    names: Sequence[object] | pd.Series | None = None,
    highlight: Iterable[object] | None = None,
    penalty: str = "psis",
    correct: bool | None = None,
) -> p9.ggplot:
    """Draw each row's penalty against its Pareto k, and name the rows that stand out.

    Rows towards the top right sway the model most. Beyond the dashed line, PSIS cannot be trusted.
    A row with no k is left out, and one with an infinite k sits on the right edge.

    Parameters
    ----------
    x
        A PSIS `Score` or anything that `psis` takes; or several by name, for a panel each.
    names
        A name for each row, in the rows' order. The default is the data's own index.
    highlight
        The names to label. The default is up to five rows with a k or a penalty above 0.5.
    penalty
        "psis", or "waic" for the WAIC penalty of the same draws.
    correct
        As in `psis`.

    Examples
    --------
    >>> import fitscore as fs
    >>> fit = fs.quap("y ~ Normal(mu, 1)\\nmu ~ Normal(0, 5)", {"y": [0.1, -0.3, 0.4, 5.0]})
    >>> figure = pareto_k(fit, names=["a", "b", "c", "outlier"])
    """
    if penalty not in ("psis", "waic"):
        raise FitscoreError(f"penalty must be 'psis' or 'waic'; got {penalty!r}.")
    models = titled(x if isinstance(x, dict) else {"": x})
    if highlight is not None:
        highlight = [highlight] if np.isscalar(highlight) else list(highlight)
    rows = pd.concat(
        _marked(_diagnostics(model, penalty, correct), names, highlight).assign(model=title)
        for title, model in models.items()
    ).reset_index(drop=True)
    rows = rows.assign(model=pd.Categorical(rows["model"], list(models))).dropna(subset="pareto_k")
    marked = _placed_labels(rows)
    figure: p9.ggplot = (
        p9.ggplot(rows, p9.aes("pareto_k", "penalty"))
        + p9.geom_vline(
            p9.aes(xintercept="threshold"),
            data=rows.drop_duplicates("model"),
            linetype="dashed",
            colour=GREY,
        )
        + p9.geom_point(data=rows[~rows["marked"]], colour=BLUE, alpha=0.6, size=2, stroke=0)
        + p9.geom_point(data=marked, colour=ORANGE, size=2.8, stroke=0)
        + p9.geom_text(p9.aes("x", "y", label="label", ha="side"), marked, size=8, colour=INK)
        + p9.expand_limits(x=_k_range(rows))
        + p9.labs(x="Pareto k", y=f"{penalty.upper()} penalty")
        + theme_book()
    )
    return figure + p9.facet_wrap("model") if isinstance(x, dict) else figure


def _diagnostics(x: Any, penalty: str, correct: bool | None) -> pd.DataFrame:
    if isinstance(x, Score) and (x.criterion != "psis" or penalty != "psis"):
        raise FitscoreError(
            "A score holds only its own penalty, and only a PSIS score has Pareto k. Pass the fit."
        )
    score = x if isinstance(x, Score) else quiet_psis(x, refit=False, correct=correct)
    if isinstance(x, Fit):
        warn(*inherited_cautions(posterior_of(x, correct)))
    rows = score.pointwise.assign(threshold=k_threshold(score.draws))
    if rows["pareto_k"].isna().all():
        raise FitscoreError("No row has a Pareto k, so there is nothing to draw. Use more draws.")
    if penalty == "waic":
        rows["penalty"] = quiet_waic(x, correct).pointwise["penalty"].to_numpy()
    return rows


def _marked(rows: pd.DataFrame, names: Any, highlight: Any) -> pd.DataFrame:
    """Give each row its name, and mark those to be labelled."""
    names = list(rows.index if names is None else aligned("names", names, rows.index))
    if len(names) != len(rows):
        raise FitscoreError(f"names has {len(names):,} entries for {len(rows):,} rows.")
    if highlight is None:
        size = rows[["pareto_k", "penalty"]].max(axis=1)
        marked = (size > _NOTABLE) & (size.rank(ascending=False, method="first") <= _MOST_LABELS)
        return rows.assign(name=names, marked=marked.to_numpy())
    if unknown := [name for name in highlight if name not in names]:
        raise FitscoreError(f"No row is named {listing(unknown)}. The names are {listing(names)}.")
    return rows.assign(name=names, marked=[name in highlight for name in names])


def _k_range(rows: pd.DataFrame) -> FloatArray:
    """Return the ends of the k axis, with room on the right for a label."""
    k = np.append(rows["pareto_k"], rows["threshold"])
    k = k[np.isfinite(k)]
    return np.array([k.min(), k.max() + 0.08 * min(rows["model"].nunique(), 3) * np.ptp(k)])


def _placed_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """Put each label beside, above or below its point, wherever it covers least."""
    shown = _k_range(rows)
    origin = np.array([shown.min(), rows["penalty"].min()])
    span = np.array([np.ptp(shown) or 1, np.ptp(rows["penalty"]) or 1])
    # Positions are shares of the panel, in which the size of a letter is roughly known.
    points = np.minimum((rows[["pareto_k", "penalty"]].to_numpy() - origin) / span, 1)
    letter = 0.012 * min(rows["model"].nunique(), 3)
    labels = []
    for model in rows["model"].unique():
        here = (rows["model"] == model).to_numpy()
        threshold = (rows["threshold"][here].iloc[0] - origin[0]) / span[0]
        taken = np.vstack([points[here], [(threshold, y) for y in np.arange(0, 1.1, 0.04)]])
        for row in np.flatnonzero(here & rows["marked"].to_numpy()):
            name = literal(rows["name"].iloc[row])
            anchor, side, covered = _free_spot(points[row], letter * len(name), letter, taken)
            taken = np.vstack([taken, covered])
            labels.append((row, name, side, *(origin + anchor * span)))
    placed = pd.DataFrame(labels, columns=["row", "label", "side", "x", "y"]).set_index("row")
    return rows.iloc[placed.index].reset_index(drop=True).join(placed.reset_index(drop=True))


def _free_spot(
    point: FloatArray, width: float, gap: float, taken: FloatArray
) -> tuple[FloatArray, str, FloatArray]:
    """Return a label's anchor, its alignment, and some points along the line that it covers."""
    # The alignment, the step from the point to the anchor, and the share of text left of that.
    options = [("left", (gap, 0.0), 0.0), ("right", (-gap, 0.0), 1.0)]
    options += [
        (side, (0.0, rise), share)
        for rise in (_LINE_HEIGHT, -_LINE_HEIGHT)
        for side, share in (("center", 0.5), ("right", 1.0), ("left", 0.0))
    ]
    spots = []
    for side, step, share in options:
        anchor = point + step
        covered = anchor + np.outer(np.linspace(-share, 1 - share, 12), [width, 0])
        reach = (width / 2 + gap / 2, 0.8 * _LINE_HEIGHT)
        hits = (np.abs(taken - covered.mean(axis=0)) < reach).all(axis=1).sum()
        clipped = covered[0, 0] < -0.04 or covered[-1, 0] > 1.04
        spots.append(((clipped, hits), (anchor, side, covered)))
    return min(spots, key=lambda spot: spot[0])[1]

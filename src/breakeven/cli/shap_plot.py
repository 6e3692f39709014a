"""The summary of SHAP values that `inspect --plot` draws."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from scipy.stats import rankdata

from breakeven.cli.contributions import ShapSample
from breakeven.cli.plot import COLORS, format_label, saved_axes
from breakeven.data.dtypes import numeric_dtype
from breakeven.utils.arrays import HostArray

_MAX_COLUMNS, _SWARM_BINS, _SWARM_HEIGHT, _COLOR_MAP = 20, 120, 0.8, "coolwarm"
_MIN_LABELLED_FRACTION = 0.02  # A rarer category is not named.


def save_summary(path: Path, sample: ShapSample, title: str) -> None:
    """Plot the main columns: a point for each row, or with many classes, a bar for each class."""
    importances = np.abs(sample.values).mean(axis=0)
    columns = np.argsort(-importances.sum(axis=1), kind="stable")[:_MAX_COLUMNS]
    has_classes = importances.shape[1] > 1
    label = f"{'Mean absolute ' * has_classes}SHAP value ({format_label(sample.unit)})"
    with saved_axes(path, title, xlabel=label) as axes:
        if has_classes:
            _draw_bars(axes, importances[columns], sample.output_names)
        else:
            _draw_swarms(axes, sample.values[:, columns, 0], sample.rows.select(columns.tolist()))
        names = [format_label(sample.rows.column_names[column]) for column in columns]
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.4, -0.6)


def _draw_bars(axes: Axes, importances: HostArray, class_names: list[str]) -> None:
    """Stack the classes. Those that have no colour left are joined."""
    order, left = np.argsort(-importances.sum(axis=0), kind="stable"), np.zeros(len(importances))
    parts = [([i], class_names[i], color) for i, color in zip(order, COLORS, strict=False)]
    parts += [(list(order[len(COLORS) :]), "(other)", "silver")] * (len(order) > len(COLORS))
    bars = []
    for classes, _, color in parts:
        widths = importances[:, classes].sum(axis=1)
        bars.append(axes.barh(range(len(widths)), widths, left=left, color=color))
        left = left + widths
    axes.legend(bars, [format_label(name) for _, name, _ in parts], loc="lower right")


def _draw_swarms(axes: Axes, values: HostArray, rows: pa.Table) -> None:
    """Colour each point by the rank of its row's own value. Text and gaps are grey."""
    axes.axvline(0, color="gray", linewidth=0.8, zorder=0)
    bin_width = (np.ptp(values) or 1) / _SWARM_BINS
    for position, (x, cells) in enumerate(zip(values.T, rows.columns, strict=True)):
        y, ranks = position + _swarm_offsets(x // bin_width), _ranks(cells)
        has_rank, style = ~np.isnan(ranks), {"s": 7, "linewidths": 0, "rasterized": True}
        axes.scatter(x[~has_rank], y[~has_rank], color="darkgray", **style)  # type: ignore[arg-type]
        colors = {"c": ranks[has_rank], "cmap": _COLOR_MAP, "vmin": 0, "vmax": 1}
        axes.scatter(x[has_rank], y[has_rank], **colors, **style)  # type: ignore[arg-type]
        if not has_rank.any():
            _name_extreme_categories(axes, x, cells, position)
    axes.use_sticky_edges = False
    axes.margins(x=0.15)
    bar = axes.figure.colorbar(ScalarMappable(cmap=_COLOR_MAP), ax=axes, aspect=50)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("The column's value (grey for text or none)", labelpad=-12)


def _swarm_offsets(bins: HostArray) -> HostArray:
    """Spread the points of each bin on both sides of a line, in proportion to their number."""
    order = np.lexsort([np.random.default_rng(0).random(len(bins)), bins])
    places = np.empty(len(bins))
    places[order] = np.arange(len(bins)) - bins[order].searchsorted(bins[order])
    offsets = np.ceil(places / 2) * np.where(places % 2, 1, -1)
    return offsets * _SWARM_HEIGHT / 2 / max(offsets.max(), 4)


def _ranks(cells: pa.ChunkedArray) -> HostArray:
    """Scale the ranks of numbers or dates to [0, 1]. Anything else is NaN."""
    if numeric_dtype(cells.type) is None and not pa.types.is_temporal(cells.type):
        return np.full(len(cells), np.nan)
    is_missing = np.asarray(pc.is_null(cells, nan_is_null=True))
    ranks = np.full(len(cells), np.nan)
    if not is_missing.all():
        known = rankdata(np.asarray(cells.filter(~is_missing)))
        ranks[~is_missing] = (known - known.min()) / np.ptp(known) if np.ptp(known) else 0.5
    return ranks


def _name_extreme_categories(axes: Axes, x: HostArray, cells: pa.ChunkedArray, y: int) -> None:
    """Write the category with the lowest mean at the swarm's left, and the highest at its right."""
    groups = pa.table({"label": cells, "x": x}).group_by("label", use_threads=False)
    means = groups.aggregate([("x", "mean"), ("x", "count")]).sort_by("x_mean")
    labels = means.filter(pc.field("x_count") >= _MIN_LABELLED_FRACTION * len(x))["label"]
    if len(labels) < 2 or not x.any():
        return
    for label, end, side, shift in (
        (labels[0], x.min(), "right", -4),
        (labels[-1], x.max(), "left", 4),
    ):
        text = format_label(label.as_py() if label.is_valid else "(missing)", max_length=18)
        style = {"ha": side, "va": "center", "fontsize": 7, "color": "dimgray"}
        axes.annotate(text, (end, y), (shift, 0), textcoords="offset points", **style)  # type: ignore[arg-type]

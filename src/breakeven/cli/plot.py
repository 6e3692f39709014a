"""The plots that `--plot` draws. Only this module and shap_plot.py import Matplotlib."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from breakeven.cli.output import HeatMap, atomic_output
from breakeven.cli.summary import format_score
from breakeven.cli.terminal import escape, truncate
from breakeven.data.dtypes import numeric_dtype
from breakeven.planner.plan import Plan
from breakeven.utils.arrays import HostArray

SUFFIXES = (".png", ".svg", ".pdf")
# C7 is left out, because grey marks the rows whose label is rare or missing.
COLORS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")
_STYLES = [{"marker": marker, "color": color} for marker in "o^" for color in COLORS]
_MAX_LABEL_LENGTH = 40
# Without these settings, a label with two dollar signs would be typeset as a formula.
_PLAIN_TEXT = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}


def save_scatter(
    path: Path, points: HostArray, axis_titles: Sequence[str], colors: pa.Table | None, title: str
) -> None:
    """Plot the two columns of `points`, coloured by the one column of `colors`."""
    with saved_axes(path, escape(title), xlabel=axis_titles[0], ylabel=axis_titles[1]) as axes:
        if colors is None:
            _draw_points(axes, points, np.ones(len(points), bool), color=COLORS[0])
            return
        values, name = colors[0], format_label(colors.column_names[0])
        if numeric_dtype(values.type) is not None and len(values.unique()) > len(_STYLES):
            _draw_with_colorbar(axes, points, values, name)
        else:
            _draw_with_legend(axes, points, values, name)


def save_curves(path: Path, plan: Plan, title: str) -> None:
    """Plot each device's predicted time against the number of rows."""
    with saved_axes(path, title) as axes:
        plan.plot(axes)


def save_heat_map(path: Path, heat_map: HeatMap) -> None:
    """Better scores are brighter."""
    title, row_name, row_labels, column_name, column_labels, scores, is_loss = heat_map
    best, worst = (scores.min(), scores.max()) if is_loss else (scores.max(), scores.min())
    # Clip the scale, or one very bad score would give all the good ones the same colour.
    darkest = np.clip(2 * np.median(scores) - best, scores.min(), scores.max())
    with saved_axes(path, title, xlabel=column_name, ylabel=row_name or "") as axes:
        colors, clipped_end = ("viridis_r", "max") if is_loss else ("viridis", "min")
        image = axes.imshow(scores, colors, aspect="auto", clim=sorted([darkest, best]))
        axes.figure.colorbar(image, extend="neither" if darkest == worst else clipped_end)
        axes.set_xticks(range(len(column_labels)), map(format_label, column_labels))
        axes.set_yticks(range(len(row_labels)), map(format_label, row_labels))
        for (row, column), score in np.ndenumerate(scores):
            color = "black" if 2 * abs(score - best) < abs(darkest - best) else "white"
            style = {
                "ha": "center",
                "va": "center",
                "weight": "bold" if score == best else "normal",
            }
            axes.text(column, row, format_score(score), style, c=color)


@contextmanager
def saved_axes(path: Path, title: str, **labels: Any) -> Iterator[Axes]:
    """Yield the axes of a new figure, and save the figure when the block ends."""
    with mpl.rc_context(_PLAIN_TEXT):  # type: ignore[arg-type]
        figure = Figure(figsize=(8, 6), dpi=150, layout="constrained")
        yield figure.add_subplot(title=title, **labels)
        with atomic_output(path) as temporary:
            figure.savefig(temporary, format=path.suffix[1:])


def _draw_points(axes: Axes, points: HostArray, mask: HostArray, **style: Any) -> PathCollection:
    area = np.clip(20_000 / len(points), 1, 30)
    x, y = points[mask].T
    return axes.scatter(x, y, area, alpha=0.75, linewidths=0, rasterized=len(x) > 10_000, **style)


def _draw_with_colorbar(axes: Axes, points: HostArray, values: pa.ChunkedArray, name: str) -> None:
    numbers = values.cast(pa.float64(), safe=False).to_numpy()
    is_finite = np.isfinite(numbers)
    _draw_points(axes, points, ~is_finite, color="silver")
    axes.figure.colorbar(_draw_points(axes, points, is_finite, c=numbers[is_finite]), label=name)


def _draw_with_legend(axes: Axes, points: HostArray, values: pa.ChunkedArray, name: str) -> None:
    """Give each of the most frequent labels a style, and draw the other rows in grey."""
    labels, counts = values.drop_null().value_counts().flatten()
    frequent = labels.take(np.argsort(-counts.to_numpy(), kind="stable")[: len(_STYLES)])
    frequent = frequent.take(pc.sort_indices(frequent))
    indices = pc.index_in(values, frequent).fill_null(-1).to_numpy()
    entries = [
        (_draw_points(axes, points, indices == index, **_STYLES[index]), format_label(label))
        for index, label in enumerate(frequent.to_pylist())
    ]
    if (is_other := indices < 0).any():
        label = "(missing)" if is_other.sum() == values.null_count else "(other)"
        entries.append((_draw_points(axes, points, is_other, color="silver", zorder=0), label))
    legend = axes.figure.legend(*zip(*entries, strict=True), title=name, loc="outside right upper")
    for handle in legend.legend_handles:
        handle.set(sizes=[40])  # type: ignore[union-attr]


def format_label(value: object, max_length: int = _MAX_LABEL_LENGTH) -> str:
    return truncate(escape(str(value)), max_length)

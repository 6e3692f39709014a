"""The commands' plots. Of their modules, only this one needs Matplotlib."""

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

from breakeven.cli.output import HeatMap, writing
from breakeven.cli.terminal import printable, shortened
from breakeven.data.columns import numeric_dtype
from breakeven.planner.plan import Plan
from breakeven.utils.arrays import HostArray

SUFFIXES = (".png", ".svg", ".pdf")
_COLORS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")  # Grey is for rows left over.
_MARKERS = ("o", "^")
_MOST_LABELS = len(_COLORS) * len(_MARKERS)
_LONGEST_LABEL = 40
# Otherwise a label with two dollar signs would be typeset as a formula.
_PLAIN_TEXT = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}


def scatter(
    path: Path, points: HostArray, axis_titles: Sequence[str], colors: pa.Table | None, title: str
) -> None:
    """Plot two columns of `points`, coloured by the one column of `colors`."""
    with _figure(path) as figure:
        axes = figure.add_subplot(title=printable(title))
        axes.set(xlabel=axis_titles[0], ylabel=axis_titles[1])
        if colors is None:
            _draw(axes, points, np.ones(len(points), bool), color=_COLORS[0])
        elif _is_quantity(colors[0]):
            _by_quantity(figure, axes, points, colors[0], _label(colors.column_names[0]))
        else:
            _by_label(figure, axes, points, colors[0], _label(colors.column_names[0]))


def curves(path: Path, plan: Plan, title: str) -> None:
    with _figure(path) as figure:
        plan.plot(figure.add_subplot(title=title))


def heat_map(path: Path, heat: HeatMap) -> None:
    with _figure(path) as figure:
        axes = figure.add_subplot(title=heat.title, xlabel=heat.across, ylabel=heat.down or "")
        # One hopeless setting must not give all the good ones the same colour.
        least = max(heat.scores.min(), 2 * np.median(heat.scores) - heat.scores.max())
        image = axes.imshow(heat.scores, aspect="auto", vmin=least)
        figure.colorbar(image, extend="min" if least > heat.scores.min() else "neither")
        axes.set_xticks(range(len(heat.column_labels)), map(_label, heat.column_labels))
        axes.set_yticks(range(len(heat.row_labels)), map(_label, heat.row_labels))
        for (row, column), score in np.ndenumerate(heat.scores):
            color = "black" if 2 * score > least + heat.scores.max() else "white"
            weight = "bold" if score == heat.scores.max() else "normal"
            axes.text(column, row, f"{score:.4f}", ha="center", va="center", c=color, weight=weight)


@contextmanager
def _figure(path: Path) -> Iterator[Figure]:
    with mpl.rc_context(_PLAIN_TEXT):  # type: ignore[arg-type]
        yield (figure := Figure(figsize=(8, 6), dpi=150, layout="constrained"))
        with writing(path) as draft:
            figure.savefig(draft, format=path.suffix[1:])


def _draw(axes: Axes, points: HostArray, rows: HostArray, **style: Any) -> PathCollection:
    area = np.clip(20_000 / len(points), 1, 30)
    x, y = points[rows].T
    return axes.scatter(x, y, area, alpha=0.75, linewidths=0, rasterized=len(x) > 10_000, **style)


def _is_quantity(values: pa.ChunkedArray) -> bool:
    return numeric_dtype(values.type) is not None and len(values.unique()) > _MOST_LABELS


def _by_quantity(
    figure: Figure, axes: Axes, points: HostArray, values: pa.ChunkedArray, name: str
) -> None:
    numbers = values.cast(pa.float64(), safe=False).to_numpy()
    known = np.isfinite(numbers)
    _draw(axes, points, ~known, color="silver")
    figure.colorbar(_draw(axes, points, known, c=numbers[known]), label=name)


def _by_label(
    figure: Figure, axes: Axes, points: HostArray, values: pa.ChunkedArray, name: str
) -> None:
    styles = ({"marker": marker, "color": color} for marker in _MARKERS for color in _COLORS)
    entries, left_over = [], np.ones(len(points), bool)
    for (label, rows), style in zip(_commonest(values), styles, strict=False):
        entries.append((_draw(axes, points, rows, **style), label))
        left_over &= ~rows
    if left_over.any():
        label = "(missing)" if left_over.sum() == values.null_count else "(other)"
        entries.append((_draw(axes, points, left_over, color="silver", zorder=0), label))
    legend = figure.legend(*zip(*entries, strict=True), title=name, loc="outside right upper")
    for handle in legend.legend_handles:
        handle.set(sizes=[40])  # type: ignore[union-attr]


def _commonest(values: pa.ChunkedArray) -> Iterator[tuple[str, HostArray]]:
    """As many labels as there are styles, sorted, each with the mask of its rows."""
    labels, counts = values.drop_null().value_counts().flatten()
    kept = labels.take(np.argsort(-counts.to_numpy(), kind="stable")[:_MOST_LABELS])
    kept = kept.take(pc.sort_indices(kept))
    codes = pc.index_in(values, kept).fill_null(-1).to_numpy()
    return ((_label(label), codes == code) for code, label in enumerate(kept.to_pylist()))


def _label(value: object) -> str:
    return shortened(printable(str(value)), _LONGEST_LABEL)

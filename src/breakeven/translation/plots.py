"""The drawing that both libraries' plots share. Matplotlib and Graphviz are imported when used."""

import io
from collections.abc import Callable, Sequence
from typing import Any


def make_axes(ax: Any, figsize: Any = None, dpi: Any = None) -> Any:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=_pair(figsize, "figsize"), dpi=dpi, layout="constrained")[1]


def decorate(ax: Any, grid: bool, xlim: Any, ylim: Any, **labels: str | None) -> Any:
    """Set the limits, and those of `title`, `xlabel` and `ylabel` that are not None."""
    settings = labels | {"xlim": _pair(xlim, "xlim"), "ylim": _pair(ylim, "ylim")}
    ax.set(**{name: value for name, value in settings.items() if value is not None})
    ax.grid(grid)
    return ax


def draw_importances(
    ax: Any,
    scores: Sequence[tuple[str, float]],
    max_features: int | None,
    format_value: Callable[[float], str] | None,
    **bar_options: Any,
) -> None:
    """Draw a bar for each feature, with the most important at the top."""
    if not scores:
        raise ValueError("The model has no splits, so its feature importance is empty.")
    ranked = sorted(scores, key=lambda pair: pair[1])[-(max_features or len(scores)) :]
    names, values = zip(*ranked, strict=True)
    bars = ax.barh(range(len(values)), values, align="center", **bar_options)
    if format_value:
        ax.bar_label(bars, list(map(format_value, values)), padding=3)
    ax.set_yticks(range(len(values)), names, parse_math=False)
    ax.set(xlim=(0, 1.1 * max(values) or 1), ylim=(-1, len(values)))


def import_graphviz() -> Any:
    try:
        import graphviz
    except ModuleNotFoundError as error:
        message = "Drawing a tree needs the package graphviz, and Graphviz's program dot."
        raise ModuleNotFoundError(message, name="graphviz") from error
    return graphviz


def draw_graph(ax: Any, graph: Any) -> Any:
    """Show a Graphviz graph as an image."""
    from matplotlib import image

    ax.imshow(image.imread(io.BytesIO(graph.pipe(format="png"))))
    ax.axis("off")
    return ax


def _pair(value: Any, name: str) -> Any:
    if value is not None and not (isinstance(value, tuple | list) and len(value) == 2):
        raise TypeError(f"{name} must be a tuple of 2 elements.")
    return value

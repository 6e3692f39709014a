"""XGBoost's plots. They need Matplotlib, and those of a tree need Graphviz too."""

from itertools import islice
from typing import Any

from breakeven.translation import plots
from breakeven.xgboost import dump
from breakeven.xgboost.base import XGBModel
from breakeven.xgboost.booster import Booster
from breakeven.xgboost.predictor import FeatureMap


def plot_importance(
    booster: Booster | XGBModel | dict[str, float],
    ax: Any = None,
    height: float = 0.2,
    xlim: Any = None,
    ylim: Any = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: FeatureMap = "",
    importance_type: str = "weight",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str = "{v}",
    **kwargs: Any,
) -> Any:
    """Draw a bar for each feature's `get_score`, and return the axes."""
    scores = (
        booster
        if isinstance(booster, dict)
        else _booster_of(booster).get_score(fmap, importance_type)
    )
    ax, format_value = (
        plots.make_axes(ax),
        (lambda v: values_format.format(v=v)) if show_values else None,
    )
    plots.draw_importances(
        ax, list(scores.items()), max_num_features, format_value, height=height, **kwargs
    )
    return plots.decorate(ax, grid, xlim, ylim, title=title, xlabel=xlabel, ylabel=ylabel)


def to_graphviz(
    booster: Booster | XGBModel,
    fmap: FeatureMap = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: dict[str, Any] | None = None,
    leaf_node_params: dict[str, Any] | None = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: Any,
) -> Any:
    """Return one tree as a `graphviz.Source`. `num_trees` is an older name of `tree_idx`."""
    model, index = _booster_of(booster), tree_idx if num_trees is None else num_trees
    trees = dump.tree_nodes(model._model, model._mapped_columns(fmap))
    if (nodes := next(islice(trees, index, None), None)) is None:
        raise IndexError(f"The model has no tree {index}.")
    styles = {
        "graph": kwargs.pop("graph_attrs", {}) | kwargs | ({"rankdir": rankdir} if rankdir else {}),
        "split": condition_node_params or {},
        "leaf": leaf_node_params or {},
        "yes": {"color": yes_color} if yes_color else {},
        "no": {"color": no_color} if no_color else {},
    }
    return plots.import_graphviz().Source(dump.as_dot(nodes, with_stats, styles))


def plot_tree(booster: Booster | XGBModel, *args: Any, ax: Any = None, **kwargs: Any) -> Any:
    """Draw `to_graphviz`, which takes the other arguments, and return the axes."""
    graph = to_graphviz(booster, *args, **kwargs)
    return plots.draw_graph(plots.make_axes(ax), graph)


def _booster_of(model: Any) -> Booster:
    if not isinstance(model, Booster | XGBModel):
        raise TypeError("booster must be Booster or XGBModel.")
    return model if isinstance(model, Booster) else model.get_booster()

"""LightGBM's plots. They need Matplotlib, and those of a tree need Graphviz too."""

from html import escape
from typing import Any

import numpy as np

from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.dump import Node, walk
from breakeven.lightgbm.estimators import LGBMModel
from breakeven.translation import plots
from breakeven.utils.warnings import warn


def plot_importance(
    booster: Booster | LGBMModel,
    ax: Any = None,
    height: float = 0.2,
    xlim: Any = None,
    ylim: Any = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Feature importance",
    ylabel: str | None = "Features",
    importance_type: str = "auto",
    max_num_features: int | None = None,
    ignore_zero: bool = True,
    figsize: Any = None,
    dpi: int | None = None,
    grid: bool = True,
    precision: int | None = 3,
    **kwargs: Any,
) -> Any:
    """Draw a bar for each feature's importance, and return the axes."""
    if importance_type == "auto":
        importance_type = getattr(booster, "importance_type", "split")
    model, ax = _booster_of(booster), plots.make_axes(ax, figsize, dpi)
    pairs = zip(model.feature_name(), model.feature_importance(importance_type), strict=True)
    scores = [pair for pair in pairs if pair[1] or not ignore_zero]
    digits = precision if importance_type == "gain" else 0
    plots.draw_importances(
        ax, scores, max_num_features, lambda value: _format(value, digits), height=height, **kwargs
    )
    xlabel = xlabel and xlabel.replace("@importance_type@", importance_type)
    return plots.decorate(ax, grid, xlim, ylim, title=title, xlabel=xlabel, ylabel=ylabel)


def plot_split_value_histogram(
    booster: Booster | LGBMModel,
    feature: int | str,
    bins: Any = None,
    ax: Any = None,
    width_coef: float = 0.8,
    xlim: Any = None,
    ylim: Any = None,
    title: str | None = "Split value histogram for feature with @index/name@ @feature@",
    xlabel: str | None = "Feature split value",
    ylabel: str | None = "Count",
    figsize: Any = None,
    dpi: int | None = None,
    grid: bool = True,
    **kwargs: Any,
) -> Any:
    """Draw a histogram of the thresholds at which one feature is split, and return the axes."""
    counts, edges = _booster_of(booster).get_split_value_histogram(feature, bins)
    if not counts.any():
        raise ValueError(
            f"Cannot plot split value histogram, because feature {feature} is not used"
        )
    ax = plots.make_axes(ax, figsize, dpi)
    ax.bar((edges[:-1] + edges[1:]) / 2, counts, width_coef * np.diff(edges), **kwargs)
    kind = "name" if isinstance(feature, str) else "index"
    title = title and title.replace("@feature@", str(feature)).replace("@index/name@", kind)
    return plots.decorate(ax, grid, xlim, ylim, title=title, xlabel=xlabel, ylabel=ylabel)


def plot_metric(
    booster: dict[str, Any] | LGBMModel,
    metric: str | None = None,
    dataset_names: Any = None,
    ax: Any = None,
    xlim: Any = None,
    ylim: Any = None,
    title: str | None = "Metric during training",
    xlabel: str | None = "Iterations",
    ylabel: str | None = "@metric@",
    figsize: Any = None,
    dpi: int | None = None,
    grid: bool = True,
) -> Any:
    """Draw a metric by round, from an estimator or from what `record_evaluation` filled."""
    history = booster.evals_result_ if isinstance(booster, LGBMModel) else booster
    if not isinstance(history, dict):
        raise TypeError("booster must be dict or LGBMModel. Pass what record_evaluation filled.")
    if not history:
        raise ValueError("eval results cannot be empty.")
    names = list(dataset_names or history)
    known = list(history[names[0]])
    if metric is None and len(known) > 1:
        warn("More than one metric available, picking one to plot.")
    if (metric := metric or known[-1]) not in known:
        raise KeyError("No given metric in eval results.")
    ax = plots.make_axes(ax, figsize, dpi)
    for name in names:
        ax.plot(history[name][metric], label=name)
    ax.legend()
    ylabel = ylabel and ylabel.replace("@metric@", metric)
    return plots.decorate(ax, grid, xlim, ylim, title=title, xlabel=xlabel, ylabel=ylabel)


def create_tree_digraph(
    booster: Booster | LGBMModel,
    tree_index: int = 0,
    show_info: list[str] | None = None,
    precision: int | None = 3,
    orientation: str = "horizontal",
    example_case: Any = None,
    max_category_values: int = 10,
    **kwargs: Any,
) -> Any:
    """Return one tree as a `graphviz.Digraph`, with the path of the row `example_case` in blue.

    `show_info` lists further figures: "split_gain", "internal_value", "internal_count",
    "internal_weight", "leaf_count", "leaf_weight" and "data_percentage".
    """
    model = _booster_of(booster)
    if not 0 <= tree_index < model.num_trees():
        raise IndexError("tree_index is out of range.")
    round_, position = divmod(tree_index, model.num_model_per_iteration())
    root = model.dump_model(1, round_)["tree_info"][position]["tree_structure"]
    parents = {_name(node): parent for node, parent, _ in walk(root)}
    path = []
    if example_case is not None:
        if np.shape(example_case)[0] != 1:
            raise ValueError("example_case must have a single row.")
        path = [f"leaf{model.predict(example_case, round_, 1, pred_leaf=True)[0, position]}"]
        while parent := parents[path[-1]]:
            path.append(_name(parent))
    graph, names = plots.import_graphviz().Digraph(**kwargs), model.feature_name()
    graph.attr("graph", nodesep="0.05", ranksep="0.3")
    graph.attr("graph", rankdir="LR" if orientation == "horizontal" else "TB")
    for node, parent, _ in walk(root):
        lines = [_headline(node, names, precision, max_category_values)]
        lines += _figures(node, root, show_info or [], precision)
        style = {"color": "blue", "penwidth": "3"} if _name(node) in path else {}
        shape = "rectangle" if "split_index" in node else "ellipse"
        graph.node(_name(node), f"<{'<br/>'.join(lines)}>", shape=shape, **style)
        if parent:
            graph.edge(
                _name(parent), _name(node), "yes" if node is parent["left_child"] else "no", **style
            )
    return graph


def plot_tree(
    booster: Booster | LGBMModel,
    ax: Any = None,
    tree_index: int = 0,
    figsize: Any = None,
    dpi: int | None = None,
    **kwargs: Any,
) -> Any:
    """Draw `create_tree_digraph`, which takes the other arguments, and return the axes."""
    graph = create_tree_digraph(booster, tree_index, **kwargs)
    return plots.draw_graph(plots.make_axes(ax, figsize, dpi), graph)


def _booster_of(model: Any) -> Booster:
    if not isinstance(model, Booster | LGBMModel):
        raise TypeError("booster must be Booster or LGBMModel.")
    return model if isinstance(model, Booster) else model.booster_


def _name(node: Node) -> str:
    return (
        f"split{node['split_index']}"
        if "split_index" in node
        else f"leaf{node.get('leaf_index', 0)}"
    )


def _headline(node: Node, names: list[str], precision: int | None, max_categories: int) -> str:
    if "split_index" not in node:
        return f"leaf {node.get('leaf_index', 0)}: <B>{_format(node['leaf_value'], precision)}</B>"
    name, threshold = escape(names[node["split_feature"]]), node["threshold"]
    if node["decision_type"] == "<=":
        return f"<B>{name}</B> &#8804; <B>{_format(threshold, precision)}</B>"
    if len(codes := threshold.split("||")) > max_categories:
        codes = [*codes[:2], "...", codes[-1]]
    return f"<B>{name}</B> = <B>{'||'.join(codes)}</B>"


def _figures(node: Node, root: Node, wanted: list[str], precision: int | None) -> list[str]:
    lines = [
        f"{_format(node[key], 0 if key.endswith('count') else precision)} {key.partition('_')[2]}"
        for key in wanted
        if key in node
    ]
    if "data_percentage" in wanted:
        count, total = (own.get("internal_count") or own["leaf_count"] for own in (node, root))
        lines.append(f"{count / total:.2%} of data")
    return lines


def _format(value: float, precision: int | None) -> str:
    return str(value) if precision is None else f"{value:.{precision}f}"

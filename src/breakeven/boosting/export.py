"""Writing a boosted model in LightGBM's text format."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from breakeven.trees.ensemble import Ensemble
from breakeven.trees.link import Link
from breakeven.trees.tree import TreeView, category_codes
from breakeven.utils.arrays import HostArray

# The bits of a split's `decision_type`.
_CATEGORICAL, _MISSING_LEFT, _NAN_IS_MISSING = 1, 2, 8
# The objective that each link implies.
OBJECTIVE_BY_LINK = {
    "identity": "regression",
    "exponential": "poisson",
    "sigmoid": "binary sigmoid:{slope!r}",
    "softmax": "multiclass num_class:{width}",
    "multiclass_ova": "multiclassova num_class:{width} sigmoid:{slope!r}",
    "signed_square": "regression sqrt",
    "logarithm_one_plus_exp": "cross_entropy_lambda",
}
# A model may store numeric categories as text: long integers, and those with a custom order.
_LABEL_TYPES: dict[str, Callable[[Any], Any]] = {
    "bool": lambda label: label in (1, "true"),
    "int": int,
    "float": float,
    "text": str,
}


def lightgbm_text(
    model: Any, objective: dict[str, str], learning_rate: float, /, **recorded: object
) -> str:
    """Format a model. `objective` names its loss, or is empty if the link implies that.

    `recorded` are further parameters of the fit, which do not affect a prediction.
    """
    ensemble, link, label_types = model._ensemble, model._link, model._frame_kinds
    codes = {
        column: category_codes(known, column in label_types, column, "LightGBM")
        for column, known in ensemble.categories.items()
    }
    # LightGBM's `refit` reads these. A round that carries the baseline counts as not shrunk.
    rates = 1 if ensemble.baseline.any() else learning_rate, learning_rate
    trees = [
        _tree_text(tree, output, number * len(round_) + output, codes, rates[number > 0])
        for number, round_ in enumerate(_rounds(ensemble))
        for output, tree in enumerate(round_)
    ]
    labels = [_labels(ensemble.categories[i], label_types[i], i) for i in sorted(label_types)]
    # Only import_model reads this parameter: it says which columns the last line's labels are for.
    listed = ",".join(map(str, sorted(label_types)))
    parameters = recorded | objective | {"categorical_feature": listed}
    if link.name == "sigmoid" and len(link.widths) > 1:
        parameters["objective"] = "binary"  # The header cannot tell labels from classes.
    lines = "".join(f"[{name}: {value}]\n" for name, value in parameters.items())
    header = _header(model, _objective_line(link, objective), codes, trees)
    return (
        f"tree\n{header}\n{''.join(trees)}end of trees\n\n"
        f"parameters:\n{lines}\nend of parameters\n\n"
        f"pandas_categorical:{json.dumps(labels)}\n"
    )


def _objective_line(link: Link, objective: dict[str, str]) -> str:
    """LightGBM has no model of several targets, but two of its objectives predict as those do."""
    if len(link.widths) == 1:
        implied = OBJECTIVE_BY_LINK[link.name].format(width=link.widths[0], slope=link.slope)
        return objective.get("objective", implied)
    if link.name == "sigmoid":
        return OBJECTIVE_BY_LINK["multiclass_ova"].format(width=len(link.widths), slope=link.slope)
    if link.name != "identity":
        raise ValueError("LightGBM has no log link for several targets. Use to_treelite().")
    return "custom"


def _rounds(ensemble: Ensemble) -> Iterator[tuple[TreeView, ...]]:
    """Yield a tree for each output at a time. A tree with vector leaves serves every output."""
    by_output: list[list[TreeView]] = [[] for _ in ensemble.baseline]
    for tree in (TreeView(ensemble, number) for number in range(ensemble.n_trees)):
        is_scalar = tree.nodes.is_last[tree.nodes.links[tree.leaves]].all()
        for trees in [by_output[tree.output]] if is_scalar else by_output:
            trees.append(tree)
    return zip(*by_output, strict=True)


def lightgbm_names(model: Any) -> list[str]:
    """The model's feature names, as LightGBM would have them."""
    defaults = (f"Column_{i}" for i in range(model.n_features_in_))
    return [as_lightgbm_name(name) for name in getattr(model, "feature_names_in_", defaults)]


def as_lightgbm_name(name: str) -> str:
    """Replace what LightGBM cannot read: it splits names at spaces, and escapes none in JSON."""
    return re.sub(r'[\x00-\x20",:\[\]{}\\]', "_", name) or "_"


def _header(model: Any, objective: str, codes: dict[int, HostArray], trees: list[str]) -> str:
    width, columns = sum(model._link.widths), range(model.n_features_in_)
    # LightGBM's JSON dump leaves out a column that has no range, and we store no ranges.
    ranges = [_join(_known_codes(codes[i]), ":") if i in codes else "[-inf:inf]" for i in columns]
    fields = {
        "version": "v4",
        "num_class": width,
        "num_tree_per_iteration": width,
        "label_index": 0,
        "max_feature_idx": columns[-1],
        "objective": objective,
        "feature_names": " ".join(lightgbm_names(model)),
        "feature_infos": " ".join(ranges),
        "tree_sizes": " ".join(str(len(tree)) for tree in trees),
    }
    return _format_fields(fields) + "average_output\n" * model._link.is_average


def _known_codes(codes: HostArray) -> HostArray:
    return np.append(-1, codes[~np.isnan(codes)]).astype(np.int64)


def _labels(known: HostArray, label_type: str, column: int) -> list[Any]:
    """A frame column's categories, as LightGBM's `pandas_categorical` lists them."""
    if label_type not in _LABEL_TYPES:
        raise ValueError(
            f"LightGBM's categories are text or numbers, and those of column {column} are "
            "neither. Fit with astype(str) of that column."
        )
    return list(map(_LABEL_TYPES[label_type], known.tolist()))


def _tree_text(
    tree: TreeView, output: int, number: int, codes: dict[int, HostArray], shrinkage: float
) -> str:
    """Format one tree. LightGBM numbers internal nodes from 0, and leaves from -1 downwards."""
    nodes = tree.nodes
    internal, leaves = (
        own[np.argsort(nodes.links[own], kind="stable")]
        for own in (tree.internal_nodes, tree.leaves)
    )
    values, counts = tree.node_values()[:, output], nodes.n_samples
    if number < len(nodes.baseline):  # The format has no baseline, so the first round carries it.
        values += nodes.baseline[output]
    numbers = np.empty(len(tree), np.int64)
    numbers[internal], numbers[leaves] = np.arange(len(internal)), ~np.arange(len(leaves))
    children = numbers[np.array([tree.children_left[internal], tree.children_right[internal]])]
    thresholds = nodes.thresholds[internal]
    decisions = _NAN_IS_MISSING | _MISSING_LEFT * nodes.missing_left[internal]
    sets: list[HostArray] = []
    for i in np.flatnonzero(tree.is_categorical[internal]):
        listed, others_left = tree.category_list(internal[i], codes[nodes.columns[internal[i]]])
        if others_left:  # LightGBM sends every category that is not listed to the right.
            children[:, i] = children[::-1, i]
        thresholds[i], decisions[i] = len(sets), _CATEGORICAL | _NAN_IS_MISSING
        sets.append(np.zeros(listed.max(initial=0) // 32 + 1, np.uint32))
        np.bitwise_or.at(sets[-1], listed // 32, 1 << listed % 32)
    arrays = {
        "split_feature": nodes.columns[internal],
        "split_gain": nodes.gains[internal],
        "threshold": thresholds,
        "decision_type": decisions,
        "left_child": children[0],
        "right_child": children[1],
        "leaf_value": values[leaves],
        "leaf_weight": tree.covers[leaves],
        "leaf_count": counts[leaves],
        "internal_value": values[internal],
        "internal_weight": tree.covers[internal],
        "internal_count": counts[internal],
    }
    if sets:
        arrays["cat_boundaries"] = np.cumsum([0, *map(len, sets)])
        arrays["cat_threshold"] = np.concatenate(sets)
    head = {"Tree": number, "num_leaves": len(leaves), "num_cat": len(sets)}
    body = {name: _join(array) for name, array in arrays.items()}
    return _format_fields(head | body | {"is_linear": 0, "shrinkage": shrinkage}) + "\n\n"


def _join(array: HostArray, separator: str = " ") -> str:
    return separator.join(map(repr, array.tolist()))


def _format_fields(fields: dict[str, Any]) -> str:
    return "".join(f"{name}={value}\n" for name, value in fields.items())

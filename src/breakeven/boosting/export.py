"""A booster in LightGBM's text format."""

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from breakeven.boosting.losses import Kind, Loss
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.tree import Tree, category_codes
from breakeven.utils.arrays import HostArray

# The bits of a fork's `decision_type`.
_CATEGORICAL, _MISSING_LEFT, _NAN_IS_MISSING = 1, 2, 8
# By link, the usual objective.
OBJECTIVES = {
    "identity": "regression",
    "exponential": "poisson",
    "sigmoid": "binary sigmoid:{slope!r}",
    "softmax": "multiclass num_class:{width}",
    "multiclass_ova": "multiclassova num_class:{width} sigmoid:{slope!r}",
    "signed_square": "regression sqrt",
    "logarithm_one_plus_exp": "cross_entropy_lambda",
}
# Numbers may be kept as text: long integers, and those in an order of their own.
_LABEL_TYPES: dict[str, Callable[[Any], Any]] = {
    "bool": lambda label: label in (1, "true"),
    "int": int,
    "float": float,
    "text": str,
}


def lightgbm_objective(loss: Loss) -> dict[str, str]:
    """LightGBM's parameters for a loss that its link does not identify."""
    if loss.kind == Kind.QUANTILE:
        return {"objective": "quantile", "alpha": str(float(loss.quantile))}
    names = {Kind.ABSOLUTE_ERROR: "regression_l1", Kind.GAMMA: "gamma"}
    return {"objective": names[loss.kind]} if loss.kind in names else {}


def lightgbm_text(model: Any, objective: dict[str, str]) -> str:
    """`objective` has LightGBM's parameters for the loss. If it is empty, the link names one."""
    ensemble, link, kinds = model._ensemble, model._link, model._frame_kinds
    codes = {
        column: category_codes(known, column in kinds, column, "LightGBM")
        for column, known in ensemble.categories.items()
    }
    trees = [_tree_text(ensemble, number, codes) for number in range(ensemble.n_trees)]
    labels = [_labels(ensemble.categories[i], kinds[i], i) for i in sorted(kinds)]
    # Only import_model reads this parameter: it says whose labels the last line has.
    listed = ",".join(map(str, sorted(kinds)))
    parameters = objective | {"categorical_feature": listed}
    lines = "".join(f"[{name}: {value}]\n" for name, value in parameters.items())
    usual = OBJECTIVES[link.name].format(width=link.widths[0], slope=link.slope)
    header = _header(model, objective.get("objective", usual), codes, trees)
    return (
        f"tree\n{header}\n{''.join(trees)}end of trees\n\n"
        f"parameters:\n{lines}\nend of parameters\n\n"
        f"pandas_categorical:{json.dumps(labels)}\n"
    )


def lightgbm_names(model: Any) -> list[str]:
    """LightGBM ends a name at a space, and writes it into JSON without escapes."""
    names = getattr(
        model, "feature_names_in_", map("Column_{}".format, range(model.n_features_in_))
    )
    return [as_lightgbm_name(name) for name in names]


def as_lightgbm_name(name: str) -> str:
    return re.sub(r'[\x00-\x20",:\[\]{}\\]', "_", name) or "_"


def _header(model: Any, objective: str, codes: dict[int, HostArray], trees: list[str]) -> str:
    (width,), columns = model._link.widths, range(model.n_features_in_)
    # Its JSON dump leaves out a column that has no range, and a booster keeps none.
    ranges = [_joined(_known(codes[i]), ":") if i in codes else "[-inf:inf]" for i in columns]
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
    return _lines(fields) + "average_output\n" * model._link.is_average


def _known(codes: HostArray) -> HostArray:
    return np.append(-1, codes[~np.isnan(codes)]).astype(np.int64)


def _labels(known: HostArray, kind: str, column: int) -> list[Any]:
    if kind not in _LABEL_TYPES:
        raise ValueError(
            f"LightGBM's categories are text or numbers, and those of column {column} are "
            "neither. Fit with astype(str) of that column."
        )
    return list(map(_LABEL_TYPES[kind], known.tolist()))


def _tree_text(ensemble: Ensemble, number: int, codes: dict[int, HostArray]) -> str:
    tree = Tree(ensemble, number)
    own, forks = tree.nodes, tree.forks
    leaves = tree.leaves[np.argsort(own.links[tree.leaves], kind="stable")]
    values = tree.values()[:, tree.output]
    if number < len(own.baseline):  # The format has no baseline, so the first round carries it.
        values[leaves] += own.baseline[tree.output]
    counts = own.n_samples
    means = tree.totals(values * counts) / np.maximum(counts, 1)
    numbers = np.empty(len(tree), np.int64)
    numbers[forks], numbers[leaves] = np.arange(len(forks)), ~np.arange(len(leaves))
    children = numbers[np.array([tree.lefts[forks], tree.rights[forks]])]
    thresholds = own.thresholds[forks]
    decisions = _NAN_IS_MISSING | _MISSING_LEFT * own.missing_left[forks]
    sets: list[HostArray] = []
    for place in np.flatnonzero(tree.is_categorical[forks]):
        listed, others_left = tree.listed(forks[place], codes[own.columns[forks[place]]])
        if others_left:  # There, whatever is not listed goes right.
            children[:, place] = children[::-1, place]
        thresholds[place], decisions[place] = len(sets), _CATEGORICAL | _NAN_IS_MISSING
        sets.append(np.zeros(listed.max(initial=0) // 32 + 1, np.uint32))
        np.bitwise_or.at(sets[-1], listed // 32, 1 << listed % 32)
    arrays = {
        "split_feature": own.columns[forks],
        "split_gain": own.gains[forks],
        "threshold": thresholds,
        "decision_type": decisions,
        "left_child": children[0],
        "right_child": children[1],
        "leaf_value": values[leaves],
        "leaf_weight": counts[leaves],
        "leaf_count": counts[leaves],
        "internal_value": means[forks],
        "internal_weight": counts[forks],
        "internal_count": counts[forks],
    }
    if sets:
        arrays["cat_boundaries"] = np.cumsum([0, *map(len, sets)])
        arrays["cat_threshold"] = np.concatenate(sets)
    head = {"Tree": number, "num_leaves": len(leaves), "num_cat": len(sets)}
    body = {name: _joined(array) for name, array in arrays.items()}
    return _lines(head | body | {"is_linear": 0, "shrinkage": 1}) + "\n\n"


def _joined(array: HostArray, separator: str = " ") -> str:
    return separator.join(map(repr, array.tolist()))


def _lines(fields: dict[str, Any]) -> str:
    return "".join(f"{name}={value}\n" for name, value in fields.items())

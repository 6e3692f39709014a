"""A forest and its trees as scikit-learn's, whose fitted state has no public form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import entr
from sklearn.base import is_classifier

from breakeven.base.export import counterpart, kin, shared_parameters
from breakeven.forest.bagging import Bags
from breakeven.forest.problem import count_features
from breakeven.trees.export import places
from breakeven.trees.tree import Tree
from breakeven.utils.arrays import HostArray
from breakeven.utils.warnings import warn

_UNDEFINED = -2
_DECIMAL_NOISE = 1e-12


class Trees(Sequence[Any]):
    """A forest's `estimators_`."""

    def __init__(self, forest: Any) -> None:
        self._forest = forest

    def __len__(self) -> int:
        return self._forest._ensemble.n_trees

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[number] for number in chosen]
        return _as_estimator(self._forest, chosen)

    def __repr__(self) -> str:
        return f"<{len(self)} trees>"


def to_sklearn(forest: Any) -> Any:
    from sklearn.ensemble import _forest

    if obstacle := _rounding_obstacle(forest, forest._ensemble.used_columns):
        raise ValueError(
            f"{obstacle} Use to_treelite(), or subtract the column's offset and refit."
        )
    other = counterpart(forest, kin(forest, _forest), **_without_categories(kin(forest, _forest)))
    other.estimators_, other.estimator_ = list(Trees(forest)), other.estimator
    return other


def _rounding_obstacle(forest: Any, columns: HostArray) -> str | None:
    """Why scikit-learn's trees would predict otherwise, if they split on these columns."""
    if not (merged := sorted(set(forest._merged_in_float32) & set(columns.tolist()))):
        return None
    name = getattr(forest, "feature_names_in_", range(forest.n_features_in_))[merged[0]]
    return (
        f"scikit-learn's trees round X to float32, which merges values of column {name!r} that "
        "this forest tells apart."
    )


def _without_categories(kind: type[Any]) -> dict[str, None]:
    return dict.fromkeys({"categorical_features"} & set(kind._get_param_names()))


def template(forest: Any, **changes: Any) -> Any:
    """An unfitted tree with the forest's parameters. Class weights are in its rows' weights."""
    from sklearn import tree as trees

    family = "Extra" if forest._is_random else "Decision"
    kind = getattr(trees, f"{family}Tree{'Classifier' if is_classifier(forest) else 'Regressor'}")
    parameters = shared_parameters(forest, kind) | _without_categories(kind) | changes
    parameters.pop("class_weight", None)
    return kind(**parameters)


def _as_estimator(forest: Any, number: int) -> Any:
    tree = Tree(forest._ensemble, number)
    if tree.is_categorical.any():
        raise ValueError(
            f"Tree {number} splits on the categories of column "
            f"{tree.nodes.columns[tree.is_categorical][0]}, which scikit-learn's trees cannot "
            "hold. Use to_treelite(), or fit on numbers with categorical_features=None."
        )
    if obstacle := _rounding_obstacle(forest, tree.nodes.columns):
        warn(f"{obstacle} This copy of a tree can be shown, but predicts otherwise.")
    seed = Bags(*forest._bags).key(number) % 2**31
    estimator, widths = template(forest, random_state=seed), forest._link.widths
    estimator.n_features_in_, estimator.n_outputs_ = forest.n_features_in_, forest.n_outputs_
    estimator.max_features_ = count_features(forest.max_features, forest.n_features_in_)
    estimator.is_categorical_, estimator.tree_ = None, _as_structure(tree, forest)
    if is_classifier(forest):
        classes = [np.arange(width, dtype=np.float64) for width in widths]
        estimator.classes_ = classes if len(widths) > 1 else classes[0]
        estimator.n_classes_ = np.array(widths) if len(widths) > 1 else widths[0]
    return estimator


def _as_structure(tree: Tree, forest: Any) -> Any:
    from sklearn.tree import _tree

    own, widths = tree.nodes, forest._link.widths
    leaf_weights = np.where(tree.is_leaf, own.thresholds, 0)
    weights = tree.totals(leaf_weights)
    values = tree.values()
    values[tree.forks] = (tree.totals(values * leaf_weights[:, None]) / weights[:, None])[
        tree.forks
    ]
    table = np.zeros((len(tree), len(widths) * max(widths)))
    table[:, places(forest._link)] = values

    nodes = np.zeros(len(tree), _tree.NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = tree.lefts, tree.rights
    nodes["feature"] = np.where(tree.is_leaf, _UNDEFINED, own.columns)
    nodes["threshold"] = np.where(tree.is_leaf, _UNDEFINED, _for_float32(own.thresholds))
    nodes["missing_go_to_left"], nodes["n_node_samples"] = own.missing_left, own.n_samples
    nodes["weighted_n_node_samples"] = weights * (forest._bag_weight / weights[0])
    nodes["impurity"] = _impurities(tree, values, weights / weights[0], forest)
    sizes = [forest.n_features_in_, np.array(widths, np.intp), len(widths)]
    if "split_kind" in nodes.dtype.names:  # from scikit-learn 1.10, whose trees know categories
        from sklearn.tree._utils import SPLIT_LEAF, SPLIT_NUMERIC

        nodes["split_kind"] = np.where(tree.is_leaf, SPLIT_LEAF, SPLIT_NUMERIC)
        sizes.append(np.full(forest.n_features_in_, -1, np.intp))
    structure, table = _tree.Tree(*sizes), table.reshape(len(tree), len(widths), -1)
    state = {"max_depth": len(tree.levels), "node_count": len(tree), "nodes": nodes}
    structure.__setstate__(state | {"values": table})
    return structure


def _for_float32(thresholds: HostArray) -> HostArray:
    """Midway between 61.4 and 61.6 lies 61.5, whose side rounding X to float32 must not change."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = thresholds.astype(np.float32)
        decimals, rounded = narrow.astype(str).astype(np.float64), narrow.astype(np.float64)
        is_decimal = abs(decimals - thresholds) <= _DECIMAL_NOISE * abs(thresholds)
    goes_left = decimals <= thresholds
    is_moved = is_decimal & (goes_left != (rounded <= thresholds))
    return np.where(
        is_moved, np.where(goes_left, rounded, np.nextafter(rounded, -np.inf)), thresholds
    )


def _impurities(tree: Tree, values: HostArray, shares: HostArray, forest: Any) -> HostArray:
    if not is_classifier(forest):  # What the splits below have gained, and what their leaves keep.
        return tree.totals(tree.nodes.gains * np.where(tree.is_leaf, shares, 1)) / shares
    terms = values * (1 - values) if forest.criterion == "gini" else entr(values) / np.log(2)
    return terms.sum(axis=1) / forest.n_outputs_

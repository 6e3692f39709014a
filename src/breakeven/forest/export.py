"""Converting a fitted forest, or one of its trees, to scikit-learn's classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import entr
from sklearn.base import is_classifier

from breakeven.base.export import as_sklearn_estimator, shared_parameters, sklearn_class_of
from breakeven.compat.sklearn_trees import forest_module, make_sklearn_tree
from breakeven.forest.bootstrap import BootstrapSampler
from breakeven.forest.params import count_features
from breakeven.forest.refittable import TreeOrigin, refittable
from breakeven.trees.export import output_positions
from breakeven.trees.tree import TreeView
from breakeven.utils.arrays import HostArray
from breakeven.utils.class_names import stable_name
from breakeven.utils.pickling import pickled_by_stable_name
from breakeven.utils.warnings import warn

_UNDEFINED = -2  # scikit-learn's feature and threshold in a leaf
_ROUNDING_NOISE = 1e-12


@pickled_by_stable_name
class LazyEstimators(Sequence[Any]):
    """A forest's `estimators_`: a sequence that converts each tree when it is accessed."""

    def __init__(self, forest: Any) -> None:
        self._forest = forest

    def __len__(self) -> int:
        return self._forest._ensemble.n_trees

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[number] for number in chosen]
        tree, seed = _fitted_tree(self._forest, chosen), BootstrapSampler(*self._forest._bags).seed
        # A user's subclass may take other parameters.
        forest_class = next(filter(stable_name, type(self._forest).__mro__))
        return refittable(tree, TreeOrigin(forest_class, seed, chosen, tree.random_state))

    def __repr__(self) -> str:
        return f"<{len(self)} trees>"


def to_sklearn(forest: Any) -> Any:
    if reason := _float32_conflict(forest, forest._ensemble.used_columns):
        raise ValueError(f"{reason} Use to_treelite(), or subtract the column's offset and refit.")
    cls = sklearn_class_of(forest, forest_module())
    exported = as_sklearn_estimator(forest, cls, **_no_categories(cls))
    exported.estimators_ = [_fitted_tree(forest, number) for number in range(len(forest))]
    exported.estimator_ = exported.estimator
    return exported


def unfitted_tree(forest: Any, **overrides: Any) -> Any:
    """An unfitted scikit-learn tree with the forest's parameters."""
    from sklearn import tree

    prefix = "Extra" if forest._random_splits else "Decision"
    cls = getattr(tree, f"{prefix}Tree{'Classifier' if is_classifier(forest) else 'Regressor'}")
    parameters = shared_parameters(forest, cls) | _no_categories(cls) | overrides
    parameters.pop("class_weight", None)  # A forest applies class weights through row weights.
    return cls(**parameters)


def _no_categories(cls: type[Any]) -> dict[str, None]:
    """`categorical_features=None`, if this version of the scikit-learn class has the parameter."""
    return dict.fromkeys({"categorical_features"} & set(cls().get_params()))


def _float32_conflict(forest: Any, columns: HostArray) -> str | None:
    """Say why scikit-learn would predict differently with splits on these columns, if it would."""
    if not (merged := sorted(set(forest._merged_in_float32) & set(columns.tolist()))):
        return None
    name = getattr(forest, "feature_names_in_", range(forest.n_features_in_))[merged[0]]
    return (
        f"scikit-learn's trees round X to float32, which merges values of column {name!r} that "
        "this forest tells apart."
    )


def _fitted_tree(forest: Any, number: int) -> Any:
    """One of the forest's trees, as a fitted scikit-learn estimator."""
    tree = TreeView(forest._ensemble, number)
    if tree.is_categorical.any():
        raise ValueError(
            f"Tree {number} splits on the categories of column "
            f"{tree.nodes.columns[tree.is_categorical][0]}, which scikit-learn's trees cannot "
            "hold. Use to_treelite(), or fit on numbers with categorical_features=None."
        )
    if reason := _float32_conflict(forest, tree.nodes.columns):
        warn(f"{reason} This copy of a tree can be shown, but predicts otherwise.")
    seed = BootstrapSampler(*forest._bags).key(number) % 2**31
    estimator, widths = unfitted_tree(forest, random_state=seed), forest._link.widths
    estimator.n_features_in_, estimator.n_outputs_ = forest.n_features_in_, forest.n_outputs_
    estimator.max_features_ = count_features(forest.max_features, forest.n_features_in_)
    estimator.is_categorical_, estimator.tree_ = None, _tree_structure(tree, forest)
    if is_classifier(forest):
        classes = [np.arange(width, dtype=np.float64) for width in widths]
        estimator.classes_ = classes if len(widths) > 1 else classes[0]
        estimator.n_classes_ = np.array(widths) if len(widths) > 1 else widths[0]
    return estimator


def _tree_structure(tree: TreeView, forest: Any) -> Any:
    """Build `tree_`. Weights and values are stored only for leaves, so they are summed upwards."""
    nodes, widths = tree.nodes, forest._link.widths
    leaf_weights = np.where(tree.is_leaf, nodes.thresholds, 0)
    weights, leaf_values = tree.subtree_sums(leaf_weights), tree.leaf_values()
    means = tree.subtree_sums(leaf_values * leaf_weights[:, None]) / weights[:, None]
    values = np.where(tree.is_leaf[:, None], leaf_values, means)
    padded = np.zeros((len(tree), len(widths), max(widths)))
    padded.reshape(len(tree), -1)[:, output_positions(forest._link)] = values
    fields = {
        "left_child": tree.children_left,
        "right_child": tree.children_right,
        "feature": np.where(tree.is_leaf, _UNDEFINED, nodes.columns),
        "threshold": np.where(tree.is_leaf, _UNDEFINED, _adjust_for_float32(nodes.thresholds)),
        "missing_go_to_left": nodes.missing_left,
        "n_node_samples": nodes.n_samples,
        "weighted_n_node_samples": weights * (forest._bag_weight / weights[0]),
        "impurity": _impurities(tree, values, weights / weights[0], forest),
    }
    return make_sklearn_tree(fields, padded, forest.n_features_in_, widths, len(tree.levels))


def _adjust_for_float32(thresholds: HostArray) -> HostArray:
    """Move thresholds so that a short decimal that lies on one keeps its side in float32.

    Training values of 0.2 and 0.4 give a threshold near 0.3. A new value of 0.3 goes left here,
    but scikit-learn rounds it up to 0.30000001, so the threshold must move up with it.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = thresholds.astype(np.float32)
        decimals, rounded = narrow.astype(str).astype(np.float64), narrow.astype(np.float64)
        is_decimal = abs(decimals - thresholds) <= _ROUNDING_NOISE * abs(thresholds)
    goes_left = decimals <= thresholds
    moved = np.where(goes_left, rounded, np.nextafter(rounded, -np.inf))
    return np.where(is_decimal & (goes_left != (rounded <= thresholds)), moved, thresholds)


def _impurities(tree: TreeView, values: HostArray, fractions: HostArray, forest: Any) -> HostArray:
    """Each node's impurity, given its values and its fraction of the root's weight."""
    if not is_classifier(forest):
        # A node's impurity is what the splits below it remove, plus what remains in its leaves.
        weighted = tree.nodes.gains * np.where(tree.is_leaf, fractions, 1)
        return tree.subtree_sums(weighted) / fractions
    terms = values * (1 - values) if forest.criterion == "gini" else entr(values) / np.log(2)
    return terms.sum(axis=1) / forest.n_outputs_

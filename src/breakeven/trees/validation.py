"""Checks of everything that the kernels and the exporters assume about an `Ensemble`."""

from typing import Any

import numpy as np

from breakeven.trees.ensemble import LEAF, NODE_DTYPES, NUMERIC, Ensemble
from breakeven.utils.arrays import ceil_div
from breakeven.utils.validation import check_array, check_int, check_offsets, check_range, require

_MAX_CATEGORIES = 2**24  # Category indices pass through float32.


def check_ensemble(trees: Ensemble, n_columns: int) -> None:
    """Raise ValueError unless every array has its type and shape, and every index is in range."""
    n_nodes = check_int(len(trees.columns), "the number of nodes", 1)
    for name, dtype in NODE_DTYPES.items():
        check_array(getattr(trees, name), name, dtype, n_nodes)
    check_offsets(trees.roots, "roots", n_nodes, 1)
    check_range(trees.columns, "columns", LEAF, n_columns)
    require(not np.isnan(trees.thresholds).any(), "a threshold is NaN")
    _check_children(trees)
    _check_leaves(trees)
    _check_sets(trees, n_columns)


def _check_children(trees: Ensemble) -> None:
    """Check that the nodes form trees, so that every traversal ends."""
    is_internal = trees.columns != LEAF
    n_internal = np.add.reduceat(is_internal, trees.roots[:-1], dtype=np.int64)
    require((2 * n_internal + 1 == np.diff(trees.roots)).all(), "a tree has the wrong node count")
    parents = np.flatnonzero(is_internal)
    lefts = trees.links[parents] + np.repeat(trees.roots[:-1], n_internal)
    check_range(lefts, "links", parents + 1, np.repeat(trees.roots[1:] - 1, n_internal))
    # The node count is right, so a node goes unreached only if another is reached twice.
    is_reached = np.zeros(len(is_internal), bool)
    is_reached[trees.roots[:-1]] = is_reached[lefts] = is_reached[1:][lefts] = True
    require(is_reached.all(), "a node has two parents")


def _check_leaves(trees: Ensemble) -> None:
    n_outputs = len(check_array(trees.baseline, "baseline", np.float64, None))
    n_values = check_int(len(check_array(trees.values, "values", np.float64, None)), "values", 1)
    check_range(check_array(trees.outputs, "outputs", np.int32, n_values), "outputs", 0, n_outputs)
    run_ends = np.flatnonzero(check_array(trees.is_last, "is_last", bool, n_values))
    run_lengths = np.diff(run_ends, prepend=-1)
    require(trees.is_last[-1] and run_lengths.max() <= n_outputs, "a leaf's values do not end")
    check_range(trees.links[trees.columns == LEAF], "links", 0, n_values)


def _check_sets(trees: Ensemble, n_columns: int) -> None:
    require(isinstance(trees.categories, dict), "categories is not a dictionary")
    for column, labels in trees.categories.items():
        check_int(column, "a categorical column", 0, n_columns - 1)
        _check_categories(labels, f"the categories of column {column}")
    n_words = len(check_array(trees.set_words, "set_words", np.uint32, None))
    has_set = trees.set_starts != NUMERIC
    columns, inverse = np.unique(trees.columns[has_set], return_inverse=True)
    require(trees.categories.keys() >= set(columns.tolist()), "a set has no categories")
    widths = np.array([ceil_div(len(trees.categories[i]), 32) for i in columns.tolist()], np.int64)
    check_range(trees.set_starts[has_set], "set_starts", 0, n_words + 1 - widths[inverse])


def _check_categories(labels: Any, name: str) -> None:
    check_int(len(check_array(labels, name, None, None)), name, 0, _MAX_CATEGORIES)
    if labels.dtype == object:
        require(all(isinstance(label, str) for label in labels), f"{name} are not all text")
        require(len(set(labels)) == len(labels), f"{name} repeat")
        return
    check_array(labels, name, np.float64, None)
    numbers = labels[:-1] if np.isnan(labels[-1:]).any() else labels  # The last may be NaN.
    require((numbers[:-1] < numbers[1:]).all(), f"{name} are out of order")

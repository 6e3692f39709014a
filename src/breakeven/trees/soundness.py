"""All that the kernels and the exports take for granted of an ensemble."""

from typing import Any

import numpy as np

from breakeven.trees.ensemble import BY_NODE, LEAF, NUMERIC, Ensemble
from breakeven.utils.arrays import ceil_div
from breakeven.utils.validation import (
    check_array,
    check_number,
    check_offsets,
    check_range,
    require,
)

_MOST_CATEGORIES = 2**24  # Their indices pass through float32.


def check_ensemble(trees: Ensemble, n_columns: int) -> None:
    n_nodes = check_number(len(trees.columns), "the number of nodes", 1)
    for name, dtype in BY_NODE.items():
        check_array(getattr(trees, name), name, dtype, n_nodes)
    check_offsets(trees.roots, "roots", n_nodes, 1)
    check_range(trees.columns, "columns", LEAF, n_columns)
    require(not np.isnan(trees.thresholds).any(), "a threshold is NaN")
    _check_forks(trees)
    _check_leaves(trees)
    _check_sets(trees, n_columns)


def _check_forks(trees: Ensemble) -> None:
    """Each walk then ends, and reaches each node in only one way."""
    is_fork = trees.columns != LEAF
    n_forks = np.add.reduceat(is_fork, trees.roots[:-1], dtype=np.int64)
    require((2 * n_forks + 1 == np.diff(trees.roots)).all(), "a tree has nodes to spare")
    forks, roots = np.flatnonzero(is_fork), np.repeat(trees.roots[:-1], n_forks)
    lefts = trees.links[forks] + roots
    check_range(lefts, "links", forks + 1, np.repeat(trees.roots[1:] - 1, n_forks))
    is_reached = np.zeros(len(is_fork), bool)
    is_reached[trees.roots[:-1]] = is_reached[lefts] = is_reached[1:][lefts] = True
    require(is_reached.all(), "a node has two parents")


def _check_leaves(trees: Ensemble) -> None:
    n_outputs = len(check_array(trees.baseline, "baseline", np.float64, None))
    n_values = check_number(len(check_array(trees.values, "values", np.float64, None)), "values", 1)
    check_range(check_array(trees.outputs, "outputs", np.int32, n_values), "outputs", 0, n_outputs)
    ends = np.flatnonzero(check_array(trees.is_last, "is_last", bool, n_values))
    lengths = np.diff(ends, prepend=-1)
    require(trees.is_last[-1] and lengths.max() <= n_outputs, "a leaf's values do not end")
    check_range(trees.links[trees.columns == LEAF], "links", 0, n_values)


def _check_sets(trees: Ensemble, n_columns: int) -> None:
    require(isinstance(trees.categories, dict), "categories is no dictionary")
    for column, known in trees.categories.items():
        check_number(column, "a categorical column", 0, n_columns - 1)
        _check_categories(known, f"the categories of column {column}")
    n_words = len(check_array(trees.set_words, "set_words", np.uint32, None))
    has_set = trees.set_starts != NUMERIC
    columns, places = np.unique(trees.columns[has_set], return_inverse=True)
    require(trees.categories.keys() >= set(columns.tolist()), "a set has no categories")
    widths = np.array([ceil_div(len(trees.categories[i]), 32) for i in columns.tolist()], np.int64)
    check_range(trees.set_starts[has_set], "set_starts", 0, n_words + 1 - widths[places])


def _check_categories(known: Any, name: str) -> None:
    check_number(len(check_array(known, name, None, None)), name, 0, _MOST_CATEGORIES)
    if known.dtype == object:
        require(all(isinstance(label, str) for label in known), f"{name} are not all text")
        require(len(set(known)) == len(known), f"{name} repeat")
        return
    numbers = (
        known[:-1] if np.isnan(check_array(known, name, np.float64, None)[-1:]).any() else known
    )
    require((numbers[:-1] < numbers[1:]).all(), f"{name} are out of order")

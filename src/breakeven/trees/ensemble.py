"""`Ensemble`: fitted trees as plain arrays, the same for boosters, forests and imported models."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from breakeven.trees.categories import Categories, has_catch_all
from breakeven.utils.arrays import HostArray, ceil_div, slices

LEAF = -1  # in `columns`
NUMERIC = -1  # in `set_starts`, for a node that has no category set
MAX_ROWS = 2**31 - 1  # `n_samples` is int32.
NODE_DTYPES = {
    "columns": np.int32,
    "links": np.int32,
    "thresholds": np.float64,
    "missing_left": np.bool_,
    "set_starts": np.int32,
    "n_samples": np.int32,
    "gains": np.float64,
}
_MAX_UNPACKED_WORDS = 1 << 20


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Fitted trees. A raw prediction is `baseline` plus the values of one leaf from each tree.

    A tree's nodes are contiguous, with the root first and every child after its parent. A row goes
    left if its value is at most the node's threshold, or if its category is in the node's set. A
    node without a set compares a category's index with its threshold.

    For example, this tree adds 10 if column 2 is at most 0.5, and otherwise 20:

        roots = [0, 3]    columns = [2, LEAF, LEAF]    thresholds = [0.5, 0, 0]
        links = [1, 0, 1]    values = [10, 20]    outputs = [0, 0]    is_last = [True, True]

    The field names are part of the model format.
    """

    baseline: HostArray  # one value per output
    categories: Categories
    roots: HostArray  # each tree's first node, followed by the number of nodes

    # These fields have one item per node.
    columns: HostArray  # the column that the node tests, or LEAF
    # An internal node links to its left child, counted from the root, and the right child is the
    # next node. A leaf links to its first entry in `values`.
    links: HostArray
    # A leaf keeps its cover here, or 0 if that is unknown. In a booster, that is its sum of
    # hessians. In a forest, it is its rows' weight, in the tree's own unit.
    thresholds: HostArray
    missing_left: HostArray
    set_starts: HostArray  # where the node's category set starts in `set_words`, or NUMERIC
    n_samples: HostArray
    gains: HostArray  # A regression forest's leaf keeps its impurity here.

    # A set is a bitset with one bit per category of its column, from the first word's lowest bit.
    # Several nodes may share a set.
    set_words: HostArray

    # These fields have one item per leaf entry. A leaf has a run of entries, one for each output
    # that it adds to, ending at `is_last`. Several leaves may share a run.
    values: HostArray
    outputs: HostArray
    is_last: HostArray

    @property
    def n_trees(self) -> int:
        return len(self.roots) - 1

    @cached_property
    def used_columns(self) -> HostArray:
        """The columns that any node tests, ascending. Trees without splits give column 0."""
        is_used = np.zeros(self.columns.max(initial=0) + 2, bool)  # LEAF marks the spare last item.
        is_used[self.columns] = True
        used = np.flatnonzero(is_used[:-1])
        return used if len(used) else np.zeros(1, np.int64)

    @cached_property
    def max_tree_nodes(self) -> int:
        return int(np.diff(self.roots).max(initial=1))

    @cached_property
    def text_indices(self) -> dict[int, dict[str, int]]:
        """For each column whose categories are text, the index of each."""
        return {
            column: {label: index for index, label in enumerate(labels.tolist())}
            for column, labels in self.categories.items()
            if labels.dtype == object
        }

    @cached_property
    def packed(self) -> dict[Any, Any]:
        """The predictor's cache of packed trees, by input dtype and GPU. It is never stored."""
        return {}

    def state(self) -> dict[str, Any]:
        """Return the fields, without the cached properties. `Ensemble(**state)` rebuilds it."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def sum_by_column(self, by_node: HostArray | None, n_columns: int) -> HostArray:
        """Sum a per-node array over each column's splits. With None, count the splits."""
        return np.bincount(self.columns - LEAF, by_node, n_columns + 1)[1:]

    def feature_importances(self, n_columns: int, nodes: slice = slice(None)) -> HostArray:
        """Return each column's fraction of the total gain of the splits among these nodes."""
        totals = np.bincount(self.columns[nodes] - LEAF, self.gains[nodes], n_columns + 1)[1:]
        return totals / (totals.sum() or 1.0)

    def select_trees(self, trees: range) -> "Ensemble":
        """Return a view of consecutive trees. It shares all the leaf entries and sets."""
        roots = self.roots[trees.start : trees.stop + 1]
        node_fields = {name: getattr(self, name)[roots[0] : roots[-1]] for name in NODE_DTYPES}
        return replace(self, roots=roots - roots[0], **node_fields)

    def take_trees(self, numbers: HostArray) -> "Ensemble":
        """Return a copy of any trees' nodes. It shares all the leaf entries and sets."""
        sizes = np.diff(self.roots)[numbers]
        roots = np.append(0, sizes.cumsum())
        nodes = np.arange(roots[-1]) + (self.roots[numbers] - roots[:-1]).repeat(sizes)
        return replace(
            self, roots=roots, **{name: getattr(self, name)[nodes] for name in NODE_DTYPES}
        )

    def concatenate(self, later: "Ensemble") -> "Ensemble":
        """Return these trees and then those of `later`, with this baseline.

        `later` may know more categories, as it does after a warm start on new data.
        """
        first, has_set = self.with_categories(later.categories), later.set_starts != NUMERIC
        shifted = later.state() | {
            "roots": later.roots[1:] + self.roots[-1],
            "links": later.links + np.int32(len(self.values)) * (later.columns == LEAF),
            "set_starts": later.set_starts + np.int32(len(first.set_words)) * has_set,
        }
        del shifted["baseline"], shifted["categories"]
        joined = {name: np.concatenate([getattr(first, name), shifted[name]]) for name in shifted}
        return Ensemble(self.baseline, later.categories, **joined)

    def with_categories(self, categories: Categories) -> "Ensemble":
        """Return the same trees, renumbered for sorted categories that include their own.

        In a set, a new category goes where it went while it was unknown: with missing values, or
        with an imported model's catch-all. Nodes that shared a set still do, if it suits both.
        """
        if all(_are_same(categories[column], old) for column, old in self.categories.items()):
            return self
        thresholds, set_starts = self.thresholds.copy(), self.set_starts.copy()
        words, n_words = [np.empty(0, np.uint32)], 0
        for column, old in self.categories.items():
            new, nodes = categories[column], np.flatnonzero(self.columns == column)
            ordinal = nodes[(set_starts[nodes] == NUMERIC) & (thresholds[nodes] < len(old))]
            if len(ordinal):
                thresholds[ordinal] = (
                    new.searchsorted(old[thresholds[ordinal].astype(np.int64)]) + 0.5
                )
            with_sets = nodes[set_starts[nodes] != NUMERIC]
            keys = 2 * set_starts[with_sets].astype(np.int64) + self.missing_left[with_sets]
            _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
            in_order, width = np.sort(first), ceil_div(len(new), 32)
            old_indices = _old_indices(old, new)
            for batch in slices(len(first), _MAX_UNPACKED_WORDS // max(width, 1)):
                words.append(self._renumber_sets(with_sets[in_order[batch]], len(old), old_indices))
            set_starts[with_sets] = n_words + width * in_order.searchsorted(first)[inverse]
            n_words += width * len(first)
        sets = {"set_starts": set_starts, "set_words": np.concatenate(words)}
        return replace(self, categories=categories, thresholds=thresholds, **sets)

    def _renumber_sets(self, nodes: HostArray, n_old: int, old_indices: HostArray) -> HostArray:
        """Return these nodes' sets, with bit i taken from `old_indices[i]`.

        The index -1 stands for the side of missing values.
        """
        old_words = self.set_words[self.set_starts[nodes, None] + np.arange(ceil_div(n_old, 32))]
        bits = np.unpackbits(old_words.view(np.uint8), 1, n_old, bitorder="little")
        bits = np.hstack([bits, self.missing_left[nodes, None]])
        padded = np.pad(old_indices, (0, -len(old_indices) % 32), constant_values=-1)
        return np.packbits(bits.take(padded, axis=1), bitorder="little").view(np.uint32)


def _are_same(new: HostArray, old: HostArray) -> bool:
    """Whether categories that include the `old` ones, but for a catch-all, have no others."""
    return len(new) == len(old) and has_catch_all(new) == has_catch_all(old)


def _old_indices(old: HostArray, new: HostArray) -> HostArray:
    """The index that a prediction finds for each new category among the old ones, or -1."""
    if has_catch_all(old):
        codes = np.floor(new)
        return np.where(np.isin(codes, old), old.searchsorted(codes), len(old) - 1)
    indices = np.full(len(new), -1)
    indices[new.searchsorted(old)] = np.arange(len(old))
    return indices

"""Fitted trees as plain arrays: the form in which they are stored, whatever made them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from breakeven.runtime.arrays import HostArray
from breakeven.trees.categories import Categories

LEAF = -1
MOST_ROWS = 2**31 - 1  # Nodes count theirs in int32.
NUMERIC = -1
BY_NODE = {
    "columns": np.int32,
    "links": np.int32,
    "thresholds": np.float64,
    "missing_left": np.bool_,
    "set_starts": np.int32,
    "n_samples": np.int32,
    "gains": np.float64,
}


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A prediction is `baseline` plus, tree after tree, the values of the leaf that a row reaches.

    A tree's nodes lie together, the root first and every child after its parent. A row goes left
    if its value is at most the threshold, or if its category is in the node's set. Without a
    set, a category's value is its index.
    """

    baseline: HostArray
    categories: Categories

    # By tree. `roots` has one more entry, the number of nodes.
    roots: HostArray

    # By node.
    columns: HostArray  # or LEAF
    # The left child, counted from the root, with the right one next. In a leaf, its first value.
    links: HostArray
    thresholds: HostArray  # In a forest's leaf, its rows' weight, in a unit of the tree's own.
    missing_left: HostArray
    set_starts: HostArray  # in `set_words`, or NUMERIC
    n_samples: HostArray
    gains: HostArray  # In a regression forest's leaf, its impurity.

    # One bit for each of the column's categories, from the lowest bit of the first word on.
    set_words: HostArray

    # By value. A leaf has one for each output that it adds to, in a run that leaves may share.
    values: HostArray
    outputs: HostArray
    is_last: HostArray

    @property
    def n_trees(self) -> int:
        return len(self.roots) - 1

    @cached_property
    def used_columns(self) -> HostArray:
        """Ascending, and never empty."""
        is_used = np.zeros(self.columns.max(initial=0) + 2, bool)  # LEAF marks the last.
        is_used[self.columns] = True
        used = np.flatnonzero(is_used[:-1])
        return used if len(used) else np.zeros(1, np.int64)

    @cached_property
    def most_nodes(self) -> int:
        return int(np.diff(self.roots).max(initial=1))

    @cached_property
    def has_text(self) -> bool:
        return any(known.dtype == object for known in self.categories.values())

    @cached_property
    def packed(self) -> dict[Any, Any]:
        """Where inference keeps its own forms of the trees, on the host and on GPUs."""
        return {}

    def state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def importances(self, n_columns: int, nodes: slice = slice(None)) -> HostArray:
        """Each column's share of the gain of the splits among those nodes."""
        totals = np.bincount(self.columns[nodes] - LEAF, self.gains[nodes], n_columns + 1)[1:]
        return totals / (totals.sum() or 1.0)

    def part(self, trees: range) -> "Ensemble":
        """Those trees, which share the whole's values and sets."""
        roots = self.roots[trees.start : trees.stop + 1]
        by_node = {name: getattr(self, name)[roots[0] : roots[-1]] for name in BY_NODE}
        return replace(self, roots=roots - roots[0], **by_node)

    def followed_by(self, later: "Ensemble") -> "Ensemble":
        """These trees, then those of `later`, whose baseline is not used."""
        has_set = later.set_starts != NUMERIC
        shifted = later.state() | {
            "roots": later.roots[1:] + self.roots[-1],
            "links": later.links + np.int32(len(self.values)) * (later.columns == LEAF),
            "set_starts": later.set_starts + np.int32(len(self.set_words)) * has_set,
        }
        del shifted["baseline"], shifted["categories"]
        joined = {name: np.concatenate([getattr(self, name), shifted[name]]) for name in shifted}
        return Ensemble(self.baseline, self.categories, **joined)

"""Fitted trees as plain arrays: the form in which they are stored, whatever made them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from breakeven.trees.categories import Categories
from breakeven.utils.arrays import HostArray, ceil_div, slices

LEAF = -1
MOST_ROWS = 2**31 - 1  # Nodes count theirs in int32.
NUMERIC = -1
_MAX_UNPACKED_WORDS = 1 << 20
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

    def with_categories(self, categories: Categories) -> "Ensemble":
        """The same trees, renumbered for sorted categories that include their own.

        In a set, a new category goes with the missing values, as it did while it was unknown.
        """
        if all(len(categories[column]) == len(own) for column, own in self.categories.items()):
            return self
        thresholds, set_starts = self.thresholds.copy(), self.set_starts.copy()
        words, n_words = [np.empty(0, np.uint32)], 0
        for column, known in self.categories.items():
            places = np.searchsorted(categories[column], known)
            nodes = np.flatnonzero(self.columns == column)
            cuts = nodes[(set_starts[nodes] == NUMERIC) & (thresholds[nodes] < len(known))]
            thresholds[cuts] = places[thresholds[cuts].astype(np.int64)] + 0.5
            forks, width = (
                nodes[set_starts[nodes] != NUMERIC],
                ceil_div(len(categories[column]), 32),
            )
            for part in slices(len(forks), _MAX_UNPACKED_WORDS // max(width, 1)):
                words.append(self._renumbered_sets(forks[part], places, width))
            set_starts[forks] = n_words + width * np.arange(len(forks))
            n_words += width * len(forks)
        sets = {"set_starts": set_starts, "set_words": np.concatenate(words)}
        return replace(self, categories=categories, thresholds=thresholds, **sets)

    def _renumbered_sets(self, forks: HostArray, places: HostArray, width: int) -> HostArray:
        old = self.set_words[self.set_starts[forks, None] + np.arange(ceil_div(len(places), 32))]
        bits = self.missing_left[forks, None].repeat(32 * width, axis=1)
        bits[:, places] = np.unpackbits(old.view(np.uint8), 1, len(places), bitorder="little")
        return np.packbits(bits.ravel(), bitorder="little").view(np.uint32)

    def followed_by(self, later: "Ensemble") -> "Ensemble":
        """These trees, then those of `later`, which may know more categories.

        Its baseline is not used.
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

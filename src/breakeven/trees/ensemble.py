"""Fitted trees as plain arrays: the form in which they are stored, whatever made them."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from breakeven.runtime.arrays import HostArray
from breakeven.trees.categories import Categories

LEAF = -1
NUMERIC = -1


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A prediction is `baseline` plus, tree after tree, the values of the leaf that a row reaches.

    A tree's nodes lie together, the root first and every child after its parent. A row goes left
    if its value is at most the threshold, or if its category is in the node's set.
    """

    baseline: HostArray
    categories: Categories

    # By tree. `roots` has one more entry, the number of nodes.
    roots: HostArray
    first_outputs: HostArray  # A leaf's values go to the outputs from this one on.

    # By node.
    columns: HostArray  # or LEAF
    # The left child, counted from the root, with the right one next. In a leaf, a row of `values`.
    links: HostArray
    thresholds: HostArray
    missing_left: HostArray
    set_starts: HostArray  # in `set_words`, or NUMERIC
    n_samples: HostArray
    gains: HostArray

    # One bit for each of the column's categories, from the lowest bit of the first word on.
    set_words: HostArray
    # [link, output]. Leaves may share a row.
    values: HostArray

    @property
    def n_trees(self) -> int:
        return len(self.roots) - 1

    @cached_property
    def used_columns(self) -> HostArray:
        """Ascending, and never empty."""
        used = np.unique(self.columns[self.columns != LEAF]).astype(np.int64)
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

    def importances(self, n_columns: int) -> HostArray:
        """Each column's share of the gain of all splits."""
        splits = self.columns != LEAF
        totals = np.bincount(self.columns[splits], self.gains[splits], n_columns)
        return totals / (totals.sum() or 1.0)

    def followed_by(self, later: "Ensemble") -> "Ensemble":
        """These trees, then those of `later`, whose baseline is not used."""
        shifted = later.state() | {
            "roots": later.roots[1:] + self.roots[-1],
            "links": later.links + np.int32(len(self.values)) * (later.columns == LEAF),
            "set_starts": later.set_starts + len(self.set_words) * (later.set_starts != NUMERIC),
        }
        del shifted["baseline"], shifted["categories"]
        joined = {name: np.concatenate([getattr(self, name), shifted[name]]) for name in shifted}
        return Ensemble(self.baseline, self.categories, **joined)

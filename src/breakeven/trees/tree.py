"""`TreeView`: one tree of an ensemble, in the form that exporters need."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from breakeven.trees.categories import has_catch_all
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.utils.arrays import HostArray

# Other libraries keep a bit for each category code, or read the code from a float32.
CATEGORY_CODE_LIMIT = 2**24


class TreeView:
    """One tree, with explicit children. Nodes count from the root, and a leaf's children are -1."""

    def __init__(self, ensemble: Ensemble, index: int) -> None:
        self.nodes = nodes = ensemble.select_trees(range(index, index + 1))
        self.is_leaf = nodes.columns == LEAF
        self.internal_nodes = np.flatnonzero(~self.is_leaf)
        self.leaves = np.flatnonzero(self.is_leaf)
        self.children_left = np.where(self.is_leaf, -1, nodes.links)
        self.children_right = np.where(self.is_leaf, -1, nodes.links + 1)
        self.is_categorical = np.isin(nodes.columns, list(nodes.categories))

    def __len__(self) -> int:
        return len(self.is_leaf)

    @cached_property
    def levels(self) -> list[HostArray]:
        """The internal nodes at each depth."""
        root = np.zeros(1, np.int64)
        return list(internal_nodes_by_depth(root, self.children_left, self.children_right))

    @property
    def output(self) -> int:
        """The output that the tree adds to, if it adds to only one."""
        return int(self.nodes.outputs[self.nodes.links[self.leaves[0]]])

    def leaf_values(self) -> HostArray:
        """Return the leaf values as a dense [node, output] table, with 0 for internal nodes."""
        nodes, leaves = self.nodes, self.leaves
        values, entries = np.zeros((len(self), len(nodes.baseline))), nodes.links[leaves]
        while len(leaves):
            values[leaves, nodes.outputs[entries]] += nodes.values[entries]
            has_more = ~nodes.is_last[entries]
            leaves, entries = leaves[has_more], entries[has_more] + 1
        return values

    @cached_property
    def covers(self) -> HostArray:
        """Each node's cover. A tree that was stored without them has its counts of rows."""
        covers = self.subtree_sums(np.where(self.is_leaf, self.nodes.thresholds, 0))
        return covers if covers[0] else self.nodes.n_samples.astype(np.float64)

    def node_values(self) -> HostArray:
        """Return `leaf_values`, with each internal node's mean leaf, weighted by cover."""
        values, covers = self.leaf_values(), self.covers[:, None]
        means = self.subtree_sums(values * covers) / np.where(covers > 0, covers, 1)
        return np.where(self.is_leaf[:, None], values, means)

    def subtree_sums(self, by_node: HostArray) -> HostArray:
        """Sum a per-node array over each node's subtree."""
        sums = by_node.astype(np.float64)
        for level in reversed(self.levels):
            sums[level] += sums[self.children_left[level]] + sums[self.children_right[level]]
        return sums

    def category_list(self, node: int, codes: HostArray) -> tuple[HostArray, bool]:
        """Describe a categorical split as other libraries do, given each category's code.

        Returns the codes that go the opposite way from unknown ones, and whether unknown ones go
        left.
        """
        nodes, indices = self.nodes, np.arange(len(codes))
        if (start := nodes.set_starts[node]) == NUMERIC:
            goes_left = indices <= nodes.thresholds[node]
        else:
            goes_left = nodes.set_words[start + indices // 32] >> indices % 32 & 1 == 1
        unknown_left = bool(goes_left[-1] if has_catch_all(codes) else nodes.missing_left[node])
        return codes[goes_left != unknown_left].astype(np.uint32), unknown_left


def internal_nodes_by_depth(
    roots: HostArray, lefts: HostArray, rights: HostArray
) -> Iterator[HostArray]:
    """Yield the internal nodes at each depth, breadth first. A leaf's left child is negative."""
    nodes = roots
    while len(level := nodes[lefts[nodes] >= 0]):
        yield level
        nodes = np.concatenate([lefts[level], rights[level]])


def category_codes(categories: HostArray, by_index: bool, column: int, library: str) -> HostArray:
    """Return the code that another library gets for each category: its index, or its own number."""
    if by_index:
        return np.arange(len(categories), dtype=np.float64)
    codes = categories.astype(np.float64)  # Long integers are kept as text.
    if len(bad := codes[(codes < 0) | (codes >= CATEGORY_CODE_LIMIT) | (np.floor(codes) < codes)]):
        raise ValueError(
            f"{library}'s categories are whole numbers from 0 to {CATEGORY_CODE_LIMIT - 1:,}, and "
            f"column {column} has {bad[0]:g}. Fit on such codes, or on text."
        )
    return codes

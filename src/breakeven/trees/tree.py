"""One tree of an ensemble, laid open for those who write it in another form."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.utils.arrays import HostArray

_MOST_CODE = 2**24  # Other libraries keep a bit for each code, or read it from a float32.


class Tree:
    """Nodes are counted from the root. A leaf's children are -1."""

    def __init__(self, ensemble: Ensemble, number: int) -> None:
        self.nodes = own = ensemble.part(range(number, number + 1))
        self.is_leaf = own.columns == LEAF
        self.forks, self.leaves = np.flatnonzero(~self.is_leaf), np.flatnonzero(self.is_leaf)
        self.lefts = np.where(self.is_leaf, -1, own.links)
        self.rights = np.where(self.is_leaf, -1, own.links + 1)
        self.is_categorical = np.isin(own.columns, list(own.categories))

    def __len__(self) -> int:
        return len(self.is_leaf)

    @cached_property
    def levels(self) -> list[HostArray]:
        return list(forks_by_depth(np.zeros(1, np.int64), self.lefts, self.rights))

    @property
    def output(self) -> int:
        """For a tree that adds to only one."""
        return int(self.nodes.outputs[self.nodes.links[self.leaves[0]]])

    def values(self) -> HostArray:
        """[node, output], and 0 at forks."""
        own, nodes = self.nodes, self.leaves
        values, links = np.zeros((len(self), len(own.baseline))), own.links[nodes]
        while len(nodes):
            values[nodes, own.outputs[links]] += own.values[links]
            goes_on = ~own.is_last[links]
            nodes, links = nodes[goes_on], links[goes_on] + 1
        return values

    def totals(self, by_node: HostArray) -> HostArray:
        """The sum over each node's subtree."""
        totals = by_node.astype(np.float64)
        for forks in reversed(self.levels):
            totals[forks] += totals[self.lefts[forks]] + totals[self.rights[forks]]
        return totals

    def sides(self, fork: int) -> HostArray:
        """Whether each category of the fork's column goes left."""
        own = self.nodes
        indices = np.arange(len(own.categories[own.columns[fork]]))
        if own.set_starts[fork] == NUMERIC:
            return indices <= own.thresholds[fork]
        return own.set_words[own.set_starts[fork] + indices // 32] >> indices % 32 & 1 == 1

    def listed(self, fork: int, codes: HostArray) -> tuple[HostArray, bool]:
        """The codes that part from all unknown ones, and whether those go left."""
        sides, has_others = self.sides(fork), np.isnan(codes[-1:]).any()
        others_left = bool(sides[-1] if has_others else self.nodes.missing_left[fork])
        return codes[sides != others_left].astype(np.uint32), others_left


def forks_by_depth(roots: HostArray, lefts: HostArray, rights: HostArray) -> Iterator[HostArray]:
    nodes = roots
    while len(forks := nodes[lefts[nodes] >= 0]):
        yield forks
        nodes = np.concatenate([lefts[forks], rights[forks]])


def category_codes(known: HostArray, by_place: bool, column: int, library: str) -> HostArray:
    """What another library is to see for each category: its place, or the number that it is."""
    if by_place:
        return np.arange(len(known), dtype=np.float64)
    known = known.astype(np.float64)  # Long integers are kept as text.
    if len(odd := known[(known < 0) | (known >= _MOST_CODE) | (np.floor(known) < known)]):
        raise ValueError(
            f"{library}'s categories are whole numbers from 0 to {_MOST_CODE - 1:,}, and column "
            f"{column} has {odd[0]:g}. Fit on such codes, or on text."
        )
    return known

"""Splitting a column with more categories than a kernel's bitset can hold.

Its rows are ranked by their out-of-fold target statistics, and the kernels split those ranks as
they would numbers. Each threshold then becomes the set of the categories that rank below it.
"""

import heapq
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from breakeven.forest.structs import N_BINS
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.target_statistics import Statistics
from breakeven.utils.arrays import HostArray, ceil_div

MAX_BITSET_CATEGORIES = N_BINS - 1
MAX_RANKS = 1024  # A forest may store a set for each.


class CategoryRanks(NamedTuple):
    """The ranks of one column. Every rank has a category, or else the missing values."""

    by_category: HostArray  # The last is for missing and unknown values.
    by_row: HostArray

    @classmethod
    def of(cls, statistics: Statistics, weights: HostArray, max_ranks: int) -> Self:
        """Rank statistics by the leaves of a k-d tree, given the weight of each category.

        The leaf with the largest squared error is split next, at the mean of its widest component.
        With one component, ranks are in its order. With more, similar categories are neighbours.
        """
        points, rows = statistics
        leaves = [_Leaf.of((), points, weights, np.arange(len(points)), np.arange(len(rows)))]
        while len(leaves) < max_ranks and leaves[0].negative_error < 0:
            _, path, component, cut, categories, members = heapq.heappop(leaves)
            is_above, row_is_above = (
                points[categories, component] > cut,
                rows[members, component] > cut,
            )
            for side in (False, True):
                parts = categories[is_above == side], members[row_is_above == side]
                heapq.heappush(leaves, _Leaf.of((*path, side), points, weights, *parts))
        ranks = cls(np.empty(len(points), np.uint16), np.empty(len(rows), np.uint16))
        for rank, leaf in enumerate(sorted(leaves, key=lambda leaf: leaf.path)):
            ranks.by_category[leaf.categories] = ranks.by_row[leaf.rows] = rank
        return ranks

    def substitutes(self, values: HostArray) -> HostArray:
        """For each row, one of the categories' `values` that has the row's rank, or NaN."""
        by_rank = np.empty(MAX_RANKS)
        ranks, first = np.unique(self.by_category, return_index=True)
        by_rank[ranks] = values[first.clip(max=len(values) - 1)]
        by_rank[self.by_category[-1]] = np.nan
        return by_rank[self.by_row]


class _Leaf(NamedTuple):
    """A leaf of the k-d tree, and its best split. A heap yields the largest error first."""

    negative_error: float
    path: tuple[bool, ...]
    component: int
    cut: float
    categories: HostArray
    rows: HostArray

    @classmethod
    def of(
        cls,
        path: tuple[bool, ...],
        points: HostArray,
        weights: HostArray,
        categories: HostArray,
        rows: HostArray,
    ) -> Self:
        own, own_weights = points[categories], weights[categories, None]
        if not (own.size and own_weights.any()):
            return cls(0.0, path, 0, 0.0, categories, rows)
        means = (own_weights * own).sum(axis=0) / own_weights.sum()
        errors = (own_weights * np.square(own - means)).sum(axis=0)
        # Rounding can put the mean of equal values beside them, where a cut would divide nothing.
        errors *= (own.min(axis=0) < means) & (means < own.max(axis=0))
        widest = int(errors.argmax())
        return cls(-errors[widest], path, widest, means[widest], categories, rows)


def with_category_sets(trees: Ensemble, ranks: dict[int, CategoryRanks]) -> Ensemble:
    """Replace the thresholds on these columns' ranks by sets, in place. Equal cuts share a set."""
    if not ranks:
        return trees
    words = [trees.set_words]
    for column, (by_category, _) in ranks.items():
        nodes = np.flatnonzero(trees.columns == column)
        last_left = trees.thresholds[nodes].astype(np.uint16)
        cuts, width = np.unique(last_left), ceil_div(len(by_category) - 1, 32)
        trees.set_starts[nodes] = sum(map(len, words)) + width * cuts.searchsorted(last_left)
        trees.missing_left[nodes], trees.thresholds[nodes] = by_category[-1] <= last_left, 0
        padded = np.full(32 * width, MAX_RANKS, np.uint16)
        padded[: len(by_category) - 1] = by_category[:-1]
        words += [np.packbits(padded <= cut, bitorder="little").view(np.uint32) for cut in cuts]
    return replace(trees, set_words=np.concatenate(words))

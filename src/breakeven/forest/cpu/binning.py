"""Mapping the ranks of one column in a node to bins, and bins back to ranks."""

import numpy as np

from breakeven.cpu.jit import Integer, compiled_inline
from breakeven.cpu.simd import load, prefetch, repeat, store, where
from breakeven.forest.structs import MISSING, RANK_BITS, SMALL_NODE, THRESHOLD_DRAW
from breakeven.trees.rng import uniform
from breakeven.utils.arrays import HostArray


@compiled_inline
def rank_range(ranks: HostArray) -> tuple[Integer, Integer, bool]:
    """Return the lowest and highest ranks of present values, and whether any value is missing."""
    low, max_shifted, min_shifted = np.uint16(MISSING), np.uint16(0), np.uint16(MISSING)
    for i in range(len(ranks)):
        shifted = np.uint16(ranks[i] + 1)  # MISSING wraps around to 0, so no branch is needed.
        low, max_shifted = min(low, ranks[i]), max(max_shifted, shifted)
        min_shifted = min(min_shifted, shifted)
    return np.int64(low), np.int64(max_shifted) - 1, min_shifted == 0


@compiled_inline
def prefetch_values(max_values: HostArray, ranks: HostArray) -> None:
    """Prefetch what `draw_threshold` reads in a small node, so that columns' misses overlap."""
    if len(ranks) <= SMALL_NODE:
        for i in range(len(ranks)):
            prefetch(max_values, np.int64(ranks[i]))


@compiled_inline
def draw_threshold(
    max_values: HostArray, ranks: HostArray, low: int, high: int, key: int
) -> tuple[float, int]:
    """Draw a threshold uniformly between the node's extreme values. Return it and its cut."""
    fraction = uniform(key, THRESHOLD_DRAW)
    threshold = (1 - fraction) * max_values[low] + fraction * max_values[high]
    if len(ranks) <= SMALL_NODE:  # These loads are independent, unlike those of a binary search.
        for i in range(len(ranks)):
            rank = min(ranks[i], high - 1)
            low = max(low, where(max_values[np.uint64(rank)] <= threshold, rank, 0))
        return threshold, low
    count = high - low
    while count > 1:
        half = count >> 1
        prefetch(max_values, low + (half >> 1))  # The next step reads one of these two.
        prefetch(max_values, low + half + (half >> 1))
        low += where(max_values[np.uint64(low + half)] <= threshold, half, 0)
        count -= half
    return threshold, low


@compiled_inline
def bin_by_side(ranks: HostArray, cut: int, missing_left: int, bins: HostArray) -> None:
    """Put the samples that go left in bin 0, and those that go right in bin 1."""
    last_right = np.uint16(MISSING - missing_left)
    for i in range(len(bins)):
        bins[i] = (ranks[i] > np.uint16(cut)) & (ranks[i] <= last_right)


@compiled_inline
def bin_by_order(ranks: HostArray, bins: HostArray) -> None:
    """In a small node, let each sample's bin be the number of samples with a lower rank.

    Both arrays need space past their end, because all samples are compared as one padded vector.
    """
    store(ranks, len(bins), repeat(np.uint16(MISSING), SMALL_NODE))
    all_ranks, n_lower = load(ranks, 0, SMALL_NODE), repeat(np.uint8(0), SMALL_NODE)
    for i in range(len(bins)):
        n_lower = where(all_ranks > ranks[i], n_lower + np.uint8(1), n_lower)
    store(bins, 0, n_lower)


@compiled_inline
def bin_by_range(ranks: HostArray, low: int, high: int, factor: int, bins: HostArray) -> None:
    """Divide the ranks from `low` to `high` evenly. `factor` is bins per rank, in fixed point."""
    for i in range(len(bins)):
        rank = min(max(ranks[i], np.uint16(low)), np.uint16(high))
        bins[i] = np.uint32(np.uint32(rank - low) * np.uint32(factor)) >> RANK_BITS


@compiled_inline
def bin_missing(ranks: HostArray, missing_left: int, n_value_bins: int, bins: HostArray) -> None:
    """Give the missing values a bin of their own, before or after all the others."""
    missing_bin = 0 if missing_left else n_value_bins
    for i in range(len(bins)):
        bins[i] = missing_bin if ranks[i] == MISSING else bins[i] + missing_left


@compiled_inline
def last_rank(ranks: HostArray, bins: HostArray, bin_index: int) -> int:
    """The highest rank among the samples in a bin."""
    rank = 0
    for i in range(len(bins)):
        rank = max(rank, ranks[i] * (bins[i] == bin_index))
    return rank


@compiled_inline
def first_rank(bin_index: int, low: int, high: int, factor: int) -> int:
    """The lowest rank that `bin_by_range` puts in a bin."""
    return min(low + ((bin_index << RANK_BITS) + factor - 1) // factor, high + 1)

"""From a column's codes in a node to its bins, and back."""

import numpy as np

from breakeven.cpu.jit import Integer, compiled_inline
from breakeven.cpu.simd import load, prefetch, repeat, store, where
from breakeven.forest import layout
from breakeven.forest.layout import CODE_BITS, FEW_ROWS, MISSING
from breakeven.trees.draws import uniform
from breakeven.utils.arrays import HostArray


@compiled_inline
def extent_of(codes: HostArray) -> tuple[Integer, Integer, bool]:
    """Adding one wraps the missing code round to the bottom."""
    lowest, above, least_above = np.uint16(MISSING), np.uint16(0), np.uint16(MISSING)
    for i in range(len(codes)):
        shifted = np.uint16(codes[i] + 1)
        lowest, above = min(lowest, codes[i]), max(above, shifted)
        least_above = min(least_above, shifted)
    return np.int64(lowest), np.int64(above) - 1, least_above == 0


@compiled_inline
def prefetch_tops(tops: HostArray, codes: HostArray) -> None:
    """For `draw_threshold` in a small node. Asked for together, the columns' misses overlap."""
    if len(codes) <= FEW_ROWS:
        for i in range(len(codes)):
            prefetch(tops, np.int64(codes[i]))


@compiled_inline
def draw_threshold(
    tops: HostArray, codes: HostArray, lowest: int, highest: int, key: int
) -> tuple[float, int]:
    share = uniform(key, layout.THRESHOLD)
    threshold = (1 - share) * tops[lowest] + share * tops[highest]
    if len(codes) <= FEW_ROWS:  # In a search, each load would wait for the last.
        for i in range(len(codes)):
            code = min(codes[i], highest - 1)
            lowest = max(lowest, where(tops[np.uint64(code)] <= threshold, code, 0))
        return threshold, lowest
    count = highest - lowest
    while count > 1:
        half = count >> 1
        prefetch(tops, lowest + (half >> 1))  # The next step reads one of these.
        prefetch(tops, lowest + half + (half >> 1))
        lowest += where(tops[np.uint64(lowest + half)] <= threshold, half, 0)
        count -= half
    return threshold, lowest


@compiled_inline
def bin_by_side(codes: HostArray, cut: int, missing_left: int, bins: HostArray) -> None:
    last_right = np.uint16(MISSING - missing_left)
    for i in range(len(bins)):
        bins[i] = (codes[i] > np.uint16(cut)) & (codes[i] <= last_right)


@compiled_inline
def bin_by_rank(codes: HostArray, bins: HostArray) -> None:
    """`codes` has room to be padded, so that all rows are compared as one vector."""
    store(codes, len(bins), repeat(np.uint16(MISSING), FEW_ROWS))
    everyone, ranks = load(codes, 0, FEW_ROWS), repeat(np.uint8(0), FEW_ROWS)
    for i in range(len(bins)):
        ranks = where(everyone > codes[i], ranks + np.uint8(1), ranks)
    store(bins, 0, ranks)


@compiled_inline
def bin_by_range(codes: HostArray, lowest: int, highest: int, factor: int, bins: HostArray) -> None:
    for i in range(len(bins)):
        code = min(max(codes[i], np.uint16(lowest)), np.uint16(highest))
        bins[i] = np.uint32(np.uint32(code - lowest) * np.uint32(factor)) >> CODE_BITS


@compiled_inline
def bin_missing(codes: HostArray, missing_left: int, n_value_bins: int, bins: HostArray) -> None:
    own = 0 if missing_left else n_value_bins
    for i in range(len(bins)):
        bins[i] = own if codes[i] == MISSING else bins[i] + missing_left


@compiled_inline
def highest_in(codes: HostArray, bins: HostArray, wanted: int) -> int:
    code = 0
    for i in range(len(bins)):
        code = max(code, codes[i] * (bins[i] == wanted))
    return code


@compiled_inline
def first_code(of_bin: int, lowest: int, highest: int, factor: int) -> int:
    return min(lowest + ((of_bin << CODE_BITS) + factor - 1) // factor, highest + 1)

"""Applying a split to a node's samples. The twin of cuda/partitioner.cu."""

from typing import Any

import numpy as np

from breakeven.cpu.intrinsics import pointer
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.cpu.simd import load, store
from breakeven.forest.cpu.columns import column_offset, search_rows
from breakeven.forest.cpu.scratch import Scratch
from breakeven.forest.structs import BITSET_BYTES, MISSING, RANK_BITS, ForestData, ForestParams
from breakeven.trees.ensemble import LEAF
from breakeven.utils.arrays import HostArray


@compiled_inline
def partition(
    params: ForestParams, data: ForestData, scratch: Scratch, samples: HostArray, spare: HostArray
) -> tuple[int, int, int]:
    """Move the samples that `scratch.best` sends left to the front, keeping their order.

    Return their number, the highest rank below the cut, and the lowest rank above it.
    """
    split, searched = scratch.best[0], scratch.ranks[0]
    ranks, column = pointer(data.ranks.ctypes.data, data.ranks[0, 0, 0]), split["column"]
    if params.is_sparse:
        search_rows(data, column, samples, searched)
    offset, is_categorical = column_offset(params, column), data.is_categorical[column]
    cut, missing_left, bitset = np.int64(split["cut"]), split["missing_left"], split["bitset"]
    words, spare_words = samples.view(np.int64), spare.view(np.int64)
    n_left: Integer = 0
    below: Integer = 0
    above: Integer = MISSING
    for i in range(len(samples)):
        cell = offset + (np.int64(samples[i]["row"]) << params.stripe_bits)
        rank = np.int64(searched[i] if params.is_sparse else ranks[cell])
        # This loop uses masks, because half of the branches for an `if` would be mispredicted.
        is_left = rank - cut - 1 >> 63  # all ones if rank <= cut
        below, above = max(below, rank & is_left), min(above, rank | is_left & MISSING)
        if is_categorical:
            byte = bitset[rank >> 3 & BITSET_BYTES - 1]
            is_left = np.int64(byte >> (rank & 7)) & (rank != MISSING)
        # Write the sample to both sides. Only the side that advances keeps it.
        sample = load(words, 2 * i, 2)
        store(words, 2 * n_left, sample)
        store(spare_words, 2 * (i - n_left), sample)
        n_left += is_left & 1 | rank + 1 >> RANK_BITS & missing_left  # Only MISSING + 1 overflows.
    right = samples[n_left:]
    for i in range(len(right)):
        right[i] = spare[i]
    return n_left, below, above


@compiled_helper
def set_thresholds(
    params: ForestParams, data: ForestData, nodes: HostArray, gaps: HostArray
) -> None:
    """Do this for a whole tree at once, so that the nodes' cache misses overlap."""
    for index, node in enumerate(nodes):
        if node["column"] != LEAF and not data.is_categorical[node["column"]]:
            below, above = np.int64(gaps[index, 0]), np.int64(gaps[index, 1])
            node["threshold"] = _threshold_of(params, data, node, below, above)


@compiled_inline
def _threshold_of(
    params: ForestParams, data: ForestData, split: Any, below: Integer, above: Integer
) -> float:
    """Turn a cut between the ranks `below` and `above` into a threshold on the column's values.

    The threshold is the midpoint of the two values, or in extra trees the one that was drawn. It is
    clamped so that every training row stays on its side, even where a rank covers several values.
    """
    if above == MISSING:  # The split separates the missing values from all others.
        return np.inf
    values, edges = data.max_values[split["column"]], data.edges[split["column"]]
    wanted = split["threshold"] if params.random_splits else values[below] / 2 + values[above] / 2
    if data.is_exact[split["column"]]:
        return wanted if values[below] <= wanted < values[above] else values[below]
    return edges[below] if wanted < edges[below] else min(wanted, edges[above - 1])

"""The kernels of interventional SHAP values. ../tree_shap.py defines their terms."""

from typing import NamedTuple

import numpy as np

from breakeven.cpu import simd
from breakeven.cpu.jit import compiled, compiled_helper, compiled_inline
from breakeven.cpu.team import Member, is_cancelled, static_range
from breakeven.shap.cpu.tiles import add, get, goes_left, my_part, put
from breakeven.shap.structs import (
    IS_RIGHT_CHILD,
    LANES,
    LEAF_VALUE,
    LEFT,
    LEFT_IS_LEAF,
    RIGHT,
    WORD_BITS,
    Patterns,
    SplitTable,
)
from breakeven.utils.arrays import HostArray

_HASH_MULTIPLIER = 0x9E3779B1  # This is Knuth's, for Fibonacci hashing.


class _Leaf(NamedTuple):
    """A tile's state at one leaf."""

    misses: HostArray  # [word, row]: each row's pattern
    columns: HostArray  # of each slot
    n_missed: HostArray  # the size of each row's pattern
    # The rows' weights for each size of a background pattern. They are looked up when first needed.
    has_weights: HostArray
    weights: HostArray
    gains: HostArray  # [slot, row]


@compiled
def bound_patterns(splits: HostArray, n_background: int, out: HostArray) -> None:
    """Write the most patterns that each side of each split can have."""
    n_slots = np.empty(len(splits), np.int32)
    for index, split in enumerate(splits):
        n_slots[index] = max(split.slot + 1, n_slots[split.parent] if split.depth else 0)
        for side in (LEFT, RIGHT):
            is_leaf = split.flags & LEFT_IS_LEAF << side != 0
            out[2 * index + side] = is_leaf * min(1 << min(n_slots[index], 62), n_background)


@compiled
def find_patterns(
    member: Member, table: SplitTable, tiles: HostArray, n_rows: int, patterns: Patterns
) -> None:
    """Fill in `patterns`, whose `starts` leave enough room, from the background's tiles."""
    misses = np.empty((patterns.n_words, LANES), np.int32)
    columns, scratch = np.empty(patterns.n_words * WORD_BITS, np.int64), np.empty(LANES)
    hash_table = np.empty(4 * n_rows, np.int64)
    start, stop = static_range(member, 2 * patterns.n_splits, 2)
    for leaf in range(start, stop):
        patterns.stops[leaf] = patterns.starts[leaf]
        room = patterns.starts[leaf + 1] - patterns.starts[leaf]
        buckets = hash_table[: 4 * room]
        buckets[:] = -1
        for tile in range(len(tiles) if room else 0):
            split = patterns.first_split + leaf // 2
            _find_misses(table, split, leaf % 2, tiles[tile], scratch, misses, columns)
            for row in range(min(LANES, n_rows - tile * LANES)):
                _count_pattern(patterns, leaf, misses[:, row], buckets)
        if is_cancelled(member):
            return


@compiled_inline
def _count_pattern(patterns: Patterns, leaf: int, words: HostArray, buckets: HostArray) -> None:
    """Count a row with its pattern, which is found by linear probing, or else is added."""
    hashed = 0
    for word in words:
        hashed = (hashed + word) * _HASH_MULTIPLIER & 0xFFFFFFFF
    bucket = hashed * len(buckets) >> 32
    while buckets[bucket] >= 0:
        pattern, differences = buckets[bucket], 0
        for i, word in enumerate(words):
            differences |= patterns.words[pattern, i] ^ word
        if not differences:
            patterns.counts[pattern] += 1
            return
        bucket = bucket + 1 if bucket + 1 < len(buckets) else 0
    buckets[bucket] = pattern = patterns.stops[leaf]
    patterns.stops[leaf] += 1
    patterns.counts[pattern], patterns.sizes[pattern] = 1, _count_slots(words)
    for i, word in enumerate(words):
        patterns.words[pattern, i] = word


@compiled
def add_interventional(
    member: Member,
    table: SplitTable,
    patterns: Patterns,
    weights: HostArray,
    tiles: HostArray,
    sums: HostArray,
) -> None:
    """Add the values of the leaves that `patterns` covers.

    `weights[a, b]` is the weight of a background row that misses a slots, for a row that misses b.
    """
    by_slot = len(weights), LANES
    leaf_state = _Leaf(
        np.empty((patterns.n_words, LANES), np.int32),
        np.empty(len(weights), np.int64),
        np.empty(LANES, np.int32),
        np.empty(len(weights), np.bool_),
        np.empty(by_slot),
        np.empty(by_slot),
    )
    scratch, n_used = np.empty(LANES), tiles.shape[1]
    misses, columns = leaf_state.misses, leaf_state.columns
    copy, first_tile, stop_tile, start, stop = my_part(member, sums, 2 * patterns.n_splits)
    for tile in range(first_tile, stop_tile):
        for leaf in range(start, stop):
            if patterns.starts[leaf] == patterns.stops[leaf]:
                continue
            index, side = patterns.first_split + leaf // 2, leaf % 2
            n_slots = _find_misses(table, index, side, tiles[tile], scratch, misses, columns)
            total = _sum_patterns(patterns, leaf, n_slots, weights, leaf_state)
            if simd.any_lane(total > 0):
                value, output = table.numbers[index, LEAF_VALUE + side], table.splits[index].output
                _add_leaf(leaf_state, n_slots, total, value, output * n_used, sums[copy, tile])
            if is_cancelled(member):
                return


@compiled_inline
def _sum_patterns(
    patterns: Patterns, leaf: int, n_slots: int, weights: HostArray, state: _Leaf
) -> simd.Lanes:
    """Sum the weights of the patterns that share no slot with a row's, in all and by slot."""
    total, n_missed = simd.repeat(0.0, LANES), simd.repeat(np.int32(0), LANES)
    for slot in range(n_slots):
        n_missed = n_missed + (get(state.misses, slot // WORD_BITS) >> slot % WORD_BITS & 1)
        put(state.gains, slot, total)
    put(state.n_missed, 0, n_missed)
    state.has_weights[: n_slots + 1] = False
    for pattern in range(patterns.starts[leaf], patterns.stops[leaf]):
        shared = get(state.misses, 0) & patterns.words[pattern, 0]
        for word in range(1, patterns.n_words):
            shared = shared | get(state.misses, word) & patterns.words[pattern, word]
        if not simd.any_lane(shared == 0):
            continue
        size = patterns.sizes[pattern]
        if not state.has_weights[size]:
            state.has_weights[size] = True
            for row in range(LANES):
                state.weights[size, row] = weights[size, np.uint32(state.n_missed[row])]
        weight = simd.where(shared == 0, get(state.weights, size) * patterns.counts[pattern], 0.0)
        total, gain = total + weight, weight * (1 / max(size, 1))
        for slot in range(n_slots):
            bit = patterns.words[pattern, slot // WORD_BITS] >> slot % WORD_BITS & 1
            add(state.gains, slot, gain * bit)
    return total


@compiled_inline
def _add_leaf(
    state: _Leaf, n_slots: int, total: simd.Lanes, value: float, first_cell: int, sums: HostArray
) -> None:
    loss = total / simd.as_float(get(state.n_missed, 0)) * -1.0
    for slot in range(n_slots):
        is_missed = get(state.misses, slot // WORD_BITS) >> slot % WORD_BITS & 1 == 1
        change = simd.where(is_missed, loss, get(state.gains, slot))
        add(sums, first_cell + state.columns[slot], change * value)


@compiled_helper
def _find_misses(
    table: SplitTable,
    index: int,
    side: int,
    tile: HostArray,
    scratch: HostArray,
    misses: HostArray,
    columns: HostArray,
) -> int:
    """Find each row's pattern at a leaf, and each slot's column. Returns the number of slots."""
    n_slots, none = 0, simd.repeat(np.int32(0), LANES)
    for word in range(len(misses)):
        put(misses, word, none)
    while index >= 0:
        split = table.splits[index]
        word, bit = split.slot // WORD_BITS, np.int32(1 << split.slot % WORD_BITS)
        follows = goes_left(table, index, tile, scratch) ^ (side == RIGHT)
        put(misses, word, get(misses, word) | simd.where(follows, none, bit))
        columns[split.slot], n_slots = split.column, max(n_slots, split.slot + 1)
        index, side = split.parent, RIGHT if split.flags & IS_RIGHT_CHILD else LEFT
    return n_slots


@compiled_inline
def _count_slots(words: HostArray) -> int:
    count = 0
    for word in words:
        bits = np.int64(word) & 0xFFFFFFFF
        while bits:  # LLVM makes this loop one instruction.
            bits &= bits - 1
            count += 1
    return count

"""The kernels of interventional SHAP values. ../tree_shap.py defines their terms."""

import numpy as np

from breakeven.cpu import simd
from breakeven.cpu.jit import compiled, compiled_helper, compiled_inline
from breakeven.cpu.team import Member, is_cancelled, static_range
from breakeven.shap.cpu.tiles import LANES, add, cell_index, get, goes_left, my_part, put
from breakeven.shap.structs import (
    IS_RIGHT_CHILD,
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

    `weights[a, b]` is the weight of a background row that misses b slots, for a row that misses a.
    """
    misses, n_used = np.empty((patterns.n_words, LANES), np.int32), tiles.shape[1]
    columns, scratch = np.empty(len(weights), np.int64), np.empty(LANES)
    row_weights, gains = np.empty((len(weights), LANES)), np.empty((len(weights), LANES))
    n_missed = np.empty(LANES)
    copy, first_tile, stop_tile, start, stop = my_part(member, sums, 2 * patterns.n_splits)
    for tile in range(first_tile, stop_tile):
        for leaf in range(start, stop):
            if patterns.starts[leaf] == patterns.stops[leaf]:
                continue
            index, side = patterns.first_split + leaf // 2, leaf % 2
            n_slots = _find_misses(table, index, side, tiles[tile], scratch, misses, columns)
            for row in range(LANES):
                n_missed[row] = count = _count_slots(misses[:, row])
                for size in range(n_slots + 1):
                    row_weights[size, row] = weights[count, size]
            total = _sum_patterns(patterns, leaf, n_slots, misses, row_weights, gains)
            value, output = table.numbers[index, LEAF_VALUE + side], table.splits[index].output
            loss = total / get(n_missed, 0) * -1.0
            for slot in range(n_slots):
                is_missed = get(misses, slot // WORD_BITS) >> slot % WORD_BITS & 1 == 1
                cell = cell_index(n_used, False, output, columns[slot], columns[slot])
                add(sums[copy, tile], cell, simd.where(is_missed, loss, get(gains, slot)) * value)
            if is_cancelled(member):
                return


@compiled_inline
def _sum_patterns(
    patterns: Patterns,
    leaf: int,
    n_slots: int,
    misses: HostArray,
    row_weights: HostArray,
    gains: HostArray,
) -> simd.Lanes:
    """Sum the weights of the patterns that share no slot with a row's, in all and by slot."""
    total = simd.repeat(0.0, LANES)
    for slot in range(n_slots):
        put(gains, slot, total)
    for pattern in range(patterns.starts[leaf], patterns.stops[leaf]):
        shared = get(misses, 0) & patterns.words[pattern, 0]
        for word in range(1, patterns.n_words):
            shared = shared | get(misses, word) & patterns.words[pattern, word]
        if not simd.any_lane(shared == 0):
            continue
        size = patterns.sizes[pattern]
        weight = simd.where(shared == 0, get(row_weights, size) * patterns.counts[pattern], 0.0)
        total, gain = total + weight, weight * (1 / max(size, 1))
        for slot in range(n_slots):
            bit = patterns.words[pattern, slot // WORD_BITS] >> slot % WORD_BITS & 1
            add(gains, slot, gain * bit)
    return total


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

"""Random numbers as a hash of what they are for, so that no order of work can change them."""

from enum import IntEnum

import numpy as np

from breakeven.cpu.jit import Integer, compiled
from breakeven.utils.arrays import HostArray


class Purpose(IntEnum):
    BIN_SAMPLE = 1
    HOLD_OUT = 2
    SCORED_ROWS = 3
    TREE_ROWS = 4
    TREE_COLUMNS = 5
    NODE_COLUMNS = 6


@compiled
def mix(key: int, counter: int) -> Integer:
    """A new key: SplitMix64's output at place `counter` of the stream that `key` seeds."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))


@compiled
def uniform(key: int, counter: int) -> float:
    """In [0, 1)."""
    return (mix(key, counter) & (2**53 - 1)) * 2.0**-53


def key_for(seed: int, purpose: Purpose) -> int:
    return mix(seed, int(purpose))


def spread_sample(total: int, count: int, key: int) -> HostArray:
    """`count` of `range(total)`, or all: one from each of `count` equal stretches, ascending."""
    return np.arange(total) if count >= total else _one_a_stretch(total, count, key)


@compiled
def _one_a_stretch(total: int, count: int, key: int) -> HostArray:
    chosen = np.empty(count, np.int64)
    for stretch in range(count):
        start, stop = stretch * total // count, (stretch + 1) * total // count
        chosen[stretch] = start + int(uniform(key, stretch) * (stop - start))
    return chosen


@compiled
def choose_each(count: int, key: int, first: int, out: HostArray) -> None:
    """Marks `count` cells in each row of `out`. Its rows are numbered from `first`."""
    for row in range(len(out)):
        own_key, missing, width = mix(key, first + row), count, out.shape[1]
        for place in range(width):
            out[row, place] = uniform(own_key, place) * (width - place) < missing
            missing -= out[row, place]


@compiled
def stratified_mask(classes: HostArray, sizes: HostArray, wanted: HostArray, key: int) -> HostArray:
    """Marks `wanted[c]` of the `sizes[c]` rows of each class c; any such set is as likely."""
    unseen, missing = sizes.copy(), wanted.copy()
    mask = np.empty(len(classes), np.bool_)
    for row, own in enumerate(classes):
        mask[row] = uniform(key, row) * unseen[own] < missing[own]
        missing[own] -= mask[row]
        unseen[own] -= 1
    return mask

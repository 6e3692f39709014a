"""Counter-based random numbers: each is a hash of a key and a counter.

There is no generator state, so a draw does not depend on the order in which threads, devices or
workers ask for it. cuda/arithmetic.cuh has the twins of `mix` and `uniform`.
"""

from enum import IntEnum

import numpy as np

from breakeven.cpu.jit import Integer, compiled
from breakeven.utils.arrays import HostArray


class Purpose(IntEnum):
    """What random numbers are used for. Each purpose gets an independent key from the seed."""

    BIN_SAMPLE = 1
    HOLD_OUT = 2
    SCORED_ROWS = 3
    TREE_ROWS = 4
    TREE_COLUMNS = 5
    NODE_COLUMNS = 6
    CATEGORY_GROUPS = 8
    DROPPED_TREES = 9


@compiled
def mix(key: int, counter: int) -> Integer:
    """Derive a new key: output number `counter` of the SplitMix64 stream that `key` seeds."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))


@compiled
def uniform(key: int, counter: int) -> float:
    """Draw a number in [0, 1)."""
    return (mix(key, counter) & (2**53 - 1)) * 2.0**-53


def key_for(seed: int, purpose: Purpose) -> int:
    return mix(seed, int(purpose))


def sample_evenly(total: int, count: int, key: int) -> HostArray:
    """Draw one number from each of `count` equal intervals of `range(total)`, or take them all."""
    return np.arange(total) if count >= total else _sample_intervals(total, count, key)


@compiled
def _sample_intervals(total: int, count: int, key: int) -> HostArray:
    """Interval i starts at `i * total // count`, which is found without a slow division."""
    sample, (step, excess) = np.empty(count, np.int64), divmod(total, count)
    start = remainder = 0
    for interval in range(count):
        carry = int(remainder + excess >= count)
        sample[interval] = start + int(uniform(key, interval) * (step + carry))
        start, remainder = start + step + carry, remainder + excess - carry * count
    return sample


@compiled
def fill_random_masks(count: int, key: int, first_row: int, out: HostArray) -> None:
    """Set `count` random cells in each row of `out`, by selection sampling (Knuth's Algorithm S).

    The rows are numbered from `first_row`, so a mask is the same in whichever batch it is drawn.
    """
    for row in range(len(out)):
        row_key, n_needed, width = mix(key, first_row + row), count, out.shape[1]
        for column in range(width):
            out[row, column] = uniform(row_key, column) * (width - column) < n_needed
            n_needed -= out[row, column]


def stratified_mask(
    key: int, state: tuple[int, HostArray, HostArray], classes: HostArray
) -> tuple[tuple[int, HostArray, HostArray], HostArray]:
    """Mark a number of each class's rows, so that all such sets are equally likely.

    The state has the first row's number, and for each class the rows that are left and how many of
    those to mark. Return the state for the rows that follow, and the mask.
    """
    first_row, n_left, n_needed = state[0], state[1].copy(), state[2].copy()
    mask = _mark_strata(np.require(classes, None, "W"), n_left, n_needed, key, first_row)
    return (first_row + len(classes), n_left, n_needed), mask


@compiled
def _mark_strata(
    classes: HostArray, n_left: HostArray, n_needed: HostArray, key: int, first_row: int
) -> HostArray:
    mask = np.empty(len(classes), np.bool_)
    for row, label in enumerate(classes):
        mask[row] = uniform(key, first_row + row) * n_left[label] < n_needed[label]
        n_needed[label] -= mask[row]
        n_left[label] -= 1
    return mask

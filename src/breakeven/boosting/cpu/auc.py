"""Counting ordered pairs on the CPU, for ../auc.py."""

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.utils.arrays import HostArray


def count_half_pairs(scores: HostArray, first: HostArray, second: HostArray) -> int:
    """Count 2 for each pair of rows in which that of `first` scores lower, and 1 for each tie."""
    return _count_in_sorted(np.sort(scores.take(first)), np.sort(scores.take(second)))


@compiled
def _count_in_sorted(first: HostArray, second: HostArray) -> int:
    total = n_below = n_up_to = 0
    for score in second:
        while n_up_to < len(first) and first[n_up_to] <= score:
            n_up_to += 1
        while n_below < n_up_to and first[n_below] < score:
            n_below += 1
        total += n_below + n_up_to
    return total

"""The kernels of ../metrics.py."""

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, static_range
from breakeven.trees.arithmetic import exp, log
from breakeven.utils.arrays import HostArray


@compiled
def apply_exp_or_log(member: Member, n_values: int, values: HostArray, takes_log: int) -> None:
    start, stop = static_range(member, n_values, 8)
    own = values[start:stop]
    for i in range(len(own) * takes_log):
        own[i] = log(own[i])
    for i in range(len(own) * (1 - takes_log)):
        own[i] = exp(own[i])


@compiled
def make_sort_keys(
    member: Member, n_rows: int, scores: HostArray, is_positive: HostArray, keys: HostArray
) -> None:
    """Make integers in the scores' order.

    The class takes the place of each score's last bit, so scores that differ only there are tied.
    """
    for row in range(*static_range(member, n_rows, 8)):
        bits = np.float64(scores[row] + 0.0).view(np.int64)  # The sum turns -0.0 into 0.0.
        keys[row] = (bits ^ (bits >> 63 & (2**63 - 1))) & ~1 | is_positive[row]


@compiled
def sum_positive_ranks(member: Member, n_rows: int, keys: HostArray, total: HostArray) -> None:
    """Over the positive rows, sum twice the mean rank of their ties, counting from 1/2."""
    start = n_positive = 0
    for stop in range(1, n_rows + 1):
        n_positive += keys[stop - 1] & 1
        if stop == n_rows or keys[stop] | 1 != keys[start] | 1:
            total[0] += n_positive * (start + stop)
            start, n_positive = stop, 0

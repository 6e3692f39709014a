"""Each leaf's quantile of residuals that lie on several workers: `refit_leaves`, with sums shared.

A key is selected a byte at a time, from tallies that the workers add up.
"""

from typing import NamedTuple

import numpy as np

from breakeven.boosting.cpu.refit import first_rank, second_rank
from breakeven.boosting.layout import FIRST_SHIFT, ROW_BITS, Rules
from breakeven.comm.communicator import Communicator
from breakeven.cpu.jit import compiled
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray

_DIGITS, _SIGN = 256, np.uint32(1 << 31)


class Residuals(NamedTuple):
    """A worker's drawn rows."""

    leaves: HostArray
    values: HostArray  # float32
    row_numbers: HostArray
    weights: HostArray  # integers


def leaf_quantiles(rules: Rules, n_leaves: int, own: Residuals, comm: Communicator) -> HostArray:
    def select(ranks: HostArray, last_shift: int) -> tuple[HostArray, HostArray, HostArray]:
        """For each leaf, the residual, the weight before its key, and that key's weight."""
        prefixes, below = np.zeros(n_leaves, np.uint64), np.zeros(n_leaves, np.int64)
        for shift in range(FIRST_SHIFT, last_shift - 1, -8):
            tallies = comm.allreduce(_tally(own.leaves, keys, own.weights, prefixes, shift))
            is_below = tallies.cumsum(axis=1) <= (ranks - below)[:, None]
            digits = is_below.sum(axis=1) % _DIGITS
            prefixes = prefixes * _DIGITS + digits.astype(np.uint64)
            below = below + (tallies * is_below).sum(axis=1)
        found = (prefixes >> ROW_BITS - last_shift).astype(np.uint32)
        found = np.where(found & _SIGN, found ^ _SIGN, ~found) * (totals > 0)
        return found.view(FLOAT32).astype(FLOAT64), below, tallies[np.arange(n_leaves), digits]

    bits = own.values.view(np.uint32)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN).astype(np.uint64) << ROW_BITS
    keys |= own.row_numbers.astype(np.uint64)
    totals = comm.allreduce(np.bincount(own.leaves, own.weights, n_leaves).astype(np.int64))
    ranks = np.array([first_rank(rules, total) for total in totals])
    values, below, weights = select(ranks, rules.last_shift)
    seconds = [second_rank(rules, *leaf) for leaf in zip(totals, below, weights, strict=True)]
    ranks, fractions = map(np.array, zip(*seconds, strict=True))
    if not fractions.any():
        return values
    return np.where(fractions, values + fractions * (select(ranks, ROW_BITS)[0] - values), values)


@compiled
def _tally(
    leaves: HostArray, keys: HostArray, weights: HostArray, prefixes: HostArray, shift: int
) -> HostArray:
    tallies = np.zeros((len(prefixes), _DIGITS), np.int64)
    for row, leaf in enumerate(leaves):
        digits = keys[row] >> np.uint64(shift)
        if digits >> np.uint64(8) == prefixes[leaf]:
            tallies[leaf, digits & np.uint64(_DIGITS - 1)] += weights[row]
    return tallies

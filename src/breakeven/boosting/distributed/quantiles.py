"""Each leaf's quantile of residuals that lie on several workers: `refit_leaves`, with sums shared.

An order statistic is found a byte of its float32 at a time, from tallies that the workers add up.
"""

import numpy as np

from breakeven.cluster.peers import Peers
from breakeven.runtime.arrays import FLOAT32, FLOAT64, HostArray
from breakeven.runtime.jit import compiled

_DIGITS, _SIGN = 256, np.uint32(1 << 31)


def leaf_quantiles(
    quantile: float,
    n_leaves: int,
    leaves: HostArray,
    residuals: HostArray,
    weights: HostArray | None,
    peers: Peers,
) -> HostArray:
    """Without weights it interpolates, and so looks for two neighbours in each leaf."""
    bits = residuals.view(np.uint32)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)
    prefixes = np.zeros((2 if weights is None else 1, n_leaves), np.int64)
    counts = np.ones(len(keys), np.int64) if weights is None else weights
    for shift in (24, 16, 8, 0):
        running = peers.sum(_tally(leaves, keys, counts, prefixes, shift)).cumsum(axis=2)
        if shift == 24:
            totals = running[0, :, -1]
            position = (
                quantile * (totals - 1) if weights is None else np.ceil(quantile * totals) - 1
            )
            firsts = position.clip(0).astype(np.int64)
            ranks = np.minimum(firsts + np.arange(len(prefixes))[:, None], totals - 1)
        is_below = running <= ranks[..., None]
        prefixes = prefixes * _DIGITS + is_below.sum(axis=2)
        ranks = ranks - (running * is_below).max(axis=2)
    found = prefixes.astype(np.uint32)
    found = np.where(found & _SIGN, found ^ _SIGN, ~found) * (totals > 0)
    values, fractions = found.view(FLOAT32).astype(FLOAT64), position - np.floor(position)
    return np.where(fractions, values[0] + fractions * (values[-1] - values[0]), values[0])


@compiled
def _tally(
    leaves: HostArray, keys: HostArray, counts: HostArray, prefixes: HostArray, shift: int
) -> HostArray:
    tallies = np.zeros((len(prefixes), prefixes.shape[1], _DIGITS), np.int64)
    for which in range(len(prefixes)):
        for row, leaf in enumerate(leaves):
            digits = np.int64(keys[row]) >> shift
            if digits // _DIGITS == prefixes[which, leaf]:
                tallies[which, leaf, digits % _DIGITS] += counts[row]
    return tallies

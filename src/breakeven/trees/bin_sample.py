"""The rows from which bins are cut."""

from typing import NamedTuple

import numpy as np

from breakeven.trees.draws import Purpose, key_for, spread_sample
from breakeven.utils.arrays import HostArray

SAMPLE_ROWS = 200_000


class BinSample(NamedTuple):
    rows: HostArray  # ascending, with repeats
    is_used: HostArray | None = None  # by row, whether it could be drawn; None stands for all

    def count_left_out(self, n_rows: int) -> int:
        n_used = n_rows if self.is_used is None else np.count_nonzero(self.is_used)
        return int(n_used - np.count_nonzero(np.diff(self.rows, prepend=-1)))


def draw_bin_sample(
    n_rows: int, weights: HostArray | None, is_used: HostArray | None, seed: int
) -> HostArray:
    """Up to `SAMPLE_ROWS` rows, and as many repeats again at most.

    A row of k times the mean weight stands k times. So a few heavy rows get up to half the bins,
    and the light ones keep the rest.
    """
    key = key_for(seed, Purpose.BIN_SAMPLE)
    if weights is None and is_used is None:
        return spread_sample(n_rows, SAMPLE_ROWS, key)
    rows = np.arange(n_rows) if is_used is None else np.flatnonzero(is_used)
    n_distinct = len(rows)
    if weights is not None:
        shares = weights[rows] / weights[rows].max()  # The weights' own sum might overflow.
        rows = rows.repeat(np.maximum(shares / shares.mean(), 1).astype(np.int64))
    return rows[spread_sample(len(rows), SAMPLE_ROWS * len(rows) // n_distinct, key)]


def is_every_row(rows: HostArray, n_rows: int) -> bool:
    return len(rows) == n_rows and bool(np.diff(rows).all())

"""The sample of rows from which bin thresholds are found."""

from typing import NamedTuple

import numpy as np

from breakeven.data.distributed_array import flatnonzero, map_rows
from breakeven.data.sums import mean
from breakeven.trees.rng import Purpose, key_for, sample_evenly
from breakeven.utils.arrays import HostArray

SAMPLE_ROWS = 200_000


class BinSample(NamedTuple):
    """The sampled rows, and the rows that they were drawn from."""

    rows: HostArray  # ascending, with repeats
    is_used: HostArray | None = None  # whether each row is a training row; None means all are

    def count_unsampled(self, n_rows: int) -> int:
        """Count the training rows that are not in the sample."""
        n_used = n_rows if self.is_used is None else np.count_nonzero(self.is_used)
        n_repeats = np.count_nonzero(self.rows[1:] == self.rows[:-1])
        return int(n_used - len(self.rows) + n_repeats)


def draw_bin_sample(
    n_rows: int,
    weights: HostArray | None,
    is_used: HostArray | None,
    seed: int,
    size: int | None = None,
) -> HostArray:
    """Draw up to `size` rows, or `SAMPLE_ROWS`, plus at most as many repeats, in ascending order.

    A row with k times the mean weight is repeated k times. So a few heavy rows get up to half of
    the bins, and the light rows keep the rest.
    """
    key, size = key_for(seed, Purpose.BIN_SAMPLE), size or SAMPLE_ROWS
    if weights is None and is_used is None:
        return sample_evenly(n_rows, size, key)
    rows = np.arange(n_rows) if is_used is None else flatnonzero(is_used)
    n_distinct = len(rows)
    if weights is not None:
        weights = weights if is_used is None else weights[is_used]
        scaled = weights / weights.max()  # The unscaled sum might overflow.
        rows = map_rows(np.repeat, rows, np.maximum(scaled / mean(scaled), 1).astype(np.int64))
    return rows[sample_evenly(len(rows), size * len(rows) // n_distinct, key)]


def is_every_row(rows: HostArray, n_rows: int) -> bool:
    """Whether a sample has each row exactly once."""
    return len(rows) == n_rows and bool(np.diff(rows).all())

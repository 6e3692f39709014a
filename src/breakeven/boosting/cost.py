"""The work that boosting takes, for the choice of device."""

import math

from breakeven.boosting.layout import N_BINS
from breakeven.planner.work import DataProfile, Work

# As the planner counts: what takes as long to stream from memory.
_BYTES_A_SUMMED_CELL, _BYTES_A_PLACED_ROW, _BYTES_A_BINNED_CELL = 5, 30, 40
_FLOPS_A_SCORE = 40
_STEPS_A_LEVEL = 0.4


def fit(data: DataProfile, n_rounds: int, n_outputs: int, n_leaves: int) -> Work:
    """A level places every row, and sums those of the smaller children: about a third."""
    cells, n_levels = data.n_rows * data.n_columns, math.log2(n_leaves) + 1
    summed = _BYTES_A_SUMMED_CELL * cells * (1 + n_levels / 3)
    tree = Work(
        bytes=summed + _BYTES_A_PLACED_ROW * data.n_rows * n_levels,
        flops64=_FLOPS_A_SCORE * 2 * n_leaves * data.n_columns * N_BINS,
    )
    binning = Work(passes=1, bytes=_BYTES_A_BINNED_CELL * cells, steps=10)
    return binning + n_rounds * (n_outputs * tree + Work(steps=_STEPS_A_LEVEL * n_levels))

"""Sums over rows that have the same bits wherever the rows are held."""

import numpy as np

from breakeven.data.distributed_array import RowValues, fold_rows
from breakeven.utils.arrays import FLOAT64, HostArray

_BLOCK_ROWS = 1 << 16


def total(values: RowValues) -> float:
    """Sum blocks of a fixed length, and then their sums, so that the order is always the same."""
    sums, rest = fold_rows(_sum_blocks, (np.empty(0), np.empty(0)), values)
    return float(np.append(sums, rest.sum()).sum())


def mean(values: RowValues, weights: RowValues | None = None) -> float:
    """The weighted mean of a column, or a scalar itself."""
    if isinstance(values, float):
        return values
    if weights is None:
        return total(values) / len(values)
    return total(values * weights) / total(weights)


def _sum_blocks(
    state: tuple[HostArray, HostArray], values: HostArray
) -> tuple[HostArray, HostArray]:
    """The state has the sums of the blocks so far, and the values of an unfinished one."""
    sums, rest = state
    first, *others = np.split(values, range(_BLOCK_ROWS - len(rest), len(values) + 1, _BLOCK_ROWS))
    *blocks, rest = np.concatenate([rest, first]), *others
    new_sums = [block.astype(FLOAT64, copy=False).sum() for block in blocks]
    return np.append(sums, new_sums), rest.astype(FLOAT64)

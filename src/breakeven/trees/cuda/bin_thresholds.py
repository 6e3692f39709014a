"""The launcher of bin_thresholds.cu."""

import numpy as np

from breakeven.cuda.structs import matrix_argument
from breakeven.data.memory import GpuMemory
from breakeven.trees.structs import SORT_THREADS
from breakeven.utils.arrays import GpuArray, HostArray


def find_thresholds(
    memory: GpuMemory, matrix: GpuArray, rows: HostArray | None, max_bins: HostArray, width: int
) -> tuple[HostArray, ...]:
    """Return the fields of a `BinTable`, for some rows of a float matrix, or for all if None."""
    xp, n_rows, n_columns = memory.xp, len(matrix if rows is None else rows), matrix.shape[1]
    scratch = xp.empty((n_columns, 2, n_rows + 1), matrix.dtype)
    tables, summary = xp.empty((2, n_columns, width)), xp.empty((n_columns, 2), np.int64)
    chosen = 0 if rows is None else memory.to_device(rows.astype(np.int64, copy=False))
    inputs = matrix_argument(matrix), chosen, n_rows, memory.to_device(max_bins)
    outputs = map(matrix_argument, (*tables, summary))
    kernel = memory.gpu.kernel("trees/cuda/bin_thresholds.cu", "find_thresholds", REAL=matrix.dtype)
    kernel((n_columns,), (SORT_THREADS,), (*inputs, scratch, *outputs))
    return *memory.to_host(tables), *memory.to_host(summary).T

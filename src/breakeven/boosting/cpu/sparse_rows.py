"""Sending sparse rows through splits.

The rows and each column's stored values both ascend, so one cursor per split follows the rows.
"""

import numpy as np

from breakeven.boosting.cpu.bitset import in_bitset
from breakeven.boosting.cpu.sparse_index import SparseIndex
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.utils.arrays import HostArray


@compiled_helper
def divide_sparse_rows(rows: HostArray, sparse: SparseIndex, split: np.void, out: HostArray) -> int:
    """Write left rows from the front of `out` and right rows from the back, and count the left."""
    column, left_bins, front = split["column"], split["left_bins"], 0
    cursor = sparse.column_starts[column]
    for done in range(len(rows)):
        cursor, bin_ = _look_up(sparse, column, rows[done], cursor)
        out[np.uint64(front)] = out[np.uint64(len(rows) - 1 - done + front)] = rows[done]
        front += in_bitset(left_bins, bin_)
    return front


@compiled_helper
def update_sparse_rows(
    sparse: SparseIndex, finished: HostArray, rows: HostArray, raw: HostArray, cursors: HostArray
) -> None:
    """Walk each row down a finished tree, and add its leaf's value to `raw`."""
    for index in range(len(finished)):
        cursors[index] = sparse.column_starts[finished[index]["column"]]
    for row in rows:
        index = 0
        while finished[index]["left"]:
            node = finished[index]
            cursors[index], bin_ = _look_up(sparse, node["column"], row, cursors[index])
            index = node["left"] + 1 - in_bitset(node["left_bins"], bin_)
        raw[row] += finished[index]["value"]


@compiled_inline
def _look_up(sparse: SparseIndex, column: int, row: int, cursor: int) -> tuple[int, Integer]:
    """Advance a column's cursor past the row, and return it with the row's bin."""
    stop = sparse.column_starts[np.uint64(column + 1)]
    while cursor < stop and sparse.rows[np.uint64(cursor)] < row:
        cursor += 1
    if cursor < stop and sparse.rows[np.uint64(cursor)] == row:
        return cursor + 1, np.int64(sparse.bins[np.uint64(cursor)])
    return cursor, sparse.zero_bins[np.uint64(column)]

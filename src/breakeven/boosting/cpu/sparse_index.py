"""Sparse input on the CPU: the bin indices of only the stored values, by row and by column.

A sparse histogram has one entry for each bin in use, and one for each column's missing values.
Implicit zeros are never visited: the bin of zero holds the node's sums minus the column's other
bins. Integer sums make that exact, so the trees are the same as for dense input.

Rows go through splits by the copy by column. The rows and each column's stored values both ascend,
so one cursor per split follows the rows.
"""

from typing import Any, NamedTuple

import numpy as np

from breakeven.boosting.cpu.bitset import goes_left
from breakeven.boosting.structs import MISSING_BIN
from breakeven.cpu.jit import Integer, compiled, compiled_helper, compiled_inline
from breakeven.cpu.team import Member, run_team, static_range
from breakeven.utils.arrays import HostArray

MAX_DENSITY = 0.125  # With a larger fraction of the values stored, dense bins are as fast.
# Over a tree's nodes, scanning one histogram entry takes as long as adding this many values.
_VALUES_PER_ENTRY = 40


class SparseBins(NamedTuple):
    """The bin indices of a sparse matrix, as uint16, in place of `BinnedData.binned`."""

    by_row: Any  # CSR
    by_column: Any  # CSC
    zero_bins: HostArray  # [column]: the bin of an implicit zero


class SparseIndex(NamedTuple):
    """`SparseBins` arranged for a team. Each thread has its own columns, so no sums are merged."""

    thread_columns: HostArray  # [thread]: its first column
    thread_starts: HostArray  # [thread, row]: its first position in `entries`
    entries: HostArray  # each stored value's entry in a histogram, row by row
    bin_offsets: HostArray  # [column]: its first entry in a histogram
    zero_bins: HostArray  # [column]
    column_starts: HostArray  # [column]: its first position in `rows` and `bins`
    rows: HostArray
    bins: HostArray
    cursors: HostArray  # [thread, node]: scratch


def build_sparse_index(
    binned: SparseBins, n_bins: HostArray, n_threads: int, max_nodes: int
) -> SparseIndex:
    by_row, by_column = binned.by_row, binned.by_column
    bin_offsets = np.concatenate([[0], np.cumsum(n_bins + 1)])
    work = by_column.indptr + _VALUES_PER_ENTRY * bin_offsets
    sparse = SparseIndex(
        thread_columns=np.searchsorted(work, np.arange(n_threads + 1) * work[-1] // n_threads),
        thread_starts=np.empty((n_threads + 1, by_row.shape[0]), np.int64),
        entries=np.empty(by_row.nnz, np.uint32),
        bin_offsets=bin_offsets,
        zero_bins=binned.zero_bins,
        column_starts=by_column.indptr.astype(np.int64),
        rows=by_column.indices.astype(np.int32, copy=False),
        bins=by_column.data,
        cursors=np.empty((n_threads, max_nodes), np.int64),
    )
    run_team(n_threads, _index_rows, by_row.indptr, by_row.indices, by_row.data, sparse)
    return sparse


@compiled
def _index_rows(
    member: Member, indptr: HostArray, columns: HostArray, bins: HostArray, sparse: SparseIndex
) -> None:
    """Fill `entries` and `thread_starts` from a CSR matrix of bin indices."""
    start, stop = static_range(member, len(indptr) - 1, 1)
    for row in range(start, stop):
        i = np.int64(indptr[row])
        for thread, first_column in enumerate(sparse.thread_columns):
            while i < indptr[row + 1] and columns[i] < first_column:
                first, end = sparse.bin_offsets[columns[i]], sparse.bin_offsets[columns[i] + 1]
                sparse.entries[i] = end - 1 if bins[i] == MISSING_BIN else first + bins[i]
                i += 1
            sparse.thread_starts[thread, row] = i


@compiled_helper
def divide_sparse_rows(rows: HostArray, sparse: SparseIndex, split: np.void, out: HostArray) -> int:
    """Write left rows from the front of `out` and right rows from the back, and count the left."""
    column, left_bins, last_bin, front = split["column"], split["left_bins"], split["bin"], 0
    cursor = sparse.column_starts[column]
    for done in range(len(rows)):
        cursor, bin_ = _look_up(sparse, column, rows[done], cursor)
        out[np.uint64(front)] = out[np.uint64(len(rows) - 1 - done + front)] = rows[done]
        front += goes_left(left_bins, last_bin, bin_)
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
            index = node["left"] + 1 - goes_left(node["left_bins"], node["bin"], bin_)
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

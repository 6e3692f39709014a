"""Multithreaded conversion from CSR to CSC. SciPy's `tocsc` uses one thread."""

from typing import Any

import numpy as np
import scipy.sparse

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, static_range, team_size
from breakeven.utils.arrays import HostArray

MIN_VALUES_PER_THREAD = 1 << 16


def csr_to_csc(matrix: Any, values: HostArray) -> Any:
    """Convert a CSR matrix to CSC by a counting sort, with `values` in place of its `data`.

    Each thread takes a range of rows and counts their values by column. Prefix sums then give it
    a cursor into each column, just after the values of the threads before it.
    """
    n_columns, index_dtype = matrix.shape[1], matrix.indices.dtype
    # Each thread has a counter for every column, so it needs at least that many values to pay.
    n_threads = team_size(len(values), max(MIN_VALUES_PER_THREAD, n_columns))
    counts = np.zeros((n_threads, n_columns), np.int64)
    run_team(n_threads, _count_by_column, matrix.indptr, matrix.indices, counts)
    indptr = np.concatenate([[0], counts.sum(axis=0).cumsum()])
    cursors = indptr[:-1] + counts.cumsum(axis=0) - counts
    data, rows = np.empty_like(values), np.empty(len(values), index_dtype)
    run_team(n_threads, _scatter, matrix.indptr, matrix.indices, values, cursors, data, rows)
    return scipy.sparse.csc_array((data, rows, indptr.astype(index_dtype)), matrix.shape)


@compiled
def _count_by_column(member: Member, indptr: HostArray, indices: HostArray, out: HostArray) -> None:
    first, last = static_range(member, len(indptr) - 1, 1)
    for column in indices[indptr[first] : indptr[last]]:
        out[member.rank, column] += 1


@compiled
def _scatter(
    member: Member,
    indptr: HostArray,
    indices: HostArray,
    values: HostArray,
    cursors: HostArray,
    out_values: HostArray,
    out_rows: HostArray,
) -> None:
    first, last = static_range(member, len(indptr) - 1, 1)
    next_slot = cursors[member.rank]
    for row in range(first, last):
        for i in range(indptr[row], indptr[row + 1]):
            slot = next_slot[indices[i]]
            out_values[slot], out_rows[slot], next_slot[indices[i]] = values[i], row, slot + 1

"""Sparse rows as sparse columns, on all threads. SciPy's `tocsc` waits for memory on one."""

from typing import Any

import numpy as np
import scipy.sparse

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, share, team_size
from breakeven.utils.arrays import HostArray

LEAST_SHARE_VALUES = 1 << 16


def by_column(matrix: Any, values: HostArray) -> Any:
    """A CSC matrix with `values` in the cells that the CSR matrix stores."""
    n_columns, index = matrix.shape[1], matrix.indices.dtype
    # Each member counts every column, so it must have at least as many values to place.
    size = team_size(len(values), max(LEAST_SHARE_VALUES, n_columns))
    counts = np.zeros((size, n_columns), np.int64)
    run_team(size, _count, matrix.indptr, matrix.indices, counts)
    starts = np.concatenate([[0], counts.sum(axis=0).cumsum()])
    cursors = starts[:-1] + counts.cumsum(axis=0) - counts
    turned, rows = np.empty_like(values), np.empty(len(values), index)
    run_team(size, _place, matrix.indptr, matrix.indices, values, cursors, turned, rows)
    return scipy.sparse.csc_array((turned, rows, starts.astype(index)), matrix.shape)


@compiled
def _count(member: Member, starts: HostArray, columns: HostArray, counts: HostArray) -> None:
    first, last = share(member, len(starts) - 1, 1)
    for column in columns[starts[first] : starts[last]]:
        counts[member.rank, column] += 1


@compiled
def _place(
    member: Member,
    starts: HostArray,
    columns: HostArray,
    values: HostArray,
    cursors: HostArray,
    turned: HostArray,
    rows: HostArray,
) -> None:
    first, last = share(member, len(starts) - 1, 1)
    own = cursors[member.rank]
    for row in range(first, last):
        for at in range(starts[row], starts[row + 1]):
            place = own[columns[at]]
            turned[place], rows[place], own[columns[at]] = values[at], row, place + 1

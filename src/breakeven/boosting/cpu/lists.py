"""Sparse input on the CPU: only the stored cells' codes, listed by row and by column.

A histogram then has a cell for each bin in use, and one for each column's missing values. Absent
cells are never visited: their bin holds what a node has beyond the column's other bins. Sums are
integers, so that is exact, and the trees are those of the dense input.
"""

from typing import Any, NamedTuple

import numpy as np

from breakeven.boosting.layout import MISSING_BIN
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, share
from breakeven.utils.arrays import HostArray

MOST_LISTED_SHARE = 0.125  # of the cells. With more stored, dense codes are as fast.
# Beside adding one value, scanning one cell takes about this long over a tree's nodes.
_VALUES_A_CELL = 40


class SparseCodes(NamedTuple):
    """What takes the place of `Data.codes`."""

    by_row: Any  # CSR
    by_column: Any  # CSC
    zero_codes: HostArray


class Lists(NamedTuple):
    """A member keeps to one band of columns, so that no sums need merging."""

    band_columns: HostArray  # [band]: its first column
    band_starts: HostArray  # [band, row]: its first place in `cells`
    cells: HostArray  # for each stored value, row by row: its cell in a histogram
    first_cells: HostArray  # [column]
    zero_codes: HostArray  # [column]
    column_starts: HostArray  # [column]: its first place in `rows` and `codes`
    rows: HostArray
    codes: HostArray
    cursors: HostArray  # [member, node]: room to work in


def make_lists(codes: SparseCodes, n_bins: HostArray, size: int, n_nodes: int) -> Lists:
    """For a team of `size`."""
    by_row, by_column = codes.by_row, codes.by_column
    first_cells = np.concatenate([[0], np.cumsum(n_bins + 1)])
    work = by_column.indptr + _VALUES_A_CELL * first_cells
    lists = Lists(
        band_columns=np.searchsorted(work, np.arange(size + 1) * work[-1] // size),
        band_starts=np.empty((size + 1, by_row.shape[0]), np.int64),
        cells=np.empty(by_row.nnz, np.uint32),
        first_cells=first_cells,
        zero_codes=codes.zero_codes,
        column_starts=by_column.indptr.astype(np.int64),
        rows=by_column.indices.astype(np.int32, copy=False),
        codes=by_column.data,
        cursors=np.empty((size, n_nodes), np.int64),
    )
    run_team(size, _fill, by_row.indptr, by_row.indices, by_row.data, lists)
    return lists


@compiled
def _fill(
    member: Member, starts: HostArray, columns: HostArray, codes: HostArray, lists: Lists
) -> None:
    first, last = share(member, len(starts) - 1, 1)
    for row in range(first, last):
        at = np.int64(starts[row])
        for band, first_column in enumerate(lists.band_columns):
            while at < starts[row + 1] and columns[at] < first_column:
                lowest, beyond = lists.first_cells[columns[at]], lists.first_cells[columns[at] + 1]
                lists.cells[at] = beyond - 1 if codes[at] == MISSING_BIN else lowest + codes[at]
                at += 1
            lists.band_starts[band, row] = at

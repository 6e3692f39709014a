"""A column-major index of sparse input, with which the splitter visits only nonzero cells."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, static_range, team_size
from breakeven.data.transpose import csr_to_csc
from breakeven.forest.structs import ForestData, ForestParams
from breakeven.trees.sparse_binning import bins_of_zero
from breakeven.utils.arrays import HostArray

DENSE = -1  # marks a column that is read from the dense ranks
_MAX_DENSITY = 1 / 8
_MIN_CELLS_PER_THREAD = 1 << 20


class SparseColumns(NamedTuple):
    """The nonzero cells of the sparse columns, in CSC form."""

    zero_ranks: HostArray  # by column: the rank of 0, or DENSE; empty if the index is not used
    starts: HostArray
    rows: HostArray
    ranks: HostArray


def index_sparse_columns(params: ForestParams, data: ForestData, is_sparse: bool) -> SparseColumns:
    """Build the index in two passes: count each column's nonzero cells, and then list them."""
    n_columns = params.n_columns if is_sparse and params.n_outputs == 1 else 0
    n_columns *= not params.takes_medians
    zero_ranks, starts = bins_of_zero(data.edges[:n_columns]), np.zeros(n_columns + 1, np.int64)
    sparse = SparseColumns(zero_ranks, starts, np.empty(0, np.int32), np.empty(0, np.uint16))
    if not n_columns:
        return sparse
    if params.is_sparse:
        return _transpose_stored(params, data)
    counts, size = np.zeros(n_columns, np.int64), team_size(data.ranks.size, _MIN_CELLS_PER_THREAD)
    run_team(size, _scan, data.ranks, sparse, counts)
    is_dense = (counts > _MAX_DENSITY * params.n_rows) | data.is_categorical
    zero_ranks[is_dense], counts[is_dense] = DENSE, 0
    starts[1:] = np.cumsum(counts)
    sparse = sparse._replace(rows=np.empty(starts[-1], "i4"), ranks=np.empty(starts[-1], "u2"))
    run_team(size, _scan, data.ranks, sparse, starts[:-1].copy())
    return sparse


def _transpose_stored(params: ForestParams, data: ForestData) -> SparseColumns:
    """Build the index from the CSR matrix of ranks. A stored zero is listed, which does no harm."""
    ranks, shape = data.ranks.ravel(), (params.n_rows, params.n_columns)
    by_row = scipy.sparse.csr_array((ranks, data.stored_columns, data.row_starts), shape)
    csc = csr_to_csc(by_row, ranks)
    return SparseColumns(
        data.zero_ranks, csc.indptr.astype("i8"), csc.indices.astype("i4"), csc.data
    )


@compiled
def _scan(member: Member, ranks: HostArray, sparse: SparseColumns, ends: HostArray) -> None:
    """Advance `ends` past each column's nonzero cells, and list them if `sparse` is allocated."""
    n_stripes, n_rows, width = ranks.shape
    start, stop = static_range(member, n_stripes, 1)
    for stripe in range(start, stop):
        zero_ranks, cursors = sparse.zero_ranks[stripe * width :][:width], ends[stripe * width :]
        for row in range(n_rows):
            for j in range(len(zero_ranks)):
                rank = ranks[stripe, row, j]
                if rank != zero_ranks[j] and zero_ranks[j] != DENSE:
                    if len(sparse.rows):
                        sparse.rows[cursors[j]], sparse.ranks[cursors[j]] = row, rank
                    cursors[j] += 1

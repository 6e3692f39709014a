"""Drawing a node's candidate columns, and gathering their ranks for the node's samples."""

import numpy as np

from breakeven.cpu.intrinsics import pointer
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.simd import where
from breakeven.forest import structs
from breakeven.forest.cpu.scratch import ForestSplitter, Scratch
from breakeven.forest.cpu.sparse import DENSE, SparseColumns
from breakeven.forest.structs import SMALL_NODE, ForestData, ForestParams
from breakeven.trees.rng import mix, uniform
from breakeven.utils.arrays import HostArray

_SAMPLES_PER_TILE = 64
# Visiting this many cells of the index costs as much as reading one dense rank, or one sparse one.
_CELLS_PER_READ = 4, 16


@compiled_inline
def draw_column(draw: int, key: int, n_columns: int) -> int:
    """The column at position `draw` of a random permutation, which needs no memory.

    Each shuffle is a bijection on `n_bits` bits. They are repeated until the result is a valid
    column (cycle walking), and a random rotation then makes every column equally likely.
    """
    n_bits = 1
    while 1 << n_bits <= n_columns:
        n_bits += 1
    column = draw
    while True:
        for shuffle in range(structs.N_SHUFFLES):
            bits = mix(key, structs.SHUFFLE_KEY + shuffle)
            column = (column * (bits >> 32 | 1) + bits) & (1 << n_bits) - 1
            column ^= column >> (n_bits + 1 >> 1)
        if column < n_columns:
            column += int(uniform(key, structs.ROTATION_DRAW) * n_columns)
            return column - n_columns * (column >= n_columns)


@compiled_inline
def column_offset(params: ForestParams, column: int) -> int:
    """The index of the column's first row in the flattened `ForestData.ranks`."""
    bits = params.stripe_bits
    return ((column >> bits) * params.n_rows << bits) + (column & (1 << bits) - 1)


@compiled_inline
def init_sparse_node(samples: HostArray, n_channels: int, scratch: Scratch) -> None:
    """Fill `scratch.positions` and `scratch.totals`, which all the node's sparse columns use."""
    scratch.totals[:n_channels], scratch.totals[-1] = 0, 0
    for i in range(len(samples)):
        scratch.positions[samples[i]["row"]] = i
        scratch.totals[scratch.channels[i]] += scratch.amounts[i]
        scratch.totals[-1] += scratch.weights[i]


@compiled_inline
def load_ranks(splitter: ForestSplitter, n_columns: int, samples: HostArray) -> int:
    """Fill `scratch.ranks` for the first `n_columns` of `scratch.columns`.

    Return DENSE if there is a rank for every sample, or else the number of nonzero samples.
    """
    if len(splitter.sparse.zero_ranks):
        max_cells = len(samples) * _CELLS_PER_READ[splitter.params.is_sparse]
        n_nonzero = _gather_nonzero(splitter.sparse, max_cells, samples, splitter.scratch)
        if n_nonzero == 0 or (0 < n_nonzero < len(samples) and len(samples) > SMALL_NODE):
            return n_nonzero
    if splitter.params.is_sparse:
        for slot in range(n_columns):
            column, out = splitter.scratch.columns[slot], splitter.scratch.ranks[slot]
            search_rows(splitter.data, column, samples, out)
    else:
        _gather(splitter.params, splitter.data, n_columns, samples, splitter.scratch)
    return DENSE


@compiled_helper
def _gather(
    params: ForestParams, data: ForestData, n_columns: int, samples: HostArray, scratch: Scratch
) -> None:
    """Gather in tiles of samples, so that a row's cache line is fetched once for all columns."""
    ranks, bits = pointer(data.ranks.ctypes.data, data.ranks[0, 0, 0]), params.stripe_bits
    for start in range(0, len(samples), _SAMPLES_PER_TILE):
        tile = samples[start : start + _SAMPLES_PER_TILE]
        for slot in range(n_columns):
            offset, out = column_offset(params, scratch.columns[slot]), scratch.ranks[slot, start:]
            for i in range(len(tile)):
                out[i] = ranks[offset + (np.int64(tile[i]["row"]) << bits)]


@compiled_helper
def search_rows(data: ForestData, column: int, samples: HostArray, out: HostArray) -> None:
    """Gather one column from the CSR matrix of ranks, by a binary search in each row."""
    for i in range(len(samples)):
        row = np.uint64(samples[i]["row"])
        entry = data.row_starts[row]
        count = data.row_starts[row + np.uint64(1)] - entry
        while count > 1:
            half = count >> 1
            entry += where(data.stored_columns[np.uint64(entry + half)] <= column, half, 0)
            count -= half
        is_stored = count and data.stored_columns[entry] == column
        out[i] = data.ranks[0, entry, 0] if is_stored else data.zero_ranks[column]


@compiled_inline
def _gather_nonzero(
    sparse: SparseColumns, max_cells: int, samples: HostArray, scratch: Scratch
) -> int:
    """List the node's nonzero samples in one column, and their ranks, then the rank of zero.

    Return the number of nonzero samples, or DENSE if the column has over `max_cells` in all.
    """
    column, ranks = scratch.columns[0], scratch.ranks[0]
    start, stop, count = sparse.starts[column], sparse.starts[column + 1], 0
    if sparse.zero_ranks[column] == DENSE or stop - start > max_cells:
        return DENSE
    for i in range(start, stop):
        position = scratch.positions[sparse.rows[i]]
        # The positions of rows outside the node are stale, so each one must be checked.
        if position < len(samples) and samples[position]["row"] == sparse.rows[i]:
            scratch.nonzero[count], ranks[count], count = position, sparse.ranks[i], count + 1
    ranks[count] = sparse.zero_ranks[column]
    return count

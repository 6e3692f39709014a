"""Bins for the values that the sample missed, in columns with few distinct values.

A flag that is set in a few rows of millions looks constant in the sample. So one more pass reads
such columns, on the device that holds them, and each unseen value gets a bin of its own.

Unseen values are passed around as pairs: a float64 array whose two rows are columns and values.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from breakeven.cpu.team import run_team, team_size
from breakeven.cuda.structs import matrix_argument
from breakeven.data.arrow import ArrowSource
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.data.prepared import PreparedSource
from breakeven.data.source import Source
from breakeven.trees.bin_thresholds import MIN_CELLS_PER_THREAD, BinTable, bin_sorted_columns
from breakeven.trees.cpu.rare_values import mark_unseen
from breakeven.trees.cpu.tiles import StridedMatrix
from breakeven.trees.sparse_binning import bin_stored_values, bins_of_zero
from breakeven.utils.arrays import FLOAT64, Array, HostArray, ceil_div, slices

# With fewer distinct values in the sample, at most about 2% of the rows hold unseen ones.
MAX_DISCRETE_VALUES = 4096
_MAX_MARKED_CELLS, _BLOCK_THREADS = 1 << 25, 256


def find_unseen_values(
    source: Source, memory: Memory, table: BinTable, columns: HostArray, is_used: HostArray | None
) -> HostArray:
    """Return the pairs for the values of these columns, in the used rows, that have no bin."""
    is_used = np.broadcast_to(True, source.n_rows) if is_used is None else is_used
    if source.is_sparse:
        parts = _scan_sparse(source, table, columns, is_used)
    else:
        memory = HostMemory() if source.gpu_index is None else memory
        parts = _scan_dense(source, memory, table, columns, is_used)
    return np.hstack([np.empty((2, 0)), *map(_unique_pairs, parts if source.n_rows else ())])


def add_bins(table: BinTable, unseen: HostArray, max_bins: HostArray) -> BinTable:
    """Give each unseen value a bin, or evenly spaced ones if bins run out. `table` is reused."""
    columns, values = _unique_pairs(unseen)
    columns, starts, counts = np.unique(columns.astype(np.int64), True, return_counts=True)
    n_distinct = table.n_distinct.copy()
    n_distinct[columns] += counts
    n_bins = int(np.minimum(n_distinct, max_bins)[columns].max(initial=1))
    if (extra := (1 << (n_bins - 1).bit_length()) - table.thresholds.shape[1]) > 0:
        wider = [np.pad(array, [(0, 0), (0, extra)], constant_values=np.inf) for array in table[:2]]
        table = table._replace(thresholds=wider[0], max_values=wider[1])
    for column, (start, stop) in zip(columns, pairwise([*starts, len(values)]), strict=True):
        seen = table.max_values[column, : table.n_distinct[column]]
        n_added = min(stop - start, max_bins[column] - len(seen))
        merged = np.union1d(seen, values[np.linspace(start, stop - 1, n_added, dtype=int)])
        bin_sorted_columns(
            merged[None], np.array([max(len(merged), 2)]), table.select(np.s_[column:])
        )
    return table._replace(n_distinct=n_distinct)


def _unique_pairs(pairs: HostArray) -> HostArray:
    """Return the distinct pairs, sorted by column and then by value."""
    pairs = pairs[:, np.lexsort(pairs[::-1])]
    is_first = np.ones(pairs.shape[1], bool)
    is_first[1:] = (pairs[:, 1:] != pairs[:, :-1]).any(axis=0)
    return pairs[:, is_first]


def _scan_sparse(
    source: Source, table: BinTable, columns: HostArray, is_used: HostArray
) -> Iterator[HostArray]:
    """Yield the unseen pairs among a sparse source's stored values, and among its absent zeros."""
    is_scanned = np.isin(np.arange(source.n_columns), columns)

    def unseen_pairs(columns: HostArray, bins: HostArray, values: HostArray) -> HostArray:
        is_seen = (table.max_values[columns, bins] == values) & (table.n_distinct[columns] > 0)
        is_unseen = is_scanned[columns] & ~is_seen & ~np.isnan(values)
        return np.array([columns[is_unseen], values[is_unseen]], FLOAT64)

    for block in source.blocks():
        matrix = block.values if is_used[block.rows].all() else block.values[is_used[block.rows]]
        bins = bin_stored_values(matrix, table.thresholds, np.dtype(np.uint16))
        bins = bins.clip(max=table.thresholds.shape[1] - 1)  # The bin of NaN lies past the table.
        yield unseen_pairs(matrix.indices, bins, matrix.data)
        n_stored = np.bincount(matrix.indices, minlength=source.n_columns)
        with_zeros = np.flatnonzero(n_stored < matrix.shape[0])
        zero_bins = bins_of_zero(table.thresholds)[with_zeros]
        yield unseen_pairs(with_zeros, zero_bins, np.zeros(len(with_zeros)))


def _scan_dense(
    source: Source, memory: Memory, table: BinTable, columns: HostArray, is_used: HostArray
) -> Iterator[HostArray]:
    """Yield the unseen pairs of a dense source.

    A first search marks whole rows, because a mark for each cell would cost more than the search.
    Only the marked rows are then searched cell by cell.
    """
    positions, n_seen = columns, table.n_distinct[columns]  # where the columns are in a block
    if isinstance(source, ArrowSource):  # Selecting from a matrix would copy it.
        source, positions = source.select(columns.tolist()), np.arange(len(columns))
    width = 1 << int(n_seen.max() - 1).bit_length()
    seen = np.ascontiguousarray(table.max_values[columns, :width])
    tables = [memory.to_device(array) for array in (positions, seen, n_seen)]
    for block in PreparedSource.streamed(source, memory).blocks():
        for part in slices(len(block.values), _MAX_MARKED_CELLS // len(columns)):
            rows = np.flatnonzero(_mark(block.values[part], 1, memory, *tables)) + part.start
            if len(rows := rows[is_used[block.first_row + rows]]):
                values = block.values[memory.to_device(rows)]
                rows, marked = _mark(values, len(columns), memory, *tables).nonzero()
                unseen = memory.to_host(values)[rows, positions[marked]]
                yield np.array([columns[marked], unseen], FLOAT64)


def _mark(
    values: Array, marks_per_row: int, memory: Memory, columns: Array, seen: Array, n_seen: Array
) -> HostArray:
    """Run `mark_unseen` on the CPU or the GPU. A row has one mark, or one for each column."""
    marks, n_cells = memory.xp.zeros((len(values), marks_per_row), bool), len(values) * len(columns)
    if isinstance(memory, GpuMemory):
        kernel = memory.gpu.kernel("trees/cuda/rare_values.cu", "mark_unseen", VALUE=values.dtype)
        inputs = matrix_argument(values), columns, matrix_argument(seen), n_seen
        grid = (ceil_div(n_cells, _BLOCK_THREADS),)
        kernel(grid, (_BLOCK_THREADS,), (*inputs, marks, marks_per_row))
    else:
        matrix, n_threads = StridedMatrix.of(values), team_size(n_cells, MIN_CELLS_PER_THREAD)
        run_team(n_threads, mark_unseen, matrix, values.dtype.type(0), columns, seen, n_seen, marks)
    return memory.to_host(marks)

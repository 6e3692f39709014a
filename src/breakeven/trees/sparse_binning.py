"""Binning a sparse matrix from its stored values alone. The bins equal those of its dense form."""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, static_range, team_size
from breakeven.data.transpose import MIN_VALUES_PER_THREAD, csr_to_csc
from breakeven.trees.bin_sample import is_every_row
from breakeven.trees.bin_thresholds import BinTable, count_sorted, place_thresholds
from breakeven.utils.arrays import DType, HostArray

# A column with up to this many distinct values is counted without a call to NumPy's sort.
_MAX_INSERTION_VALUES = 48


class _ValueCounts(NamedTuple):
    """A sample's values, column after column. Counting puts each column's distinct ones first."""

    values: HostArray
    counts: HostArray
    starts: HostArray
    n_distinct: HostArray


def find_sparse_bin_table(
    matrix: Any, rows: HostArray, dtype: DType, max_bins: HostArray
) -> BinTable:
    """Find a CSR matrix's bins. The table is only as wide as the most varied column needs."""
    sample = matrix if is_every_row(rows, matrix.shape[0]) else matrix[rows]
    sample = csr_to_csc(sample, sample.data.astype(dtype, copy=False))
    n_columns, n_absent = matrix.shape[1], len(rows) - np.diff(sample.indptr).astype(np.int64)
    nan_columns = sample.indptr.searchsorted(np.flatnonzero(np.isnan(sample.data)), "right") - 1
    has_missing = np.bincount(nan_columns, minlength=n_columns) > 0

    # Each column gets one more value: a 0 for all its absent cells, or a NaN, which is ignored.
    values = np.insert(sample.data, sample.indptr[:-1], np.where(n_absent, 0, np.nan))
    starts, n_distinct = sample.indptr + np.arange(n_columns + 1), np.empty(n_columns, np.int64)
    counted = _ValueCounts(values, np.empty(len(values), np.int64), starts, n_distinct)
    n_threads = team_size(len(values), MIN_VALUES_PER_THREAD)
    run_team(n_threads, _count_values, counted)

    width = 1 << (int(np.clip(n_distinct.max(), 2, max_bins.max())) - 1).bit_length()
    thresholds, max_values = np.full((2, n_columns, width), np.inf)
    table = BinTable(thresholds, max_values, n_distinct, has_missing)
    run_team(n_threads, _bin_columns, counted, n_absent, np.minimum(max_bins, width), table)
    return table


def _count_values(member: Member, counted: _ValueCounts) -> None:
    values, _, starts, n_distinct = counted
    columns = np.arange(member.rank, len(n_distinct), member.size)
    _count_by_insertion(columns, counted)
    varied = columns[n_distinct[columns] > _MAX_INSERTION_VALUES]
    for start, stop in zip(starts[varied].tolist(), starts[varied + 1].tolist(), strict=True):
        values[start:stop].sort()
    _count_sorted_columns(varied, counted)


@compiled
def _count_by_insertion(columns: HostArray, counted: _ValueCounts) -> None:
    """Count by insertion into a sorted list. A column that overflows it keeps its values."""
    distinct = np.empty(_MAX_INSERTION_VALUES + 1, counted.values.dtype)
    for column in columns:
        start, stop, size = counted.starts[column], counted.starts[column + 1], 0
        values, counts = counted.values[start:stop], counted.counts[start:stop]
        for value in values:
            i = 0
            while i < size and distinct[i] < value:
                i += 1
            if i < size and distinct[i] == value:
                counts[i] += 1
            elif not np.isnan(value):
                for j in range(size, i, -1):
                    distinct[j], counts[j] = distinct[j - 1], counts[j - 1]
                distinct[i], counts[i], size = value + 0.0, 1, size + 1  # Adding turns -0 into 0.
                if size > _MAX_INSERTION_VALUES:
                    break
        counted.n_distinct[column] = size
        for i in range(size if size <= _MAX_INSERTION_VALUES else 0):
            values[i] = distinct[i]


@compiled
def _count_sorted_columns(columns: HostArray, counted: _ValueCounts) -> None:
    values, counts, starts, n_distinct = counted
    for column in columns:
        start, stop = starts[column], starts[column + 1]
        n_distinct[column] = count_sorted(values[start:stop], counts[start:stop])


@compiled
def _bin_columns(
    member: Member, counted: _ValueCounts, n_absent: HostArray, n_bins: HostArray, out: BinTable
) -> None:
    values, counts, starts, n_distinct = counted
    for column in range(member.rank, len(n_distinct), member.size):
        start, stop = starts[column], starts[column] + n_distinct[column]
        # The one inserted 0 stands for all absent cells.
        for i in range(start, stop if n_absent[column] else start):
            counts[i] += (values[i] == 0) * (n_absent[column] - 1)
        thresholds = out.thresholds[column, : n_bins[column] - 1]
        place_thresholds(values[start:stop], counts[start:stop], thresholds, out.max_values[column])


def bins_of_zero(thresholds: HostArray) -> HostArray:
    """Return the bin index of the value 0 in each column."""
    return (thresholds < 0).sum(axis=1, dtype=np.int64)


def bin_stored_values(matrix: Any, thresholds: HostArray, dtype: DType) -> HostArray:
    """Return the bin index of each stored value of a CSR matrix."""
    bins, values = np.empty(matrix.nnz, dtype), matrix.data.astype(np.float64, copy=False)
    n_threads = team_size(len(bins), MIN_VALUES_PER_THREAD)
    run_team(n_threads, _search_stored_values, values, matrix.indices, thresholds, bins)
    return bins


@compiled
def _search_stored_values(
    member: Member, values: HostArray, columns: HostArray, thresholds: HostArray, bins: HostArray
) -> None:
    start, stop = static_range(member, len(bins), 64)
    for i in range(start, stop):
        searched, index, step = thresholds[np.uint32(columns[i])], 0, thresholds.shape[1] // 2
        while step:
            index += step * (searched[np.uint64(index + step - 1)] < values[i])
            step //= 2
        bins[i] = np.iinfo(bins.dtype).max if np.isnan(values[i]) else index


def bin_sparse_block(matrix: Any, thresholds: HostArray, binned: HostArray, first_row: int) -> None:
    """Write a CSR block into a dense binned matrix, as a `Binner` would write its dense form."""
    n_stripes, _, width = binned.shape
    zero_bins = np.zeros((n_stripes, width), binned.dtype)
    zero_bins.flat[: len(thresholds)] = bins_of_zero(thresholds)
    csr = matrix.indptr, matrix.indices, bin_stored_values(matrix, thresholds, binned.dtype)
    n_threads = team_size(matrix.shape[0] * zero_bins.size, MIN_VALUES_PER_THREAD << 4)
    run_team(n_threads, _scatter_bins, csr, zero_bins, binned, first_row)


@compiled
def _scatter_bins(
    member: Member, csr: Any, zero_bins: HostArray, binned: HostArray, first_row: int
) -> None:
    """Fill this thread's rows with the bins of 0, and then write the stored values' bins."""
    (indptr, columns, bins), (n_stripes, width) = csr, zero_bins.shape
    start, stop = static_range(member, len(indptr) - 1, 1)
    for stripe in range(n_stripes):
        for row in range(first_row + start, first_row + stop):
            for column in range(width):
                binned[stripe, row, column] = zero_bins[stripe, column]
    for row in range(start, stop):
        for i in range(indptr[row], indptr[row + 1]):
            binned[columns[i] // width, first_row + row, columns[i] % width] = bins[i]

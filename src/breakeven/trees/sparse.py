"""Bins and codes from a sparse matrix's stored values alone. They are those of its dense form."""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, share, team_size
from breakeven.data.transpose import LEAST_SHARE_VALUES, by_column
from breakeven.trees.bin_sample import is_every_row
from breakeven.trees.edges import Cuts, collapse_ties, share_bins
from breakeven.utils.arrays import HostArray

_MOST_TALLIED = 48  # distinct values in a column that needs no call to NumPy's sort


def find_sparse_cuts(matrix: Any, rows: HostArray, real: np.dtype[Any], most_bins: int) -> Cuts:
    """The tables are only as wide as the most varied column needs."""
    sample = matrix if is_every_row(rows, matrix.shape[0]) else matrix[rows]
    sample = by_column(sample, sample.data.astype(real, copy=False))
    n_absent = len(rows) - np.diff(sample.indptr).astype(np.int64)
    has_missing = np.zeros(len(n_absent), bool)
    has_missing[sample.indptr.searchsorted(np.flatnonzero(np.isnan(sample.data)), "right") - 1] = (
        True
    )
    # One more value in each column stands for its absent cells. NaN is not counted.
    stand_ins = np.where(n_absent, 0, np.nan)
    values = np.insert(sample.data, sample.indptr[:-1], stand_ins)
    starts = sample.indptr + np.arange(len(n_absent) + 1)
    counts, n_distinct = np.empty(len(values), np.int64), np.empty_like(n_absent)
    size = team_size(len(values), LEAST_SHARE_VALUES)
    run_team(size, _count_values, values, starts, counts, n_distinct)

    width = 1 << (int(np.clip(n_distinct.max(), 2, most_bins)) - 1).bit_length()
    edges, tops = np.full((2, len(n_absent), width), np.inf)
    run_team(size, _cut, values, counts, starts, n_distinct, n_absent, most_bins, edges, tops)
    return Cuts(edges, tops, n_distinct, has_missing)


def codes_of_zero(edges: HostArray) -> HostArray:
    return (edges < 0).sum(axis=1, dtype=np.int64)


def stored_codes(matrix: Any, edges: HostArray, dtype: np.dtype[Any]) -> HostArray:
    """For each stored value of a CSR matrix."""
    codes, values = np.empty(matrix.nnz, dtype), matrix.data.astype(np.float64, copy=False)
    size = team_size(len(codes), LEAST_SHARE_VALUES)
    run_team(size, _encode, values, matrix.indices, edges, np.iinfo(dtype).max, codes)
    return codes


def write_dense_codes(matrix: Any, edges: HostArray, codes: HostArray, first_row: int) -> None:
    """As `Encoder.encode` would for the dense block."""
    n_stripes, _, width = codes.shape
    zeros = np.zeros((n_stripes, width), codes.dtype)
    zeros.flat[: len(edges)] = codes_of_zero(edges)
    stored = matrix.indptr, matrix.indices, stored_codes(matrix, edges, codes.dtype)
    size = team_size(matrix.shape[0] * zeros.size, LEAST_SHARE_VALUES << 4)
    run_team(size, _spread, *stored, zeros, codes, first_row)


def _count_values(
    member: Member, values: HostArray, starts: HostArray, counts: HostArray, n_distinct: HostArray
) -> None:
    """Leaves each column's distinct values at its front, ascending."""
    own = np.arange(member.rank, len(n_distinct), member.size)
    _tally_few(own, values, starts, counts, n_distinct)
    varied = own[n_distinct[own] > _MOST_TALLIED]
    for start, stop in zip(starts[varied].tolist(), starts[varied + 1].tolist(), strict=True):
        values[start:stop].sort()
    _collapse(varied, values, starts, counts, n_distinct)


@compiled
def _tally_few(
    columns: HostArray, values: HostArray, starts: HostArray, counts: HostArray, n_found: HostArray
) -> None:
    """Gives up on a column once it has over `_MOST_TALLIED` values, and leaves it as it was."""
    found = np.empty(_MOST_TALLIED + 1, values.dtype)
    for column in columns:
        own, tally, size = values[starts[column] : starts[column + 1]], counts[starts[column] :], 0
        for value in own:
            at = 0
            while at < size and found[at] < value:
                at += 1
            if at < size and found[at] == value:
                tally[at] += 1
            elif not np.isnan(value):
                for later in range(size, at, -1):
                    found[later], tally[later] = found[later - 1], tally[later - 1]
                found[at], tally[at], size = value + 0.0, 1, size + 1  # Adding turns -0 into 0.
                if size > _MOST_TALLIED:
                    break
        n_found[column] = size
        for at in range(size if size <= _MOST_TALLIED else 0):
            own[at] = found[at]


@compiled
def _collapse(
    columns: HostArray, values: HostArray, starts: HostArray, counts: HostArray, n_found: HostArray
) -> None:
    for column in columns:
        own = values[starts[column] : starts[column + 1]]
        n_found[column] = collapse_ties(own, counts[starts[column] :])


@compiled
def _cut(
    member: Member,
    values: HostArray,
    counts: HostArray,
    starts: HostArray,
    n_distinct: HostArray,
    n_absent: HostArray,
    most_bins: int,
    edges: HostArray,
    tops: HostArray,
) -> None:
    for column in range(member.rank, len(edges), member.size):
        start, stop = starts[column], starts[column] + n_distinct[column]
        for at in range(start, stop if n_absent[column] else start):
            counts[at] += (values[at] == 0) * (n_absent[column] - 1)
        own_edges = edges[column, : min(most_bins, edges.shape[1]) - 1]
        share_bins(values[start:stop], counts[start:stop], own_edges, tops[column])


@compiled
def _encode(
    member: Member,
    values: HostArray,
    columns: HostArray,
    edges: HostArray,
    missing: int,
    codes: HostArray,
) -> None:
    start, stop = share(member, len(codes), 64)
    for at in range(start, stop):
        own, code, step = edges[np.uint32(columns[at])], 0, edges.shape[1] // 2
        while step:
            code += step * (own[np.uint64(code + step - 1)] < values[at])
            step //= 2
        codes[at] = missing if np.isnan(values[at]) else code


@compiled
def _spread(
    member: Member,
    starts: HostArray,
    columns: HostArray,
    stored: HostArray,
    zeros: HostArray,
    codes: HostArray,
    first_row: int,
) -> None:
    n_stripes, width = zeros.shape
    first, last = share(member, len(starts) - 1, 1)
    for stripe in range(n_stripes):
        for row in range(first_row + first, first_row + last):
            for place in range(width):
                codes[stripe, row, place] = zeros[stripe, place]
    for row in range(first, last):
        for at in range(starts[row], starts[row + 1]):
            codes[columns[at] // width, first_row + row, columns[at] % width] = stored[at]

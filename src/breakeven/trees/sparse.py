"""Bins and codes from a sparse matrix's stored values alone. They are those of its dense form."""

from typing import Any

import numpy as np

from breakeven.runtime.arrays import HostArray
from breakeven.runtime.jit import compiled
from breakeven.runtime.team import Member, run_team, share, team_size
from breakeven.trees.edges import Cuts, collapse_ties, share_bins

_LEAST_SHARE_VALUES = 1 << 16
_MOST_INSERTED = 48  # values in a column that is sorted without a call to NumPy


def find_sparse_cuts(matrix: Any, rows: HostArray, real: np.dtype[Any], most_bins: int) -> Cuts:
    """The tables are only as wide as the most varied column needs."""
    sample = (matrix if len(rows) == matrix.shape[0] else matrix[rows]).tocsc()
    n_absent = len(rows) - np.diff(sample.indptr).astype(np.int64)
    # One more value in each column stands for its absent cells. NaN is not counted.
    stand_ins = np.where(n_absent, 0, np.nan)
    values = np.insert(sample.data.astype(real, copy=False), sample.indptr[:-1], stand_ins)
    starts = sample.indptr + np.arange(len(n_absent) + 1)
    counts, n_distinct = np.empty(len(values), np.int64), np.empty_like(n_absent)
    size = team_size(len(values), _LEAST_SHARE_VALUES)
    run_team(size, _sort_long_columns, values, starts)
    run_team(size, _count_values, values, starts, n_absent, counts, n_distinct)

    width = 1 << (int(np.clip(n_distinct.max(), 2, most_bins)) - 1).bit_length()
    edges, tops = np.full((2, len(n_absent), width), np.inf)
    run_team(size, _cut, values, counts, starts, n_distinct, most_bins, edges, tops)
    return Cuts(edges, tops, (n_distinct <= most_bins) & (len(rows) == matrix.shape[0]))


def codes_of_zero(edges: HostArray) -> HostArray:
    return (edges < 0).sum(axis=1, dtype=np.int64)


def stored_codes(matrix: Any, edges: HostArray, dtype: np.dtype[Any]) -> HostArray:
    """For each stored value of a CSR matrix."""
    codes, values = np.empty(matrix.nnz, dtype), matrix.data.astype(np.float64, copy=False)
    size = team_size(len(codes), _LEAST_SHARE_VALUES)
    run_team(size, _encode, values, matrix.indices, edges, np.iinfo(dtype).max, codes)
    return codes


def write_dense_codes(matrix: Any, edges: HostArray, codes: HostArray, first_row: int) -> None:
    """As `Encoder.encode` would for the dense block."""
    n_stripes, _, width = codes.shape
    zeros = np.zeros((n_stripes, width), codes.dtype)
    zeros.flat[: len(edges)] = codes_of_zero(edges)
    stored = matrix.indptr, matrix.indices, stored_codes(matrix, edges, codes.dtype)
    size = team_size(matrix.shape[0] * zeros.size, _LEAST_SHARE_VALUES << 4)
    run_team(size, _spread, *stored, zeros, codes, first_row)


def _sort_long_columns(member: Member, values: HostArray, starts: HostArray) -> None:
    long = np.flatnonzero(np.diff(starts) > _MOST_INSERTED)[member.rank :: member.size]
    for start, stop in zip(starts[long].tolist(), starts[long + 1].tolist(), strict=True):
        values[start:stop].sort()


@compiled
def _count_values(
    member: Member,
    values: HostArray,
    starts: HostArray,
    n_absent: HostArray,
    counts: HostArray,
    n_distinct: HostArray,
) -> None:
    for column in range(member.rank, len(n_absent), member.size):
        own, own_counts = values[starts[column] : starts[column + 1]], counts[starts[column] :]
        for done in range(1, len(own) if len(own) <= _MOST_INSERTED else 0):
            at, value = done, own[done]
            while at and value == value and not own[at - 1] <= value:
                own[at], at = own[at - 1], at - 1
            own[at] = value
        n_distinct[column] = collapse_ties(own, own_counts)
        for at in range(n_distinct[column] if n_absent[column] else 0):
            own_counts[at] += (own[at] == 0) * (n_absent[column] - 1)


@compiled
def _cut(
    member: Member,
    values: HostArray,
    counts: HostArray,
    starts: HostArray,
    n_distinct: HostArray,
    most_bins: int,
    edges: HostArray,
    tops: HostArray,
) -> None:
    for column in range(member.rank, len(edges), member.size):
        start, stop = starts[column], starts[column] + n_distinct[column]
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

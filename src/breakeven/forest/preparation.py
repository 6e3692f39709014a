"""A problem's rows on the device, each value as its 16-bit rank in its column."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from breakeven.data.memory import Memory
from breakeven.data.source import Source, exact_float
from breakeven.execution.fold_cache import cached_for_fold
from breakeven.execution.local import Context
from breakeven.execution.worker import local_row_numbers, row_numbers
from breakeven.forest.layout import MISSING, N_BINS, Data
from breakeven.forest.problem import Problem
from breakeven.trees.bin_sample import BinSample
from breakeven.trees.binning import Bins, Encoder, empty_codes
from breakeven.trees.blocks import finite_blocks
from breakeven.trees.categories import Categories
from breakeven.trees.sparse import write_dense_codes
from breakeven.trees.survey import survey
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, HostArray, aligned_empty, slices
from breakeven.utils.progress import progress
from breakeven.utils.units import format_bytes

# Over all columns. Where there are thousands, no path cuts one of them finely.
_MOST_EDGES = 1 << 23
_SPARSE_BLOCK_CELLS = 1 << 28
_MOST_SET_MEMBERS = N_BINS - 1
_MAX_MERGED_SHARE, _ROUNDING_NOISE, _COMPARED_VALUES = 0.25, 1e-12, 1 << 16


class ColumnFacts(NamedTuple):
    """What binning has learnt that a fitted forest keeps."""

    categories: Categories
    merged_in_float32: list[int]  # the columns whose values that rounding would confuse


def prepare(
    context: Context,
    problem: Problem,
    materialized: Categories | None,
    runs: HostArray | None = None,
) -> tuple[Data, ColumnFacts]:
    """On a cluster, the run's source has only those runs of rows, and the result has all."""
    memory, n_columns = context.memory, problem.n_columns
    sample = problem.bin_sample
    recipe = "ranks", tuple(problem.categorical), sample.tobytes()
    bins, merged, codes = cached_for_fold(
        problem.X, recipe, partial(_rank, context, problem, materialized, sample, runs)
    )
    with_sets = [i for i, known in bins.categories.items() if len(known) <= _MOST_SET_MEMBERS]
    with context.phase("load and bin"):
        data = Data(
            codes=codes,
            targets=memory.send(problem.targets).astype(FLOAT64, order="C"),
            origins=memory.send(problem.origins),
            edges=memory.send(bins.edges),
            tops=memory.send(bins.tops),
            is_exact=memory.send(bins.is_exact),
            is_categorical=memory.send(np.isin(np.arange(n_columns), with_sets)),
            cumulative_chances=memory.send(problem.bags.cumulative_chances),
            weights=memory.send(problem.weights),
        )
    return data, ColumnFacts(bins.categories, merged)


def _merged_in_float32(bins: Bins, n_rows: int) -> list[int]:
    """The columns in which float32 merges repeated values, or a large share of all values."""
    merged: list[int] = []
    for part in slices(len(bins.tops), _COMPARED_VALUES // bins.tops.shape[1]):
        tops = bins.tops[part]
        with np.errstate(over="ignore"):
            narrow = tops.astype(FLOAT32)
        is_merged = (narrow[:, :-1] == narrow[:, 1:]) & (tops[:, 1:] < np.inf)
        columns, places = np.divmod(np.flatnonzero(is_merged), is_merged.shape[1])
        low, high = tops[columns, places], tops[columns, places + 1]
        # Sums such as 0.1 + 0.2 and 0.3 are meant to be one value.
        is_meant = high - low > np.minimum(_ROUNDING_NOISE * abs(low), 0.5)
        columns, n_merged = np.unique(columns[is_meant] + part.start, return_counts=True)
        n_values = np.array([bins.tops[column].searchsorted(np.inf) for column in columns])
        has_repeats = bins.is_exact[columns] & (2 * n_values <= n_rows)
        merged += columns[has_repeats | (n_merged > _MAX_MERGED_SHARE * n_values)].tolist()
    return merged


def _rank(
    context: Context,
    problem: Problem,
    materialized: Categories | None,
    sample: HostArray,
    runs: HostArray | None,
) -> tuple[Bins, list[int], Array]:
    memory, comm, n_rows, n_columns = (
        context.memory,
        context.comm,
        problem.bags.n_rows,
        problem.n_columns,
    )
    if (n_bytes := 2 * n_rows * n_columns) > memory.capacity:
        raise MemoryError(
            f"A forest keeps two bytes for each cell of X: {format_bytes(n_bytes)}, and "
            f"{format_bytes(memory.capacity)} is available. Use fewer rows or columns."
        )
    numbers = None if runs is None else row_numbers(runs)
    with context.phase("find bins"):
        affordable = 1 << max(_MOST_EDGES // n_columns, 1).bit_length() - 1
        most_bins = max(min(len(sample), MISSING, affordable), N_BINS)
        columns = problem.categorical, materialized, most_bins
        source, categories, counts = survey(context.source, memory, *columns, comm)
        own = BinSample(sample if runs is None else local_row_numbers(runs, sample))
        bins = _in_their_order(
            Bins.find(source, memory, own, most_bins, categories, counts, comm), most_bins
        )
        is_narrow = all(comm.allgather(exact_float(source.dtype) == FLOAT32))
        merged = [] if is_narrow else _merged_in_float32(bins, n_rows)
    with context.phase("load and bin"), progress("Binning", source.n_rows) as advance:
        codes = empty_codes(memory, source.n_rows, n_columns, 1 << problem.stripe_bits, bins.dtype)
        _encode(source, bins, memory, numbers, codes, advance)
        if runs is None or comm.size == 1:
            return bins, merged, codes
        return bins, merged, _with_all_rows(context, codes, runs, n_rows)


def _encode(
    source: Source,
    bins: Bins,
    memory: Memory,
    numbers: HostArray | None,
    codes: Array,
    advance: Callable[[float], None],
) -> None:
    is_plainly_sparse = source.is_sparse_matrix and not bins.categories
    if is_plainly_sparse and memory.gpu_index is None and not np.isinf(source.matrix.data).any():
        for rows in slices(source.n_rows, _SPARSE_BLOCK_CELLS // source.n_columns):
            write_dense_codes(block := source.matrix[rows], bins.edges, codes, rows.start)
            advance(block.shape[0])
        return
    encoder = Encoder(bins, memory)
    for values, first_row, _ in finite_blocks(source, memory, numbers):
        encoder.encode(values, codes, first_row)
        advance(len(values))


def _with_all_rows(context: Context, own: Array, runs: HostArray, n_rows: int) -> Array:
    codes = aligned_empty((len(own), n_rows, own.shape[2]), own.dtype)
    for its_runs, part in context.comm.allgather((runs, context.memory.fetch(own))):
        codes[:, row_numbers(its_runs)] = part
    return context.memory.send(codes)


def _in_their_order(bins: Bins, most_bins: int) -> Bins:
    """A column with too many categories for a set is cut by their indices, like a number."""
    for column, known in bins.categories.items():
        if len(known) > _MOST_SET_MEMBERS:
            own = np.arange(len(known)) * min(most_bins, len(known)) // len(known)
            tops = np.flatnonzero(np.diff(own, append=most_bins))
            bins.edges[column], bins.tops[column] = np.inf, np.inf
            bins.edges[column, : len(tops) - 1] = tops[:-1] + 0.5
            bins.tops[column, : len(tops)] = tops
            bins.category_bins[column], bins.is_exact[column] = own, len(tops) == len(known)
    return bins

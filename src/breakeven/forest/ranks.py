"""Loading the training data: each value of X becomes its 16-bit rank in its column.

A rank is the index of one of up to 65,535 fine bins, which `trees.binning` finds. The word "bin"
is kept here for the coarser groups of ranks that each node makes for itself.
"""

from dataclasses import dataclass

import numpy as np

from breakeven.data.dtypes import exact_float_dtype
from breakeven.data.memory import Memory
from breakeven.data.source import Source
from breakeven.execution.fold_cache import cached_for_fold
from breakeven.execution.local import Context
from breakeven.execution.worker import local_row_numbers, row_numbers
from breakeven.forest.params import ForestProblem
from breakeven.forest.structs import MISSING, N_BINS, ForestData
from breakeven.trees.bin_sample import BinSample
from breakeven.trees.binning import BinMapper, Binner, empty_binned
from breakeven.trees.blocks import finite_blocks
from breakeven.trees.categories import Categories
from breakeven.trees.category_counts import find_categories
from breakeven.trees.sparse_binning import bin_sparse_block
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, HostArray, aligned_empty, slices
from breakeven.utils.progress import progress
from breakeven.utils.units import format_bytes

# With thousands of columns, no path through a tree cuts one of them finely, so each needs fewer.
_MAX_TOTAL_RANKS = 1 << 23
_SPARSE_BLOCK_CELLS = 1 << 28
_MAX_BITSET_CATEGORIES = N_BINS - 1
_MAX_MERGED_FRACTION, _ROUNDING_NOISE, _VALUES_PER_CHUNK = 0.25, 1e-12, 1 << 16


@dataclass
class RankedData:
    """The data on the device, and what a fitted forest keeps about its columns."""

    data: ForestData
    categories: Categories
    merged_in_float32: list[int]  # the columns whose values float32 cannot tell apart


def load_ranked(
    context: Context, problem: ForestProblem, row_ranges: HostArray | None = None
) -> RankedData:
    """Rank X, and put it on the context's device with the targets and weights.

    On a cluster, the context's source has only the rows in `row_ranges`. The result has all rows.
    """
    memory, X = context.memory, problem.inputs[0].X if problem.inputs else None
    cache_key = "ranks", tuple(problem.categorical), problem.bin_sample.tobytes()
    bins, merged, ranks = cached_for_fold(X, cache_key, lambda: _rank(context, problem, row_ranges))
    with_sets = [i for i, known in bins.categories.items() if len(known) <= _MAX_BITSET_CATEGORIES]
    with context.phase("load and bin"):
        data = ForestData(
            ranks=ranks,
            targets=memory.to_device(problem.targets).astype(FLOAT64, order="C"),
            origins=memory.to_device(problem.origins),
            edges=memory.to_device(bins.thresholds),
            max_values=memory.to_device(bins.max_values),
            is_exact=memory.to_device(bins.is_exact),
            is_categorical=memory.to_device(np.isin(np.arange(problem.n_columns), with_sets)),
            cumulative_weights=memory.to_device(problem.sampler.cumulative_weights),
            weights=memory.to_device(problem.weights),
        )
    return RankedData(data, bins.categories, merged)


def _rank(
    context: Context, problem: ForestProblem, row_ranges: HostArray | None
) -> tuple[BinMapper, list[int], Array]:
    """Return the bins that define the ranks, the columns that float32 merges, and X's ranks."""
    memory, comm, rows = context.memory, context.comm, problem.bin_sample
    n_rows, n_columns = problem.sampler.n_rows, problem.n_columns
    if (n_bytes := 2 * n_rows * n_columns) > memory.capacity:
        raise MemoryError(
            f"A forest keeps two bytes for each cell of X: {format_bytes(n_bytes)}, and "
            f"{format_bytes(memory.capacity)} is available. Use fewer rows or columns."
        )
    global_rows = None if row_ranges is None else row_numbers(row_ranges)
    with context.phase("find bins"):
        ranks_per_column = 1 << max(_MAX_TOTAL_RANKS // n_columns, 1).bit_length() - 1
        max_ranks = max(min(len(rows), MISSING, ranks_per_column), N_BINS)
        known = problem.old_categories
        source, categories, counts = find_categories(context, problem.categorical, known, max_ranks)
        sample = BinSample(rows if row_ranges is None else local_row_numbers(row_ranges, rows))
        bins = BinMapper.find(source, memory, sample, max_ranks, categories, counts, comm)
        _make_ordinal(bins, max_ranks)
        fits_float32 = all(comm.allgather(exact_float_dtype(source.dtype) == FLOAT32))
        merged = [] if fits_float32 else _merged_in_float32(bins, n_rows)
    with context.phase("load and bin"):
        ranks = empty_binned(memory, source.n_rows, n_columns, 1 << problem.stripe_bits, bins.dtype)
        _write_ranks(source, bins, memory, global_rows, ranks)
        if row_ranges is None or comm.size == 1:
            return bins, merged, ranks
        return bins, merged, _allgather_rows(context, ranks, row_ranges, n_rows)


def _make_ordinal(bins: BinMapper, max_ranks: int) -> None:
    """Let each column with too many categories for a bitset be split by their indices."""
    for column, known in bins.categories.items():
        if len(known) > _MAX_BITSET_CATEGORIES:
            ranks = np.arange(len(known)) * min(max_ranks, len(known)) // len(known)
            last = np.flatnonzero(np.diff(ranks, append=max_ranks))  # each rank's last category
            bins.thresholds[column], bins.max_values[column] = np.inf, np.inf
            bins.thresholds[column, : len(last) - 1] = last[:-1] + 0.5
            bins.max_values[column, : len(last)] = last
            bins.category_bins[column], bins.is_exact[column] = ranks, len(last) == len(known)


def _merged_in_float32(bins: BinMapper, n_rows: int) -> list[int]:
    """The columns in which float32 merges repeated values, or a large fraction of all values.

    scikit-learn's trees round X to float32, so splits on these columns cannot be exported.
    """
    merged: list[int] = []
    for chunk in slices(len(bins.max_values), _VALUES_PER_CHUNK // bins.max_values.shape[1]):
        values = bins.max_values[chunk]
        with np.errstate(over="ignore"):
            rounded = values.astype(FLOAT32)
        is_merged = (rounded[:, :-1] == rounded[:, 1:]) & (values[:, 1:] < np.inf)
        columns, ranks = np.divmod(np.flatnonzero(is_merged), is_merged.shape[1])
        low, high = values[columns, ranks], values[columns, ranks + 1]
        # Values such as 0.1 + 0.2 and 0.3 are meant to be equal, so merging them does no harm.
        is_distinct = high - low > np.minimum(_ROUNDING_NOISE * abs(low), 0.5)
        columns, n_merged = np.unique(columns[is_distinct] + chunk.start, return_counts=True)
        n_values = np.array([bins.max_values[column].searchsorted(np.inf) for column in columns])
        has_repeats = bins.is_exact[columns] & (2 * n_values <= n_rows)
        merged += columns[has_repeats | (n_merged > _MAX_MERGED_FRACTION * n_values)].tolist()
    return merged


def _write_ranks(
    source: Source, bins: BinMapper, memory: Memory, global_rows: HostArray | None, ranks: Array
) -> None:
    stays_sparse = source.is_sparse_matrix and not bins.categories and memory.gpu_index is None
    with progress("Binning", source.n_rows) as advance:
        # Infinity takes the general path, which reports its row and column.
        if stays_sparse and not np.isinf(source.matrix.data).any():
            for rows in slices(source.n_rows, _SPARSE_BLOCK_CELLS // source.n_columns):
                bin_sparse_block(block := source.matrix[rows], bins.thresholds, ranks, rows.start)
                advance(block.shape[0])
            return
        binner = Binner(bins, memory)
        for values, first_row, _ in finite_blocks(source, memory, global_rows):
            binner.bin_block(values, ranks, first_row)
            advance(len(values))


def _allgather_rows(context: Context, local: Array, row_ranges: HostArray, n_rows: int) -> Array:
    """Exchange ranks among the workers, so that each has those of every row."""
    ranks = aligned_empty((len(local), n_rows, local.shape[2]), local.dtype)
    for shard_ranges, shard in context.comm.allgather((row_ranges, context.memory.to_host(local))):
        ranks[:, row_numbers(shard_ranges)] = shard
    return context.memory.to_device(ranks)

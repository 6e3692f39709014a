"""Loading the training data: each value of X becomes its 16-bit rank in its column.

A rank is the index of one of up to 65,535 fine bins, which `trees.binning` finds. The word "bin"
is kept here for the coarser groups of ranks that each node makes for itself.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from breakeven.comm.communicator import SINGLE_PROCESS
from breakeven.data.dtypes import exact_float_dtype
from breakeven.data.memory import Memory
from breakeven.data.source import Source
from breakeven.execution.fold_cache import cached_for_fold
from breakeven.execution.local import Context
from breakeven.execution.worker import local_row_numbers, row_numbers
from breakeven.forest.category_ranks import MAX_BITSET_CATEGORIES, MAX_RANKS, CategoryRanks
from breakeven.forest.params import ForestProblem
from breakeven.forest.rank_matrix import MAX_SPARSE_DENSITY, RankMatrix, gather_sparse
from breakeven.forest.structs import MISSING, N_BINS, ForestData
from breakeven.trees.bin_sample import BinSample
from breakeven.trees.binning import BinMapper, Binner, empty_binned
from breakeven.trees.blocks import finite_blocks, float_blocks
from breakeven.trees.categories import MAX_CATEGORIES, Categories, as_numbers, encode_text
from breakeven.trees.category_counts import find_categories
from breakeven.trees.sparse_binning import bin_sparse_block
from breakeven.trees.target_statistics import Targets, covariate_bins, fit_statistics
from breakeven.utils.arrays import FLOAT32, Array, HostArray, slices
from breakeven.utils.progress import progress
from breakeven.utils.units import format_bytes

# With thousands of columns, no path through a tree cuts one of them finely, so each needs fewer.
_MAX_TOTAL_RANKS = 1 << 23
_SPARSE_BLOCK_CELLS = 1 << 28
_MAX_MERGED_FRACTION, _ROUNDING_NOISE, _VALUES_PER_CHUNK = 0.25, 1e-12, 1 << 16


class RankedColumns(NamedTuple):
    """What a fit needs to know about its columns, once the trees are grown."""

    categories: Categories
    merged_in_float32: list[int]  # the columns whose values float32 cannot tell apart
    category_ranks: dict[int, CategoryRanks]  # for the columns with too many for a bitset


@dataclass
class RankedData:
    """The data on the device, and a description of its columns."""

    data: ForestData
    columns: RankedColumns


def load_ranked(
    context: Context, problem: ForestProblem, row_ranges: HostArray | None = None
) -> RankedData:
    """Rank X, and put it on the context's device with the targets and weights.

    On a cluster, the context's source has only the rows in `row_ranges`. The result has all rows.
    """
    memory, X = context.memory, problem.inputs[0].X if problem.inputs else None
    n_cells = problem.sampler.n_rows * problem.n_columns
    n_stored = sum(context.comm.allgather(context.source.n_stored))
    stays_sparse = n_stored < MAX_SPARSE_DENSITY * n_cells and not problem.categorical
    if not stays_sparse and (n_bytes := 2 * n_cells) > memory.capacity:
        raise MemoryError(
            f"A forest keeps two bytes for each cell of X: {format_bytes(n_bytes)}, and "
            f"{format_bytes(memory.capacity)} is available. Use fewer rows or columns."
        )
    with context.phase("find bins"):
        key: tuple[Hashable, ...] = "categories", tuple(problem.categorical)
        find = partial(_find_categories, context, problem)
        categories = cached_for_fold(X, key, find) if problem.categorical else {}
    key = "ranks", tuple(problem.categorical), problem.bin_sample.tobytes()
    with_sets = [i for i, known in categories.items() if len(known) <= MAX_BITSET_CATEGORIES]
    if len(with_sets) < len(categories):  # Such ranks depend on the targets and the weights.
        arrays = problem.targets, problem.weights, problem.sampler.cumulative_weights
        key += problem.n_classes, *(sha256(array.tobytes()).digest() for array in arrays)
    rank = partial(_rank, context, problem, categories, row_ranges, stays_sparse)
    bins, columns, ranks = cached_for_fold(X, key, rank)
    with context.phase("load and bin"):
        data = ForestData(
            *ranks,
            targets=memory.floats_to_device(problem.targets),
            origins=memory.to_device(problem.origins),
            edges=memory.to_device(bins.thresholds),
            max_values=memory.to_device(bins.max_values),
            is_exact=memory.to_device(bins.is_exact),
            is_categorical=memory.to_device(np.isin(np.arange(problem.n_columns), with_sets)),
            directions=memory.to_device(problem.directions),
            cumulative_weights=memory.to_device(problem.sampler.cumulative_weights),
            weights=memory.to_device(problem.weights),
        )
    return RankedData(data, columns)


def ranks_per_column(n_sampled_rows: int, n_columns: int) -> int:
    share = 1 << max(_MAX_TOTAL_RANKS // n_columns, 1).bit_length() - 1
    return max(min(n_sampled_rows, MISSING, share), N_BINS)


def _find_categories(context: Context, problem: ForestProblem) -> Categories:
    # A forest has no use for counts, and this limit spares the pass that makes them.
    return find_categories(context, problem.categorical, problem.old_categories, MAX_CATEGORIES)[1]


def _rank(
    context: Context,
    problem: ForestProblem,
    categories: Categories,
    row_ranges: HostArray | None,
    stays_sparse: bool,
) -> tuple[BinMapper, RankedColumns, RankMatrix]:
    """Return the bins that define the ranks, a description of the columns, and X's ranks."""
    memory, comm, rows = context.memory, context.comm, problem.bin_sample
    n_rows, n_columns = problem.sampler.n_rows, problem.n_columns
    source = encode_text(context.source, categories)
    if stays_sparse:
        with context.phase("load and bin"):
            # Every worker gets all the rows, so each can find the bins alone.
            source = gather_sparse(source, comm, row_ranges)
            comm, row_ranges = SINGLE_PROCESS, None
    global_rows = None if row_ranges is None else row_numbers(row_ranges)
    many = {i: known for i, known in categories.items() if len(known) > MAX_BITSET_CATEGORIES}
    with context.phase("find bins"):
        max_ranks = ranks_per_column(len(rows), n_columns)
        sample = BinSample(rows if row_ranges is None else local_row_numbers(row_ranges, rows))
        bins = BinMapper.find(source, memory, sample, max_ranks, categories, comm)
        values = np.arange(min(MAX_RANKS, max_ranks))
        for column in many:  # Its ranks are split as if they were its values.
            bins.thresholds[column], bins.max_values[column] = np.inf, np.inf
            bins.thresholds[column, : len(values) - 1] = values[:-1] + 0.5
            bins.max_values[column, : len(values)], bins.is_exact[column] = values, True
        fits_float32 = all(comm.allgather(exact_float_dtype(source.dtype) == FLOAT32))
        merged = [] if fits_float32 else _merged_in_float32(bins, n_rows)
    with context.phase("load and bin"):
        if stays_sparse:
            return bins, RankedColumns({}, merged, {}), RankMatrix.sparse(source, bins, memory)
        ranks = empty_binned(memory, source.n_rows, n_columns, 1 << problem.stripe_bits, bins.dtype)
        _write_ranks(source, bins, memory.reserving(ranks.nbytes), global_rows, ranks)
        if row_ranges is not None and comm.size > 1:
            ranks = _allgather_rows(context, ranks, row_ranges, n_rows)
        indices = _read_indices(context, source, many, row_ranges, n_rows) if many else {}
        category_ranks = _rank_categories(problem, categories, indices, len(values), memory, ranks)
    return bins, RankedColumns(categories, merged, category_ranks), RankMatrix.dense(ranks, memory)


def _read_indices(
    context: Context, source: Source, known: Categories, row_ranges: HostArray | None, n_rows: int
) -> dict[int, HostArray]:
    """Return the category index of every worker's rows in these columns, or -1 if it is missing."""
    local, memory = np.empty((len(known), source.n_rows), np.int32), context.memory
    for block in float_blocks(source.select(list(known)), memory):
        values = memory.to_host(block.values).T
        for out, column, labels in zip(local, values, known.values(), strict=True):
            out[block.rows] = np.where(
                np.isnan(column), -1, as_numbers(labels).searchsorted(column)
            )
    if row_ranges is None:
        return dict(zip(known, local, strict=True))
    indices = np.empty((len(known), n_rows), np.int32)
    for shard_ranges, shard in context.comm.allgather((row_ranges, local)):
        indices[:, row_numbers(shard_ranges)] = shard
    return dict(zip(known, indices, strict=True))


def _rank_categories(
    problem: ForestProblem,
    categories: Categories,
    indices: dict[int, HostArray],
    max_ranks: int,
    memory: Memory,
    ranks: Array,
) -> dict[int, CategoryRanks]:
    """Rank the columns in `indices` by their target statistics, and write that to `ranks`."""
    if not indices:
        return {}
    covariates, width, found = [], ranks.shape[2], {}
    for first in range(0, problem.n_columns, width):
        stripe = memory.to_host(ranks[first // width]).T[: problem.n_columns - first]
        for column, values in enumerate(stripe, first):
            if column not in categories:
                covariates.append(covariate_bins(values))
            elif column not in indices:
                covariates.append(np.minimum(values, MAX_BITSET_CATEGORIES).astype(np.uint8))
    targets = Targets.of(problem.targets, problem.n_classes, problem.row_weights, covariates)
    for column, own in indices.items():
        n_categories = len(categories[column])
        weights = np.bincount(own % (n_categories + 1), targets.weights, n_categories + 1)
        statistics = fit_statistics(own, n_categories, targets)
        found[column] = CategoryRanks.of(statistics, weights, max_ranks)
        by_row = memory.to_device(found[column].by_row)
        memory.xp.copyto(ranks[column // width, :, column % width], by_row)
    return found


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
    scatters = source.is_sparse_matrix and not bins.categories and memory.gpu_index is None
    with progress("Binning", source.n_rows) as advance:
        # Infinity takes the general path, which reports its row and column.
        if scatters and not np.isinf(source.matrix.data).any():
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
    memory, comm, (n_stripes, _, width) = context.memory, context.comm, local.shape
    ranks = empty_binned(memory, n_rows, n_stripes * width, width, local.dtype)
    out, all_ranges = ranks.reshape(n_stripes, -1), comm.allgather(row_ranges)
    if reducer := comm.open_reducer(memory):
        shards = reducer.allgather(local)
    else:
        shards = map(memory.to_device, comm.allgather(memory.to_host(local)))
    for ranges, values in zip(all_ranges, shards, strict=True):
        shard, first = values.reshape(n_stripes, -1), 0
        for start, stop in (ranges * width).tolist():
            memory.xp.copyto(out[:, start:stop], shard[:, first : first + stop - start])
            first += stop - start
    return ranks

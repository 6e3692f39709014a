"""Loading a fit's rows on a device: their bin indices, targets and initial predictions."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from breakeven.boosting.backend import backend_for
from breakeven.boosting.capacity import bytes_for_bins, state_bytes
from breakeven.boosting.column_bins import (
    BinOptions,
    Convention,
    find_bins,
    first_pages,
    missing_bins,
)
from breakeven.boosting.cpu.sparse_index import MAX_DENSITY, SparseBins
from breakeven.boosting.cuda.paging import PagedBins
from breakeven.boosting.holdout import split_rows
from breakeven.boosting.objectives.base import Objective
from breakeven.boosting.params import BoostingProblem
from breakeven.boosting.rows import RowSplit
from breakeven.boosting.stepwise.categories import GroupedColumn
from breakeven.boosting.structs import GROUP_WIDTH, MAX_BINS, MISSING_BIN, BinnedData, ColumnKind
from breakeven.comm.communicator import SINGLE_PROCESS
from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.data.source import Source
from breakeven.data.transpose import csr_to_csc
from breakeven.execution.fold_cache import cached_for_fold, is_shared
from breakeven.execution.local import Context
from breakeven.trees.bin_sample import BinSample, draw_bin_sample
from breakeven.trees.binning import BinMapper, Binner, empty_binned
from breakeven.trees.blocks import float_blocks
from breakeven.trees.categories import encode_text
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.predictor import add_leaf_values
from breakeven.trees.sparse_binning import bin_stored_values, bins_of_zero
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray, ceil_div
from breakeven.utils.progress import progress


class LoadOptions(NamedTuple):
    """The part of a problem that loading needs. It holds no data, and so can go to workers."""

    objective: Objective
    bins: BinOptions
    directions: HostArray
    interaction_sets: HostArray
    convention: Convention
    baseline: HostArray
    init_model: Ensemble | None
    bin_sample: HostArray  # the rows from which bin thresholds are found


class PreparedRows(NamedTuple):
    """The rows of a fit, ready for a back end."""

    split: RowSplit
    bins: BinMapper
    data: BinnedData
    grouped: dict[int, GroupedColumn]
    baseline: HostArray
    raw: Array  # [output, row]: the baseline, plus the offset, plus the trees of `init_model`


def prepare(context: Context, problem: BoostingProblem) -> PreparedRows:
    """Load the whole problem on this process's device."""
    with context.phase("divide rows"):
        split = split_rows(problem)
        options = load_options(problem, split)
    validation = [dataset.source for dataset in problem.validation]
    return load_rows(context, options, split, validation, problem.training.X)


def load_options(problem: BoostingProblem, split: RowSplit) -> LoadOptions:
    """Check the targets' magnitude, and find the baseline and the sample for the bins."""
    problem.objective.check_magnitude(split.y, split.weights)
    baseline = problem.init_model.baseline if problem.init_model else problem.baseline
    if baseline is None:
        weights = None if problem.training.weights is None else split.weights
        weights, offset = (
            x if x is None else split.select_training(x) for x in (weights, split.offset)
        )
        baseline = problem.objective.baseline(split.select_training(split.y), weights, offset)
    n_sampled = int(problem.parameters["subsample_for_bin"])
    return LoadOptions(
        objective=problem.objective,
        bins=problem.bin_options,
        directions=problem.directions,
        interaction_sets=problem.interaction_sets,
        convention=problem.convention,
        baseline=baseline,
        init_model=problem.init_model,
        bin_sample=draw_bin_sample(
            len(split.y), split.weights, split.is_used, problem.seed, n_sampled
        ),
    )


def load_rows(
    context: Context, options: LoadOptions, split: RowSplit, validation: list[Source], X: Any
) -> PreparedRows:
    """Bin the rows of the context's source, and then those of `validation`.

    In a search, fits on the same `X` share their bins. On the CPU and outside a cluster, input that
    is sparse enough is binned as `SparseBins`, unless the leaves are vectors.
    """
    memory, n_rows, n_columns = context.memory, len(split.y), context.source.n_columns
    is_local = memory.gpu_index is None and context.comm is SINGLE_PROCESS
    keeps_sparse = is_local and not options.bins.groups_all
    baseline = memory.to_device(options.baseline[:, None])
    raw = memory.xp.full((len(baseline), n_rows), baseline, FLOAT64)
    if split.offset is not None:
        memory.xp.add(raw, memory.to_device(split.offset.T), out=raw)

    def bin_rows() -> tuple[BinMapper, HostArray, Array, dict[int, GroupedColumn]]:
        with context.phase("find bins"):
            init_model, is_used = options.init_model, split.is_used
            is_used = None if is_used is None else is_used[: context.source.n_rows]
            known = init_model.categories if init_model else None
            bins, kinds = find_bins(
                context, options.bins, BinSample(options.bin_sample, is_used), known
            )
            init_model = init_model and init_model.with_categories(bins.categories)
        with context.phase("load and bin"):
            sources = [context.source, *map(context.accessible, validation)]
            absent = options.convention.absent_value
            if keeps_sparse and not bins.categories and all(map(_is_sparse_enough, sources)):
                return bins, kinds, _bin_sparse(sources, bins, init_model, raw, absent), {}
            return bins, kinds, *_bin_dense(sources, bins, kinds, init_model, raw, memory, absent)

    key = keeps_sparse, options.bins, options.bin_sample.tobytes()
    bins, kinds, binned, grouped = cached_for_fold(X, key, bin_rows)
    with context.phase("load and bin"):
        n_bins = np.where(kinds == ColumnKind.GROUPED, MISSING_BIN, bins.n_bins)
        data = BinnedData(
            binned=binned.copy() if grouped and is_shared(X) else binned,  # Grouping writes to it.
            targets=memory.floats_to_device(options.objective.kernel_targets(split.y)),
            weights=memory.floats_to_device(
                np.empty(0) if split.weights is None else split.weights
            ),
            is_held_out=memory.to_device(split.is_held_out),
            alphas=memory.to_device(options.objective.alphas),
            n_bins=memory.to_device(n_bins),
            first_pages=memory.to_device(first_pages(n_bins)),
            kinds=memory.to_device(kinds),
            missing_bins=memory.to_device(missing_bins(bins, kinds, options.convention)),
            directions=memory.to_device(np.pad(options.directions, (0, -n_columns % GROUP_WIDTH))),
            interaction_sets=memory.to_device(options.interaction_sets),
        )
    return PreparedRows(split, bins, data, grouped, options.baseline, raw)


def _is_sparse_enough(source: Source) -> bool:
    max_stored = MAX_DENSITY * source.n_rows * source.n_columns
    return source.is_sparse_matrix and source.n_stored <= max_stored


def _bin_dense(
    sources: list[Source],
    bins: BinMapper,
    kinds: HostArray,
    init_model: Ensemble | None,
    raw: Array,
    memory: Memory,
    absent: float,
) -> tuple[Array, dict[int, GroupedColumn]]:
    """Bin the sources block by block. The same pass adds `init_model`'s predictions to `raw`."""
    n_rows, grouped = raw.shape[1], np.flatnonzero(kinds == ColumnKind.GROUPED).tolist()
    keys = {i: empty_binned(memory, n_rows, 1, 1, np.dtype(np.int32)) for i in grouped}
    free_bytes = bytes_for_bins(n_rows, len(raw), memory.capacity) - 4 * n_rows * len(keys)
    binned = _allocate_bins(memory, n_rows, sources[0].n_columns, bins.dtype, free_bytes)
    binner, indexers = Binner(bins, memory), {i: Binner(_key_mapper(bins, i), memory) for i in keys}
    bin_bytes = n_rows * (sources[0].n_columns * bins.dtype.itemsize + 4 * len(keys))
    memory, first_row = memory.reserving(bin_bytes + state_bytes(n_rows, len(raw))), 0
    with progress("Binning", n_rows) as advance:
        for source in sources:
            for block in float_blocks(encode_text(source, bins.categories), memory, absent):
                values = block.values
                if isinstance(binned, PagedBins):
                    with binned.buffer_for(slice(first_row, first_row + len(values))) as buffer:
                        binner.bin_block(values, buffer, 0)
                else:
                    binner.bin_block(values, binned, first_row)
                for column, indexer in indexers.items():
                    indexer.bin_block(values[:, column : column + 1], keys[column], first_row)
                if init_model:
                    block_raw = raw[:, first_row : first_row + len(values)]
                    _add_predictions(init_model, values, memory, block_raw, init_model.used_columns)
                first_row += len(values)
                advance(len(values))
    return binned, {i: GroupedColumn(keys[i].reshape(-1), len(bins.categories[i])) for i in keys}


def _allocate_bins(
    memory: Memory, n_rows: int, n_columns: int, dtype: DType, free_bytes: float
) -> Array | PagedBins:
    width = backend_for(memory).stripe_width(n_columns, memory)
    width = width if dtype == np.uint8 else GROUP_WIDTH
    shape = ceil_div(n_columns, width), n_rows, width
    n_fitting = int(max(free_bytes, 0) // max(n_rows * width * dtype.itemsize, 1))
    if isinstance(memory, GpuMemory) and n_fitting < shape[0]:
        return PagedBins(memory, shape, dtype, n_fitting)
    return empty_binned(memory, n_rows, n_columns, width, dtype)


def _key_mapper(bins: BinMapper, column: int) -> BinMapper:
    """A mapper of one column alone, whose bin indices are `GroupedColumn.keys`."""
    return replace(
        bins,
        dtype=np.dtype(np.int32),
        thresholds=bins.thresholds[column : column + 1],
        categories={0: bins.categories[column]},
        category_bins={0: np.arange(len(bins.categories[column])) + 1},
        missing_bin=0,
    )


def _bin_sparse(
    sources: list[Source], bins: BinMapper, init_model: Ensemble | None, raw: Array, absent: float
) -> SparseBins:
    """Bin only the stored values, and add `init_model`'s predictions to `raw`."""
    matrices = [source.matrix for source in sources]
    matrix = scipy.sparse.vstack(matrices, "csr") if len(matrices) > 1 else matrices[0]
    if init_model:
        used, memory = MatrixSource(matrix).select(init_model.used_columns.tolist()), HostMemory()
        positions = np.arange(used.n_columns)
        for block in float_blocks(used, memory, absent):
            _add_predictions(init_model, block.values, memory, raw[:, block.rows], positions)
    stored = bin_stored_values(matrix, bins.thresholds, np.dtype(np.uint16))
    if stored.max(initial=0) >= MISSING_BIN:
        stored = np.where(stored == MAX_BINS - 1, np.uint16(MISSING_BIN), bins.index_of(stored))
    by_row = scipy.sparse.csr_array((stored, matrix.indices, matrix.indptr), matrix.shape)
    zero_bins = bins.index_of(bins_of_zero(bins.thresholds))
    if np.isnan(absent):
        zero_bins[:] = MISSING_BIN
    return SparseBins(by_row, csr_to_csc(by_row, stored), zero_bins)


def _add_predictions(
    model: Ensemble, values: Array, memory: Memory, raw: Array, positions: HostArray
) -> None:
    """Add the model's leaves to `raw`. The columns that it uses are at `positions` in `values`."""
    sums = raw.T.copy(order="C")
    add_leaf_values(model, values, memory, sums, positions)
    raw[...] = sums.T

"""Loading a fit's rows on a device: their bin indices, targets and initial predictions."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from breakeven.boosting.backend import backend_for
from breakeven.boosting.cpu.sparse_index import MAX_DENSITY, SparseBins
from breakeven.boosting.holdout import RowSplit, split_rows
from breakeven.boosting.params import BoostingProblem
from breakeven.boosting.structs import GROUP_WIDTH, LARGER_SIDE, BinnedData
from breakeven.comm.communicator import SINGLE_PROCESS
from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import HostMemory, Memory
from breakeven.data.source import Source
from breakeven.data.transpose import csr_to_csc
from breakeven.execution.fold_cache import cached_for_fold
from breakeven.execution.local import Context
from breakeven.trees.bin_sample import BinSample, draw_bin_sample
from breakeven.trees.binning import BinMapper, Binner, empty_binned
from breakeven.trees.blocks import float_blocks
from breakeven.trees.categories import encode_text
from breakeven.trees.category_counts import find_categories
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.predictor import add_leaf_values
from breakeven.trees.sparse_binning import bin_stored_values, bins_of_zero
from breakeven.utils.arrays import FLOAT64, Array, HostArray
from breakeven.utils.progress import progress
from breakeven.utils.warnings import warn


class LoadOptions(NamedTuple):
    """The part of a problem that loading needs. It holds no data, and so can go to workers."""

    max_bins: int
    categorical: list[int]
    code_columns: tuple[int, ...]
    directions: HostArray
    interaction_sets: HostArray
    unseen_nan_is_zero: bool
    baseline: HostArray
    init_model: Ensemble | None
    bin_sample: HostArray  # the rows from which bin thresholds are found


class PreparedRows(NamedTuple):
    """The rows of a fit, ready for a back end."""

    split: RowSplit
    bins: BinMapper
    data: BinnedData
    baseline: HostArray
    raw: Array  # [output, row]: the baseline plus the trees of a warm start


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
        weights = problem.training.weights
        weights = None if weights is None else weights[~split.is_held_out[: len(weights)]]
        baseline = problem.objective.baseline(split.select_training(split.y), weights)
    return LoadOptions(
        max_bins=int(problem.parameters["max_bins"]),
        categorical=problem.categorical,
        code_columns=problem.code_columns,
        directions=problem.directions,
        interaction_sets=problem.interaction_sets,
        unseen_nan_is_zero=problem.unseen_nan_is_zero,
        baseline=baseline,
        init_model=problem.init_model,
        bin_sample=draw_bin_sample(len(split.y), split.weights, split.is_used, problem.seed),
    )


def load_rows(
    context: Context, options: LoadOptions, split: RowSplit, validation: list[Source], X: Any
) -> PreparedRows:
    """Bin the rows of the context's source, and then those of `validation`.

    In a search, fits on the same `X` share their bins. On the CPU and outside a cluster, input that
    is sparse enough is binned as `SparseBins`.
    """
    memory, n_rows, n_columns = context.memory, len(split.y), context.source.n_columns
    keeps_sparse = memory.gpu_index is None and context.comm is SINGLE_PROCESS
    raw = memory.xp.empty((len(options.baseline), n_rows), FLOAT64)
    raw[...] = memory.to_device(options.baseline[:, None])

    def bin_rows() -> tuple[BinMapper, Array]:
        with context.phase("find bins"):
            bins = _find_bins(context, options, split.is_used)
            init_model = options.init_model and options.init_model.with_categories(bins.categories)
        with context.phase("load and bin"):
            sources = [context.source, *map(context.accessible, validation)]
            if keeps_sparse and not bins.categories and all(map(_is_sparse_enough, sources)):
                return bins, _bin_sparse(sources, bins, init_model, raw)
            return bins, _bin_dense(sources, bins, init_model, raw, memory)

    key = keeps_sparse, options.max_bins, tuple(options.categorical), options.bin_sample.tobytes()
    bins, binned = cached_for_fold(X, key, bin_rows)
    with context.phase("load and bin"):
        data = BinnedData(
            binned=binned,
            targets=_send_floats(split.y, memory),
            weights=_send_floats(np.empty(0) if split.weights is None else split.weights, memory),
            is_held_out=memory.to_device(split.is_held_out),
            n_bins=memory.to_device(bins.n_bins),
            is_categorical=memory.to_device(np.isin(np.arange(n_columns), options.categorical)),
            missing_bins=memory.to_device(_missing_bins(bins, options)),
            directions=memory.to_device(np.pad(options.directions, (0, -n_columns % GROUP_WIDTH))),
            interaction_sets=memory.to_device(options.interaction_sets),
        )
    return PreparedRows(split, bins, data, options.baseline, raw)


def _send_floats(values: HostArray, memory: Memory) -> Array:
    """Copy to a new float64 array, since kernels are compiled for contiguous, writable ones."""
    return memory.to_device(values).astype(FLOAT64, order="C")


def _find_bins(context: Context, options: LoadOptions, is_used: HostArray | None) -> BinMapper:
    memory, comm, max_bins = context.memory, context.comm, options.max_bins
    known = options.init_model.categories if options.init_model else None
    source, categories, counts = find_categories(context, options.categorical, known, max_bins)
    for column in options.code_columns:
        if (is_negative := categories[column].astype(FLOAT64) < 0).any():
            warn(
                "Met negative value in categorical features, will convert it to NaN: "
                f"{source.describe_column(column)} has {categories[column][is_negative][0]}."
            )
        categories[column] = categories[column][~is_negative]
        counts[column] = counts[column][~is_negative]
    sample = BinSample(options.bin_sample, None if is_used is None else is_used[: source.n_rows])
    return BinMapper.find(source, memory, sample, max_bins, categories, counts, comm)


def _missing_bins(bins: BinMapper, options: LoadOptions) -> HostArray:
    """Compute `BinnedData.missing_bins`."""
    if not options.unseen_nan_is_zero:
        return np.full(len(bins.thresholds), LARGER_SIDE)
    # LightGBM sends NaN left if the column had any in training, and otherwise reads it as 0.
    missing_bins = np.where(bins.has_missing, 0, bins_of_zero(bins.thresholds))
    missing_bins[options.categorical] = LARGER_SIDE
    return missing_bins


def _is_sparse_enough(source: Source) -> bool:
    max_stored = MAX_DENSITY * source.n_rows * source.n_columns
    return source.is_sparse_matrix and source.n_stored <= max_stored


def _bin_dense(
    sources: list[Source], bins: BinMapper, init_model: Ensemble | None, raw: Array, memory: Memory
) -> Array:
    """Bin the sources block by block. The same pass adds `init_model`'s predictions to `raw`."""
    n_rows, n_columns = raw.shape[1], sources[0].n_columns
    stripe_width = backend_for(memory).stripe_width(n_columns, memory)
    binned = empty_binned(memory, n_rows, n_columns, stripe_width, bins.dtype)
    binner, first_row = Binner(bins, memory), 0
    with progress("Binning", n_rows) as advance:
        for source in sources:
            for block in float_blocks(encode_text(source, bins.categories), memory):
                values = block.values
                binner.bin_block(values, binned, first_row)
                if init_model:
                    block_raw = raw[:, first_row : first_row + len(values)]
                    _add_predictions(init_model, values, memory, block_raw, init_model.used_columns)
                first_row += len(values)
                advance(len(values))
    return binned


def _bin_sparse(
    sources: list[Source], bins: BinMapper, init_model: Ensemble | None, raw: Array
) -> SparseBins:
    """Bin only the stored values, and add `init_model`'s predictions to `raw`."""
    matrices = [source.matrix for source in sources]
    matrix = scipy.sparse.vstack(matrices, "csr") if len(matrices) > 1 else matrices[0]
    if init_model:
        used, memory = MatrixSource(matrix).select(init_model.used_columns.tolist()), HostMemory()
        positions = np.arange(used.n_columns)
        for block in float_blocks(used, memory):
            _add_predictions(init_model, block.values, memory, raw[:, block.rows], positions)
    stored = bin_stored_values(matrix, bins.thresholds, bins.dtype)
    by_row = scipy.sparse.csr_array((stored, matrix.indices, matrix.indptr), matrix.shape)
    return SparseBins(by_row, csr_to_csc(by_row, stored), bins_of_zero(bins.thresholds))


def _add_predictions(
    model: Ensemble, values: Array, memory: Memory, raw: Array, positions: HostArray
) -> None:
    """Add the model's leaves to `raw`. The columns that it uses are at `positions` in `values`."""
    sums = raw.T.copy(order="C")
    add_leaf_values(model, values, memory, sums, positions)
    raw[...] = sums.T

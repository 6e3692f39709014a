"""Prediction with an `Ensemble`. The CPU and the GPU add leaves in one order, for equal bits."""

from collections.abc import Callable, Iterator

import numpy as np

from breakeven.cpu.team import run_team, run_team_interruptibly, team_size
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.data.source import Block, Source
from breakeven.execution.local import Context
from breakeven.trees.cost import min_traversals_per_thread
from breakeven.trees.cpu.predictor import traverse_trees
from breakeven.trees.cpu.tiles import StridedMatrix
from breakeven.trees.cuda.predictor import launch_traverse_trees
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.packing import Traversal, pack
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray, slices

# A function that reads a source as `float_blocks` does.
BlockReader = Callable[[Source, Memory], Iterator[Block]]
# From this much work, in the units of `useful_threads`, the caller stays free to see Ctrl-C.
_MIN_INTERRUPTIBLE_WORK = 256


def predict(
    context: Context,
    read_blocks: BlockReader,
    ensemble: Ensemble,
    postprocess: Callable[[Array], Array],
    n_columns: int,
    dtype: DType,
    skipped: HostArray | None = None,
) -> Array:
    """Predict the context's rows, as an array of `n_columns` columns.

    `postprocess` turns each block of raw predictions into results, on the device. `skipped` marks
    the trees that each row leaves out, as `Traversal` describes.
    """
    memory, baseline = context.memory, context.memory.to_device(ensemble.baseline)

    def predict_block(block: Block, columns: HostArray, out: Array) -> None:
        sums = memory.xp.full((len(out), len(baseline)), baseline, FLOAT64)
        traversal = Traversal(columns, 0, ensemble.n_trees, sums=sums)
        if skipped is not None:
            traversal = traversal._replace(skipped=np.ascontiguousarray(skipped[:, block.rows]))
        _traverse(ensemble, block.values, memory, traversal)
        memory.xp.copyto(out, postprocess(sums))

    return _map_blocks(context, read_blocks, ensemble, predict_block, n_columns, dtype)


def find_leaves(
    context: Context, read_blocks: BlockReader, ensemble: Ensemble, trees: range
) -> Array:
    """Return the leaf that each row reaches in each of these trees, counted from the root."""

    def find_in_block(block: Block, columns: HostArray, out: Array) -> None:
        traversal = Traversal(columns, trees.start, trees.stop, leaves=out)
        _traverse(ensemble, block.values, context.memory, traversal)

    return _map_blocks(context, read_blocks, ensemble, find_in_block, len(trees), np.dtype("int32"))


def predict_directly(ensemble: Ensemble, values: HostArray) -> HostArray:
    """Return the raw predictions for a small float matrix on the host, without a plan."""
    sums = np.full((len(values), len(ensemble.baseline)), ensemble.baseline)
    add_leaf_values(ensemble, values, HostMemory(), sums, ensemble.used_columns)
    return sums


def add_leaf_values(
    ensemble: Ensemble, values: Array, memory: Memory, sums: Array, columns: HostArray
) -> None:
    """Add all trees' values to `sums`. `columns` says where the used columns are in `values`."""
    _traverse(ensemble, values, memory, Traversal(columns, 0, ensemble.n_trees, sums=sums))


def useful_threads(ensemble: Ensemble, n_traversals: int) -> float:
    """Return how many threads this many traversals, of one row down one tree, would keep busy."""
    return n_traversals / min_traversals_per_thread(len(ensemble.columns), ensemble.n_trees)


def _map_blocks(
    context: Context,
    read_blocks: BlockReader,
    ensemble: Ensemble,
    fill_block: Callable[[Block, HostArray, Array], None],
    n_columns: int,
    dtype: DType,
) -> Array:
    """Allocate a result, and call `fill_block(block, used columns, its rows of the result)`."""
    source, columns = context.source, ensemble.used_columns
    if source.matrix is None or source.is_sparse:  # Selecting from a dense matrix saves no work.
        source, columns = source.select(columns.tolist()), np.arange(len(columns))

    def fill_result(out: Array) -> None:
        row_bytes = max(len(ensemble.baseline), n_columns) * FLOAT64.itemsize
        for values, first_row, _ in read_blocks(source, context.memory):
            for rows in slices(len(values), context.memory.block_bytes // row_bytes):
                block = Block(values[rows], first_row + rows.start)
                with context.memory.output_buffer(out[block.rows]) as block_out:
                    fill_block(block, columns, block_out)

    with context.phase("predict"):
        return context.result(n_columns, dtype, fill_result)


def _traverse(ensemble: Ensemble, values: Array, memory: Memory, traversal: Traversal) -> None:
    if isinstance(memory, GpuMemory):
        launch_traverse_trees(ensemble, values, memory, traversal)
        return
    trees, lookup = pack(ensemble, values.dtype, memory)
    work = useful_threads(ensemble, len(values) * (traversal.stop_tree - traversal.first_tree))
    run = run_team if work < _MIN_INTERRUPTIBLE_WORK else run_team_interruptibly
    run(team_size(work, 1), traverse_trees, StridedMatrix.of(values), trees, lookup, *traversal)

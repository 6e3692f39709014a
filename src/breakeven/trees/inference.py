"""Predictions and leaves of an ensemble, on either device, with the same bits on both."""

from collections.abc import Callable, Iterator

import numpy as np

from breakeven.cpu.team import run_team, run_team_interruptibly, team_size
from breakeven.cuda.gpu import Gpu
from breakeven.cuda.structs import NO_MATRIX, matrix_argument, struct_argument
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.data.source import Block, Source
from breakeven.execution.local import Context
from breakeven.trees.cost import CACHED_TREE_NODES, least_share
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.inference_cpu import descend
from breakeven.trees.packing import pack, word_type
from breakeven.trees.tiles import Cells
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray, ceil_div, slices

# A block's threads, and the blocks that must fit a multiprocessor. Warps of one block walk the same
# trees at about the same time, so large trees stay in the cache if there is one block.
_SHAPES = (256, 2), (128, 2)
_SHAPE_FOR_LARGE_TREES = 1024, 1  # MOST_THREADS in the kernel
_LEAST_SHARES_TO_RUN_ASIDE = 256


# A source's blocks, as `float_blocks` gives them.
Reader = Callable[[Source, Memory], Iterator[Block]]
_NONE_SKIPPED = np.empty((0, 0), np.uint8)


def predict(
    context: Context,
    read: Reader,
    ensemble: Ensemble,
    finish: Callable[[Array], Array],
    n_columns: int,
    dtype: DType,
    skipped: HostArray = _NONE_SKIPPED,
) -> Array:
    """`finish` of the raw predictions, which it gets block by block on the device.

    Row r leaves out tree t if bit `t % 8` of `skipped[t // 8, r]` is set.
    """
    memory, trees = context.memory, range(ensemble.n_trees)
    baseline = memory.send(ensemble.baseline)

    def fill(block: Block, columns: HostArray, out: Array) -> None:
        sums = memory.xp.empty((len(out), len(baseline)), FLOAT64)
        sums[...] = baseline
        own = np.ascontiguousarray(skipped[:, block.rows]) if skipped.size else skipped
        _descend(ensemble, block.values, memory, columns, trees, own, sums=sums)
        out[...] = finish(sums)

    return _by_blocks(context, read, ensemble, fill, n_columns, dtype)


def find_leaves(context: Context, read: Reader, ensemble: Ensemble, trees: range) -> Array:
    """For each row and each of those trees, the node that it ends in, counted from the root."""

    def fill(block: Block, columns: HostArray, out: Array) -> None:
        _descend(ensemble, block.values, context.memory, columns, trees, leaves=out)

    return _by_blocks(context, read, ensemble, fill, len(trees), np.dtype(np.int32))


def predict_few(ensemble: Ensemble, values: HostArray) -> HostArray:
    """Raw predictions for a small float matrix on the host, with nothing to plan or report."""
    sums = np.empty((len(values), len(ensemble.baseline)))
    sums[...] = ensemble.baseline
    add_values(ensemble, values, HostMemory(), sums, ensemble.used_columns)
    return sums


def n_shares(ensemble: Ensemble, n_descents: int) -> float:
    """How many threads so many descents would keep busy."""
    return n_descents / least_share(len(ensemble.columns), ensemble.n_trees)


def add_values(
    ensemble: Ensemble, values: Array, memory: Memory, sums: Array, columns: HostArray
) -> None:
    """`columns` says where in `values` the ensemble's used columns are."""
    _descend(ensemble, values, memory, columns, range(ensemble.n_trees), sums=sums)


def _by_blocks(
    context: Context,
    read: Reader,
    ensemble: Ensemble,
    fill: Callable[[Block, HostArray, Array], None],
    n_columns: int,
    dtype: DType,
) -> Array:
    source, columns = context.source, ensemble.used_columns
    if source.matrix is None or source.is_sparse:  # Only there does leaving columns out save work.
        source, columns = source.select(columns.tolist()), np.arange(len(columns))

    def fill_all(out: Array) -> None:
        row_bytes = max(len(ensemble.baseline), n_columns) * FLOAT64.itemsize
        for values, first_row, _ in read(source, context.memory):
            for rows in slices(len(values), context.memory.block_bytes // row_bytes):
                block = Block(values[rows], first_row + rows.start)
                with context.memory.writing(out[block.rows]) as part:
                    fill(block, columns, part)

    with context.phase("predict"):
        return context.result(n_columns, dtype, fill_all)


def _descend(
    ensemble: Ensemble,
    values: Array,
    memory: Memory,
    columns: HostArray,
    trees: range,
    skipped: HostArray = _NONE_SKIPPED,
    sums: Array = None,
    leaves: Array = None,
) -> None:
    packed, lookup = pack(ensemble, values.dtype, memory)
    if not isinstance(memory, GpuMemory):
        sums = np.empty((len(values), 0), FLOAT64) if sums is None else sums
        leaves = np.empty((len(values), 0), np.int32) if leaves is None else leaves
        shares = n_shares(ensemble, len(values) * len(trees))
        dispatch = run_team if shares < _LEAST_SHARES_TO_RUN_ASIDE else run_team_interruptibly
        arguments = Cells.of(values), packed, lookup, columns, trees.start, trees.stop
        dispatch(team_size(shares, 1), descend, *arguments, skipped, sums, leaves)
        return
    row_bytes = len(columns) * values.itemsize
    n_threads, tile_bytes = _block_and_tile(ensemble, len(values), row_bytes, memory.gpu)
    places = packed.columns if columns is ensemble.used_columns else memory.send(columns)
    optional = memory.send(skipped) if skipped.size else None, sums, leaves
    variant = {"STAGED": int(tile_bytes > 0), "HAS_SETS": int(bool(ensemble.categories))}
    variant["LARGE_TREES"] = int(_has_large_trees(ensemble))
    memory.gpu.kernel(
        "trees/inference", "descend", REAL=values.dtype, WORD=word_type(ensemble), **variant
    )(
        (ceil_div(len(values), n_threads),),
        (n_threads,),
        (
            *(matrix_argument(values), struct_argument(packed), struct_argument(lookup)),
            *(places, len(columns), trees.start, trees.stop),
            *(NO_MATRIX if own is None else matrix_argument(own) for own in optional),
        ),
        tile_bytes,
    )


def _has_large_trees(ensemble: Ensemble) -> bool:
    return ensemble.most_nodes > CACHED_TREE_NODES


def _block_and_tile(ensemble: Ensemble, n_rows: int, row_bytes: int, gpu: Gpu) -> tuple[int, int]:
    """A block's threads, and the shared memory for its rows: none, if they are too wide."""
    shapes = [_SHAPE_FOR_LARGE_TREES] * _has_large_trees(ensemble) + [*_SHAPES]
    fitting = [size for size, count in shapes if size * count * row_bytes <= gpu.cuda.shared_bytes]
    if not fitting:
        return _SHAPES[-1][0], 0
    size = next((own for own in fitting if own * gpu.cuda.multiprocessors <= n_rows), fitting[-1])
    return size, size * row_bytes

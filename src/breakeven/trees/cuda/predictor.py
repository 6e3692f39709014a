"""The launcher of predictor.cu."""

from breakeven.cuda.gpu import Gpu
from breakeven.cuda.structs import NO_MATRIX, matrix_argument, struct_argument
from breakeven.data.memory import GpuMemory
from breakeven.trees.complete_trees import pack_complete
from breakeven.trees.cost import CACHED_TREE_NODES
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.packing import Traversal, pack, word_dtype
from breakeven.trees.structs import MAX_PREDICTOR_THREADS
from breakeven.utils.arrays import GpuArray, ceil_div

MIN_COMPLETE_ROWS = 1 << 15  # For fewer, packing the trees a second way takes longer than it saves.
# Each shape is a block's threads, and the number of such blocks that must fit a multiprocessor.
_SHAPES = [(256, 2), (128, 2)]
# The warps of one block walk the same trees at about the same time. So large trees stay in the
# cache if a multiprocessor runs a single block.
_LARGE_TREE_SHAPES = [(MAX_PREDICTOR_THREADS, 1), *_SHAPES]


def launch_traverse_trees(
    ensemble: Ensemble, values: GpuArray, memory: GpuMemory, traversal: Traversal
) -> None:
    columns, first_tree, stop_tree, skipped, sums, leaves = traversal
    is_large = ensemble.max_tree_nodes > CACHED_TREE_NODES
    shapes, row_bytes = _LARGE_TREE_SHAPES if is_large else _SHAPES, len(columns) * values.itemsize
    n_threads, tile_bytes = _choose_block(shapes, len(values), row_bytes, memory.gpu)
    grid, block = (ceil_div(len(values), n_threads),), (n_threads,)
    is_plain_sum = sums.size and not skipped.size and stop_tree - first_tree == ensemble.n_trees
    repays_packing = len(values) >= MIN_COMPLETE_ROWS and tile_bytes
    if (
        is_plain_sum
        and repays_packing
        and (complete := pack_complete(ensemble, values.dtype, memory))
    ):
        kernel = memory.gpu.kernel(
            "trees/cuda/complete_trees.cu", "add_complete_trees", REAL=values.dtype
        )
        *arrays, used_columns = complete
        positions = used_columns if columns is ensemble.used_columns else memory.to_device(columns)
        inputs = matrix_argument(values), positions, len(columns)
        kernel(grid, block, (*inputs, *arrays, ensemble.n_trees, matrix_argument(sums)), tile_bytes)
        return

    trees, lookup = pack(ensemble, values.dtype, memory)
    dtypes = {"REAL": values.dtype, "WORD": word_dtype(ensemble)}
    flags = {"STAGED": int(tile_bytes > 0), "HAS_SETS": int(bool(ensemble.categories))}
    flags["LARGE_TREES"] = int(is_large)
    kernel = memory.gpu.kernel("trees/cuda/predictor.cu", "traverse_trees", **dtypes, **flags)
    optional = memory.to_device(skipped) if skipped.size else skipped, sums, leaves
    arguments = (
        *(matrix_argument(values), struct_argument(trees), struct_argument(lookup)),
        trees.used_columns if columns is ensemble.used_columns else memory.to_device(columns),
        *(len(columns), first_tree, stop_tree),
        *(matrix_argument(matrix) if matrix.size else NO_MATRIX for matrix in optional),
    )
    kernel(grid, block, arguments, tile_bytes)


def _choose_block(
    shapes: list[tuple[int, int]], n_rows: int, row_bytes: int, gpu: Gpu
) -> tuple[int, int]:
    """Return a block's threads, and the shared memory for its rows, or 0 if they are too wide.

    The largest block that fits is best, provided that there are rows for every multiprocessor.
    """
    sizes = [size for size, count in shapes if size * count * row_bytes <= gpu.cuda.shared_bytes]
    if not sizes:
        return shapes[-1][0], 0
    size = next((size for size in sizes if size * gpu.cuda.multiprocessors <= n_rows), sizes[-1])
    return size, size * row_bytes

"""The launches of auc.cu."""

import numpy as np

from breakeven.boosting.cuda.structs import SORTED_TILE, THREADS
from breakeven.cuda.structs import matrix_argument
from breakeven.data.memory import GpuMemory
from breakeven.utils.arrays import GpuArray, ceil_div


def count_half_pairs(
    memory: GpuMemory, scores: GpuArray, first: GpuArray, second: GpuArray
) -> list[int]:
    """Count as ../cpu/auc.py does, for each of [round, row]."""

    def launch(name: str, n_blocks: int, *arguments: GpuArray) -> None:
        kernel = memory.gpu.kernel("boosting/cuda/auc.cu", name)
        kernel((n_blocks, len(scores)), (THREADS,), arguments)

    n_keys, matrix = len(first), matrix_argument(scores)
    keys, merged = (memory.xp.empty((len(scores), n_keys), np.int64) for _ in range(2))
    launch("sort_tiles", ceil_div(n_keys, SORTED_TILE), matrix, first, n_keys, keys)
    run_length = SORTED_TILE
    while run_length < n_keys:
        launch("merge_runs", ceil_div(n_keys, THREADS), keys, n_keys, run_length, merged)
        keys, merged, run_length = merged, keys, 2 * run_length
    counts = memory.xp.zeros(len(scores), np.int64)
    n_blocks = ceil_div(len(second), THREADS)
    launch("count_half_pairs", n_blocks, matrix, second, len(second), keys, n_keys, counts)
    return memory.to_host(counts).tolist()

"""The constants and structs that PCA's CUDA kernels share with their launchers."""

import numpy as np

from breakeven.cuda.structs import Record

# Every kernel runs with this many threads per block.
BLOCK_THREADS = 256
BLOCK_WARPS = BLOCK_THREADS // 32
# The rows that one warp of `multiply_by_warps` takes.
ROWS_PER_WARP = 4
# The side of the square that one block of `standardize` takes.
SQUARE_SIDE = 32
# The vectors that one block of a sparse product takes.
SPARSE_GROUP_WIDTH = 4
# The vectors that one product with packed genotypes takes, on either device.
GENOTYPE_GROUP_WIDTH = 16


class ColumnMoments(Record):
    """The `Moments` of a single column."""

    n_observed: np.float64
    mean: np.float64
    sum_squares: np.float64

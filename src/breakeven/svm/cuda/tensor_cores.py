"""A float32 Gram matrix on tensor cores, from float16 products.

Each value is split into two float16 numbers, high + low, which together keep 22 bits. A product
is then low * high + high * low + high * high. One matrix product of three times the width sums all
three terms, the small ones first:

    [low, high, high] @ [high, low, high].T
"""

import math

import numpy as np

from breakeven.data.memory import GpuMemory
from breakeven.utils.arrays import FLOAT32, GpuArray, round_up

# Values are scaled to at most 2 ** 14, which keeps their low parts far from underflow.
_MAX_EXPONENT = 14
_MIN_MULTIPLICATIONS = 1e10
# Tensor cores truncate sums instead of rounding them, so longer ones would drift.
_MAX_COLUMNS = 512
# Unless every dimension is a multiple of this, cuBLAS takes three times as long.
_ALIGNMENT = 8


def is_faster(matrix: GpuArray, memory: GpuMemory) -> bool:
    """Whether to use `gram_matrix` in place of a plain float32 product."""
    n_rows, n_columns = matrix.shape
    return (
        matrix.dtype == FLOAT32
        # Only data-centre cards, which have fast float64 too, have fast enough tensor cores.
        and memory.gpu.cuda.float64_slowdown <= 2
        and memory.gpu.cuda.architecture >= 70  # The P100 has no tensor cores.
        # The float16 copies must be small beside the result.
        and n_columns <= min(_MAX_COLUMNS, n_rows // 32)
        and n_rows**2 * n_columns >= _MIN_MULTIPLICATIONS
    )


def gram_matrix(matrix: GpuArray, max_sq_norm: float, memory: GpuMemory) -> GpuArray:
    """Compute `matrix @ matrix.T`, with columns of padding at the end."""
    n_rows, width = matrix.shape
    scale = 2.0 ** (_MAX_EXPONENT - math.ceil(math.log2(max_sq_norm) / 2))
    scaled = matrix * np.float32(scale)
    high = scaled.astype(np.float16)
    low = (scaled - high).astype(np.float16)
    shape = 2, round_up(n_rows, _ALIGNMENT), round_up(3 * width, _ALIGNMENT)
    factors = memory.xp.zeros(shape, np.float16)
    for factor, parts in enumerate([(low, high, high), (high, low, high)]):
        for i, part in enumerate(parts):
            factors[factor, :n_rows, i * width : (i + 1) * width] = part
    out = memory.xp.empty((n_rows, shape[1]), FLOAT32)
    memory.gpu.cuda.multiply_halves(factors[0, :n_rows], factors[1], scale**-2, out)
    return out

"""Float32 dot products on tensor cores, which multiply only float16.

A value is the sum of two float16 numbers, high and low, to 22 bits. So a product is
low * high + high * low + high * high, and one longer matrix product takes all three, with the small
terms first.
"""

import math

import numpy as np

from breakeven.data.memory import GpuMemory
from breakeven.utils.arrays import FLOAT32, GpuArray, round_up

_TOP_EXPONENT = 14  # of the scaled values, which leaves the low parts far from underflow
_LEAST_MULTIPLICATIONS = 1e10
# Tensor cores cut sums off instead of rounding them, so long ones would drift.
_MOST_COLUMNS = 512
_ALIGNMENT = 8  # of every length. Otherwise cuBLAS takes three times as long.


def pays(matrix: GpuArray, memory: GpuMemory) -> bool:
    """Only data-centre cards have tensor cores that are fast enough."""
    n_rows, n_columns = matrix.shape
    return (
        matrix.dtype == FLOAT32
        and memory.gpu.cuda.float64_slowdown <= 2
        and n_columns <= min(_MOST_COLUMNS, n_rows // 32)  # The halves are small beside the result.
        and n_rows**2 * n_columns >= _LEAST_MULTIPLICATIONS
    )


def all_products(matrix: GpuArray, reach: float, memory: GpuMemory) -> GpuArray:
    """`reach` is the largest squared norm of a row."""
    n_rows, width = matrix.shape
    scale = 2.0 ** (_TOP_EXPONENT - math.ceil(math.log2(reach) / 2))
    scaled = matrix * np.float32(scale)
    high = scaled.astype(np.float16)
    low = (scaled - high).astype(np.float16)
    shape = 2, round_up(n_rows, _ALIGNMENT), round_up(3 * width, _ALIGNMENT)
    sides = memory.xp.zeros(shape, np.float16)
    for side, parts in enumerate([(low, high, high), (high, low, high)]):
        for place, part in enumerate(parts):
            sides[side, :n_rows, place * width : (place + 1) * width] = part
    out = memory.xp.empty((n_rows, shape[1]), FLOAT32)
    memory.gpu.cuda.multiply_halves(sides[0, :n_rows], sides[1], scale**-2, out)
    return out

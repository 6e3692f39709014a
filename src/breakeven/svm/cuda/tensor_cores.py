"""Float32 dot products on tensor cores, from float16 products.

Each value is split into two float16 numbers, high + low, which together keep 22 bits. A product
is then low * high + high * low + high * high. One matrix product of three times the width sums all
three terms, the small ones first:

    [low, high, high] @ [high, low, high].T
"""

import math

import numpy as np

from breakeven.cuda.structs import matrix_argument
from breakeven.data.memory import GpuMemory
from breakeven.utils.arrays import FLOAT32, GpuArray, HostArray, ceil_div, round_up

# Values are scaled to at most 2 ** 14, which keeps their low parts far from underflow.
_MAX_EXPONENT = 14
_MIN_MULTIPLICATIONS = 1e10
# Tensor cores truncate sums instead of rounding them, so longer ones would drift.
_MAX_COLUMNS = 512
# Unless every dimension is a multiple of this, cuBLAS takes three times as long.
ALIGNMENT = 8
_THREADS = 256


def is_faster(matrix: GpuArray, n_slots: int, memory: GpuMemory) -> bool:
    """Whether `SplitRows` should fill a cache of so many rows, in place of float32 products."""
    n_rows, n_columns = matrix.shape
    return (
        matrix.dtype == FLOAT32
        # Only data-centre cards, which have fast float64 too, have fast enough tensor cores.
        and memory.gpu.cuda.float64_slowdown <= 2
        and memory.gpu.cuda.architecture >= 70  # The P100 has no tensor cores.
        # The float16 copies must be small beside the cache.
        and n_columns <= min(_MAX_COLUMNS, n_slots // 12)
        and n_rows**2 * n_columns >= _MIN_MULTIPLICATIONS
    )


class SplitRows:
    """The `RowProducts` of a float32 matrix, which keeps the right factor in float16."""

    def __init__(self, matrix: GpuArray, max_sq_norm: float, memory: GpuMemory) -> None:
        self._matrix, self._memory = matrix, memory
        self._scale = 2.0 ** (_MAX_EXPONENT - math.ceil(math.log2(max_sq_norm) / 2))
        self.stride = round_up(len(matrix), ALIGNMENT)
        self._right = self._split(None, low_part=1)

    def compute(self, rows: HostArray | None, out: GpuArray) -> None:
        left = self._split(rows, low_part=0)[: len(out)]
        self._memory.gpu.cuda.multiply_halves(left, self._right, self._scale**-2, out)

    def _split(self, rows: HostArray | None, low_part: int) -> GpuArray:
        """Return the rows as three parts side by side, of which all but `low_part` are high."""
        memory, matrix = self._memory, self._matrix
        n_rows, width = len(matrix if rows is None else rows), matrix.shape[1]
        out = memory.xp.zeros([round_up(n, ALIGNMENT) for n in (n_rows, 3 * width)], np.float16)
        chosen = 0 if rows is None else memory.to_device(rows.astype(np.int32))
        arguments = matrix_argument(matrix), chosen, np.float32(self._scale), low_part
        launch = memory.gpu.kernel("svm/cuda/tensor_cores.cu", "split_rows")
        grid = (ceil_div(n_rows * width, _THREADS),)
        launch(grid, (_THREADS,), (*arguments, matrix_argument(out[:n_rows])))
        return out

"""The cost of matrix products, which PCA and the SVMs leave to BLAS."""

from breakeven.planner.work import Amount, Bound, Operation
from breakeven.utils.arrays import FLOAT32, DType

_FLOP32 = Operation("multiplying in float32", 2.5e-11, 4.7e-13, 2.2e-14, Bound.ARITHMETIC)
_FLOP64 = Operation("multiplying in float64", 3.5e-11, 2.3e-12, 2.2e-14, Bound.FLOAT64)
_MIN_FLOPS_PER_THREAD = 1 << 24


def matmul_cost(flops: float, dtype: DType, max_threads: float | None = None) -> Amount:
    """Count a matrix product. By default it keeps as many threads busy as its size is worth."""
    operation = _FLOP32 if dtype == FLOAT32 else _FLOP64
    return operation(flops, max_threads or flops / _MIN_FLOPS_PER_THREAD)

"""The work of matrix products, which PCA and SVMs leave to BLAS."""

from breakeven.planner.work import Amount, Limit, Operation
from breakeven.utils.arrays import FLOAT32, DType

_FLOP32 = Operation("multiplying in float32", 2.5e-11, 4.7e-13, 2.2e-14, Limit.ARITHMETIC)
_FLOP64 = Operation("multiplying in float64", 3.5e-11, 2.3e-12, 2.2e-14, Limit.FLOAT64)
_LEAST_SHARE_FLOPS = 1 << 24


def multiplying(flops: float, dtype: DType, most_threads: float | None = None) -> Amount:
    flop = _FLOP32 if dtype == FLOAT32 else _FLOP64
    return flop(flops, most_threads or flops / _LEAST_SHARE_FLOPS)

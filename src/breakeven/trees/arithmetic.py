"""exp and log from the four operations alone, since no two maths libraries agree on the last bit.

cuda/arithmetic.cuh takes the same steps in the same order.
"""

import math

import numpy as np

from breakeven.cpu.jit import Integer, compiled, compiled_inline

_LOG2_E = 1.4426950408889634
# The first part has so few bits that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_MOST_EXPONENT = 700.0
_EXP_TERMS = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_TERMS = tuple(1 / power for power in range(19, 0, -2))
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@compiled_inline
def power_of_two(exponent: Integer) -> float:
    return np.int64((exponent + 1023) << 52).view(np.float64)


@compiled_inline
def exp(x: float) -> float:
    """Beyond +-700 it stays level, and so finite and positive."""
    x = min(max(x, -_MOST_EXPONENT), _MOST_EXPONENT)
    doublings = np.rint(x * _LOG2_E)
    rest = x - doublings * _LN2_HIGH - doublings * _LN2_LOW
    series = 0.0
    for term in _EXP_TERMS:
        series = series * rest + term
    return series * power_of_two(np.int32(doublings))


@compiled_inline
def log(x: float) -> float:
    """For positive, normal numbers."""
    bits = np.float64(x).view(np.int64)
    doublings = (bits - _SQRT_HALF_BITS) >> 52
    near_one = np.int64(bits - (doublings << 52)).view(np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    series = 0.0
    for term in _ATANH_TERMS:
        series = series * (ratio * ratio) + term
    return doublings * _LN2_HIGH + (2 * ratio * series + doublings * _LN2_LOW)


@compiled
def portable_log(x: float) -> float:
    return log(x)

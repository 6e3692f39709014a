"""Portable exp and log, which give the same bits on every device.

No two maths libraries agree on the last bit, so these use only the four basic operations.
cuda/arithmetic.cuh takes the same steps in the same order.
"""

import math
from typing import Any

import numpy as np

from breakeven.cpu.jit import Integer, compiled, compiled_inline
from breakeven.utils.arrays import HostArray

_LOG2_E = 1.4426950408889634
# ln(2) is split in two. The first part has so few bits that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_MAX_EXP_ARGUMENT = 700.0
_EXP_TERMS = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_TERMS = tuple(1 / power for power in range(19, 0, -2))
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@compiled_inline
def power_of_two(exponent: Integer) -> float:
    return np.int64((exponent + 1023) << 52).view(np.float64)


@compiled_inline
def exp(x: float) -> float:
    """Compute e**x as 2**k times the Taylor series of e**r, where x = k ln(2) + r.

    x is clipped to +-700, so the result is always finite and positive.
    """
    x = min(max(x, -_MAX_EXP_ARGUMENT), _MAX_EXP_ARGUMENT)
    exponent = np.rint(x * _LOG2_E)
    remainder = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    series = 0.0
    for term in _EXP_TERMS:
        series = series * remainder + term
    return series * power_of_two(np.int32(exponent))


@compiled_inline
def log(x: float) -> float:
    """Compute ln(x) as k ln(2) + 2 atanh((m - 1) / (m + 1)), where x = 2**k m and m is near 1.

    x must be positive and not subnormal.
    """
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for term in _ATANH_TERMS:
        series = series * (ratio * ratio) + term
    return exponent * _LN2_HIGH + (2 * ratio * series + exponent * _LN2_LOW)


def portable_exp(x: Any) -> Any:
    """Apply `exp` to a number or a host array."""
    return _apply(x, False)


def portable_log(x: Any) -> Any:
    """Apply `log` to a number or a host array."""
    return _apply(x, True)


def _apply(x: Any, takes_log: bool) -> Any:
    values = np.array(x, np.float64, order="C")
    _apply_in_place(values.reshape(-1), takes_log)
    return values[()]


@compiled
def _apply_in_place(values: HostArray, takes_log: bool) -> None:
    for i in range(len(values) * takes_log):
        values[i] = log(values[i])
    for i in range(len(values) * (not takes_log)):
        values[i] = exp(values[i])

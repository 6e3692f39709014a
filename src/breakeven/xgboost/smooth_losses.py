"""XGBoost's smooth surrogates for the absolute error and the quantile loss.

Their width follows the residuals in each round. They take NumPy or CuPy arrays, and use only basic
operations and integer sums, so that every device gives the same bits.
"""

import math
from types import ModuleType

import numpy as np

from breakeven.cuda.gpu import array_module
from breakeven.utils.arrays import FLOAT32, Array, HostArray

_QUANTILE_WIDTH, _MIN_RELATIVE_HESSIAN = 0.04, 3e-4
_TANH_LIMIT = 9.0  # From here on, tanh is 1 in float32.
_TANH_DEPTH = 14  # This many terms of its continued fraction are exact in float32.
_SUM_BITS = 30  # for each term, so that 2**31 rows cannot overflow


class SmoothLoss:
    """Gives the unweighted gradients and hessians of the training rows, which have these weights.

    Without quantile `levels`, the loss is the absolute error.
    """

    def __init__(self, weights: HostArray | None, levels: list[float] | None = None) -> None:
        self._levels = levels
        self._weights: dict[ModuleType, Array] = {}
        if weights is not None:
            self._weights[np] = (weights / weights.mean())[:, None]

    def __call__(self, y: Array, raw: Array) -> tuple[Array, Array]:
        xp, residuals = array_module(raw), raw.reshape(len(raw), -1) - y.reshape(len(y), -1)
        scales = xp.asarray(self._scales(xp, residuals))
        if self._levels is None:
            hessians = scales / xp.sqrt(scales * scales + residuals * residuals)
            gradients = residuals * hessians
        else:
            x = residuals / (_QUANTILE_WIDTH * scales)
            ratios = _tanh_over_x(xp, x)
            gradients = scales / 2 * (x * ratios + xp.asarray(1 - 2 * np.array(self._levels)))
            hessians = xp.maximum(ratios, _MIN_RELATIVE_HESSIAN) / (2 * _QUANTILE_WIDTH)
        return gradients.reshape(raw.shape), hessians.reshape(raw.shape)

    def _scales(self, xp: ModuleType, residuals: Array) -> list[float]:
        """For each output, the square of the weighted mean of the residuals' roots."""
        roots = xp.sqrt(abs(residuals))
        if self._weights:
            if xp not in self._weights:
                self._weights[xp] = xp.asarray(self._weights[np])
            roots *= self._weights[xp]
        means = (_exact_sum(roots[:, output]) / len(roots) for output in range(roots.shape[1]))
        return [max(mean * mean, float(np.finfo(FLOAT32).tiny)) for mean in means]


def _exact_sum(values: Array) -> float:
    unit = math.ldexp(1.0, math.frexp(float(values.max()))[1] - _SUM_BITS)
    return int((values / unit + 0.5).astype(np.int64).sum()) * unit


def _tanh_over_x(xp: ModuleType, x: Array) -> Array:
    """Evaluate Lambert's continued fraction, 1 / (1 + x² / (3 + x² / (5 + ...)))."""
    size = abs(x)
    squares = xp.minimum(size, _TANH_LIMIT).astype(FLOAT32)
    squares *= squares
    tail = xp.full(x.shape, 2 * _TANH_DEPTH + 1, FLOAT32)
    for odd in range(2 * _TANH_DEPTH - 1, 0, -2):
        xp.add(xp.divide(squares, tail, out=tail), odd, out=tail)
    return _TANH_LIMIT / xp.maximum(size, _TANH_LIMIT) / tail

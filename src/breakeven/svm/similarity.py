"""Kernel functions. Each is a function of two rows' dot product and squared norms.

So one matrix of dot products serves every kernel, and every value of gamma.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from breakeven.utils.arrays import DType

_LARGEST = float(np.finfo(np.float32).max)
# Squares and their reciprocals within this range are safe in float32.
_NARROW_RANGE = 1e-25, 1e25
# Past this, cancellation in a float32 distance ruins even a first try.
_MOST_NARROW_EXPONENT = 1e3


class Shape(IntEnum):
    """As in cuda/layout.cuh. A precomputed kernel is linear in what it is given."""

    LINEAR = 0
    POLY = 1
    RBF = 2
    SIGMOID = 3


class Kernel(NamedTuple):
    shape: int
    degree: int = 0
    gamma: float = 0.0
    coef0: float = 0.0

    @property
    def is_convex(self) -> bool:
        """Whether a problem has one optimum, wherever the solver starts."""
        return self.shape != Shape.SIGMOID and self.coef0 >= 0

    def overflow(self, reach: float) -> str | None:
        """Why the kernel is out of range, if it is. `reach` bounds every dot product."""
        if not np.isfinite(reach):
            return "The dot products of X's rows overflow. Scale X down."
        if self.shape == Shape.POLY and (peak := self._peak(reach)) > _LARGEST:
            return (
                f"The polynomial kernel of degree {self.degree} overflows: its values reach "
                f"{peak:.1e}, and the limit is {_LARGEST:.1e}. Scale X, or lower gamma or degree."
            )
        return None

    def suits_float32(self, reach: float) -> bool:
        least, most = _NARROW_RANGE
        return (
            least < reach < most
            and self.gamma < most
            and (self.shape != Shape.POLY or least < self._peak(reach) < most)
            and (self.shape != Shape.RBF or self.gamma * reach < _MOST_NARROW_EXPONENT)
        )

    def noise(self, reach: float, real: DType) -> float:
        """About the most that rounding to `real` changes a kernel value by."""
        match self.shape:
            case Shape.LINEAR:
                sensitivity = reach
            case Shape.POLY:
                sensitivity = max(self.degree, 1) * self._peak(reach)
            case _:
                sensitivity = 1 + 2 * self.gamma * reach
        return float(np.finfo(real).epsneg) * sensitivity

    def _peak(self, reach: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.float64(self.gamma * reach + abs(self.coef0)) ** self.degree)

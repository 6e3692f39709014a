"""The kernel functions' parameters, and the limits of evaluating them in floating point.

    linear    <x, z>
    poly      (gamma <x, z> + coef0) ^ degree
    rbf       exp(-gamma (|x|^2 - 2 <x, z> + |z|^2))
    sigmoid   tanh(gamma <x, z> + coef0)

Each needs only the rows' dot product and squared norms. So the kernel cache holds dot products,
and one cache serves every kernel and every gamma of a search.

CUDA includes this module, as it does structs.py.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from breakeven.utils.arrays import DType

_FLOAT32_MAX = float(np.finfo(np.float32).max)
# Within this range, squared norms and their reciprocals are safe in float32.
_SAFE_FLOAT32_RANGE = 1e-25, 1e25
# Beyond this, cancellation in a float32 distance ruins even a first attempt.
_MAX_FLOAT32_RBF_EXPONENT = 1e3


class KernelType(IntEnum):
    """LIBSVM's `kernel_type`. A precomputed kernel is LINEAR, with its values as dot products."""

    LINEAR = 0
    POLY = 1
    RBF = 2
    SIGMOID = 3


class KernelParams(NamedTuple):
    """A kernel function. In its methods, `max_dot` bounds the size of every dot product."""

    kernel_type: int
    degree: int = 0
    gamma: float = 0.0
    coef0: float = 0.0

    @property
    def is_positive_semidefinite(self) -> bool:
        """Whether the dual is sure to have one optimal value, wherever the solver starts."""
        return self.kernel_type != KernelType.SIGMOID and self.coef0 >= 0

    def overflow_error(self, max_dot: float) -> ValueError | None:
        """The error to report if kernel values could overflow."""
        if not np.isfinite(max_dot):
            return ValueError("The dot products of X's rows overflow. Scale X down.")
        if self.kernel_type == KernelType.POLY and (peak := self._max_poly(max_dot)) > _FLOAT32_MAX:
            return ValueError(
                f"The polynomial kernel of degree {self.degree} overflows: its values reach "
                f"{peak:.1e}, and the limit is {_FLOAT32_MAX:.1e}. "
                "Scale X, or lower gamma or degree."
            )
        return None

    def suits_float32(self, max_dot: float) -> bool:
        """Whether it is worth trying float32 at all."""
        low, high = _SAFE_FLOAT32_RANGE
        if not (low < max_dot < high and self.gamma < high):
            return False
        if self.kernel_type == KernelType.RBF:
            return self.gamma * max_dot < _MAX_FLOAT32_RBF_EXPONENT
        return self.kernel_type != KernelType.POLY or low < self._max_poly(max_dot) < high

    def rounding_error(self, max_dot: float, dtype: DType) -> float:
        """An estimate of the largest error in a kernel value that is computed in `dtype`."""
        match self.kernel_type:
            case KernelType.LINEAR:
                sensitivity = max_dot
            case KernelType.POLY:
                sensitivity = max(self.degree, 1) * self._max_poly(max_dot)
            case _:
                sensitivity = 1 + 2 * self.gamma * max_dot
        return float(np.finfo(dtype).epsneg) * sensitivity

    def _max_poly(self, max_dot: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.float64(self.gamma * max_dot + abs(self.coef0)) ** self.degree)

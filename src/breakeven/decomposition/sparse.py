"""Column statistics of sparse rows, on either device.

Centring would make sparse data dense. So A is kept as S + z, where z is a standardized row of
zeros that is added to every row, and S has entries only where the input does. For example, the
column [0, 4, 0, 0] has mean 1, so z = -1 and S = [0, 4, 0, 0], which add up to [-1, 3, -1, -1].
A product with A is a sparse product with S, plus a rank-one correction for z.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from breakeven.cuda.gpu import array_module
from breakeven.data.memory import Csr
from breakeven.decomposition.moments import Moments
from breakeven.utils.arrays import Array, HostArray

# A function of a block and of one shift per column. It returns four rows of column totals: the
# number of stored entries, the number that are not NaN, and over those the sums of (x - shift)
# and of (x - shift)².
SumStored: TypeAlias = Callable[[Csr, HostArray], HostArray]


def zero_row(constants: Array) -> Array:
    """Return z, the result of standardizing a row of zeros."""
    xp, (shift, factor, offset, _) = array_module(constants), constants
    return xp.subtract(offset, xp.multiply(shift, factor))


def moments(values: Csr, sum_stored: SumStored) -> Moments:
    """Compute column statistics by the corrected two-pass algorithm, counting implicit zeros."""
    n_rows, n_columns = values.shape
    with np.errstate(invalid="ignore", over="ignore"):
        n_stored, n_not_nan, sums, _ = sum_stored(values, np.zeros(n_columns))
        n_zeros = n_rows - n_stored
        count = n_not_nan + n_zeros
        mean = sums / np.maximum(count, 1)
        *_, deviations, squares = sum_stored(values, mean)
        # Correcting the mean's rounding error gives a constant column zero variance.
        correction = (deviations - n_zeros * mean) / np.maximum(count, 1)
        squares += n_zeros * mean * mean - count * correction * correction
        return Moments(count, mean + correction, np.maximum(squares, 0))

"""Column statistics and dense tiles of sparse rows, on either device.

Centring would make sparse data dense. So A is kept as S + z, where z is a standardized row of
zeros that is added to every row, and S has entries only where the input does. For example, the
column [0, 4, 0, 0] has mean 1, so z = -1 and S = [0, 4, 0, 0], which add up to [-1, 3, -1, -1].
A product with A is a sparse product with S, plus a rank-one correction for z.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from breakeven.data.memory import Csr, Memory
from breakeven.decomposition.moments import Moments
from breakeven.utils.arrays import Array

# A function of a block and of one shift per column. It returns four rows of column totals: the
# number of stored entries, the number that are not NaN, and over those the sums of (x - shift)
# and of (x - shift)².
SumStored: TypeAlias = Callable[[Csr, Array], Array]


def zero_row(constants: Array) -> Array:
    """Return z, the result of standardizing a row of zeros."""
    shift, factor, offset, _ = constants
    return offset - shift * factor


def moments(values: Csr, sum_stored: SumStored, memory: Memory) -> Moments:
    """Compute column statistics by the corrected two-pass algorithm, counting implicit zeros."""
    xp, (n_rows, n_columns) = memory.xp, values.shape
    with np.errstate(invalid="ignore", over="ignore"):
        n_stored, n_not_nan, sums, _ = sum_stored(values, xp.zeros(n_columns))
        n_zeros = n_rows - n_stored
        count = n_not_nan + n_zeros
        mean = sums / xp.maximum(count, 1)
        *_, deviations, squares = sum_stored(values, mean)
        # Correcting the mean's rounding error gives a constant column zero variance.
        correction = (deviations - n_zeros * mean) / xp.maximum(count, 1)
        squares += n_zeros * mean * mean - count * correction * correction
        statistics = xp.stack([count, mean + correction, xp.maximum(squares, 0)])
    return Moments(*memory.to_host(statistics))


def standardize(values: Csr, rows: slice, constants: Array, out: Array, xp: Any) -> None:
    """Write some rows of a sparse block to `out`, dense and standardized."""
    indptr = values.indptr[rows.start : rows.stop + 1]
    entries = slice(int(indptr[0]), int(indptr[-1]))
    row_of_entry = xp.searchsorted(indptr, xp.arange(entries.start, entries.stop), side="right") - 1
    columns, data = values.indices[entries], values.data[entries]
    shift, factor, offset, fill = constants[:, columns]
    out[...] = zero_row(constants)
    out[row_of_entry, columns] = xp.where(data == data, (data - shift) * factor + offset, fill)

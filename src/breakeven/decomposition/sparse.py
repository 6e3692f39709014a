"""Statistics and dense tiles of sparse rows, on either device.

Centred sparse data is a sparse matrix plus one row, the standardised zeros, added to every row.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from breakeven.data.memory import Csr, Memory
from breakeven.decomposition.moments import Moments
from breakeven.utils.arrays import Array

# By column: the stored values, those that are not NaN, and the sums of their distances from the
# given centres, and of those distances' squares.
SumStored: TypeAlias = Callable[[Csr, Array], Array]


def zero_row(constants: Array) -> Array:
    shift, factor, offset, _ = constants
    return offset - shift * factor


def moments(values: Csr, sum_stored: SumStored, memory: Memory) -> Moments:
    xp, (n_rows, n_columns) = memory.xp, values.shape
    with np.errstate(invalid="ignore", over="ignore"):
        stored, observed, sums, _ = sum_stored(values, xp.zeros(n_columns))
        zeros = n_rows - stored
        count = observed + zeros
        mean = sums / xp.maximum(count, 1)
        *_, drift, squares = sum_stored(values, mean)
        # This also corrects the mean's rounding, so that a constant column has no spread.
        correction = (drift - zeros * mean) / xp.maximum(count, 1)
        squares += zeros * mean * mean - count * correction * correction
        return Moments(*memory.fetch(xp.stack([count, mean + correction, xp.maximum(squares, 0)])))


def standardize(values: Csr, rows: slice, constants: Array, out: Array, xp: Any) -> None:
    ends = values.indptr[rows.start : rows.stop + 1]
    entries = slice(int(ends[0]), int(ends[-1]))
    row_of_entry = xp.searchsorted(ends, xp.arange(entries.start, entries.stop), side="right") - 1
    columns, data = values.indices[entries], values.data[entries]
    shift, factor, offset, fill = constants[:, columns]
    out[...] = zero_row(constants)
    out[row_of_entry, columns] = xp.where(data == data, (data - shift) * factor + offset, fill)

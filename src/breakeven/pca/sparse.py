"""Statistics and dense tiles of sparse rows, on either device.

Centred sparse data is a sparse matrix plus one row, the standardised zeros, added to every row.
"""

from typing import Any

import numpy as np

from breakeven.data.memory import Csr, Memory
from breakeven.pca.moments import Moments
from breakeven.runtime.arrays import Array, slices

_ENTRIES_AT_ONCE = 1 << 22


def zero_row(constants: Array) -> Array:
    shift, factor, offset, _ = constants
    return offset - shift * factor


def moments(values: Csr, memory: Memory) -> Moments:
    xp, (n_rows, n_columns) = memory.xp, values.shape
    stored, observed, sums, drift, squares = xp.zeros((5, n_columns))
    parts = list(slices(len(values.data), _ENTRIES_AT_ONCE))

    def by_column(part: slice, weights: Array) -> Array:
        return xp.bincount(values.indices[part], weights.astype(np.float64), minlength=n_columns)

    with np.errstate(invalid="ignore", over="ignore"):
        for part in parts:
            data = values.data[part]
            stored += by_column(part, xp.ones_like(data))
            observed += by_column(part, data == data)
            sums += by_column(part, xp.where(data == data, data, 0))
        zeros = n_rows - stored
        count = observed + zeros
        mean = sums / xp.maximum(count, 1)
        for part in parts:
            data = values.data[part]
            distance = xp.where(data == data, data - mean[values.indices[part]], 0)
            drift += by_column(part, distance)
            squares += by_column(part, distance * distance)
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

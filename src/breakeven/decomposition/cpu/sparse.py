"""The CPU kernels for sparse blocks. S is the sparse part of A, as in `decomposition/sparse.py`.

Vectors are columns here, so that one SIMD load reads the same element of several vectors.
"""

import numpy as np

from breakeven.cpu.jit import compiled, compiled_inline
from breakeven.cpu.simd import load, repeat, store
from breakeven.cpu.team import Member, static_range
from breakeven.data.memory import Csr
from breakeven.utils.arrays import HostArray

LANES = 8  # The number of vectors is padded to a multiple of this.


@compiled
def sum_stored(member: Member, values: Csr, shifts: HostArray, totals: HostArray) -> None:
    """Add this thread's entries to totals[rank, column], which holds the sums of `SumStored`."""
    start, stop = static_range(member, len(values.data), 1)
    sums = totals[member.rank]
    for entry in range(start, stop):
        column, value = values.indices[entry], values.data[entry]
        sums[column, 0] += 1
        if value == value:
            shifted = value - shifts[column]
            sums[column, 1] += 1
            sums[column, 2] += shifted
            sums[column, 3] += shifted * shifted


@compiled
def project_stored(
    member: Member, values: Csr, constants: HostArray, vectors: HostArray, scores: HostArray
) -> None:
    """Compute scores = S vectors, for this thread's rows."""
    start, stop = static_range(member, len(scores), 1)
    width = scores.shape[1]
    for row in range(start, stop):
        for first in range(0, width, LANES):
            total = repeat(0.0, LANES)
            for entry in range(values.indptr[row], values.indptr[row + 1]):
                column, value = _sparse_entry(values, entry, constants)
                total = total + value * load(vectors, column * width + first, LANES)
            store(scores, row * width + first, total)


@compiled
def back_project_stored(
    member: Member, values: Csr, constants: HostArray, weights: HostArray, totals: HostArray
) -> None:
    """Compute totals[rank] += Sᵀ weights, for this thread's rows."""
    start, stop = static_range(member, len(weights), 1)
    sums, width = totals[member.rank], weights.shape[1]
    for row in range(start, stop):
        for first in range(0, width, LANES):
            weight = load(weights, row * width + first, LANES)
            for entry in range(values.indptr[row], values.indptr[row + 1]):
                column, value = _sparse_entry(values, entry, constants)
                index = column * width + first
                store(sums, index, load(sums, index, LANES) + value * weight)


@compiled_inline
def _sparse_entry(values: Csr, entry: int, constants: HostArray) -> tuple[int, float]:
    """Return an entry's column and its value in S: standardized, minus a standardized zero."""
    # Unsigned indices spare Numba its check for negative ones.
    column, value = np.uint32(values.indices[np.uint64(entry)]), values.data[np.uint64(entry)]
    shift, factor, offset, fill = constants[0], constants[1], constants[2], constants[3]
    if value == value:
        return int(np.int64(column)), np.float64(value * factor[column])
    return int(np.int64(column)), fill[column] - offset[column] + shift[column] * factor[column]

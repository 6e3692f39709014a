"""PCA's Numba kernels for sparse rows. Each member of the team takes a share of the rows."""

import numpy as np

from breakeven.cpu.jit import compiled, compiled_inline
from breakeven.cpu.simd import load, repeat, store
from breakeven.cpu.team import Member, share
from breakeven.data.memory import Csr
from breakeven.utils.arrays import HostArray

LANES = 8  # Vectors are columns here, padded with zeros to a multiple of this.


@compiled
def sum_stored(member: Member, values: Csr, centres: HostArray, totals: HostArray) -> None:
    """As `SumStored`, into [member, column, sum]."""
    start, stop = share(member, len(values.data), 1)
    own = totals[member.rank]
    for entry in range(start, stop):
        column, value = values.indices[entry], values.data[entry]
        own[column, 0] += 1
        if value == value:
            distance = value - centres[column]
            own[column, 1] += 1
            own[column, 2] += distance
            own[column, 3] += distance * distance


@compiled
def project_stored(
    member: Member, values: Csr, constants: HostArray, vectors: HostArray, scores: HostArray
) -> None:
    start, stop = share(member, len(scores), 1)
    width = scores.shape[1]
    for row in range(start, stop):
        for first in range(0, width, LANES):
            total = repeat(0.0, LANES)
            for entry in range(values.indptr[row], values.indptr[row + 1]):
                column, deviation = _entry(values, entry, constants)
                total = total + deviation * load(vectors, column * width + first, LANES)
            store(scores, row * width + first, total)


@compiled
def back_project_stored(
    member: Member, values: Csr, constants: HostArray, weights: HostArray, totals: HostArray
) -> None:
    start, stop = share(member, len(weights), 1)
    own, width = totals[member.rank], weights.shape[1]
    for row in range(start, stop):
        for first in range(0, width, LANES):
            weight = load(weights, row * width + first, LANES)
            for entry in range(values.indptr[row], values.indptr[row + 1]):
                column, deviation = _entry(values, entry, constants)
                at = column * width + first
                store(own, at, load(own, at, LANES) + deviation * weight)


@compiled_inline
def _entry(values: Csr, entry: int, constants: HostArray) -> tuple[int, float]:
    """Its column, and how its value, standardised, differs from a zero in its place."""
    column, value = np.uint32(values.indices[np.uint64(entry)]), values.data[np.uint64(entry)]
    shift, factor, offset, fill = constants[0], constants[1], constants[2], constants[3]
    if value == value:
        return int(np.int64(column)), np.float64(value * factor[column])
    return int(np.int64(column)), fill[column] - offset[column] + shift[column] * factor[column]

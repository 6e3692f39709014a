"""The CPU kernels that multiply a block of rows. A vector ends with the constant feature's entry.

Dense rows are taken a chunk at a time for all problems, so that they are read from memory once.
Sparse rows are taken one problem at a time, so that its vector stays in the cache.
"""

import numpy as np

from breakeven.cpu.jit import (
    compiled,
    compiled_inline,
    compiled_reordering,
    compiled_reordering_inline,
)
from breakeven.cpu.team import Member, is_cancelled, static_range
from breakeven.svm.linear.structs import RowBlock, RowFactor, RowState
from breakeven.utils.arrays import HostArray

_CHUNK_CELLS = 1 << 14


@compiled_reordering
def multiply(
    member: Member,
    block: RowBlock,
    bias: float,
    live: HostArray,
    vectors: HostArray,
    out: HostArray,
) -> None:
    """Write the scores of this thread's rows."""
    start, stop = static_range(member, block.n_rows, 8)
    step = _chunk_rows(block)
    for first in range(start, stop, step):
        for position, problem in enumerate(live):
            if is_cancelled(member):
                return
            vector, scores = vectors[position], out[problem, block.first_row :]
            for row in range(first, min(first + step, stop)):
                scores[row] = dot(block, row, bias, vector)


@compiled_reordering
def sum_rows(
    member: Member,
    block: RowBlock,
    bias: float,
    factor: int,
    state: RowState,
    live: HostArray,
    vectors: HostArray,
    totals: HostArray,
) -> None:
    """Add this thread's rows to totals[rank], each times its `RowFactor`."""
    start, stop = static_range(member, block.n_rows, 8)
    step = _chunk_rows(block)
    for first in range(start, stop, step):
        for position, problem in enumerate(live):
            if is_cancelled(member):
                return
            total, vector = totals[member.rank, position], vectors[min(position, len(vectors) - 1)]
            derivatives, weights = state.derivatives[problem], state.signed_weights[problem]
            is_active = state.is_active[problem]
            for row in range(first, min(first + step, stop)):
                index = block.first_row + row
                if factor == RowFactor.GRADIENT:
                    if derivatives[index]:
                        add_row(block, row, bias, derivatives[index], total)
                elif is_active[index]:
                    weight = abs(weights[index])
                    if factor == RowFactor.DIAGONAL:
                        _add_squares(block, row, bias, weight, total)
                    else:
                        add_row(block, row, bias, weight * dot(block, row, bias, vector), total)


@compiled_reordering
def gather(
    block: RowBlock, bias: float, rows: HostArray, scales: HostArray, out: HostArray
) -> None:
    """Write those rows to a dense matrix, each times its scale."""
    for position, row in enumerate(rows):
        out[position] = 0
        add_row(block, row, bias, scales[position], out[position])


@compiled
def _chunk_rows(block: RowBlock) -> int:
    return block.n_rows if block.is_sparse else max(1, _CHUNK_CELLS // block.n_columns)


# In the loops below, unsigned indices spare Numba its check for negative ones.


@compiled_inline
def entries(block: RowBlock, row: int) -> tuple[np.uint64, np.uint64]:
    """The start and stop of a row in `data`."""
    if block.is_sparse:
        return np.uint64(block.indptr[row]), np.uint64(block.indptr[row + 1])
    return np.uint64(row * block.n_columns), np.uint64((row + 1) * block.n_columns)


@compiled_reordering_inline
def dot(block: RowBlock, row: int, bias: float, vector: HostArray) -> float:
    (start, stop), total = entries(block, row), 0.0
    if block.is_sparse:
        for entry in range(start, stop):
            total += block.data[entry] * vector[np.uint32(block.indices[entry])]
    else:
        for column in range(stop - start):
            total += block.data[start + np.uint64(column)] * vector[np.uint64(column)]
    return total + bias * float(vector[block.n_columns])


@compiled_reordering_inline
def add_row(block: RowBlock, row: int, bias: float, scale: float, total: HostArray) -> None:
    start, stop = entries(block, row)
    if block.is_sparse:
        for entry in range(start, stop):
            total[np.uint32(block.indices[entry])] += scale * block.data[entry]
    else:
        for column in range(stop - start):
            total[np.uint64(column)] += scale * block.data[start + np.uint64(column)]
    total[block.n_columns] += scale * bias


@compiled_inline
def _add_squares(block: RowBlock, row: int, bias: float, scale: float, total: HostArray) -> None:
    start, stop = entries(block, row)
    if block.is_sparse:
        for entry in range(start, stop):
            value = np.float64(block.data[entry])
            total[np.uint32(block.indices[entry])] += scale * value * value
    else:
        for column in range(stop - start):
            value = np.float64(block.data[start + np.uint64(column)])
            total[np.uint64(column)] += scale * value * value
    total[block.n_columns] += scale * bias * bias

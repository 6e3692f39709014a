"""The third stage of a round: gradient -= K[:, changed] @ alpha_deltas."""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled_helper
from breakeven.cpu.simd import prefetch
from breakeven.svm.cpu.kernel_functions import evaluate_kernel
from breakeven.svm.structs import DotProducts, SmoBatch
from breakeven.utils.arrays import HostArray

TILE_ROWS = 1024
_MAX_GAP = 32  # It is cheaper to start a new tile than to sum over more rows that are left out.
_CACHE_LINE_BYTES = 64
_PREFETCHED_ROWS = 192  # The hardware prefetcher takes over from there. More would make it wait.


@compiled_helper
def count_rows(problem: Any) -> int:
    """A problem's number of rows. In regression, two variables share each row and its update."""
    return problem.n_positive if problem.is_regression else problem.n_variables


@compiled_helper
def update_gradient(
    batch: SmoBatch,
    dots: DotProducts,
    index: int,
    start: int,
    stop: int,
    kernel_values: HostArray,
    sums: HostArray,
) -> None:
    """Update the variables `start:stop` of one problem. The last two arrays are scratch.

    Variables are taken a tile of nearby rows at a time. Summing a whole tile vectorises, so it is
    cheaper than picking out the problem's rows, even where a fold leaves some of them out.
    """
    problem = batch.problems[index]
    rows, gradient = batch.rows[problem.offset :], batch.gradient[problem.offset :]
    while start < stop:
        end, first_row = start + 1, rows[start]
        while (
            end < stop
            and 0 <= rows[end] - rows[end - 1] <= _MAX_GAP
            and rows[end] < first_row + TILE_ROWS
        ):
            end += 1
        n_rows = rows[end - 1] + 1 - first_row
        _sum_tile(batch, dots, index, first_row, kernel_values, sums[:n_rows])
        for variable in range(start, end):
            change = sums[np.uint32(rows[variable] - first_row)]
            gradient[variable] -= change
            if problem.is_regression:
                gradient[problem.n_positive + variable] -= change
        start = end


@compiled_helper
def _sum_tile(
    batch: SmoBatch, dots: DotProducts, index: int, first: int, values: HostArray, sums: HostArray
) -> None:
    """Write K[rows, changed] @ alpha_deltas to `sums`, for the rows from `first` on."""
    problem, slots = batch.problems[index], batch.set_slots[index]
    changed, tile = batch.changed_positions[index], slice(first, first + len(sums))
    sums[:] = 0
    for i in range(problem.n_changed):
        next_tile = slots[changed[min(i + 1, problem.n_changed - 1)]] * dots.stride + first
        for row in range(0, min(len(sums), _PREFETCHED_ROWS), _CACHE_LINE_BYTES // values.itemsize):
            prefetch(dots.values, next_tile + row)
        slot, delta = slots[changed[i]], batch.alpha_deltas[index, i]
        sq_norm = dots.sq_norms[batch.set_rows[index, changed[i]]]
        evaluate_kernel(problem, dots.values[slot][tile], sq_norm, dots.sq_norms[tile], values)
        for row in range(len(sums)):
            sums[row] += delta * values[row]

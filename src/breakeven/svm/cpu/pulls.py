"""The third stage of a round: every pull learns of the coefficients that moved."""

import numpy as np

from breakeven.cpu.jit import Integer, compiled_helper
from breakeven.cpu.simd import prefetch
from breakeven.svm.cpu.similarity import evaluate
from breakeven.svm.layout import Batch, Products
from breakeven.utils.arrays import HostArray

TILE_ROWS = 1024
_CACHE_LINE = 64
_PREFETCHED_ROWS = 192  # The processor takes over from there. Asking for more makes it wait.


@compiled_helper
def count_updated(batch: Batch, index: int) -> int:
    """A mirrored problem's negative variables are updated with their positive twins."""
    problem = batch.problems[index]
    return problem.n_positive if problem.is_mirrored else problem.n_variables


@compiled_helper
def update(
    batch: Batch,
    products: Products,
    index: int,
    start: Integer,
    stop: int,
    values: HostArray,
    sums: HostArray,
) -> None:
    """For those variables. A stretch of rows is cheaper summed whole than picked through."""
    problem = batch.problems[index]
    rows, pulls = batch.rows[problem.first :], batch.pulls[problem.first :]
    while start < stop:
        end, first_row = start + 1, rows[start]
        while end < stop and rows[end - 1] <= rows[end] < first_row + TILE_ROWS:
            end += 1
        _sum_changes(
            batch, products, index, first_row, values, sums[: rows[end - 1] + 1 - first_row]
        )
        for variable in range(start, end):
            change = sums[np.uint32(rows[variable] - first_row)]
            pulls[variable] -= change
            if problem.is_mirrored:
                pulls[problem.n_positive + variable] -= change
        start = end


@compiled_helper
def _sum_changes(
    batch: Batch, products: Products, index: int, first: int, values: HostArray, sums: HostArray
) -> None:
    problem, changed, slots = batch.problems[index], batch.changed[index], batch.member_slots[index]
    span = slice(first, first + len(sums))
    sums[:] = 0
    for i in range(problem.n_changed):
        coming = slots[changed[min(i + 1, problem.n_changed - 1)]] * products.width + first
        for offset in range(0, min(len(sums), _PREFETCHED_ROWS), _CACHE_LINE // values.itemsize):
            prefetch(products.values, coming + offset)
        place, change = changed[i], batch.changes[index, i]
        norm = products.norms[batch.member_rows[index, place]]
        evaluate(problem, products.values[slots[place]][span], norm, products.norms[span], values)
        for row in range(len(sums)):
            sums[row] += change * values[row]

"""One problem with the squared hinge and the penalty ‖w‖₁, stored by columns.

A row's *slack* is 1 minus its margin. The row is active while that is positive.
"""

from typing import NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled_reordering_inline
from breakeven.utils.arrays import HostArray

_MIN_CURVATURE = 1e-12


class ColumnProblem(NamedTuple):
    """The columns in CSC format, with each cell times its row's sign, and the problem's state."""

    cells: HostArray
    rows: HostArray
    starts: HostArray
    costs: HostArray  # Each row's weight times C.
    slacks: HostArray
    weights: HostArray
    active_set: HostArray  # The numbers of the columns that are still visited come first.


@compiled_reordering_inline
def derivatives(problem: ColumnProblem, column: int) -> tuple[float, float]:
    """The loss's first and second derivatives by one weight."""
    slope = curvature = 0.0
    for entry in range(np.uint64(problem.starts[column]), np.uint64(problem.starts[column + 1])):
        row, cell = problem.rows[entry], problem.cells[entry]
        scaled = problem.costs[row] * cell * (problem.slacks[row] > 0)
        slope -= scaled * problem.slacks[row]
        curvature += scaled * cell
    return 2 * slope, max(2 * curvature, _MIN_CURVATURE)


@compiled_reordering_inline
def dot_column(problem: ColumnProblem, column: int, vector: HostArray) -> float:
    total = 0.0
    for entry in range(np.uint64(problem.starts[column]), np.uint64(problem.starts[column + 1])):
        total += problem.cells[entry] * vector[problem.rows[entry]]
    return total


@compiled_reordering_inline
def add_column(problem: ColumnProblem, column: int, factor: float, out: HostArray) -> None:
    for entry in range(np.uint64(problem.starts[column]), np.uint64(problem.starts[column + 1])):
        out[problem.rows[entry]] += factor * problem.cells[entry]

"""Dual coordinate descent (Hsieh et al., 2008), for the penalty ½‖w‖² on rows in host memory.

Each row has a dual variable a, and w is the sum of a x over the rows. A step sets one a to its best
value. On nearly orthogonal rows, such as text, a few dozen passes suffice, which is less work than
Newton's method needs. On others it can take millions. So it has a budget, and a solution counts
only if the duality gap proves it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled_inline, compiled_reordering
from breakeven.cpu.simd import prefetch
from breakeven.cpu.team import Member, is_cancelled, run_team_interruptibly, team_size
from breakeven.svm.linear.cpu.losses import interval
from breakeven.svm.linear.cpu.products import add_row, dot, entries
from breakeven.svm.linear.params import Limits, Solution
from breakeven.svm.linear.structs import RowBlock, RowState
from breakeven.trees.rng import uniform
from breakeven.utils.arrays import HostArray

# A problem may read the rows this many times, and may read this many cells however few it has.
_MAX_PASSES, _MIN_CELL_BUDGET = 300, 1 << 22
# Rows that were set aside are checked again once the others' gap has shrunk by this factor.
_GAP_FACTOR = 0.03
_MIN_CELLS_PER_THREAD = 1 << 14
_ROWS_AHEAD, _PREFETCHED_CELLS = 4, 64


class _Problem(NamedTuple):
    """One problem's arrays, with an entry for each row, and its weights."""

    signed_costs: HostArray  # The signed weights times C.
    squares: HostArray  # ‖x‖²
    duals: HostArray
    unsettled: HostArray  # The numbers of the rows that are still visited come first.
    weights: HostArray


def solve_path(
    block: RowBlock, state: RowState, bias: float, Cs: Sequence[float], limits: Limits
) -> list[Solution]:
    """Return the solutions for the first Cs, up to one at which any problem exceeds its budget."""
    n_problems, squares = len(state.signed_weights), np.empty(block.n_rows)
    _square_rows(block, bias, squares)
    duals, weights = (
        np.zeros((n_problems, block.n_rows)),
        np.zeros((n_problems, block.n_columns + 1)),
    )
    size = min(n_problems, team_size(n_problems * len(block.data), _MIN_CELLS_PER_THREAD))

    def solve(member: Member, C: float, n_iter: HostArray) -> None:
        unsettled = np.empty(block.n_rows, np.int64)
        for own in range(member.rank, n_problems, member.size):
            costs = C * state.signed_weights[own]
            problem = _Problem(costs, squares, duals[own], unsettled, weights[own])
            n_iter[own] = _descend(member, block, state, bias, problem, limits.max_gap)
            if not 0 < n_iter[own] <= limits.max_iter:
                n_iter[own] = 0
                return

    solutions = []
    for C in Cs:
        n_iter = np.zeros(n_problems, int)
        run_team_interruptibly(size, solve, C, n_iter)
        if not n_iter.all():
            break
        solutions.append(Solution(weights.copy(), n_iter, n_iter > 0))
    return solutions


@compiled_reordering
def _square_rows(block: RowBlock, bias: float, out: HostArray) -> None:
    for row in range(block.n_rows):
        (start, stop), total = entries(block, row), bias * bias
        for entry in range(start, stop):
            total += np.float64(block.data[entry]) ** 2
        out[row] = total


@compiled_reordering
def _descend(
    member: Member, block: RowBlock, state: RowState, bias: float, problem: _Problem, max_gap: float
) -> int:
    """Return how often the gap was checked, or 0 if the budget ran out first."""
    duals, unsettled, weights = problem.duals, problem.unsettled, problem.weights
    budget = block.n_rows * max(_MAX_PASSES, _MIN_CELL_BUDGET // (len(block.data) + block.n_rows))
    n_visits = n_checks = 0
    while n_visits < budget and not is_cancelled(member):
        value = gap = 0.0
        count = 0
        for weight in weights:
            value += weight * weight / 2
        for row in range(block.n_rows):
            if problem.signed_costs[row] != 0:
                loss, own_gap, best = _examine(state, problem, row, dot(block, row, bias, weights))
                value, gap = value + loss, gap + own_gap
                unsettled[count] = row
                count += best != duals[row]
        n_visits, n_checks = n_visits + block.n_rows, n_checks + 1
        if gap <= max_gap * value:
            return n_checks
        goal = max(_GAP_FACTOR * min(gap, value), max_gap * value / 2)
        while gap > goal and count and n_visits < budget and not is_cancelled(member):
            for last in range(count - 1, 0, -1):
                other = int(uniform(n_visits, last) * (last + 1))
                unsettled[last], unsettled[other] = unsettled[other], unsettled[last]
            n_visits, rows = n_visits + count, unsettled[:count]
            gap, count = 0.0, 0
            for position, row in enumerate(rows):
                _prefetch_rows(block, state, problem, rows, position)
                _, own_gap, best = _examine(state, problem, row, dot(block, row, bias, weights))
                gap += own_gap
                if best != duals[row]:
                    add_row(block, row, bias, best - duals[row], weights)
                    duals[row], unsettled[count] = best, row
                    count += 1
    return 0


@compiled_inline
def _examine(
    state: RowState, problem: _Problem, row: int, score: float
) -> tuple[float, float, float]:
    """Return a row's loss, its part of the duality gap, and the best value of its dual variable."""
    cost, dual, square = abs(problem.signed_costs[row]), problem.duals[row], problem.squares[row]
    low, high = interval(state, row, problem.signed_costs[row])
    residual = score - min(max(score, low), high)
    loss = cost * (residual * residual if state.is_squared else abs(residual))
    softness, bound = (0.5 / cost, np.inf) if state.is_squared else (0.0, cost)
    edge = low if dual > 0 else high if dual < 0 else score
    gap = loss + dual * (score - edge + softness / 2 * dual)
    without_row = score - dual * square
    shortfall = min(max(without_row, low), high) - without_row
    best = shortfall / (square + softness) if shortfall else 0.0
    return loss, gap, min(max(best, -bound), bound)


@compiled_inline
def _prefetch_rows(
    block: RowBlock, state: RowState, problem: _Problem, rows: HostArray, position: int
) -> None:
    """Rows are visited in random order, so each would otherwise wait for memory several times."""
    if position + 2 * _ROWS_AHEAD < len(rows):
        row = rows[position + 2 * _ROWS_AHEAD]
        prefetch(problem.signed_costs, row)
        prefetch(problem.squares, row)
        prefetch(problem.duals, row)
        prefetch(state.y, row * state.is_regression)
        if block.is_sparse:
            prefetch(block.indptr, row)
            row = rows[position + _ROWS_AHEAD]
            start = block.indptr[row]
            for entry in range(start, min(block.indptr[row + 1], start + _PREFETCHED_CELLS), 8):
                prefetch(block.data, entry)
                prefetch(block.indices, entry)

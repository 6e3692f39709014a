"""Dual coordinate descent (Hsieh et al., 2008), for the penalty ½‖w‖².

Each row has a dual variable a, and w is the sum of a x over the rows. A step sets one a to its best
value.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled_inline, compiled_reordering
from breakeven.cpu.simd import prefetch
from breakeven.cpu.team import Member, is_cancelled
from breakeven.svm.linear.cpu import descent
from breakeven.svm.linear.cpu.descent import SHRINK_FACTOR, shuffle
from breakeven.svm.linear.cpu.losses import interval
from breakeven.svm.linear.cpu.products import add_row, dot, entries
from breakeven.svm.linear.params import Limits, Solution
from breakeven.svm.linear.structs import RowBlock, RowState
from breakeven.utils.arrays import HostArray

_ROWS_AHEAD, _PREFETCHED_CELLS = 4, 64


class _Problem(NamedTuple):
    """One problem's arrays, with an entry for each row, and its weights."""

    signed_costs: HostArray  # The signed weights times C.
    squares: HostArray  # ‖x‖²
    duals: HostArray
    active_set: HostArray  # The numbers of the rows that are still visited come first.
    weights: HostArray


def solve_path(
    block: RowBlock,
    state: RowState,
    bias: float,
    Cs: Sequence[float],
    limits: Limits,
    max_passes: int,
) -> list[Solution]:
    squares, duals = np.empty(block.n_rows), np.zeros(state.signed_weights.shape)
    weights = np.zeros((len(duals), block.n_columns + 1))
    _square_rows(block, bias, squares)

    def descend(member: Member, index: int, C: float) -> int:
        costs, active_set = C * state.signed_weights[index], np.empty(block.n_rows, np.int64)
        problem = _Problem(costs, squares, duals[index], active_set, weights[index])
        budget = max_passes * block.n_rows
        return _descend(member, block, state, bias, problem, limits.max_gap, budget)

    return descent.solve_path(descend, weights, len(block.data), Cs, limits)


@compiled_reordering
def _square_rows(block: RowBlock, bias: float, out: HostArray) -> None:
    for row in range(block.n_rows):
        (start, stop), total = entries(block, row), bias * bias
        for entry in range(start, stop):
            total += np.float64(block.data[entry]) ** 2
        out[row] = total


@compiled_reordering
def _descend(
    member: Member,
    block: RowBlock,
    state: RowState,
    bias: float,
    problem: _Problem,
    max_gap: float,
    budget: int,
) -> int:
    """Return how often the gap was checked, or 0 if `budget` rows were visited first."""
    duals, active_set, weights = problem.duals, problem.active_set, problem.weights
    n_visits = n_checks = 0
    while n_visits < budget and not is_cancelled(member):
        value = gap = 0.0
        count = 0
        for weight in weights:
            value += weight * weight / 2
        for row in range(block.n_rows):
            if problem.signed_costs[row] != 0:
                loss, row_gap, best = _examine(state, problem, row, dot(block, row, bias, weights))
                value, gap = value + loss, gap + row_gap
                active_set[count] = row
                count += best != duals[row]
        n_visits, n_checks = n_visits + block.n_rows, n_checks + 1
        if gap <= max_gap * value:
            return n_checks
        goal = max(SHRINK_FACTOR * min(gap, value), max_gap * value / 2)
        while gap > goal and count and n_visits < budget and not is_cancelled(member):
            rows = active_set[:count]
            shuffle(rows, n_visits)
            n_visits += count
            gap, count = 0.0, 0
            for position, row in enumerate(rows):
                _prefetch_rows(block, state, problem, rows, position)
                _, row_gap, best = _examine(state, problem, row, dot(block, row, bias, weights))
                gap += row_gap
                if best != duals[row]:
                    add_row(block, row, bias, best - duals[row], weights)
                    duals[row], active_set[count] = best, row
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
    diagonal, bound = (0.5 / cost, np.inf) if state.is_squared else (0.0, cost)
    edge = low if dual > 0 else high if dual < 0 else score
    gap = loss + dual * (score - edge + diagonal / 2 * dual)
    without_row = score - dual * square
    distance = min(max(without_row, low), high) - without_row
    best = distance / (square + diagonal) if distance else 0.0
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

"""Primal coordinate descent (Yuan et al., 2010), for the squared hinge with the penalty ‖w‖₁.

A step is Newton's for one weight, halved until the objective falls. The loss's derivatives, scaled
until they are feasible, give the dual objective.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from breakeven.cpu.jit import compiled_reordering, compiled_reordering_inline
from breakeven.cpu.team import Member, is_cancelled
from breakeven.svm.linear.cpu import descent
from breakeven.svm.linear.cpu.columns import ColumnProblem, derivatives
from breakeven.svm.linear.cpu.descent import SHRINK_FACTOR, shuffle
from breakeven.svm.linear.cpu.subspace import minimize_subspace
from breakeven.svm.linear.params import Limits, Solution
from breakeven.svm.linear.structs import RowBlock, RowState

# A step must achieve this fraction of the decrease that the slope predicts.
_SUFFICIENT_DECREASE, _MAX_HALVINGS = 0.01, 30
_SWEEPS_PER_SUBSPACE_STEP = 10
_CONTINUATION_FACTOR, _CONTINUATION_GAP = 10, 1e-3


def solve_path(
    block: RowBlock,
    state: RowState,
    bias: float,
    Cs: Sequence[float],
    limits: Limits,
    max_passes: int,
) -> list[Solution]:
    columns, signed_weights = _as_columns(block, bias), state.signed_weights
    rows, starts = columns.indices.astype(np.uint32), columns.indptr.astype(np.int64)
    weights = np.zeros((len(signed_weights), block.n_columns + 1))
    slacks = np.ones(signed_weights.shape)
    budget = max_passes * (len(rows) + len(starts))
    # Up to these values of C, every weight is zero.
    solved_Cs = 1 / np.abs(2 * signed_weights @ columns).max(axis=1).clip(1 / Cs[-1])

    def descend(member: Member, index: int, C: float) -> int:
        cells = columns.data * np.sign(signed_weights[index])[rows]
        progress = slacks[index], weights[index], np.empty(weights.shape[1], np.int64)
        stages, solved_Cs[index] = _continuation(solved_Cs[index], C), C
        for stage in stages:
            costs = stage * np.abs(signed_weights[index])
            max_gap = limits.max_gap if stage == C else max(limits.max_gap, _CONTINUATION_GAP)
            problem = ColumnProblem(cells, rows, starts, costs, *progress)
            if not (n_checks := _descend(member, problem, max_gap, budget)):
                break
        return n_checks

    return descent.solve_path(descend, weights, len(rows), Cs, limits)


def _continuation(solved_C: float, C: float) -> list[float]:
    """Return rising values up to C. The solution for each is a warm start for the next."""
    stages = [C]
    while (smaller := stages[-1] / _CONTINUATION_FACTOR) > solved_C:
        stages.append(smaller)
    return stages[::-1]


def _as_columns(block: RowBlock, bias: float) -> scipy.sparse.csc_array:
    """Copy the rows, with the constant feature as their last column."""
    shape = block.n_rows, block.n_columns
    if block.is_sparse:
        matrix = scipy.sparse.csr_array((block.data, block.indices, block.indptr), shape)
    else:
        matrix = block.data.reshape(shape)
    parts = map(scipy.sparse.csc_array, (matrix, np.full((block.n_rows, 1), bias)))
    return scipy.sparse.hstack(list(parts), "csc")


@compiled_reordering
def _descend(member: Member, problem: ColumnProblem, max_gap: float, budget: int) -> int:
    """Return how often the gap was checked, or 0 if `budget` cells were read first."""
    weights, active_set, starts = problem.weights, problem.active_set, problem.starts
    n_read = n_checks = 0
    while n_read < budget and not is_cancelled(member):
        penalty = loss = total = worst = 0.0
        steepest, count = 1.0, 0
        for column in range(len(weights)):
            slope, _ = derivatives(problem, column)
            penalty, steepest = penalty + abs(weights[column]), max(steepest, abs(slope))
            worst = max(worst, _violation(weights[column], slope))
            active_set[count] = column
            count += (weights[column] != 0) | (abs(slope) > 1)
        for row in range(len(problem.costs)):
            slack = max(problem.slacks[row], 0.0)
            total += problem.costs[row] * slack
            loss += problem.costs[row] * slack * slack
        n_read, n_checks = n_read + starts[-1] + len(starts), n_checks + 1
        dual = (2 * total - loss / steepest) / steepest
        if penalty + loss - dual <= max_gap * (penalty + loss):
            return n_checks
        goal, n_sweeps = SHRINK_FACTOR * worst, 0
        while worst > goal and n_read < budget and not is_cancelled(member):
            columns = active_set[:count]
            shuffle(columns, n_read)
            worst, count, n_cells = 0.0, 0, 0
            for column in columns:
                slope, curvature = derivatives(problem, column)
                n_cells += starts[column + 1] - starts[column] + 1
                violation = _violation(weights[column], slope)
                if violation:
                    _step(problem, column, slope, curvature)
                worst = max(worst, violation)
                active_set[count] = column
                count += weights[column] != 0
            n_read, n_sweeps = n_read + n_cells, n_sweeps + 1
            if worst > goal and n_sweeps % _SWEEPS_PER_SUBSPACE_STEP == 0:
                n_read += n_cells * minimize_subspace(member, problem, active_set[:count])
    return 0


@compiled_reordering_inline
def _violation(weight: float, slope: float) -> float:
    """The smallest size of a subgradient of the objective."""
    return abs(slope + np.sign(weight)) if weight else max(abs(slope) - 1, 0.0)


@compiled_reordering_inline
def _step(problem: ColumnProblem, column: int, slope: float, curvature: float) -> None:
    weight = problem.weights[column]
    target = weight - slope / curvature
    step = np.sign(target) * max(abs(target) - 1 / curvature, 0.0) - weight
    taken = change = 0.0
    for _ in range(_MAX_HALVINGS):
        for entry in range(
            np.uint64(problem.starts[column]), np.uint64(problem.starts[column + 1])
        ):
            row = problem.rows[entry]
            before = problem.slacks[row]
            after = before - (step - taken) * problem.cells[entry]
            problem.slacks[row] = after
            before, after = max(before, 0.0), max(after, 0.0)
            change += problem.costs[row] * (after - before) * (after + before)
        taken, growth = step, abs(weight + step) - abs(weight)
        if change + growth <= _SUFFICIENT_DECREASE * (slope * step + growth):
            break
        step /= 2
    problem.weights[column] = weight + taken

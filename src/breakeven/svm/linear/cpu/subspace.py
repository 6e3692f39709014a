"""Subspace minimization, which speeds up coordinate descent with ‖w‖₁.

Coordinate descent soon finds which weights are not zero, but moves them very slowly if their
columns are correlated. While those weights keep their signs, the penalty is linear. So a truncated
Newton step can move them all at once.
"""

import numpy as np

from breakeven.cpu.jit import compiled_reordering
from breakeven.cpu.team import Member, is_cancelled
from breakeven.svm.linear.cpu.columns import ColumnProblem, add_column, derivatives, dot_column
from breakeven.utils.arrays import HostArray

_MAX_STEPS, _FORCING = 100, 0.03
# The Hessian is singular if the weights outnumber the active rows, so its diagonal is raised.
_DAMPING = 1e-8
_MAX_HALVINGS = 20


@compiled_reordering
def minimize_subspace(member: Member, problem: ColumnProblem, support: HostArray) -> int:
    """Improve the weights of these columns, which are not zero. Return the passes over them."""
    direction, margins = np.zeros(len(support)), np.empty(len(problem.slacks))
    n_steps = _conjugate_gradients(member, problem, support, direction, margins)
    return 1 + 2 * n_steps + _projected_search(problem, support, direction, margins)


@compiled_reordering
def _conjugate_gradients(
    member: Member,
    problem: ColumnProblem,
    support: HostArray,
    direction: HostArray,
    margins: HostArray,
) -> int:
    """Find Newton's direction, with the Jacobi preconditioner. Return the number of steps."""
    size = len(support)
    residual, diagonal = np.empty(size), np.empty(size)
    search, product = np.empty(size), np.empty(size)
    norm = 0.0
    for i, column in enumerate(support):
        slope, diagonal[i] = derivatives(problem, column)
        residual[i] = -slope - np.sign(problem.weights[column])
        search[i] = residual[i] / diagonal[i]
        norm += residual[i] * search[i]
    allowed, n_steps = _FORCING**2 * norm, 0
    while norm > allowed and n_steps < _MAX_STEPS and not is_cancelled(member):
        _multiply(problem, support, search, margins)
        for row in range(len(margins)):
            margins[row] *= 2 * problem.costs[row] * (problem.slacks[row] > 0)
        curvature = 0.0
        for i, column in enumerate(support):
            product[i] = dot_column(problem, column, margins) + _DAMPING * diagonal[i] * search[i]
            curvature += search[i] * product[i]
        length, previous, norm = norm / curvature, norm, 0.0
        for i in range(size):
            direction[i] += length * search[i]
            residual[i] -= length * product[i]
            norm += residual[i] * residual[i] / diagonal[i]
        for i in range(size):
            search[i] = residual[i] / diagonal[i] + norm / previous * search[i]
        n_steps += 1
    return n_steps


@compiled_reordering
def _projected_search(
    problem: ColumnProblem, support: HostArray, direction: HostArray, margins: HostArray
) -> int:
    """Halve the step until the objective falls, and return the tries. No weight passes zero."""
    steps, slacks = np.empty(len(support)), problem.slacks
    for n_halvings in range(_MAX_HALVINGS):
        change = 0.0
        for i, column in enumerate(support):
            weight, step = problem.weights[column], direction[i] / (1 << n_halvings)
            steps[i] = step if (weight + step) * weight > 0 else -weight
            change += steps[i] * np.sign(weight)
        _multiply(problem, support, steps, margins)
        for row in range(len(slacks)):
            before, after = max(slacks[row], 0.0), max(slacks[row] - margins[row], 0.0)
            change += problem.costs[row] * (after - before) * (after + before)
        if change < 0:
            for i, column in enumerate(support):
                problem.weights[column] += steps[i]
            for row in range(len(slacks)):
                slacks[row] -= margins[row]
            return n_halvings + 1
    return _MAX_HALVINGS


@compiled_reordering
def _multiply(
    problem: ColumnProblem, support: HostArray, vector: HostArray, out: HostArray
) -> None:
    out[:] = 0
    for i, column in enumerate(support):
        add_column(problem, column, vector[i], out)

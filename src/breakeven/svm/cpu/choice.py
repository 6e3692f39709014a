"""The first stage of a round: measure the gap, and choose the working set."""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled_helper
from breakeven.cpu.simd import where
from breakeven.svm.layout import (
    CONVERGED,
    EXHAUSTED,
    LANE_PLACES,
    NOBODY,
    RUNNING,
    SEEDING,
    TOO_NOISY,
    Batch,
)
from breakeven.utils.arrays import HostArray

# The rows of a thread's `lanes`.
_HIGHEST, _RISER, _LOWEST, _FALLER, _FREE_PULLS, _N_FREE, _SQUARES, N_LANE_ROWS = range(8)


@compiled_helper
def choose(batch: Batch, index: int, lanes: HostArray) -> None:
    problem, members = batch.problems[index], batch.members[index]
    if problem.status == SEEDING and problem.n_seeded < problem.n_variables:
        _choose_seeds(batch, problem, members)
    elif problem.status <= RUNNING:
        if problem.status == SEEDING:
            members[:] = NOBODY
        _choose_violators(batch, problem, members, lanes)
    for place, member in enumerate(members):
        is_needed = member != NOBODY and problem.status <= RUNNING
        batch.member_rows[index, place] = (
            batch.rows[problem.first + member] if is_needed else NOBODY
        )


@compiled_helper
def _choose_seeds(batch: Batch, problem: Any, members: HostArray) -> None:
    for place in range(len(members)):
        variable = problem.n_seeded + place
        has_start = variable < problem.n_variables and batch.coefficients[problem.first + variable]
        members[place] = variable if has_start else NOBODY
    problem.n_seeded += len(members)


@compiled_helper
def _choose_violators(batch: Batch, problem: Any, members: HostArray, lanes: HostArray) -> None:
    n_lanes = len(members) // LANE_PLACES // problem.n_sides
    problem.gap, squares = -np.inf, 0.0
    for side in range(problem.n_sides):
        start = side * problem.n_positive
        stop = problem.n_variables if side == problem.n_sides - 1 else problem.n_positive
        _scan(batch, problem, start, stop, n_lanes, lanes)
        highest, lowest, free_pulls, n_free = -np.inf, np.inf, 0.0, 0.0
        for lane in range(n_lanes):
            highest, lowest = max(highest, lanes[_HIGHEST, lane]), min(lowest, lanes[_LOWEST, lane])
            free_pulls, n_free = (
                free_pulls + lanes[_FREE_PULLS, lane],
                n_free + lanes[_N_FREE, lane],
            )
            squares += lanes[_SQUARES, lane]
            places = members[(side * n_lanes + lane) * LANE_PLACES :]
            _admit(places, int(lanes[_FALLER, lane]))
            _admit(places, int(lanes[_RISER, lane]))
        problem.gap = max(problem.gap, highest - lowest)
        problem.levels[side] = free_pulls / n_free if n_free else _middle(highest, lowest)
    if squares > problem.most_squares:
        problem.status = TOO_NOISY
    elif not problem.gap >= problem.tolerance:
        problem.status = CONVERGED
    else:
        problem.status = EXHAUSTED if problem.n_steps >= problem.most_steps else RUNNING


@compiled_helper
def _scan(
    batch: Batch, problem: Any, start: int, stop: int, n_lanes: int, lanes: HostArray
) -> None:
    highest, risers, lowest, fallers = (
        lanes[_HIGHEST],
        lanes[_RISER],
        lanes[_LOWEST],
        lanes[_FALLER],
    )
    free_pulls, n_free, squares = lanes[_FREE_PULLS], lanes[_N_FREE], lanes[_SQUARES]
    for lane in range(n_lanes):
        highest[lane], lowest[lane], risers[lane], fallers[lane] = -np.inf, np.inf, NOBODY, NOBODY
        free_pulls[lane] = n_free[lane] = squares[lane] = 0
    for base in range(start, stop, n_lanes):
        first, C = problem.first + base, problem.C
        values, weights, pulls = (
            batch.coefficients[first:],
            batch.weights[first:],
            batch.pulls[first:],
        )
        for lane in range(min(n_lanes, stop - base)):
            value, bound, pull = values[lane], C * weights[lane], pulls[lane]
            can_rise, can_fall = (value < bound) | (value < 0), (value > bound) | (value > 0)
            is_highest, is_lowest = (
                can_rise & (pull > highest[lane]),
                can_fall & (pull < lowest[lane]),
            )
            highest[lane] = where(is_highest, pull, highest[lane])
            risers[lane] = where(is_highest, float(base + lane), risers[lane])
            lowest[lane] = where(is_lowest, pull, lowest[lane])
            fallers[lane] = where(is_lowest, float(base + lane), fallers[lane])
            free_pulls[lane] += where(can_rise & can_fall, pull, 0.0)
            n_free[lane] += where(can_rise & can_fall, 1.0, 0.0)
            squares[lane] += value * value


@compiled_helper
def _admit(places: HostArray, variable: int) -> None:
    """To the front of its lane. If it is new there, the one at the back leaves."""
    if variable != NOBODY:
        shifted = np.int32(variable)
        for place in range(LANE_PLACES):
            places[place], shifted = shifted, places[place]
            if shifted == variable:
                return


@compiled_helper
def _middle(highest: float, lowest: float) -> float:
    if highest == -np.inf:
        return 0.0 if lowest == np.inf else lowest
    return highest if lowest == np.inf else (highest + lowest) / 2

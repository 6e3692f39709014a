"""The second stage of a round: SMO within the working set. smo.py states the method."""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.floats import argmax_key
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.cpu.simd import where
from breakeven.svm import structs
from breakeven.svm.cpu.kernel_functions import evaluate_kernel
from breakeven.svm.structs import EMPTY, MIN_CURVATURE, POSITION_MASK, DotProducts, SmoBatch, Status
from breakeven.utils.arrays import DType, HostArray, aligned_empty

_MIN_KEY = np.iinfo(np.int32).min
_WHOLE_SET_GAP_FRACTION = 2e-4  # Float32 gradients keep a few digits even at this fraction.


class Subproblem(NamedTuple):
    """One thread's compact copy of a working set. Every array is indexed by position."""

    kernel: HostArray  # A row is gathered when a step first needs it.
    has_row: HostArray
    rows: HostArray
    alpha: HostArray
    bounds: HostArray  # Alpha lies between 0 and this.
    dots: HostArray  # scratch for gathering one row
    sq_norms: HostArray
    diagonal: HostArray  # of `kernel`
    # (gradient - bias) / gap. Near the optimum, float32 could not tell raw gradients apart.
    gradient: HostArray
    # These are 0 in I_up or I_low, and infinite outside, so a search needs no branch to skip those.
    up_penalty: HostArray
    low_penalty: HostArray

    @classmethod
    def allocate(cls, size: int, dtype: DType) -> "Subproblem":
        kernel, float_rows = aligned_empty((size, size), dtype), aligned_empty((6, size), dtype)
        has_row, rows = np.empty(size, bool), np.empty(size, np.uint32)
        return cls(kernel, has_row, rows, np.empty(size), np.empty(size), *float_rows)


@compiled_helper
def solve_subproblem(batch: SmoBatch, dots: DotProducts, index: int, sub: Subproblem) -> None:
    """Improve alpha within one problem's working set, and list the changes.

    While the problem is initializing, no steps are taken, and the initial alpha is the change.
    """
    problem = batch.problems[index]
    if problem.status != Status.INITIALIZING:
        _load(batch, dots, index, sub)
        _take_steps(problem, dots, batch.set_slots[index], sub)
    problem.n_changed = 0
    for position, variable in enumerate(batch.working_set[index]):
        if variable != EMPTY:
            delta = batch.alpha[problem.offset + variable]
            if problem.status != Status.INITIALIZING:
                delta = sub.alpha[position] - delta
                batch.alpha[problem.offset + variable] = sub.alpha[position]
            if delta:
                batch.changed_positions[index, problem.n_changed] = position
                batch.alpha_deltas[index, problem.n_changed] = delta
                problem.n_changed += 1


@compiled_helper
def _load(batch: SmoBatch, dots: DotProducts, index: int, sub: Subproblem) -> None:
    """Copy the working set into `sub`. An empty position has a bound of 0, so it cannot move."""
    problem, slots, sq_norms = batch.problems[index], batch.set_slots[index], sub.sq_norms
    for i, variable in enumerate(batch.working_set[index]):
        row = max(batch.set_rows[index, i], 0)
        sub.has_row[i], sub.rows[i], sq_norms[i] = False, row, dots.sq_norms[row]
        sub.diagonal[i] = sub.gradient[i] = sub.alpha[i] = sub.bounds[i] = 0
        if variable != EMPTY:
            at, constraint = problem.offset + variable, i * problem.n_constraints // batch.set_size
            sub.dots[i], one = dots.values[slots[i], row], slice(i, i + 1)
            evaluate_kernel(problem, sub.dots[one], sq_norms[i], sq_norms[one], sub.diagonal[one])
            sub.gradient[i] = (batch.gradient[at] - problem.biases[constraint]) / problem.gap
            sub.alpha[i], sub.bounds[i] = batch.alpha[at], problem.C * batch.weights[at]
        _set_penalties(sub, i)


@compiled_helper
def _take_steps(problem: Any, dots: DotProducts, slots: HostArray, sub: Subproblem) -> None:
    """Take SMO steps. Two constraints take turns, until neither has a step left to take."""
    size, gradient = len(slots), sub.gradient
    # A set that holds every variable has no better ones to wait for, so it goes on much further.
    is_whole = _count_variables(sub) == problem.n_variables
    fraction = _WHOLE_SET_GAP_FRACTION if is_whole else structs.SUBPROBLEM_GAP_FRACTION
    target_gap = max(fraction, problem.tolerance / 2 / problem.gap)
    max_steps = min(structs.MAX_STEPS_PER_POSITION * size, problem.max_steps - problem.n_steps)
    n_steps = n_idle = start = 0
    while n_steps < max_steps and n_idle < problem.n_constraints:
        start = (start + size // problem.n_constraints) % size
        span = slice(start, start + size // problem.n_constraints)
        up, gap = _select_up(gradient[span], sub.up_penalty[span], sub.low_penalty[span])
        if not gap >= target_gap:
            n_idle += 1
            continue
        up += start
        _gather_row(problem, dots, slots, sub, up)
        low = start + _select_low(sub, up, span)
        _gather_row(problem, dots, slots, sub, low)
        up_row, low_row = sub.kernel[up], sub.kernel[low]
        curvature = _curvature(sub.diagonal[up], sub.diagonal[low], up_row[low])
        step = _move_pair(sub, up, low, problem.gap * (gradient[up] - gradient[low]) / curvature)
        scaled_step = gradient.dtype.type(step / problem.gap)
        for i in range(size):
            gradient[i] -= scaled_step * (up_row[i] - low_row[i])
        n_steps, n_idle = n_steps + 1, 0
    problem.n_steps += max(n_steps, 1)  # Even a round without a step must approach the limit.


@compiled_inline
def _count_variables(sub: Subproblem) -> int:
    count = 0
    for bound in sub.bounds:
        count += bound != 0
    return count


@compiled_inline
def _select_up(
    gradient: HostArray, up_penalty: HostArray, low_penalty: HostArray
) -> tuple[Integer, float]:
    """Return the position in I_up with the highest gradient, and the gap."""
    up_key = low_key = np.int32(_MIN_KEY)
    for i in range(len(gradient)):
        up_key = max(up_key, argmax_key(gradient[i] - up_penalty[i], i, POSITION_MASK))
        low_key = max(low_key, argmax_key(-gradient[i] - low_penalty[i], i, POSITION_MASK))
    up, low = up_key & POSITION_MASK, low_key & POSITION_MASK
    return up, gradient[up] - up_penalty[up] - gradient[low] - low_penalty[low]


@compiled_inline
def _select_low(sub: Subproblem, up: int, span: slice) -> Integer:
    """Second-order selection: the partner in I_low whose unclipped step would gain most."""
    gradient, penalty, diagonal = sub.gradient[span], sub.low_penalty[span], sub.diagonal[span]
    up_row, up_gradient, up_diagonal = sub.kernel[up][span], sub.gradient[up], sub.diagonal[up]
    best_key, no_gain = np.int32(_MIN_KEY), gradient.dtype.type(-1)
    for i in range(len(gradient)):
        violation = up_gradient - gradient[i] - penalty[i]
        gain = violation * violation / _curvature(up_diagonal, diagonal[i], up_row[i])
        best_key = max(best_key, argmax_key(where(violation > 0, gain, no_gain), i, POSITION_MASK))
    return best_key & POSITION_MASK


@compiled_inline
def _curvature(k_ii: Any, k_jj: Any, k_ij: Any) -> Any:
    curvature = (k_ii - k_ij) + (k_jj - k_ij)
    return where(curvature > 0, curvature, MIN_CURVATURE)


@compiled_inline
def _move_pair(sub: Subproblem, up: int, low: int, unclipped_step: float) -> float:
    """Take a step, and return its length. A variable that reaches its bound lands on it exactly."""
    alpha = sub.alpha
    upper, lower = max(sub.bounds[up], 0.0), min(sub.bounds[low], 0.0)
    up_slack, low_slack = upper - alpha[up], alpha[low] - lower
    step = min(unclipped_step, up_slack, low_slack)
    alpha[up] = upper if step == up_slack else min(alpha[up] + step, upper)
    alpha[low] = lower if step == low_slack else max(alpha[low] - step, lower)
    _set_penalties(sub, up)
    _set_penalties(sub, low)
    return step


@compiled_inline
def _set_penalties(sub: Subproblem, position: int) -> None:
    alpha, bound = sub.alpha[position], sub.bounds[position]
    sub.up_penalty[position] = where(alpha < max(bound, 0.0), 0.0, np.inf)
    sub.low_penalty[position] = where(alpha > min(bound, 0.0), 0.0, np.inf)


@compiled_inline
def _gather_row(problem: Any, dots: DotProducts, slots: HostArray, sub: Subproblem, i: int) -> None:
    """Fill in row i of the working set's kernel matrix, unless it is there already."""
    if not sub.has_row[i]:
        sub.has_row[i] = True
        gathered, cached, rows = sub.dots, dots.values[slots[i]], sub.rows
        for j in range(len(gathered)):
            gathered[j] = cached[rows[j]]
        evaluate_kernel(problem, gathered, sub.sq_norms[i], sub.sq_norms, sub.kernel[i])

"""The first stage of a round: measure the gap, and select the working set.

Finding the strongest violators overall would take a sort. Instead, the variables are interleaved
among buckets, and each bucket finds its highest gradient in I_up and its lowest in I_low. That
is one pass which vectorises, and the maximal violating pair is always among the results.

A bucket has four positions in the working set, kept in move-to-front order. So the set also retains
the choices of the last round, which keeps rounds from undoing each other's work. If a bucket holds
[7, 3, 9, 5] and selects 9 and then 2, it holds [9, 7, 3, 5] and then [2, 9, 7, 3].
"""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled_helper
from breakeven.cpu.simd import where
from breakeven.svm.structs import BUCKET_SIZE, EMPTY, SmoBatch, Status
from breakeven.utils.arrays import HostArray

# The rows of the scratch array `buckets`, which has a column for each. All are float64, even the
# variables `_UP` and `_LOW`, so that the scan works on vectors of one width.
_HIGHEST, _UP, _LOWEST, _LOW, _FREE_SUM, _N_FREE, _SQ_ALPHA, N_BUCKET_FIELDS = range(8)


@compiled_helper
def select_working_set(batch: SmoBatch, index: int, buckets: HostArray) -> None:
    """Update one problem's status, and fill in its rows of `working_set` and `set_rows`."""
    problem, working_set = batch.problems[index], batch.working_set[index]
    if problem.status == Status.INITIALIZING and problem.n_initialized < problem.n_variables:
        _select_initial(batch, problem, working_set)
    elif problem.status <= Status.RUNNING:
        if problem.status == Status.INITIALIZING:
            working_set[:] = EMPTY
        _select_violators(batch, problem, working_set, buckets)
    rows, is_active = batch.rows[problem.offset :], problem.status <= Status.RUNNING
    for position, variable in enumerate(working_set):
        is_needed = is_active and variable != EMPTY
        batch.set_rows[index, position] = rows[variable] if is_needed else EMPTY


@compiled_helper
def _select_initial(batch: SmoBatch, problem: Any, working_set: HostArray) -> None:
    """Select the next variables whose initial alpha is not zero, for the gradient to take in."""
    for position in range(len(working_set)):
        variable = problem.n_initialized + position
        is_nonzero = variable < problem.n_variables and batch.alpha[problem.offset + variable]
        working_set[position] = variable if is_nonzero else EMPTY
    problem.n_initialized += len(working_set)


@compiled_helper
def _select_violators(
    batch: SmoBatch, problem: Any, working_set: HostArray, buckets: HostArray
) -> None:
    """With two constraints, the positive variables get the first half of the buckets."""
    n_buckets = len(working_set) // BUCKET_SIZE // problem.n_constraints
    problem.gap, sq_alpha = -np.inf, 0.0
    for constraint in range(problem.n_constraints):
        is_last = constraint == problem.n_constraints - 1
        stop = problem.n_variables if is_last else problem.n_positive
        _scan(batch, problem, constraint * problem.n_positive, stop, n_buckets, buckets)
        highest, lowest, free_sum, n_free = -np.inf, np.inf, 0.0, 0.0
        for bucket in range(n_buckets):
            highest, lowest = (
                max(highest, buckets[_HIGHEST, bucket]),
                min(lowest, buckets[_LOWEST, bucket]),
            )
            free_sum += buckets[_FREE_SUM, bucket]
            n_free += buckets[_N_FREE, bucket]
            sq_alpha += buckets[_SQ_ALPHA, bucket]
            positions = working_set[(constraint * n_buckets + bucket) * BUCKET_SIZE :]
            _move_to_front(positions, int(buckets[_LOW, bucket]))
            _move_to_front(positions, int(buckets[_UP, bucket]))
        problem.gap = max(problem.gap, highest - lowest)
        problem.biases[constraint] = free_sum / n_free if n_free else _midpoint(highest, lowest)
    if sq_alpha > problem.max_sq_alpha:
        problem.status = Status.NEEDS_FLOAT64
    elif not problem.gap >= problem.tolerance:  # A gap of NaN ends the problem too.
        problem.status = Status.CONVERGED
    elif problem.n_steps >= problem.max_steps:
        problem.status = Status.OUT_OF_STEPS
    else:
        problem.status = Status.RUNNING


@compiled_helper
def _scan(
    batch: SmoBatch, problem: Any, start: int, stop: int, n_buckets: int, buckets: HostArray
) -> None:
    """Fill in `buckets` from the variables `start:stop`, without branches."""
    highest, up, lowest, low = buckets[_HIGHEST], buckets[_UP], buckets[_LOWEST], buckets[_LOW]
    free_sum, n_free, sq_alpha = buckets[_FREE_SUM], buckets[_N_FREE], buckets[_SQ_ALPHA]
    for bucket in range(n_buckets):
        highest[bucket], lowest[bucket], up[bucket], low[bucket] = -np.inf, np.inf, EMPTY, EMPTY
        free_sum[bucket] = n_free[bucket] = sq_alpha[bucket] = 0
    for base in range(start, stop, n_buckets):
        at, C = problem.offset + base, problem.C
        alphas, weights, gradients = batch.alpha[at:], batch.weights[at:], batch.gradient[at:]
        for bucket in range(min(n_buckets, stop - base)):
            alpha, bound, gradient = alphas[bucket], C * weights[bucket], gradients[bucket]
            can_rise, can_fall = (alpha < bound) | (alpha < 0), (alpha > bound) | (alpha > 0)
            is_highest = can_rise & (gradient > highest[bucket])
            is_lowest = can_fall & (gradient < lowest[bucket])
            highest[bucket] = where(is_highest, gradient, highest[bucket])
            up[bucket] = where(is_highest, float(base + bucket), up[bucket])
            lowest[bucket] = where(is_lowest, gradient, lowest[bucket])
            low[bucket] = where(is_lowest, float(base + bucket), low[bucket])
            free_sum[bucket] += where(can_rise & can_fall, gradient, 0.0)
            n_free[bucket] += where(can_rise & can_fall, 1.0, 0.0)
            sq_alpha[bucket] += alpha * alpha


@compiled_helper
def _move_to_front(positions: HostArray, variable: int) -> None:
    """Put a variable first in its bucket. If it is new there, the last one drops out."""
    if variable != EMPTY:
        shifted = np.int32(variable)
        for i in range(BUCKET_SIZE):
            positions[i], shifted = shifted, positions[i]
            if shifted == variable:
                return


@compiled_helper
def _midpoint(highest: float, lowest: float) -> float:
    """The bias where no variable is free. An infinite end means that I_up or I_low is empty."""
    if highest == -np.inf:
        return 0.0 if lowest == np.inf else lowest
    return highest if lowest == np.inf else (highest + lowest) / 2

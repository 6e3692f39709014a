"""Shrinking: solving a large problem on only the variables that may still move.

A variable at a bound cannot be selected while its gradient lies beyond that of every possible
partner. Late in a fit that is true of most variables, and as in LIBSVM they are set aside. The rows
of the smaller problem are shorter, and often all fit in the kernel cache. Once it is solved, the
gradients of the variables that were set aside are brought up to date, and the whole problem's gap
decides whether more rounds are needed.
"""

from collections.abc import Callable

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.svm.decision_function import DecisionFunction
from breakeven.svm.kernel_cache import KernelCache
from breakeven.svm.kernel_functions import KernelParams
from breakeven.svm.points import Points
from breakeven.svm.structs import SmoBatch, Status
from breakeven.utils.arrays import HostArray, slices

MIN_VARIABLES = 4096
_MAX_KEPT_FRACTION = 0.5
_GAP_FACTOR = 1.5  # The variables are examined each time that the gap has fallen by this factor.
_ROWS_PER_UPDATE = 1 << 16


class Shrinker:
    """Watches a batch of one problem, whose cache is a ring."""

    def __init__(self, batch: SmoBatch, cache: KernelCache) -> None:
        self._batch, self._cache, self._memory = batch, cache, cache.points.memory
        self._highest_gap = 0.0  # since the last examination
        self._rows, self._weights = map(self._memory.to_host, (batch.rows, batch.weights))

    def find_active(self, problems: HostArray) -> HostArray | None:
        """Mark the variables to keep, if the time has come and they are few enough."""
        (problem,) = problems
        if problem["status"] != Status.RUNNING:
            return None
        self._highest_gap = max(self._highest_gap, problem["gap"])
        if problem["gap"] * _GAP_FACTOR > self._highest_gap:
            return None
        self._highest_gap = problem["gap"]
        alpha, gradient = map(self._memory.to_host, (self._batch.alpha, self._batch.gradient))
        is_active, n_positive = np.empty(len(alpha), bool), problem["n_positive"]
        signs = np.s_[:n_positive], np.s_[n_positive:]
        for span in signs if problem["n_constraints"] == 2 else [np.s_[:]]:
            mark_active(
                alpha[span], gradient[span], problem["C"], self._weights[span], is_active[span]
            )
        if problem["is_regression"]:  # A row's two variables stay together.
            is_active = np.tile(is_active[:n_positive] | is_active[n_positive:], 2)
        return is_active if is_active.mean() <= _MAX_KEPT_FRACTION else None

    def solve(
        self,
        problems: HostArray,
        is_active: HostArray,
        run: Callable[[SmoBatch, KernelCache], HostArray],
    ) -> None:
        """Solve the smaller problem with `run`. Then update the batch, and the count of steps."""
        batch, memory, kept = self._batch, self._memory, np.flatnonzero(is_active)
        alpha, gradient = (memory.to_host(array).copy() for array in (batch.alpha, batch.gradient))
        points, rows = _distinct(self._rows[kept])
        smaller = problems.copy()
        smaller["n_variables"] = smaller["n_initialized"] = len(kept)
        smaller["n_positive"] = kept.searchsorted(problems["n_positive"])
        smaller["max_sq_alpha"] -= np.square(alpha[~is_active]).sum()
        smaller["status"] = Status.INITIALIZING  # This empties the working set.
        arrays = rows.astype(np.int32), self._weights[kept], alpha[kept], gradient[kept]
        part = SmoBatch(smaller, *map(memory.to_device, arrays), *batch[1 + len(arrays) :])
        cache = self._cache.lend(points)
        problems["n_steps"] = run(part, cache)["n_steps"]
        problems["status"], problems["n_initialized"] = Status.INITIALIZING, len(alpha)

        solved = memory.to_host(part.alpha)
        deltas = np.bincount(rows, solved - alpha[kept])
        alpha[kept], gradient[kept] = solved, memory.to_host(part.gradient)
        if len(changed := np.flatnonzero(deltas)):
            others, position = _distinct(self._rows[~is_active])
            kernel = KernelParams(*problems[list(KernelParams._fields)].item())
            vectors = cache.points.take(changed)
            sums = self._sum_kernels(kernel, vectors, deltas[changed], others)
            gradient[~is_active] -= sums[position]
        memory.copy_into(alpha, batch.alpha)
        memory.copy_into(gradient, batch.gradient)
        self._highest_gap = 0.0

    def _sum_kernels(
        self, kernel: KernelParams, vectors: Points, coefficients: HostArray, rows: HostArray
    ) -> HostArray:
        """Compute K[rows, vectors] @ coefficients."""
        starts = np.array([0, len(vectors)])
        function = DecisionFunction(kernel, starts, coefficients[None], np.zeros(1))
        parts = (
            self._cache.points.take(rows[part]) for part in slices(len(rows), _ROWS_PER_UPDATE)
        )
        return np.vstack([self._memory.to_host(function.evaluate(p, vectors)) for p in parts])[:, 0]


def _distinct(rows: HostArray) -> tuple[HostArray, HostArray]:
    """Compute `np.unique(rows, return_inverse=True)` without sorting."""
    is_present = np.bincount(rows) > 0
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[rows]


@compiled
def mark_active(
    alpha: HostArray, gradient: HostArray, C: float, weights: HostArray, out: HostArray
) -> None:
    """Mark the variables of one constraint that have a partner with which they could step."""
    highest, lowest = -np.inf, np.inf
    for i in range(len(alpha)):
        highest = max(highest, gradient[i] if alpha[i] < max(C * weights[i], 0.0) else -np.inf)
        lowest = min(lowest, gradient[i] if alpha[i] > min(C * weights[i], 0.0) else np.inf)
    for i in range(len(alpha)):
        can_rise, can_fall = (
            alpha[i] < max(C * weights[i], 0.0),
            alpha[i] > min(C * weights[i], 0.0),
        )
        out[i] = can_rise & (gradient[i] >= lowest) | can_fall & (gradient[i] <= highest)

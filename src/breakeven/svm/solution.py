"""A task's solution, assembled from the batches that solved its binary problems."""

from dataclasses import dataclass

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.svm.batches import BatchResult
from breakeven.svm.decision_function import DecisionFunction
from breakeven.svm.dual import VariableRanges, intercepts_and_scales
from breakeven.svm.params import SvmTask
from breakeven.svm.points import Points
from breakeven.svm.structs import Status
from breakeven.svm.workspace import SvmWorkspace
from breakeven.utils.arrays import Array, HostArray


@dataclass(frozen=True, eq=False)
class SvmSolution:
    """A solved task, whose support vectors are still on the device."""

    task: SvmTask
    workspace: SvmWorkspace
    support: HostArray  # indices into the task's training set
    decision_function: DecisionFunction  # of points that are centred as the workspace's are
    n_steps: HostArray  # for each binary problem
    is_converged: bool

    @property
    def support_rows(self) -> HostArray:
        return self.task.training_set.rows[self.support]

    def evaluate(self, queries: HostArray | Points) -> Array:
        """Decision values at rows of the input, or at new points."""
        return self.workspace.evaluate(self.decision_function, self.support_rows, queries)


class SolutionBuilder:
    """Collects a task's batch results. If a problem is solved twice, the later result counts."""

    def __init__(self, task: SvmTask) -> None:
        self.task, n_problems = task, len(task.class_pairs)
        self.is_unsolved = np.full(n_problems, task.problems is None)
        self.is_unsolved[task.problems or []] = True
        self._intercepts, self._n_steps = np.zeros(n_problems), np.zeros(n_problems, np.int64)
        self._is_out_of_steps = np.zeros(n_problems, bool)
        # It has LIBSVM's layout and a column for every sample, and exists only while it is filled.
        self._coefficients: HostArray | None = None

    def add(self, result: BatchResult) -> None:
        task, problems, states = self.task, result.problems, result.states
        if self._coefficients is None:
            samples = task.training_set
            self._coefficients = np.zeros((max(samples.n_classes - 1, 1), len(samples.rows)))
        self.is_unsolved[problems] = states["status"] == Status.NEEDS_FLOAT64
        self._is_out_of_steps[problems] = states["status"] == Status.OUT_OF_STEPS
        self._n_steps[problems] = states["n_steps"]
        self._intercepts[problems], scales = intercepts_and_scales(task.svm_type, states["biases"])
        _set_coefficients(result.ranges, result.alpha, scales, self._coefficients)

    def build(self, workspace: SvmWorkspace) -> SvmSolution:
        task, coefficients, self._coefficients = self.task, self._coefficients, None
        assert coefficients is not None
        support = np.flatnonzero(coefficients.any(axis=0))
        if len(support) < coefficients.shape[1]:
            coefficients = coefficients.take(support, axis=1)
        class_starts = np.searchsorted(support, task.training_set.class_starts)
        function = DecisionFunction(task.kernel, class_starts, coefficients, self._intercepts)
        is_converged = not self._is_out_of_steps.any()
        return SvmSolution(task, workspace, support, function, self._n_steps, is_converged)


@compiled
def _set_coefficients(
    ranges: VariableRanges, alpha: HostArray, scales: HostArray, out: HostArray
) -> None:
    """Replace the coefficients of some problems, each of which has two ranges of variables."""
    for i, start in enumerate(ranges.starts):
        out[ranges.coefficient_rows[i], start : start + ranges.sizes[i]] = 0
    variable = 0
    for i, start in enumerate(ranges.starts):
        for sample in range(start, start + ranges.sizes[i]):
            # An SVR's two ranges cover the same samples.
            if alpha[variable]:
                out[ranges.coefficient_rows[i], sample] += alpha[variable] * scales[i // 2]
            variable += 1

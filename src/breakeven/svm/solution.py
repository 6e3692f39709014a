"""A task's solution, assembled from the batches that solved its binary problems."""

from dataclasses import dataclass

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.svm.batches import BatchResult, SparseAlpha
from breakeven.svm.decision_function import DecisionFunction
from breakeven.svm.dual import intercepts_and_scales
from breakeven.svm.params import SvmTask
from breakeven.svm.points import Points
from breakeven.svm.structs import BinaryProblem, Status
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
        self.is_unsolved = np.ones(n_problems, bool)
        self._states = np.empty(n_problems, BinaryProblem.dtype)
        self._alphas: list[SparseAlpha] = []
        self._latest = np.empty(n_problems, np.int64)  # for each problem, an index into `_alphas`

    def add(self, result: BatchResult) -> None:
        self.is_unsolved[result.problems] = result.states["status"] == Status.NEEDS_FLOAT64
        self._states[result.problems] = result.states
        self._latest[result.problems] = len(self._alphas)
        self._alphas.append(result.alpha)

    def build(self, workspace: SvmWorkspace) -> SvmSolution:
        task, samples, states = self.task, self.task.training_set, self._states
        parts = [alpha.select(self._latest == i) for i, alpha in enumerate(self._alphas)]
        self._alphas.clear()
        alpha = parts[0]
        if len(parts) > 1:
            alpha = SparseAlpha(*map(np.concatenate, zip(*parts, strict=True)))
        intercepts, scales = intercepts_and_scales(task.svm_type, states["biases"])
        support, coefficients = _to_dual_coef(alpha, scales, len(samples.rows), samples.n_classes)
        class_starts = np.searchsorted(support, samples.class_starts)
        function = DecisionFunction(task.kernel, class_starts, coefficients, intercepts)
        converged = not (states["status"] == Status.OUT_OF_STEPS).any()
        return SvmSolution(task, workspace, support, function, states["n_steps"].copy(), converged)


@compiled
def _to_dual_coef(
    alpha: SparseAlpha, scales: HostArray, n_samples: int, n_classes: int
) -> tuple[HostArray, HostArray]:
    """Return the samples that are support vectors, and their coefficients in LIBSVM's layout.

    This is compiled so that it releases the GIL to fits on other threads.
    """
    # `columns` first marks the support vectors, and then numbers them.
    columns = np.zeros(n_samples, np.int64)
    for sample in alpha.samples:
        columns[sample] = 1
    support, n_support = np.empty(n_samples, np.int64), 0
    for sample in range(n_samples):
        support[n_support], is_support, columns[sample] = sample, columns[sample], n_support
        n_support += is_support
    coefficients = np.zeros((max(n_classes - 1, 1), n_support))
    for i, sample in enumerate(alpha.samples):
        value = alpha.values[i] * scales[alpha.problems[i]]
        coefficients[alpha.coefficient_rows[i], columns[sample]] += value  # An SVR's rows have two.
    return support[:n_support], coefficients

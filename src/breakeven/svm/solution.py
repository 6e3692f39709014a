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

_KEPT_FIELDS = "biases", "n_steps", "status"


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
        self._states = np.empty(
            n_problems, [(name, BinaryProblem.dtype[name]) for name in _KEPT_FIELDS]
        )
        self._alphas: list[SparseAlpha] = []
        self._latest = np.empty(n_problems, np.int64)  # for each problem, an index into `_alphas`

    def add(self, result: BatchResult) -> None:
        self.is_unsolved[result.problems] = result.states["status"] == Status.NEEDS_FLOAT64
        for name in _KEPT_FIELDS:
            self._states[name][result.problems] = result.states[name]
        self._latest[result.problems] = len(self._alphas)
        self._alphas.append(result.alpha)

    def build(self, workspace: SvmWorkspace) -> SvmSolution:
        task, samples, states = self.task, self.task.training_set, self._states
        intercepts, scales = intercepts_and_scales(task.svm_type, states["biases"])
        is_support = np.zeros(len(samples.rows), bool)
        for number, alpha in enumerate(self._alphas):
            is_support[alpha.samples[self._latest[alpha.problems] == number]] = True
        support, columns = np.flatnonzero(is_support), np.cumsum(is_support) - 1
        coefficients = np.zeros((max(samples.n_classes - 1, 1), len(support)))
        for number, alpha in enumerate(self._alphas):
            _add_coefficients(alpha, self._latest, number, scales, columns, coefficients)
        self._alphas.clear()
        class_starts = np.searchsorted(support, samples.class_starts)
        function = DecisionFunction(task.kernel, class_starts, coefficients, intercepts)
        converged = not (states["status"] == Status.OUT_OF_STEPS).any()
        return SvmSolution(task, workspace, support, function, states["n_steps"].copy(), converged)


@compiled
def _add_coefficients(
    alpha: SparseAlpha,
    latest: HostArray,
    number: int,
    scales: HostArray,
    columns: HostArray,
    out: HostArray,
) -> None:
    """Add the entries of the problems whose latest result has this number, in LIBSVM's layout."""
    for i, problem in enumerate(alpha.problems):
        if latest[problem] == number:
            # An SVR's rows have two entries.
            out[alpha.coefficient_rows[i], columns[alpha.samples[i]]] += (
                alpha.values[i] * scales[problem]
            )

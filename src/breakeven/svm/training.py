"""Training any number of fits together, each with the calibration folds of its probabilities."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from breakeven.svm.model import SvmModel
from breakeven.svm.one_vs_one import pair_table
from breakeven.svm.params import SvmTask
from breakeven.svm.platt import CalibrationFolds, fit_sigmoids
from breakeven.svm.precision import solve_tasks
from breakeven.svm.solution import SvmSolution
from breakeven.svm.workspace import SvmData
from breakeven.utils.arrays import FLOAT64, HostArray, slices


class SvmResult(NamedTuple):
    """All that an estimator keeps of a fit. Nothing in it but the user's own X is on a GPU."""

    model: SvmModel
    support_vectors: Any
    n_steps: HostArray
    is_converged: bool
    sigmoids: HostArray
    training_rows: Any = None  # X, which a callable kernel needs for predicting


class SvmFit:
    """One estimator's fit in progress: its own task, and a task for each calibration fold."""

    def __init__(self, task: SvmTask, folds: CalibrationFolds | None) -> None:
        self.task = task
        self.solution: SvmSolution | None = None
        # Each task that has not ended, with its held-out samples if it is a fold's.
        self.pending: dict[SvmTask, HostArray | None] = {task: None}
        for training_set, held_out in folds or ():
            self.pending[replace(task, training_set=training_set)] = held_out
        self._error: ValueError | None = None
        self._is_converged = True
        self._held_out_values: HostArray | None = None
        self._sigmoids = np.empty((2, 0))

    def record(self, task: SvmTask, outcome: SvmSolution | ValueError) -> None:
        """Take in the outcome of a pending task. After the last, fit the sigmoids."""
        held_out = self.pending.pop(task)
        if isinstance(outcome, ValueError):
            self._error = outcome
        else:
            self._is_converged &= outcome.is_converged
            if held_out is None:
                self.solution, self._error = outcome, _non_finite_error(outcome)
            else:
                self._evaluate_held_out(outcome, held_out)
        if not self.pending and self._held_out_values is not None:
            self._sigmoids = fit_sigmoids(self.task.training_set, self._held_out_values)
            self._held_out_values = None

    def result(self, with_vectors: bool = True) -> SvmResult:
        """Bring the finished fit to the host, or raise its error."""
        if self._error:
            raise self._error
        solution = self.solution
        assert solution is not None
        features = solution.workspace.features
        vectors = features.fetch_rows(solution.support_rows) if with_vectors else None
        model = SvmModel.from_solution(solution, None if features.is_precomputed else vectors)
        return SvmResult(model, vectors, solution.n_steps, self._is_converged, self._sigmoids)

    def _evaluate_held_out(self, solution: SvmSolution, held_out: HostArray) -> None:
        """Keep each held-out sample's decision values in the pairs that have its own class."""
        samples, memory = self.task.training_set, solution.workspace.features.memory
        if self._held_out_values is None:
            self._held_out_values = np.empty((len(samples.rows), samples.n_classes - 1))
        pairs_of_class, classes = pair_table(samples.n_classes), samples.classes
        row_bytes = len(self.task.class_pairs) * FLOAT64.itemsize
        for span in slices(len(held_out), memory.block_bytes // row_bytes):
            block = held_out[span]
            values = solution.evaluate(samples.rows[block])
            pairs = memory.to_device(pairs_of_class[classes[block]])
            values = memory.to_host(memory.xp.take_along_axis(values, pairs, axis=1))
            # A nu-SVC has no margin on a fold that lacks one of the classes.
            self._held_out_values[block] = np.nan_to_num(values, posinf=0, neginf=0)


def train(data: SvmData, fits: list[SvmFit]) -> Iterator[SvmFit]:
    """Solve all the fits' tasks together, and yield each fit as its last task ends."""
    fit_of_task = {task: fit for fit in fits for task in fit.pending}
    for task, outcome in solve_tasks(data, list(fit_of_task)):
        fit = fit_of_task[task]
        fit.record(task, outcome)
        if not fit.pending:
            yield fit


def _non_finite_error(solution: SvmSolution) -> ValueError | None:
    function = solution.decision_function
    if np.isfinite(function.coefficients).all() and np.isfinite(function.intercepts).all():
        return None
    return ValueError(
        "The dual coefficients or intercepts are not finite: the classes have no margin between "
        "them, or X has very large values. Try a finite C, a larger nu, or scaling X."
    )

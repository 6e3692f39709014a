"""Whole fits as one batch: each one's task, and for probabilities those of its five folds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from breakeven.svm.calibration import N_FOLDS, deal_folds, fit_sigmoids
from breakeven.svm.duals import Sample, Task
from breakeven.svm.pairs import pair_table
from breakeven.svm.training import Ground, Solution, train
from breakeven.utils.arrays import FLOAT64, HostArray, slices


class Folds:
    """Fits that share these share their warm starts too."""

    def __init__(self, sample: Sample, random: np.random.RandomState) -> None:
        folds = deal_folds(sample, random)
        self.samples = [sample.subset(folds != fold) for fold in range(N_FOLDS)]
        self.held_out = [np.flatnonzero(folds == fold) for fold in range(N_FOLDS)]


@dataclass(eq=False)
class Fit:
    task: Task
    folds: Folds | None
    solution: Solution | None = None
    error: ValueError | None = None
    sigmoids: HostArray = field(default_factory=lambda: np.empty((2, 0)))
    is_converged: bool = True

    def outcome(self) -> Solution:
        """Raises the error, if there was one."""
        if self.error:
            raise self.error
        assert self.solution is not None
        return self.solution


def fit_all(ground: Ground, fits: list[Fit]) -> Iterator[Fit]:
    """Each as it ends, with a solution or an error."""
    roles: dict[Task, tuple[Fit, HostArray | None]] = {}
    for fit in fits:
        roles[fit.task] = fit, None
        if fit.folds:
            for sample, examples in zip(fit.folds.samples, fit.folds.held_out, strict=True):
                roles[replace(fit.task, sample=sample)] = fit, examples
    n_pending = {fit: 1 + N_FOLDS * bool(fit.folds) for fit in fits}
    tables: dict[Fit, HostArray] = {}
    for task, outcome in train(ground, list(roles)):
        fit, held_out = roles[task]
        sample = fit.task.sample
        if isinstance(outcome, ValueError):
            fit.error = outcome
        else:
            fit.is_converged &= outcome.is_converged
            if held_out is None:
                fit.solution, fit.error = outcome, _failure(outcome)
            else:
                if fit not in tables:
                    tables[fit] = np.empty((len(sample.rows), sample.n_classes - 1))
                _decide_own_pairs(outcome, sample, held_out, tables[fit])
        n_pending[fit] -= 1
        if not n_pending[fit]:
            if fit in tables:
                fit.sigmoids = fit_sigmoids(sample, tables.pop(fit))
            yield fit


def _failure(solution: Solution) -> ValueError | None:
    expansion = solution.expansion
    if np.isfinite(expansion.coefficients).all() and np.isfinite(expansion.intercepts).all():
        return None
    return ValueError(
        "The dual coefficients or intercepts are not finite: the classes have no margin between "
        "them, or X has very large values. Try a finite C, a larger nu, or scaling X."
    )


def _decide_own_pairs(
    solution: Solution, sample: Sample, examples: HostArray, table: HostArray
) -> None:
    memory, own_pairs = solution.space.features.memory, pair_table(sample.n_classes)
    row_bytes, classes = len(solution.task.pairs) * FLOAT64.itemsize, sample.classes
    for part in slices(len(examples), memory.block_bytes // row_bytes):
        some = examples[part]
        values = solution.decide(sample.rows[some])
        values = memory.xp.take_along_axis(values, memory.send(own_pairs[classes[some]]), axis=1)
        # A nu-SVC has no margin on a fold that lacks one of the classes.
        table[some] = np.nan_to_num(memory.fetch(values), posinf=0, neginf=0)

"""What a search asks of an estimator: many fits on folds of one input, as one job."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from breakeven.utils.arrays import HostArray


class EvalSet(NamedTuple):
    """An input that a fold's models will be scored on: its own X, or rows of the sweep's."""

    X: Any
    rows: HostArray | None


@dataclass(frozen=True, eq=False)
class Fold:
    train: HostArray
    # If there are any, a model need only predict for them, and only during `on_result`.
    eval_sets: list[EvalSet]


@dataclass(frozen=True, eq=False)
class Trial:
    model: Any  # unfitted, and shared with the other folds
    fold: Fold


class FitResult(NamedTuple):
    trial: Trial
    fitted: Any  # or the exception that its fit raised
    seconds: float | None = None  # None if it has no time of its own, as in a batch
    n_cached: int = 0  # For so many exams, from the first, it takes the `EvalSet` itself as X.


class SweepSummary(NamedTuple):
    """A sweep, for the planner. Folds are taken to be alike."""

    models: list[Any]
    n_folds: int
    training_share: float


@dataclass(frozen=True, kw_only=True)
class Sweep:
    X: Any
    y: Any
    weights: Any
    trials: list[Trial]  # All their models have one type, and ask for one device.
    # Called in the caller's thread for each trial, once it is fitted or has failed.
    on_result: Callable[[FitResult], None]

    def summary(self, n_rows: int) -> SweepSummary:
        fold = self.trials[0].fold
        models = [trial.model for trial in self.trials if trial.fold is fold]
        return SweepSummary(
            models, max(round(len(self.trials) / len(models)), 1), len(fold.train) / n_rows
        )

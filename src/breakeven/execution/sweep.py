"""A sweep, which is what a search asks of an estimator: many fits on folds of one input."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from breakeven.execution.fold_cache import KeptFolds
from breakeven.utils.arrays import HostArray


class EvalSet(NamedTuple):
    """Data on which a fold's models are scored: all of `X`, or those `rows` of the sweep's X."""

    X: Any
    rows: HostArray | None


class FitArguments(NamedTuple):
    """What `fit` is called with."""

    X: Any
    y: Any
    options: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Fold:
    """One split's training rows, and the data that its models are scored on."""

    train: HostArray
    # If there are any, a model need only predict for them, and only during `on_result`.
    eval_sets: list[EvalSet]
    number: int = 0  # among the folds of `Sweep.kept`
    # `fit_concurrently` calls this, if it is given, in place of cutting the fold from the data.
    make_arguments: Callable[[], FitArguments] | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate on one fold."""

    model: Any  # It is unfitted, and the other folds share it.
    fold: Fold


class FitResult(NamedTuple):
    """The outcome of one trial."""

    trial: Trial
    fitted: Any  # This is the model, or the exception that its fit raised.
    seconds: float | None = None  # A fit that was solved in a batch has no time of its own.
    # The model has predictions for this many of the first eval sets, and takes an `EvalSet` as X.
    n_cached: int = 0


class SweepSummary(NamedTuple):
    """What the planner needs of a sweep. It assumes that the folds are alike."""

    models: list[Any]
    n_folds: int
    training_fraction: float


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """The data and the trials, to be run as one job."""

    X: Any
    y: Any
    weights: Any
    trials: list[Trial]  # All their models have one type, and ask for one device.
    # This is called in the caller's thread for each trial, once it is fitted or has failed.
    on_result: Callable[[FitResult], None]
    kept: KeptFolds | None = None  # With this, later sweeps will have the same data and folds.

    def summary(self, n_rows: int) -> SweepSummary:
        fold = self.trials[0].fold
        models = [trial.model for trial in self.trials if trial.fold is fold]
        return SweepSummary(
            models, max(round(len(self.trials) / len(models)), 1), len(fold.train) / n_rows
        )

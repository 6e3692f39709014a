"""XGBoost's callbacks."""

import os
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from breakeven.utils.atomic_file import atomic_write
from breakeven.utils.pickling import pickled_by_stable_name
from breakeven.xgboost.metrics import is_higher_better

# Each dataset's metrics by round. In `cv`, a value is the mean and the standard deviation.
EvalsLog: TypeAlias = dict[str, dict[str, list[Any]]]


class TrainingCallback:
    """The base class of callbacks. One that returns True before or after a round ends training."""

    EvalsLog = EvalsLog

    def before_training(self, model: Any) -> Any:
        return model

    def after_training(self, model: Any) -> Any:
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        return False


@pickled_by_stable_name
class LearningRateScheduler(TrainingCallback):
    """Sets the learning rate after each round, from a list or a function of the round's number."""

    def __init__(self, learning_rates: Sequence[float] | Callable[[int], float]) -> None:
        if not (callable(learning_rates) or hasattr(learning_rates, "__getitem__")):
            raise TypeError(f"learning_rates must be a list or a function; got {learning_rates!r}.")
        self.learning_rates = learning_rates

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        rates = self.learning_rates
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


@pickled_by_stable_name
class EarlyStopping(TrainingCallback):
    """Stops once a metric has not improved by over `min_delta` for `rounds` rounds.

    By default it watches the last metric of the last dataset. With `save_best`, the model ends at
    its best round.
    """

    def __init__(
        self,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool = False,
        min_delta: float = 0.0,
    ) -> None:
        if min_delta < 0:
            raise ValueError("min_delta must be greater or equal to 0.")
        self.rounds, self.metric_name, self.data = rounds, metric_name, data_name
        self.maximize, self.save_best, self.min_delta = maximize, save_best, min_delta

    def before_training(self, model: Any) -> Any:
        if self.save_best and hasattr(model, "cvfolds"):
            raise ValueError("`save_best` is not applicable to the `cv` function.")
        self.starting_round, self.current_rounds = model.num_boosted_rounds(), 0
        self.stopping_history: EvalsLog = {}
        self._best: float | None = None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if not evals_log:
            raise ValueError("Must have at least 1 validation dataset for early stopping.")
        if (data := self.data or list(evals_log)[-1]) not in evals_log:
            raise ValueError(f"No dataset named: {data}")
        if (metric := self.metric_name or list(evals_log[data])[-1]) not in evals_log[data]:
            raise ValueError(f"No metric named: {metric}")
        last = evals_log[data][metric][-1]
        self.stopping_history.setdefault(data, {}).setdefault(metric, []).append(last)
        score = last[0] if isinstance(last, tuple) else last
        sign = 1 if (is_higher_better(metric) if self.maximize is None else self.maximize) else -1
        self.current_rounds += 1
        if self._best is None or sign * (score - self._best) > self.min_delta:
            self._best, self.current_rounds = score, 0
            model.set_attr(best_score=score, best_iteration=self.starting_round + epoch)
        return self.current_rounds >= self.rounds

    def after_training(self, model: Any) -> Any:
        if not self.save_best:
            return model
        best = model[: model.best_iteration + 1]
        best.set_attr(best_iteration=model.best_iteration, best_score=model.best_score)
        return best


@pickled_by_stable_name
class EvaluationMonitor(TrainingCallback):
    """Prints the metrics every `period` rounds, and after the last."""

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], object] = print,
    ) -> None:
        self.period, self.show_stdv, self.logger = period, show_stdv, logger
        self._unprinted: str | None = None

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        cells = [
            f"{data}-{metric}:{self._format(values[-1])}"
            for data, metrics in evals_log.items()
            for metric, values in metrics.items()
        ]
        self._unprinted = "\t".join([f"[{epoch}]", *cells]) if cells else None
        if epoch % self.period == 0:
            self.after_training(model)
        return False

    def after_training(self, model: Any) -> Any:
        if self._unprinted:
            self.logger(self._unprinted)
        self._unprinted = None
        return model

    def _format(self, value: Any) -> str:
        figures = value if isinstance(value, tuple) else (value,)
        return "+".join(f"{figure:.5f}" for figure in figures[: 1 + self.show_stdv])


@pickled_by_stable_name
class TrainingCheckPoint(TrainingCallback):
    """Saves the model every `interval` rounds, as NAME_ROUND.ubj or NAME_ROUND.pkl."""

    default_format = "ubj"

    def __init__(
        self,
        directory: str | os.PathLike[str],
        name: str = "model",
        as_pickle: bool = False,
        interval: int = 100,
    ) -> None:
        self.directory, self.name = os.fspath(directory), name
        self.as_pickle, self.interval = as_pickle, interval

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if epoch and epoch % self.interval == 0:
            stem = f"{self.name}_{model.num_boosted_rounds() - 1}"
            if self.as_pickle:
                with atomic_write(Path(self.directory, f"{stem}.pkl")) as draft:
                    draft.write_bytes(pickle.dumps(model))
            else:
                model.save_model(Path(self.directory, f"{stem}.{self.default_format}"))
        return False

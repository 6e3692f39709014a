"""What follows each round: the metrics of `valid_sets` are evaluated, and the callbacks run."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from breakeven.boosting.monitor import MetricPair, Monitor, RawPredictions, RoundResult
from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.callbacks import Callback, CallbackEnv, EarlyStopException, EvalResult
from breakeven.lightgbm.dataset import Dataset
from breakeven.lightgbm.metrics import HIGHER_IS_BETTER, compute_metric
from breakeven.lightgbm.objectives import LGBMObjective
from breakeven.utils.arrays import HostArray

_MAX_ROUNDS_AHEAD = 16


class ValidSet(NamedTuple):
    """One of `train`'s `valid_sets`, which may be the training set itself."""

    name: str
    dataset: Dataset
    y: HostArray
    weights: HostArray | None
    rows: HostArray  # The booster numbers the training rows first, and then each other set's.
    is_training: bool


def make_valid_sets(
    train_set: Dataset, datasets: list[Dataset], names: Sequence[str]
) -> list[ValidSet]:
    """Name the datasets and number their rows.

    As in LightGBM, the training set comes first if it is among them, and comes only once.
    """
    training, others = [], []
    next_row = train_set.num_data()
    for index, dataset in enumerate(datasets):
        default_name = "training" if dataset is train_set else f"valid_{index}"
        name = names[index] if index < len(names) else default_name
        y, weights, rows = dataset.get_label(), dataset.get_weight(), np.arange(dataset.num_data())
        if dataset is train_set:
            training = [ValidSet(name, dataset, y, weights, rows, is_training=True)]
        else:
            others.append(ValidSet(name, dataset, y, weights, next_row + rows, is_training=False))
            next_row += len(rows)
    return training + others


class MetricEvaluator(NamedTuple):
    """The evaluator of every metric on every validation set.

    Where it can, it derives the metrics from the mean losses that the booster sums on its device.
    Otherwise it fetches the raw predictions after each round, which is slower.
    """

    objective: LGBMObjective
    valid_sets: list[ValidSet]
    feval: list[Callable[..., Any]]
    alpha: float
    has_class_weights: bool  # These weight the booster's training loss, but not the metrics.

    @property
    def needs_only_losses(self) -> bool:
        """Whether two mean losses suffice: one of the training rows, and one of all other rows."""
        n_training = sum(valid_set.is_training for valid_set in self.valid_sets)
        return not self.valid_sets or (
            all(map(self.objective.follows_from_loss, self.objective.metrics))
            and len(self.valid_sets) - n_training <= 1
            and not (self.feval or (n_training and self.has_class_weights))
        )

    def evaluate(self, losses: MetricPair, raw: RawPredictions) -> list[EvalResult]:
        results = []
        for valid_set in self.valid_sets:
            if self.needs_only_losses:
                scores = self._from_loss(losses[0] if valid_set.is_training else losses[1] or 0.0)
            else:
                scores = self._from_predictions(valid_set, raw(valid_set.rows))
            results += [EvalResult(valid_set.name, *score) for score in scores]
        return results

    # Both methods below return what `feval` does: (name, value, whether higher is better).

    def _from_loss(self, loss: float) -> list[tuple[str, float, bool]]:
        metrics = self.objective.metrics
        return [(name, self.objective.metric_from_loss(name, loss), False) for name in metrics]

    def _from_predictions(self, valid: ValidSet, raw: HostArray) -> list[tuple[str, float, bool]]:
        predictions = self.objective.link.apply(raw)
        predictions = predictions if raw.shape[1] > 1 else predictions[:, 0]
        scores = []
        for name in self.objective.metrics:
            value = compute_metric(name, valid.y, predictions, valid.weights, self.alpha)
            scores.append((name, value, name in HIGHER_IS_BETTER))
        for result in (function(predictions, valid.dataset) for function in self.feval):
            scores += result if isinstance(result, list) else [result]
        return scores


class CallbackMonitor(Monitor):
    """A monitor that evaluates the metrics after each round and passes them to the callbacks.

    Attributes
    ----------
    n_rounds : int
        The number of rounds up to the stop. The booster may have grown more.
    results : sequence
        The metrics at the best round, or at the last round if no callback stopped the fit.
    """

    def __init__(
        self, booster: Booster, evaluator: MetricEvaluator, callbacks: list[Callback], n_rounds: int
    ) -> None:
        super().__init__()
        self._booster, self._evaluator, self._callbacks = booster, evaluator, callbacks
        self.n_rounds = self._max_rounds = n_rounds
        self.results: Sequence[Any] = []

    @property
    def needs_losses(self) -> bool:
        return bool(self._callbacks or self._evaluator.valid_sets)

    def min_rounds_left(self) -> float:
        """Let the booster run ahead of the callbacks, unless they need each round's predictions.

        Running ahead is safe, because `train` drops the rounds after a stop.
        """
        return _MAX_ROUNDS_AHEAD if self._evaluator.needs_only_losses else 1

    def should_stop(self, result: RoundResult) -> bool:
        booster, n_iter = self._booster, result.n_iter
        results = self._evaluator.evaluate(result.losses, result.raw)
        self.n_rounds, self.results = n_iter, results
        env = CallbackEnv(booster, booster.params, n_iter - 1, 0, self._max_rounds, results)
        try:
            for callback in self._callbacks:
                callback(env)
        except EarlyStopException as stop:
            booster.best_iteration, self.results = stop.best_iteration + 1, stop.best_score
            return True
        return False

"""The monitor through which the booster runs LightGBM's callbacks."""

from collections.abc import Sequence
from typing import Any

from breakeven.boosting.monitor import MetricPair, Monitor, RawPredictions
from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.callbacks import Callback, CallbackEnv, EarlyStopException
from breakeven.lightgbm.evaluation import MetricEvaluator

_MAX_ROUNDS_AHEAD = 16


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

    def should_stop(
        self, n_iter: int, losses: MetricPair, scores: MetricPair, raw: RawPredictions
    ) -> bool:
        booster = self._booster
        self.n_rounds, self.results = n_iter, (results := self._evaluator.evaluate(losses, raw))
        env = CallbackEnv(booster, booster.params, n_iter - 1, 0, self._max_rounds, results)
        try:
            for callback in self._callbacks:
                callback(env)
        except EarlyStopException as stop:
            booster.best_iteration, self.results = stop.best_iteration + 1, stop.best_score
            return True
        return False

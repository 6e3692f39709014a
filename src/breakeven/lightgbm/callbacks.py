"""LightGBM's callbacks, and what they are given."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from breakeven.utils.warnings import warn


class EvalResult(NamedTuple):
    dataset_name: str
    metric_name: str
    metric_value: float
    maximize: bool


@dataclass(frozen=True)
class CallbackEnv:
    model: Any  # It has no trees until `train` returns.
    params: dict[str, Any]
    iteration: int
    begin_iteration: int
    end_iteration: int
    evaluation_result_list: list[EvalResult]


Callback = Callable[[CallbackEnv], object]


class EarlyStopException(Exception):
    """A callback raises this to end training. `best_iteration` counts from 0."""

    def __init__(self, best_iteration: int, best_score: Sequence[Any]) -> None:
        super().__init__(best_iteration, best_score)
        self.best_iteration, self.best_score = best_iteration, best_score


@dataclass(eq=False)
class log_evaluation:
    """A callback that prints the metrics every `period` rounds."""

    period: int = 1
    show_stdv: bool = True
    order = 10

    def __call__(self, env: CallbackEnv) -> None:
        is_due = self.period > 0 and (env.iteration + 1) % self.period == 0
        if is_due and env.evaluation_result_list:
            print(_line(env))


@dataclass(eq=False)
class record_evaluation:
    """A callback that fills `eval_result[dataset][metric]` with a value for each round."""

    eval_result: dict[str, dict[str, list[float]]]
    order = 20

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            self.eval_result.clear()
        for dataset, metric, value, _ in env.evaluation_result_list:
            self.eval_result.setdefault(dataset, {}).setdefault(metric, []).append(value)


@dataclass(eq=False)
class early_stopping:
    """A callback that ends training once a validation metric has stood still for so many rounds.

    `min_delta` is the least change that counts: one for all metrics, or a list with one for each.
    """

    stopping_rounds: int
    first_metric_only: bool = False
    verbose: bool = True
    min_delta: float | list[float] = 0.0
    order = 30

    def __call__(self, env: CallbackEnv) -> None:
        if self.stopping_rounds <= 0:
            return
        if env.iteration == env.begin_iteration:
            self._begin(env)
        for place, least_change in self._watched.items():
            best, result = self._best[place], env.evaluation_result_list[place]
            old = best.evaluation_result_list[place].metric_value
            change = result.metric_value - old if result.maximize else old - result.metric_value
            if change > least_change:
                self._best[place] = best = env
            if env.iteration - best.iteration >= self.stopping_rounds:
                self._stop("Early stopping, best iteration is:", best)
            if env.iteration == env.end_iteration - 1:
                self._stop("Did not meet early stopping. Best iteration is:", best)

    def _begin(self, env: CallbackEnv) -> None:
        if not (results := env.evaluation_result_list):
            raise ValueError("early_stopping needs a dataset in valid_sets, and a metric.")
        metrics = list(dict.fromkeys(result.metric_name for result in results))
        deltas = self.min_delta if isinstance(self.min_delta, list) else [self.min_delta]
        deltas = deltas if len(deltas) > 1 else (deltas or [0.0]) * len(metrics)
        if len(deltas) != len(metrics) or not all(0 <= delta < math.inf for delta in deltas):
            raise ValueError(f"min_delta must be one number >= 0, or one for each of {metrics}.")
        self._watched = {
            place: deltas[metrics.index(metric)]
            for place, (dataset, metric, *_) in enumerate(results)
            if dataset != env.model._train_data_name
            and (metric == metrics[0] or not self.first_metric_only)
        }
        self._best = dict.fromkeys(self._watched, env)
        if not self._watched:
            warn("Only training set found, disabling early stopping.")
        elif self.verbose:
            print(
                f"Training until validation scores don't improve for {self.stopping_rounds} rounds"
            )

    def _stop(self, news: str, best: CallbackEnv) -> None:
        if self.verbose:
            print(news, _line(best), sep="\n")
        raise EarlyStopException(best.iteration, best.evaluation_result_list)


def _line(env: CallbackEnv) -> str:
    cells = (f"{own}'s {metric}: {value:g}" for own, metric, value, _ in env.evaluation_result_list)
    return "\t".join([f"[{env.iteration + 1}]", *cells])

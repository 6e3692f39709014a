"""LightGBM's callbacks, and the environment that they receive after each round.

Callbacks run in the ascending order of their `order` attribute, as in LightGBM.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from breakeven.lightgbm.aliases import by_main_name
from breakeven.utils.pickling import pickled_by_stable_name
from breakeven.utils.warnings import warn

_printers: list[Callable[[str], object]] = [print]


def register_logger(
    logger: Any, info_method_name: str = "info", warning_method_name: str = "warning"
) -> None:
    """Send what the callbacks print to a logger. Warnings stay Python's."""
    methods = [getattr(logger, name, None) for name in (info_method_name, warning_method_name)]
    if not all(map(callable, methods)):
        raise TypeError(
            f"Logger must provide '{info_method_name}' and '{warning_method_name}' method"
        )
    _printers[0] = getattr(logger, info_method_name)


def log(message: str) -> None:
    _printers[0](message)


class _EvalFields(NamedTuple):
    dataset_name: str
    metric_name: str
    metric_value: float
    maximize: bool
    metric_std_dev: float | None = None


@pickled_by_stable_name
class EvalResult(_EvalFields):
    """The value of one metric on one dataset. Only in `cv` does it unpack to five items."""

    __slots__ = ()

    def is_cv_result(self) -> bool:
        return self.metric_std_dev is not None

    def __len__(self) -> int:
        return 4 + self.is_cv_result()

    def __iter__(self) -> Iterator[Any]:
        return iter(self[: len(self)])


@pickled_by_stable_name
@dataclass(frozen=True)
class CallbackEnv:
    """The argument of a callback. Iterations count from 0."""

    model: Any  # a Booster, or a CVBooster
    params: dict[str, Any]
    iteration: int
    begin_iteration: int
    end_iteration: int
    evaluation_result_list: Any  # a list of EvalResult, or None before a round


Callback = Callable[[CallbackEnv], object]


@pickled_by_stable_name
class EarlyStopException(Exception):
    """The exception that a callback raises to end training. `best_iteration` counts from 0."""

    def __init__(self, best_iteration: int, best_score: Sequence[Any]) -> None:
        super().__init__(best_iteration, best_score)
        self.best_iteration, self.best_score = best_iteration, best_score


# Dask installs tblib, which takes over the pickling of every exception and names its module.
EarlyStopException.__module__ = "breakeven.lightgbm"


@pickled_by_stable_name
@dataclass(eq=False)
class log_evaluation:
    """A callback that prints the metrics every `period` rounds."""

    period: int = 1
    show_stdv: bool = True
    order, before_iteration = 10, False

    def __call__(self, env: CallbackEnv) -> None:
        is_due = self.period > 0 and (env.iteration + 1) % self.period == 0
        if is_due and env.evaluation_result_list:
            log(_format_results(env, self.show_stdv))


@pickled_by_stable_name
@dataclass(eq=False)
class record_evaluation:
    """A callback that fills `eval_result[dataset][metric]` with a value for each round.

    In `cv`, each metric has two keys, which end in "-mean" and "-stdv".
    """

    eval_result: dict[str, dict[str, list[float]]]
    order, before_iteration = 20, False

    def __post_init__(self) -> None:
        if not isinstance(self.eval_result, dict):
            raise TypeError("eval_result should be a dictionary")

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            self.eval_result.clear()
        for dataset, metric, value, _, *spread in env.evaluation_result_list:
            figures = (
                {f"{metric}-mean": value, f"{metric}-stdv": spread[0]}
                if spread
                else {metric: value}
            )
            for name, figure in figures.items():
                self.eval_result.setdefault(dataset, {}).setdefault(name, []).append(figure)


@pickled_by_stable_name
class reset_parameter:
    """A callback that sets parameters before each round.

    Each is a list with a value for every round, or a function of the round's number.
    """

    order, before_iteration = 10, True

    def __init__(self, **kwargs: Any) -> None:
        self.kwargs = kwargs

    def __call__(self, env: CallbackEnv) -> None:
        number, values = env.iteration - env.begin_iteration, {}
        for name, schedule in self.kwargs.items():
            if not callable(schedule) and len(schedule) != env.end_iteration - env.begin_iteration:
                raise ValueError(f"Length of list {name!r} has to be equal to 'num_boost_round'.")
            values[name] = schedule(number) if callable(schedule) else schedule[number]
        env.model.reset_parameter(values)
        env.params.update(values)


@pickled_by_stable_name
@dataclass(eq=False)
class early_stopping:
    """A callback that stops once a validation metric has not improved for `stopping_rounds` rounds.

    `min_delta` is the change that an improvement must exceed: one number, or one per metric.
    """

    stopping_rounds: int
    first_metric_only: bool = False
    verbose: bool = True
    min_delta: float | list[float] = 0.0
    order, before_iteration = 30, False

    def __post_init__(self) -> None:
        if not isinstance(self.stopping_rounds, Integral):
            kind = type(self.stopping_rounds).__name__
            raise TypeError(f"early_stopping_round should be an integer. Got '{kind}'")

    @property
    def enabled(self) -> bool:
        return self.stopping_rounds > 0

    def __call__(self, env: CallbackEnv) -> None:
        if not self.enabled:
            return
        if env.iteration == env.begin_iteration:
            self._reset(env)
        for index, min_delta in self._min_deltas.items():
            best, result = self._best[index], env.evaluation_result_list[index]
            change = result.metric_value - best.evaluation_result_list[index].metric_value
            if (change if result.maximize else -change) > min_delta:
                self._best[index] = best = env
            if env.iteration - best.iteration >= self.stopping_rounds:
                self._stop("Early stopping, best iteration is:", best)
            if env.iteration == env.end_iteration - 1:
                self._stop("Did not meet early stopping. Best iteration is:", best)

    def _reset(self, env: CallbackEnv) -> None:
        """Choose the results to watch, by their index in `evaluation_result_list`."""
        if by_main_name(env.params).get("boosting") == "dart":  # Later rounds change earlier ones.
            warn("Early stopping is not available in dart mode")
            self._min_deltas: dict[int, float] = {}
            return
        if not (results := env.evaluation_result_list):
            raise ValueError("early_stopping needs a dataset in valid_sets, and a metric.")
        metrics = list(dict.fromkeys(result.metric_name for result in results))
        deltas = self.min_delta if isinstance(self.min_delta, list) else [self.min_delta]
        deltas = deltas if len(deltas) > 1 else (deltas or [0.0]) * len(metrics)
        if len(deltas) != len(metrics) or not all(0 <= delta < math.inf for delta in deltas):
            raise ValueError(f"min_delta must be one number >= 0, or one for each of {metrics}.")
        self._min_deltas = {
            index: deltas[metrics.index(metric)]
            for index, (dataset, metric, *_) in enumerate(results)
            if dataset != env.model._train_data_name
            and (metric == metrics[0] or not self.first_metric_only)
        }
        self._best = dict.fromkeys(self._min_deltas, env)
        if not self._min_deltas:
            warn("Only training set found, disabling early stopping.")
        elif self.verbose:
            patience = self.stopping_rounds
            log(f"Training until validation scores don't improve for {patience} rounds")

    def _stop(self, message: str, best: CallbackEnv) -> None:
        if self.verbose:
            log(f"{message}\n{_format_results(best, True)}")
        raise EarlyStopException(best.iteration, best.evaluation_result_list)


def _format_results(env: CallbackEnv, shows_spread: bool) -> str:
    cells = (
        f"{dataset}'s {metric}: {value:g}"
        + (f" + {spread[0]:g}" if spread and shows_spread else "")
        for dataset, metric, value, _, *spread in env.evaluation_result_list
    )
    return "\t".join([f"[{env.iteration + 1}]", *cells])

"""LightGBM's `train`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from breakeven.boosting.losses import Kind
from breakeven.boosting.monitor import Pair, RawPredictions
from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.callbacks import (
    Callback,
    CallbackEnv,
    EarlyStopException,
    early_stopping,
)
from breakeven.lightgbm.columns import Columns
from breakeven.lightgbm.dataset import Dataset, with_computed_data
from breakeven.lightgbm.evaluation import Judge, set_exams
from breakeven.lightgbm.learner import Learner, Watcher
from breakeven.lightgbm.objectives import Objective
from breakeven.lightgbm.parameters import as_list, refuse, refuse_given, resolve
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import config

_MOST_ROUNDS_AHEAD = 16


def train(
    params: dict[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    valid_sets: Dataset | Sequence[Dataset] | None = None,
    valid_names: str | Sequence[str] | None = None,
    feval: Any = None,
    init_model: Any = None,
    keep_training_booster: bool = False,
    callbacks: Sequence[Callback] | None = None,
) -> Booster:
    """Boost with LightGBM's parameters. Without `device`, it runs where it should end first.

    Parameters
    ----------
    params : dict
        Under their names or aliases. One that is not supported is refused by name.
    valid_sets, valid_names
        The Datasets that metrics are taken on after each round. One may be `train_set`.
    feval : callable or list of them, optional
        From predictions and a Dataset to (name, value, whether higher is better).
    init_model
        Refused.
    keep_training_booster : bool, default=False
        Keep the rounds after the best one.
    """
    refuse_given(init_model=init_model)
    sets = as_list(valid_sets)
    if not all(isinstance(own, Dataset) for own in (train_set, *sets)):
        raise TypeError("train_set and valid_sets must be breakeven.lightgbm's Datasets.")
    train_set, *sets = with_computed_data([train_set, *sets])
    given = resolve(train_set.params | params, num_iterations=num_boost_round)
    objective, booster = Objective.of(given), Booster(params)
    names = [valid_names] if isinstance(valid_names, str) else valid_names or []
    eval_sets = set_exams(train_set, sets, names)
    booster._train_data_name = next((exam.name for exam in eval_sets if exam.is_training), "")
    factors = _class_factors(given, objective, train_set.get_label())
    judge = Judge(objective, eval_sets, as_list(feval), given["alpha"], factors is not None)
    course = _Course(booster, given, judge, callbacks or ())
    learner = Learner.of(given, objective, Columns.of(train_set, given["categorical_feature"]))
    others = [exam.dataset for exam in eval_sets if not exam.is_training]
    with config(n_threads=given["num_threads"] if given["num_threads"] > 0 else None):
        trees = learner.grow(train_set, factors, others, course.watcher())

    n_kept = course.n_rounds if keep_training_booster else booster.best_iteration or course.n_rounds
    booster._fitted = trees._rounds(0, n_kept)
    for dataset, metric, value, *_ in course.results:
        booster.best_score.setdefault(dataset, {})[metric] = value
    return booster


class _Course:
    """Tells the callbacks of each round, and keeps where they ended."""

    def __init__(
        self, booster: Booster, given: dict[str, Any], judge: Judge, callbacks: Sequence[Callback]
    ) -> None:
        if any(getattr(own, "before_iteration", False) for own in callbacks):
            refuse("callbacks that run before a round, such as reset_parameter")
        settings = given["first_metric_only"], given["verbosity"] > 0
        if (patience := given["early_stopping_round"]) > 0:
            stopper = early_stopping(patience, *settings, given["early_stopping_min_delta"])
            callbacks = [*callbacks, stopper]
        self._callbacks = sorted(callbacks, key=lambda own: getattr(own, "order", -1))
        self._booster, self._judge, booster.best_iteration = booster, judge, 0
        self.n_rounds = self._most_rounds = given["num_iterations"]
        self.results: Sequence[Any] = []

    def watcher(self) -> Watcher:
        return Watcher(
            observe=self._observe,
            lead=_MOST_ROUNDS_AHEAD if self._judge.needs_only_losses else 1,
            wants_losses=bool(self._callbacks or self._judge.eval_sets),
        )

    def _observe(self, n_rounds: int, losses: Pair, raw: RawPredictions) -> bool:
        booster, self.n_rounds = self._booster, n_rounds
        self.results = results = self._judge(losses, raw)
        env = CallbackEnv(booster, booster.params, n_rounds - 1, 0, self._most_rounds, results)
        try:
            for callback in self._callbacks:
                callback(env)
        except EarlyStopException as stop:
            booster.best_iteration, self.results = stop.best_iteration + 1, stop.best_score
            return True
        return False


def _class_factors(given: dict[str, Any], objective: Objective, y: HostArray) -> HostArray | None:
    """By row. They weigh the fit, and not its metrics."""
    factor = given["scale_pos_weight"]
    if objective.loss.kind != Kind.BINOMIAL or not (given["is_unbalance"] or factor != 1):
        return None
    if not given["is_unbalance"]:
        return np.where(y > 0, factor, 1.0)
    if factor != 1:
        raise ValueError("is_unbalance and scale_pos_weight cannot both be set.")
    sizes = np.bincount(y > 0, minlength=2)
    return sizes.max() / sizes[(y > 0).astype(np.intp)]

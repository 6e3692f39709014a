"""LightGBM's `train`, and the loop over rounds that it shares with `cv`."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from breakeven.lightgbm.aliases import by_main_name, main_name
from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.callbacks import Callback, CallbackEnv, EarlyStopException, early_stopping
from breakeven.lightgbm.dataset import Dataset, compute_dask
from breakeven.lightgbm.parameters import resolve_params
from breakeven.lightgbm.trees import LGBMTrees
from breakeven.translation.parameters import as_list
from breakeven.translation.spec import Outlook
from breakeven.utils.progress import progress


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
    """Train a model from LightGBM's parameters.

    Without the parameter `device`, the fit runs on the device that should finish first.

    Parameters
    ----------
    params : dict
        LightGBM's parameters, under their main names or aliases. One that changes the model is
        honoured or refused by name. `objective` may be a function like `Booster.update`'s `fobj`.
    valid_sets, valid_names
        The Datasets to evaluate after each round, and their names. One may be `train_set`.
    feval : callable or list of callables, optional
        Custom metrics. Each takes the predictions and a Dataset, and returns
        (name, value, whether higher is better).
    init_model : Booster or path, optional
        A model to add the rounds to.
    keep_training_booster : bool, default=False
        Whether to keep the rounds after the best one, and the data, for `Booster.update`.
    callbacks : list of callables, optional
        Functions to call after each round, such as `early_stopping(10)`.
    """
    train_set, *datasets = checked_datasets("train", [train_set, *as_list(valid_sets)])
    script = Script(params, train_set, num_boost_round, callbacks)
    booster = script.make_booster(script.params, train_set, load_init_model(init_model))
    names = [valid_names] if isinstance(valid_names, str) else valid_names or []
    for index, dataset in enumerate(datasets):
        if dataset is not train_set:
            booster.add_valid(dataset, names[index] if index < len(names) else f"valid_{index}")
        elif index < len(names):
            booster.set_train_data_name(names[index])
    scores_training = train_set in datasets
    scored = range(not scores_training, len(booster._datasets))
    booster._outlook = Outlook(script.n_rounds, scored, script.patience)

    def run_round() -> list[Any]:
        booster._grow(script.fobj)
        return (booster.eval_train(feval) if scores_training else []) + booster.eval_valid(feval)

    booster.best_iteration, results = script.run(booster, booster.current_iteration(), run_round)
    for dataset, metric, value, *_ in results:
        booster.best_score.setdefault(dataset, {})[metric] = value
    if not keep_training_booster:
        booster._fitted = booster.free_dataset()._select_rounds(0, None)
    return booster


class Script:
    """What `train` and `cv` are asked to do in each round."""

    def __init__(
        self,
        params: dict[str, Any],
        train_set: Dataset,
        n_rounds: int,
        callbacks: Sequence[Callback] | None,
    ) -> None:
        objective = by_main_name(params).get("objective")
        self.fobj = objective if callable(objective) else None
        if self.fobj:
            params = {key: value for key, value in params.items() if main_name(key) != "objective"}
            params["objective"] = "none"
        given = {"num_iterations": n_rounds} | by_main_name(train_set.params) | by_main_name(params)
        resolved = resolve_params(given)
        self.n_rounds = resolved["num_iterations"]
        if self.n_rounds <= 0:
            raise ValueError(
                f"Number of boosting rounds must be greater than 0. Got {self.n_rounds}."
            )
        self.params, callbacks = params | {"num_iterations": self.n_rounds}, list(callbacks or ())
        if (patience := resolved["early_stopping_round"]) > 0:
            options = resolved["first_metric_only"], resolved["verbosity"] > 0
            callbacks += [early_stopping(patience, *options, resolved["early_stopping_min_delta"])]
        self._callbacks = sorted(callbacks, key=lambda callback: getattr(callback, "order", -1))
        self.patience = max([0, *(getattr(item, "stopping_rounds", 0) for item in callbacks)])

    @staticmethod
    def make_booster(params: dict[str, Any], train_set: Dataset, init: LGBMTrees | None) -> Booster:
        booster = Booster(params, train_set)
        booster._fitted, booster.best_iteration = init, 0
        return booster

    def run(self, model: Any, first: int, run_round: Callable[[], list[Any]]) -> tuple[int, Any]:
        """Run the rounds between their callbacks.

        Returns the best round and its results, or if no callback stops, 0 and the last results.
        """

        def call_back(number: int, is_before: bool, results: list[Any] | None) -> None:
            env = CallbackEnv(model, self.params, number, first, first + self.n_rounds, results)
            for callback in self._callbacks:
                if getattr(callback, "before_iteration", False) == is_before:
                    callback(env)

        with progress("Boosting", self.n_rounds) as advance:
            for number in range(first, first + self.n_rounds):
                call_back(number, True, None)
                results = run_round()
                try:
                    call_back(number, False, results)
                except EarlyStopException as stop:
                    return stop.best_iteration + 1, stop.best_score
                advance(1)
        return 0, results


def checked_datasets(function: str, datasets: list[Any]) -> list[Dataset]:
    for dataset in datasets:
        if not isinstance(dataset, Dataset):
            kind = type(dataset).__name__
            raise TypeError(f"{function}() only accepts Dataset object, and one has type '{kind}'.")
    return compute_dask(datasets)


def load_init_model(init_model: Any) -> LGBMTrees | None:
    """Take the rounds that a model predicts with. It may be a path, or LightGBM's own Booster."""
    if init_model is None:
        return None
    if isinstance(init_model, str | os.PathLike):
        init_model = Booster(model_file=init_model)
    booster = getattr(init_model, "booster_", init_model)
    if not isinstance(booster, Booster):
        booster = Booster(model_str=booster.model_to_string())
    return booster._select_rounds(0, None)

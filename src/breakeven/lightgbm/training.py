"""LightGBM's `train`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from breakeven.boosting.structs import ObjectiveId
from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.callbacks import Callback, early_stopping
from breakeven.lightgbm.categories import CategoricalColumns
from breakeven.lightgbm.dataset import Dataset, compute_dask
from breakeven.lightgbm.evaluation import CallbackMonitor, MetricEvaluator, make_valid_sets
from breakeven.lightgbm.learner import Learner
from breakeven.lightgbm.objectives import LGBMObjective
from breakeven.lightgbm.parameters import as_list, resolve_params
from breakeven.lightgbm.unsupported import refuse, refuse_arguments
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import config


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
        honoured or refused by name.
    valid_sets, valid_names
        The Datasets to evaluate after each round, and their names. One may be `train_set`.
    feval : callable or list of callables, optional
        Custom metrics. Each takes the predictions and a Dataset, and returns
        (name, value, whether higher is better).
    init_model
        This is refused.
    keep_training_booster : bool, default=False
        Whether to keep the rounds after the best one.
    callbacks : list of callables, optional
        Functions to call after each round, such as `early_stopping(10)`.
    """
    refuse_arguments(init_model=init_model)
    datasets = [train_set, *as_list(valid_sets)]
    if not all(isinstance(dataset, Dataset) for dataset in datasets):
        raise TypeError("train_set and valid_sets must be breakeven.lightgbm's Datasets.")
    train_set, *datasets = compute_dask(datasets)
    resolved = resolve_params(train_set.params | params, num_iterations=num_boost_round)
    objective = LGBMObjective.from_params(resolved)
    names = [valid_names] if isinstance(valid_names, str) else valid_names or []
    sets = make_valid_sets(train_set, datasets, names)
    factors = _class_weight_factors(resolved, objective, train_set.get_label())

    booster = Booster(params)
    booster.best_iteration = 0
    booster._train_data_name = next((valid.name for valid in sets if valid.is_training), "")
    alpha, n_threads = resolved["alpha"], resolved["num_threads"]
    evaluator = MetricEvaluator(objective, sets, as_list(feval), alpha, factors is not None)
    callbacks = _collect_callbacks(resolved, callbacks or ())
    monitor = CallbackMonitor(booster, evaluator, callbacks, resolved["num_iterations"])
    columns = CategoricalColumns.from_dataset(train_set, resolved["categorical_feature"])
    learner = Learner.from_params(resolved, objective, columns)
    held_out = [valid.dataset for valid in sets if not valid.is_training]
    with config(n_threads=n_threads if n_threads > 0 else None):
        trees = learner.fit_trees(train_set, factors, held_out, monitor)

    n_best = 0 if keep_training_booster else booster.best_iteration
    booster._fitted = trees._slice_rounds(0, n_best or monitor.n_rounds)
    for dataset, metric, value, *_ in monitor.results:
        booster.best_score.setdefault(dataset, {})[metric] = value
    return booster


def _collect_callbacks(params: dict[str, Any], callbacks: Sequence[Callback]) -> list[Callback]:
    """Add early stopping if `params` asks for it, and sort the callbacks into running order."""
    if any(getattr(callback, "before_iteration", False) for callback in callbacks):
        refuse("callbacks that run before a round, such as reset_parameter")
    if (patience := params["early_stopping_round"]) > 0:
        first_only, min_delta = params["first_metric_only"], params["early_stopping_min_delta"]
        stopper = early_stopping(patience, first_only, params["verbosity"] > 0, min_delta)
        callbacks = [*callbacks, stopper]
    return sorted(callbacks, key=lambda callback: getattr(callback, "order", -1))


def _class_weight_factors(
    params: dict[str, Any], objective: LGBMObjective, y: HostArray
) -> HostArray | None:
    """Each row's factor from `scale_pos_weight` or `is_unbalance`, or None without either."""
    factor = params["scale_pos_weight"]
    if objective.loss.id != ObjectiveId.BINOMIAL or not (params["is_unbalance"] or factor != 1):
        return None
    if not params["is_unbalance"]:
        return np.where(y > 0, factor, 1.0)
    if factor != 1:
        raise ValueError("is_unbalance and scale_pos_weight cannot both be set.")
    class_sizes = np.bincount(y > 0, minlength=2)
    return class_sizes.max() / class_sizes[(y > 0).astype(np.intp)]

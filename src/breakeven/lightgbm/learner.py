"""Our booster with LightGBM's settings, which shows every round to `train`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from breakeven.boosting.losses import Kind, Loss
from breakeven.boosting.monitor import Monitor, Pair, RawPredictions
from breakeven.boosting.problem import AUTO_MIN_HESSIAN, Problem
from breakeven.boosting.regressor import HistGradientBoostingRegressor
from breakeven.boosting.rounds import count_columns
from breakeven.compat.sklearn import InvalidParameterError
from breakeven.data.targets import as_numbers
from breakeven.lightgbm.booster import LGBMTrees
from breakeven.lightgbm.columns import Columns
from breakeven.lightgbm.dataset import Dataset
from breakeven.lightgbm.objectives import Objective
from breakeven.lightgbm.parameters import as_list, refuse
from breakeven.utils.arrays import HostArray

_OUR_NAMES = {
    "num_iterations": "max_iter",
    "num_leaves": "max_leaf_nodes",
    "max_bin": "max_bins",
    "lambda_l1": "l1_regularization",
    "lambda_l2": "l2_regularization",
    "learning_rate": "learning_rate",
    "min_sum_hessian_in_leaf": "min_child_weight",
    "min_gain_to_split": "min_split_gain",
    "bagging_fraction": "subsample",
    "feature_fraction": "colsample_bytree",
    "feature_fraction_bynode": "max_features",
    "alpha": "quantile",
}
_SEEDS = "seed", "bagging_seed", "feature_fraction_seed", "data_random_seed"
_DEVICES = {"auto": "auto", "cpu": "cpu", "gpu": "cuda", "cuda": "cuda"}


@dataclass(kw_only=True)
class Watcher(Monitor):
    # From the rounds so far, their losses, and a way to the raw predictions, to whether to stop.
    observe: Callable[[int, Pair, RawPredictions], bool]
    # Rounds past the last are dropped, so a fit may run ahead of one who wants only its losses.
    lead: int
    wants_losses: bool

    @property
    def is_watching(self) -> bool:
        return self.wants_losses

    def sure_rounds(self) -> float:
        return self.lead

    def should_stop(self, n_iter: int, losses: Pair, scores: Pair, raw: RawPredictions) -> bool:
        return self.observe(n_iter, losses, raw)


class Learner(HistGradientBoostingRegressor):
    """It takes classes as their numbers, too."""

    @classmethod
    def of(cls, given: dict[str, Any], objective: Objective, columns: Columns) -> "Learner":
        directions = given["monotone_constraints"]
        directions = directions.strip("()[]") if isinstance(directions, str) else directions
        learner = cls(
            **{ours: given[theirs] for theirs, ours in _OUR_NAMES.items()},
            max_depth=given["max_depth"] if given["max_depth"] > 0 else None,
            min_samples_leaf=max(given["min_data_in_leaf"], 1),
            monotonic_cst=[int(own) for own in as_list(directions)] or None,
            categorical_features=columns.categorical,
            early_stopping=False,
            random_state=hash(tuple(given[name] for name in _SEEDS)) % 2**32,
            device=_device(given),
        )
        try:
            learner._validate_params()
        except InvalidParameterError as error:
            theirs = next(name for name, ours in _OUR_NAMES.items() if repr(ours) in str(error))
            raise ValueError(f"{theirs} {str(error).partition('Learner ')[2]}") from None
        # With hessians k times ours, LightGBM's leaves and gains are ours over k.
        learner.learning_rate /= objective.stiffness
        learner.l2_regularization /= objective.stiffness
        if learner.min_child_weight == AUTO_MIN_HESSIAN:
            learner.min_child_weight = "auto"
        if not math.isnan(step := given["max_delta_step"]):
            learner.max_delta_step = max(step, 0.0)
        learner.min_split_gain *= objective.stiffness
        learner.subsample = learner.subsample if given["bagging_freq"] > 0 else 1.0
        learner._convention, learner._loss, learner._columns = objective, objective.loss, columns
        learner._rounds_a_draw = max(given["bagging_freq"], 1)
        return learner

    def grow(
        self, training: Dataset, factors: HostArray | None, others: list[Dataset], watcher: Watcher
    ) -> LGBMTrees:
        """`factors` weigh the rows' gradients, but not the starting prediction."""
        self._factors, self._others, self._watcher = factors, others, watcher
        weights = training.get_weight()
        if weights is not None and (weights == 1).all():  # LightGBM then takes plain quantiles.
            weights = None
        self.fit(self._columns.coded(training.data), training.get_label(), weights)
        trees = LGBMTrees(device="cpu" if self.device == "cpu" else "auto")
        trees.n_features_in_, trees.report_ = self.n_features_in_, self.report_
        trees._frame_kinds = self._frame_kinds | self._columns.kinds
        if not isinstance(training.feature_name, str):
            trees.feature_names_in_ = np.array(list(map(str, training.feature_name)), object)
        elif hasattr(self, "feature_names_in_"):
            trees.feature_names_in_ = self.feature_names_in_
        grown = replace(
            self._ensemble,
            categories=self._ensemble.categories | self._columns.categories,
            gains=self._ensemble.gains / self._convention.stiffness,
        )
        trees._objective = self._objective
        return trees._hold(grown, self._convention.link, "breakeven")

    def _pose(self, X: Any, y: Any, weights: Any, validation: Any, callback: Any) -> Problem:
        problem, loss = super()._pose(X, y, weights, validation, callback), self._loss
        if self._factors is not None:
            own = problem.training
            weights = self._factors if own.weights is None else self._factors * own.weights
            start = loss.baseline(own.y, own.weights)
            problem = replace(problem, training=own._replace(weights=weights), baseline=start)
        stiffness, n_columns = self._convention.stiffness, problem.training.source.n_columns
        n_in_tree = count_columns(self.colsample_bytree, n_columns)
        in_our_terms = {
            "min_child_weight": problem.min_hessian / stiffness,
            "max_delta_step": problem.max_step * stiffness,
        }
        if self.max_features < 1:  # We round a node's share up, and LightGBM to the nearest.
            in_our_terms["max_features"] = (
                count_columns(self.max_features, n_in_tree) - 0.5
            ) / n_in_tree
        return replace(
            problem,
            parameters=problem.parameters | in_our_terms,
            unseen_nan_is_zero=True,
            validation=[
                self._examples(self._columns.coded(own.data), own.get_label(), own.weight, loss)
                for own in self._others
            ],
            rounds_a_draw=self._rounds_a_draw,
            coded=tuple(sorted(set(problem.categorical) - set(self._frame_kinds))),
        )

    def _monitor(self, problem: Problem, callback: Any) -> Monitor:
        return self._watcher

    def _learn_targets(self, y: HostArray, is_warm: bool) -> tuple[Loss, HostArray]:
        return self._loss, self._as_targets(y, "y")

    def _validation_targets(self, y: HostArray, loss: Loss) -> HostArray:
        return self._as_targets(y, "a validation label")

    def _as_targets(self, y: HostArray, name: str) -> HostArray:
        numbers, loss = as_numbers(y, name), self._loss
        loss.check_range(numbers, name)
        if loss.kind == Kind.BINOMIAL:
            return (numbers > 0).astype(np.int32)
        if loss.kind != Kind.MULTINOMIAL:
            return numbers
        if len(odd := numbers[~np.isin(numbers, range(loss.n_outputs))]):
            raise ValueError(f"Labels must be in [0, {loss.n_outputs}), and one is {odd[0]:g}.")
        return numbers.astype(np.int32)


def _device(given: dict[str, Any]) -> str:
    if (device := _DEVICES.get(given["device_type"].lower())) is None:
        refuse(f"device={given['device_type']!r}")
    number = given["gpu_device_id"]
    return f"cuda:{number}" if device == "cuda" and number >= 0 else device

"""The boosting estimator that `train` fits, set up to follow LightGBM's conventions.

For some objectives LightGBM's hessians are k times the booster's (`LGBMObjective.hessian_scale`).
A leaf with the gradient sum G and the hessian sum H then has the value

    -G / (k H + l2)  =  (1 / k) * -G / (H + l2 / k),

and a split's gain is likewise divided by k. So the booster grows LightGBM's tree if the learning
rate, the L2 penalties and the minimum hessian are divided by k, and the minimum gain and the
maximum step are multiplied by k.
"""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from breakeven.boosting.estimators.regressor import HistGradientBoostingRegressor
from breakeven.boosting.gbdt import n_sampled_columns
from breakeven.boosting.monitor import Monitor
from breakeven.boosting.objectives import Objective
from breakeven.boosting.params import AUTO_MIN_HESSIAN, BoostingProblem
from breakeven.boosting.structs import ObjectiveId
from breakeven.compat.sklearn import InvalidParameterError, validate_parameters
from breakeven.data.targets import as_column, as_numbers
from breakeven.lightgbm.booster import LGBMTrees
from breakeven.lightgbm.categories import CategoricalColumns
from breakeven.lightgbm.dataset import Dataset
from breakeven.lightgbm.objectives import LGBMObjective
from breakeven.lightgbm.parameters import as_list
from breakeven.lightgbm.unsupported import refuse
from breakeven.utils.arrays import HostArray

# These LightGBM parameters are the estimator's under another name.
_ESTIMATOR_NAMES = {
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
    "bin_construct_sample_cnt": "subsample_for_bin",
    "cat_smooth": "cat_smooth",
    "cat_l2": "cat_l2",
    "max_cat_threshold": "max_cat_threshold",
    "min_data_per_group": "min_data_per_group",
}
_MIN_DATA_IN_BIN = 3
_SEEDS = "seed", "bagging_seed", "feature_fraction_seed", "data_random_seed"
_DEVICES = {"auto": "auto", "cpu": "cpu", "gpu": "cuda", "cuda": "cuda"}


class Learner(HistGradientBoostingRegressor):
    """A booster for any of LightGBM's objectives, which takes classes as the numbers 0, 1, 2..."""

    @classmethod
    def from_params(
        cls, params: dict[str, Any], objective: LGBMObjective, columns: CategoricalColumns
    ) -> Self:
        """Translate resolved LightGBM parameters. An error names LightGBM's parameter."""
        constraints = params["monotone_constraints"]
        constraints = constraints.strip("()[]") if isinstance(constraints, str) else constraints
        learner = cls(
            **{ours: params[theirs] for theirs, ours in _ESTIMATOR_NAMES.items()},
            max_depth=params["max_depth"] if params["max_depth"] > 0 else None,
            min_samples_leaf=max(params["min_data_in_leaf"], 1),
            monotonic_cst=[int(sign) for sign in as_list(constraints)] or None,
            # LightGBM counts the bin of missing values among the categories.
            max_cat_to_onehot=max(params["max_cat_to_onehot"] - 1, 0),
            min_samples_category=_MIN_DATA_IN_BIN,
            categorical_features=columns.categorical,
            early_stopping=False,
            random_state=hash(tuple(params[name] for name in _SEEDS)) % 2**32,
            device=_device(params),
        )
        try:
            validate_parameters(learner)
        except InvalidParameterError as error:
            name = next(key for key, ours in _ESTIMATOR_NAMES.items() if repr(ours) in str(error))
            raise ValueError(f"{name} {str(error).partition('Learner ')[2]}") from None
        learner.learning_rate /= objective.hessian_scale
        learner.l2_regularization /= objective.hessian_scale
        learner.cat_l2 /= objective.hessian_scale
        learner.min_split_gain *= objective.hessian_scale
        if learner.min_child_weight == AUTO_MIN_HESSIAN:
            learner.min_child_weight = "auto"
        if not math.isnan(max_step := params["max_delta_step"]):
            learner.max_delta_step = max(max_step, 0.0)
        learner.subsample = learner.subsample if params["bagging_freq"] > 0 else 1.0
        learner._lgbm_objective, learner._columns = objective, columns
        learner._bagging_freq = max(params["bagging_freq"], 1)
        return learner

    def fit_trees(
        self,
        train_set: Dataset,
        class_factors: HostArray | None,
        held_out: list[Dataset],
        monitor: Monitor,
    ) -> LGBMTrees:
        """Fit, and return the trees as a model that only predicts.

        `class_factors` weight the rows' gradients. As in LightGBM, they do not move the baseline.
        """
        self._class_factors, self._held_out = class_factors, held_out
        self._callback_monitor = monitor
        columns, objective, weights = self._columns, self._lgbm_objective, train_set.get_weight()
        if weights is not None and (weights == 1).all():
            weights = None  # LightGBM then uses its unweighted formula for quantiles.
        self.fit(columns.encode_ordinals(train_set.data), train_set.get_label(), weights)

        trees = LGBMTrees(device="cpu" if self.device == "cpu" else "auto")
        trees.n_features_in_, trees.report_ = self.n_features_in_, self.report_
        trees._frame_kinds = self._frame_kinds | columns.ordinal_types
        if not isinstance(train_set.feature_name, str):
            trees.feature_names_in_ = np.array(list(map(str, train_set.feature_name)), object)
        elif hasattr(self, "feature_names_in_"):
            trees.feature_names_in_ = self.feature_names_in_
        ensemble = replace(
            self._ensemble,
            categories=self._ensemble.categories | columns.ordinal_labels,
            gains=self._ensemble.gains / objective.hessian_scale,
        )
        trees._objective = self._objective
        return trees._set_trees(ensemble, objective.link, "breakeven")

    # The next four methods override steps of the base class's fit.

    def _validate(self, *arguments: Any, **options: Any) -> BoostingProblem:
        """Add to the base class's problem the conventions that no parameter can express."""
        problem = super()._validate(*arguments, **options)
        loss, scale = self._lgbm_objective.loss, self._lgbm_objective.hessian_scale
        if (factors := self._class_factors) is not None:
            training = problem.training
            baseline = loss.baseline(training.y, training.weights)
            weights = factors if training.weights is None else factors * training.weights
            training = training._replace(weights=weights)
            problem = replace(problem, training=training, baseline=baseline)
        # The defaults of these two depend on the data, so they can be scaled only now.
        overrides = {
            "min_child_weight": problem.min_hessian / scale,
            "max_delta_step": problem.max_step * scale,
        }
        if self.max_features < 1:
            # LightGBM rounds a node's number of columns to the nearest, and the booster rounds up.
            n_in_tree = n_sampled_columns(self.colsample_bytree, problem.training.source.n_columns)
            n_in_node = n_sampled_columns(self.max_features, n_in_tree)
            overrides["max_features"] = (n_in_node - 0.5) / n_in_tree
        encode = self._columns.encode_ordinals
        validation_sets = [
            self._validation_set(
                {"X": encode(d.data), "y": d.get_label(), "sample_weight": d.weight}, loss
            )
            for d in self._held_out
        ]
        return replace(
            problem,
            parameters=problem.parameters | overrides,
            follows_lightgbm=True,
            hessian_scale=scale,
            validation=validation_sets,
            subsample_freq=self._bagging_freq,
            code_columns=tuple(sorted(set(problem.categorical) - set(self._frame_kinds))),
        )

    def _make_monitor(self, problem: BoostingProblem) -> Monitor:
        return self._callback_monitor

    def _encode_targets(self, y: Any, n_rows: int, is_warm: bool) -> tuple[Objective, HostArray]:
        loss = self._lgbm_objective.loss
        return loss, _as_targets(as_column(y, "y", n_rows, "X"), loss, "y")

    def _encode_validation_targets(self, y: Any, n_rows: int, loss: Objective) -> HostArray:
        return _as_targets(as_column(y, "y_val", n_rows, "X_val"), loss, "a validation label")


def _as_targets(y: HostArray, loss: Objective, name: str) -> HostArray:
    """Check labels, and convert classes to int32. Any binary label above 0 is positive."""
    numbers = as_numbers(y, name)
    loss.check_targets(numbers, name)
    if loss.id == ObjectiveId.BINOMIAL:
        return (numbers > 0).astype(np.int32)
    if loss.id != ObjectiveId.MULTINOMIAL:
        return numbers
    if len(invalid := numbers[~np.isin(numbers, range(loss.n_outputs))]):
        raise ValueError(f"Labels must be in [0, {loss.n_outputs}), and one is {invalid[0]:g}.")
    return numbers.astype(np.int32)


def _device(params: dict[str, Any]) -> str:
    if (device := _DEVICES.get(params["device_type"].lower())) is None:
        refuse(f"device={params['device_type']!r}")
    index = params["gpu_device_id"]
    return f"cuda:{index}" if device == "cuda" and index >= 0 else device

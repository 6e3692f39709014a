"""LightGBM's parameters: their aliases, their defaults, and which of them are supported."""

import math
from collections.abc import Mapping
from typing import Any

from breakeven.lightgbm.unsupported import refuse

# The parameters that are honoured, with their defaults.
_HONOURED: dict[str, Any] = {
    "objective": "regression",
    "num_class": 1,
    "num_iterations": 100,
    "learning_rate": 0.1,
    "num_leaves": 31,
    "max_depth": -1,
    "max_bin": 255,
    "min_data_in_leaf": 20,
    "min_sum_hessian_in_leaf": 1e-3,
    "min_gain_to_split": 0.0,
    "max_delta_step": math.nan,  # NaN means "not given", and lets the booster choose a bound.
    "lambda_l1": 0.0,
    "lambda_l2": 0.0,
    "bagging_fraction": 1.0,
    "bagging_freq": 0,
    "feature_fraction": 1.0,
    "feature_fraction_bynode": 1.0,
    "monotone_constraints": None,
    "categorical_feature": None,
    "cat_smooth": 10.0,
    "cat_l2": 10.0,
    "max_cat_threshold": 32,
    "max_cat_to_onehot": 4,
    "min_data_per_group": 100,
    "bin_construct_sample_cnt": 200_000,
    "is_unbalance": False,
    "scale_pos_weight": 1.0,
    "alpha": 0.9,
    "poisson_max_delta_step": 0.7,
    "metric": None,
    "early_stopping_round": 0,
    "early_stopping_min_delta": 0.0,
    "first_metric_only": False,
    "seed": 0,
    "bagging_seed": 0,
    "feature_fraction_seed": 0,
    "data_random_seed": 0,
    "device_type": "auto",
    "gpu_device_id": -1,
    "num_threads": 0,
    "verbosity": 1,
}
# These are accepted without effect. They tune LightGBM's speed or memory, or belong to its
# command-line program, or seed a feature that is refused anyway.
_WITHOUT_EFFECT = {
    *("deterministic", "force_col_wise", "force_row_wise", "histogram_pool_size", "two_round"),
    *("is_enable_sparse", "enable_bundle", "feature_pre_filter", "gpu_platform_id", "gpu_use_dp"),
    *("metric_freq", "is_provide_training_metric", "save_binary"),
    *("drop_seed", "extra_seed", "objective_seed"),
}
# These are accepted at LightGBM's default, which scripts often spell out, and otherwise refused.
_ONLY_AT_DEFAULT: dict[str, Any] = {
    "task": "train",
    "boosting": "gbdt",
    "data_sample_strategy": "bagging",
    "tree_learner": "serial",
    "monotone_constraints_method": "basic",
    "min_data_in_bin": 3,
    "boost_from_average": True,
    "use_missing": True,
    "zero_as_missing": False,
    "extra_trees": False,
    "linear_tree": False,
    "path_smooth": 0.0,
    "sigmoid": 1.0,
}
# Each main name has these aliases, separated by spaces.
_ALIASES = {
    "objective": "app loss application objective_type",
    "num_class": "num_classes",
    "num_iterations": "n_iter nrounds max_iter num_tree num_trees num_round num_rounds "
    "n_estimators num_iteration num_boost_round",
    "learning_rate": "eta shrinkage_rate",
    "num_leaves": "max_leaf num_leaf max_leaves max_leaf_nodes",
    "max_bin": "max_bins",
    "min_data_in_leaf": "min_data min_samples_leaf min_child_samples min_data_per_leaf",
    "min_sum_hessian_in_leaf": "min_hessian min_sum_hessian min_child_weight "
    "min_sum_hessian_per_leaf",
    "min_gain_to_split": "min_split_gain",
    "lambda_l1": "reg_alpha l1_regularization",
    "lambda_l2": "lambda reg_lambda l2_regularization",
    "bagging_fraction": "bagging sub_row subsample",
    "bagging_freq": "subsample_freq",
    "feature_fraction": "sub_feature colsample_bytree",
    "feature_fraction_bynode": "colsample_bynode sub_feature_bynode",
    "monotone_constraints": "mc monotonic_cst monotone_constraint",
    "categorical_feature": "cat_column cat_feature categorical_column categorical_features",
    "is_unbalance": "unbalance unbalanced_sets",
    "metric": "metrics metric_types",
    "early_stopping_round": "early_stopping n_iter_no_change early_stopping_rounds",
    "seed": "random_seed random_state",
    "bagging_seed": "bagging_fraction_seed",
    "data_random_seed": "data_seed",
    "device_type": "device",
    "num_threads": "n_jobs nthread nthreads num_thread",
    "verbosity": "verbose",
    "max_delta_step": "max_leaf_output max_tree_output",
    "task": "task_type",
    "boosting": "boost boosting_type",
    "tree_learner": "tree tree_type tree_learner_type",
    "monotone_constraints_method": "mc_method monotone_constraining_method",
    "extra_trees": "extra_tree",
    "linear_tree": "linear_trees",
    "histogram_pool_size": "hist_pool_size",
    "enable_bundle": "bundle is_enable_bundle",
    "two_round": "two_round_loading use_two_round_loading",
    "save_binary": "is_save_binary is_save_binary_file",
    "bin_construct_sample_cnt": "subsample_for_bin",
    "metric_freq": "output_freq",
    "is_provide_training_metric": "train_metric training_metric is_training_metric",
    "is_enable_sparse": "sparse is_sparse enable_sparse",
}
_MAIN_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
_VALUE_ALIASES = {"gbrt": "gbdt", "training": "train"}
_BOOLEANS = {"true": True, "+": True, "1": True, "false": False, "-": False, "0": False}


def main_name(name: str) -> str:
    """The name that LightGBM documents a parameter under, such as `learning_rate` for `eta`."""
    return _MAIN_NAMES.get(name, name)


def winning_names(params: Mapping[str, Any]) -> dict[str, str]:
    """Map each main name to the key of `params` whose value counts.

    As in LightGBM, the main name wins over any alias, and a shorter alias over a longer one.
    """
    names = [name for name, value in params.items() if value is not None]
    names.sort(key=lambda name: (name in _MAIN_NAMES, len(name), name), reverse=True)
    return {main_name(name): name for name in names}


def resolve_params(params: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
    """Return every honoured parameter under its main name, and refuse what is not supported.

    A value comes from `params`, or else from `defaults`, or else is LightGBM's default.
    """
    resolved = dict(_HONOURED)
    winners = [(name, params[name]) for name in winning_names(params).values()]
    for name, value in [*defaults.items(), *winners]:
        main = main_name(name)
        if value is None or main in _WITHOUT_EFFECT:
            continue
        if main in _HONOURED:
            resolved[main] = _convert(name, value, _HONOURED[main])
        elif main in _ONLY_AT_DEFAULT:
            _require_default(name, value, _ONLY_AT_DEFAULT[main])
        else:
            refuse(f"the parameter {name}")
    return resolved


def as_list(value: Any) -> list[Any]:
    """Read a list as LightGBM does: None, one item, an iterable, or comma-separated text."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [] if value is None else list(value) if hasattr(value, "__iter__") else [value]


def _require_default(name: str, value: Any, default: Any) -> None:
    converted = _convert(name, value, default)
    if isinstance(converted, str):
        converted = _VALUE_ALIASES.get(converted.lower(), converted.lower())
    if converted != default:
        refuse(f"{name}={value!r}, only {default!r}")


def _convert(name: str, value: Any, default: Any) -> Any:
    """Convert a value to the type of its default, since LightGBM accepts any value as text."""
    if callable(value):
        refuse(f"a callable {name}")
    cls = type(default)
    try:
        if cls is bool:
            return _BOOLEANS[str(value).lower()]
        if cls is int and float(value) % 1:
            raise ValueError(value)
        return value if default is None else cls(value)
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{name} must be of the type {cls.__name__}; got {value!r}.") from None

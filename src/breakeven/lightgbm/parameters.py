"""LightGBM's parameters: their defaults, and which of them are supported."""

import math
import re
from collections.abc import Mapping
from typing import Any

from breakeven.lightgbm.aliases import winning_names
from breakeven.translation.parameters import as_list, convert
from breakeven.trees.lightgbm_rng import derive_column_seed
from breakeven.utils.warnings import warn

# The parameters that are honoured, with their defaults.
HONOURED: dict[str, Any] = {
    "objective": "regression",
    "num_class": 1,
    "boosting": "gbdt",
    "num_iterations": 100,
    "learning_rate": 0.1,
    "num_leaves": 31,
    "max_depth": -1,
    "max_bin": 255,
    "max_bin_by_feature": None,
    "min_data_in_bin": 3,
    "bin_construct_sample_cnt": 200_000,
    "min_data_in_leaf": 20,
    "min_sum_hessian_in_leaf": 1e-3,
    "min_gain_to_split": 0.0,
    "max_delta_step": math.nan,  # NaN means "not given", and lets the booster choose a bound.
    "lambda_l1": 0.0,
    "lambda_l2": 0.0,
    "path_smooth": 0.0,
    "extra_trees": False,
    "monotone_constraints": None,
    "interaction_constraints": None,
    "data_sample_strategy": "bagging",
    "bagging_fraction": 1.0,
    "pos_bagging_fraction": 1.0,
    "neg_bagging_fraction": 1.0,
    "bagging_freq": 0,
    "top_rate": 0.2,
    "other_rate": 0.1,
    "feature_fraction": 1.0,
    "feature_fraction_bynode": 1.0,
    "drop_rate": 0.1,
    "max_drop": 50,
    "skip_drop": 0.5,
    "uniform_drop": False,
    "xgboost_dart_mode": False,
    "categorical_feature": None,
    "cat_smooth": 10.0,
    "cat_l2": 10.0,
    "max_cat_threshold": 32,
    "max_cat_to_onehot": 4,
    "min_data_per_group": 100,
    "is_unbalance": False,
    "scale_pos_weight": 1.0,
    "sigmoid": 1.0,
    "boost_from_average": True,
    "reg_sqrt": False,
    "alpha": 0.9,
    "fair_c": 1.0,
    "poisson_max_delta_step": 0.7,
    "tweedie_variance_power": 1.5,
    "lambdarank_truncation_level": 30,
    "label_gain": None,
    "metric": None,
    "eval_at": None,
    "multi_error_top_k": 1,
    "early_stopping_round": 0,
    "early_stopping_min_delta": 0.0,
    "first_metric_only": False,
    "seed": 0,
    "bagging_seed": 0,
    "feature_fraction_seed": 2,
    "data_random_seed": 0,
    "drop_seed": 0,
    "extra_seed": 0,
    "device_type": "auto",
    "gpu_device_id": -1,
    "num_threads": 0,
    "verbosity": 1,
}
# These are accepted without effect, for the reason that each group names.
WITHOUT_EFFECT = {
    # They tune LightGBM's speed or memory.
    *("deterministic", "force_col_wise", "force_row_wise", "histogram_pool_size", "two_round"),
    *("is_enable_sparse", "enable_bundle", "feature_pre_filter", "gpu_platform_id", "gpu_use_dp"),
    *("use_quantized_grad", "num_grad_quant_bins", "quant_train_renew_leaf", "stochastic_rounding"),
    *("num_gpu", "gpu_device_id_list", "pred_early_stop", "pred_early_stop_freq"),
    "pred_early_stop_margin",
    # They matter only on several machines.
    *("tree_learner", "top_k", "pre_partition", "local_listen_port", "time_out"),
    *("machines", "machine_list_filename"),
    # They tune a feature that is refused.
    *("linear_lambda", "objective_seed", "lambdarank_position_bias_regularization"),
    # They belong to its command-line program, or to reading files.
    *("task", "config", "data", "valid", "input_model", "output_model", "output_result"),
    *("metric_freq", "is_provide_training_metric", "save_binary", "snapshot_freq", "header"),
    *("label_column", "weight_column", "group_column", "ignore_column", "precise_float_parser"),
    *("parser_config_file", "convert_model", "convert_model_language", "refit_decay_rate"),
    *("saved_feature_importance_type", "start_iteration_predict", "num_iteration_predict"),
    *("predict_raw_score", "predict_leaf_index", "predict_contrib", "predict_disable_shape_check"),
}
# These are accepted at LightGBM's default, which scripts often spell out, and otherwise refused.
ONLY_AT_DEFAULT: dict[str, Any] = {
    "linear_tree": False,
    "use_missing": True,
    "zero_as_missing": False,
    "monotone_constraints_method": "basic",
    "monotone_penalty": 0.0,
    "feature_contri": "",
    "forcedsplits_filename": "",
    "forcedbins_filename": "",
    "cegb_tradeoff": 1.0,
    "cegb_penalty_split": 0.0,
    "cegb_penalty_feature_lazy": "",
    "cegb_penalty_feature_coupled": "",
    "bagging_by_query": False,
    "lambdarank_norm": True,
    "auc_mu_weights": "",
    "num_machines": 1,
}
# The text has its own record of the first. The others are about a machine, or are not flat.
_NOT_RECORDED = {"categorical_feature", "device_type", "gpu_device_id", "interaction_constraints"}


def resolve_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return every honoured parameter under its main name, with its default if it is not given."""
    resolved, given = dict(HONOURED), winning_names(params)
    for main, name in given.items():
        if main == "objective" and callable(params[name]):
            resolved[main] = "custom"
        elif main in HONOURED:
            resolved[main] = convert(name, params[name], HONOURED[main])
    if "seed" in given and "feature_fraction_seed" not in given:
        resolved["feature_fraction_seed"] = derive_column_seed(resolved["seed"])
    return resolved


def unsupported_params(params: Mapping[str, Any]) -> list[str]:
    """Describe each parameter that would change LightGBM's model, and is not honoured."""
    return [
        f"{name}={params[name]!r}"
        for main, name in winning_names(params).items()
        if main in ONLY_AT_DEFAULT
        and convert(name, params[name], default := ONLY_AT_DEFAULT[main]) != default
    ]


def warn_of_unknown(params: Mapping[str, Any]) -> None:
    """Warn of the names that LightGBM does not know either."""
    known = HONOURED.keys() | WITHOUT_EFFECT | ONLY_AT_DEFAULT.keys()
    if unknown := [name for main, name in winning_names(params).items() if main not in known]:
        warn(f"Unknown parameter: {', '.join(sorted(unknown))}. As in LightGBM, it is ignored.")


def recorded_params(params: Mapping[str, Any]) -> dict[str, str]:
    """The given parameters that a model's text records, in LightGBM's spelling."""
    resolved, texts = resolve_params(params), {}
    for name in sorted(winning_names(params).keys() & HONOURED.keys() - _NOT_RECORDED):
        items = as_list(resolved[name])
        text = ",".join(str(int(item) if isinstance(item, bool) else item) for item in items)
        if re.fullmatch(r"[-+.,\w]+", text):
            texts[name] = text
    return texts


def parse_recorded(texts: Mapping[str, str]) -> dict[str, Any]:
    """Convert those parameters in a model's text that are honoured."""
    params = {}
    for name, text in texts.items():
        if text and name in HONOURED.keys() - _NOT_RECORDED:
            is_list = HONOURED[name] is None
            items = [int(item) if item.lstrip("-").isdigit() else item for item in as_list(text)]
            params[name] = items if is_list else convert(name, text, HONOURED[name])
    return params

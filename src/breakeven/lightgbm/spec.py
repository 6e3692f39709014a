"""The translation of LightGBM's parameters into a `FitSpec`."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from breakeven.boosting.column_bins import Convention
from breakeven.boosting.params import AUTO_MIN_HESSIAN
from breakeven.boosting.stepwise.dart import Dart
from breakeven.lightgbm import objectives
from breakeven.lightgbm.errors import refuse
from breakeven.lightgbm.metrics import make_metrics, metric_names
from breakeven.lightgbm.objectives import Params
from breakeven.lightgbm.parameters import resolve_params, unsupported_params
from breakeven.translation.parameters import as_list
from breakeven.translation.spec import FitSpec, Rows
from breakeven.trees.ensemble import MAX_ROWS

# These parameters of the booster are LightGBM's under another name.
_RENAMED = {
    "learning_rate": "learning_rate",
    "max_leaf_nodes": "num_leaves",
    "max_bins": "max_bin",
    "subsample_for_bin": "bin_construct_sample_cnt",
    "l1_regularization": "lambda_l1",
    "l2_regularization": "lambda_l2",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_split_gain": "min_gain_to_split",
    "path_smooth": "path_smooth",
    "extra_trees": "extra_trees",
    "boosting_type": "boosting",
    "data_sample_strategy": "data_sample_strategy",
    "subsample": "bagging_fraction",
    "colsample_bytree": "feature_fraction",
    "max_features": "feature_fraction_bynode",
    "drop_rate": "drop_rate",
    "skip_drop": "skip_drop",
    "cat_smooth": "cat_smooth",
    "cat_l2": "cat_l2",
    "max_cat_threshold": "max_cat_threshold",
    "min_data_per_group": "min_data_per_group",
    "min_samples_category": "min_data_in_bin",
}
_SEEDS = "seed", "bagging_seed", "feature_fraction_seed", "data_random_seed"
_LATER_SEEDS = "drop_seed", "extra_seed"
_DEVICES = {"auto": "auto", "cpu": "cpu", "gpu": "cuda", "cuda": "cuda"}


def check_supported(given: Mapping[str, Any]) -> Params:
    """Resolve the parameters, and refuse at once all those that are not supported."""
    params, refused = resolve_params(given), unsupported_params(given)
    name = objectives.objective_name(params)
    is_weighted = params["is_unbalance"] or params["scale_pos_weight"] != 1
    conflicts = {
        f"objective={name!r}": name in objectives.UNSUPPORTED_OBJECTIVES,
        "metric='cross_entropy_lambda'": "cross_entropy_lambda" in metric_names(params),
        "sigmoid with lambdarank": name == "lambdarank" and params["sigmoid"] != 1,
        "is_unbalance or scale_pos_weight with multiclassova": name == "multiclassova"
        and is_weighted,
        f"device={params['device_type']!r}": params["device_type"].lower() not in _DEVICES,
    }
    if refused := refused + [feature for feature, is_used in conflicts.items() if is_used]:
        refuse(*refused)
    return params


def make_spec(params: Params, train: Rows, categorical: list[int]) -> FitSpec:
    """Translate resolved parameters."""
    loss, ours = objectives.make_loss(params), _booster_parameters(params)
    fractions = np.array([params["neg_bagging_fraction"], params["pos_bagging_fraction"]])
    bags = params["bagging_freq"] > 0 and ours["data_sample_strategy"] != "goss"
    by_class = bags and fractions.min() < 1 and objectives.objective_name(params) == "binary"
    if by_class or not bags:
        ours["subsample"] = 1.0
    dart = Dart(
        *(params["drop_rate"], ours["max_drop"], params["skip_drop"]),
        is_uniform=params["uniform_drop"],
        adds_learning_rate=params["xgboost_dart_mode"],
    )
    return FitSpec(
        parameters=ours | {"categorical_features": categorical},
        loss=loss,
        baseline=objectives.find_baseline(params, loss, train),
        convention=Convention.LIGHTGBM,
        metrics=make_metrics(params, loss),
        subsample_freq=max(params["bagging_freq"], 1),
        class_fractions=fractions if by_class else None,
        dart=dart,
        lightgbm_column_seed=params["feature_fraction_seed"],
        n_threads=params["num_threads"] if params["num_threads"] > 0 else None,
        their_names=_RENAMED,
    )


def _booster_parameters(params: Params) -> dict[str, Any]:
    ours = {name: params[theirs] for name, theirs in _RENAMED.items()}
    boosting = {"gbrt": "gbdt", "random_forest": "rf"}.get(name := params["boosting"].lower(), name)
    ours["boosting_type"] = "gbdt" if boosting == "goss" else boosting
    if boosting == "goss" or params["data_sample_strategy"].lower() == "goss":
        rates = {name: params[name] for name in ("top_rate", "other_rate")}
        ours |= rates | {"data_sample_strategy": "goss"}
    if ours["min_child_weight"] == AUTO_MIN_HESSIAN:
        ours["min_child_weight"] = "auto"
    if not math.isnan(max_step := params["max_delta_step"]):
        ours["max_delta_step"] = max(max_step, 0.0)
    if by_column := as_list(params["max_bin_by_feature"]):
        ours["max_bins"] = list(map(int, by_column))
    sets = params["interaction_constraints"]
    seeds = [params[name] for name in _SEEDS] + [params[n] for n in _LATER_SEEDS if params[n]]
    device, index = _DEVICES[params["device_type"].lower()], params["gpu_device_id"]
    return ours | {
        "max_depth": params["max_depth"] if params["max_depth"] > 0 else None,
        "min_samples_leaf": max(params["min_data_in_leaf"], 1),
        "max_drop": params["max_drop"] if params["max_drop"] > 0 else MAX_ROWS,
        "monotonic_cst": list(map(int, as_list(params["monotone_constraints"]))) or None,
        "interaction_cst": (json.loads(f"[{sets}]") if isinstance(sets, str) else sets) or None,
        # LightGBM counts the bin of missing values among the categories.
        "max_cat_to_onehot": max(params["max_cat_to_onehot"] - 1, 0),
        "random_state": hash(tuple(seeds)) % 2**32,
        "device": f"cuda:{index}" if device == "cuda" and index >= 0 else device,
    }

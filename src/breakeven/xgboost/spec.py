"""The translation of XGBoost's parameters into a `FitSpec`."""

import json
import re
from typing import Any

import numpy as np

from breakeven.boosting.column_bins import DEFAULT_MAX_BINS, Convention
from breakeven.boosting.stepwise.dart import Dart
from breakeven.translation.parameters import as_list
from breakeven.translation.spec import FitSpec, Loss
from breakeven.trees.ensemble import MAX_ROWS
from breakeven.utils.arrays import HostArray
from breakeven.xgboost.columns import Columns
from breakeven.xgboost.cuts import count_bins
from breakeven.xgboost.errors import refuse
from breakeven.xgboost.metrics import make_metrics
from breakeven.xgboost.objectives import max_delta_step
from breakeven.xgboost.parameters import Params, resolve_params, unsupported_params

# These parameters of the booster are XGBoost's under another name.
_RENAMED = {
    "grow_policy": "grow_policy",
    "multi_strategy": "multi_strategy",
    "min_child_weight": "min_child_weight",
    "l1_regularization": "reg_alpha",
    "l2_regularization": "reg_lambda",
    "cat_smooth": "reg_lambda",  # XGBoost sorts categories by their leaf values.
    "subsample": "subsample",
    "colsample_bytree": "colsample_bytree",
    "colsample_bylevel": "colsample_bylevel",
    "max_features": "colsample_bynode",
    "num_parallel_tree": "num_parallel_tree",
    "drop_rate": "rate_drop",
    "skip_drop": "skip_drop",
    "max_cat_threshold": "max_cat_threshold",
}
_OTHER_NAMES = {"max_leaf_nodes": "max_leaves", "max_bins": "max_bin", "min_split_gain": "gamma"}
_CHOICES = {
    "booster": ("gbtree", "dart", "gblinear"),
    "tree_method": ("auto", "hist", "approx", "exact", "gpu_hist"),
    "sample_type": ("uniform", "weighted"),
    "normalize_type": ("tree", "forest"),
    "aft_loss_distribution": ("normal", "logistic", "extreme"),
    "lambdarank_pair_method": ("topk", "mean"),
}
_MIN_GAIN = 1e-6  # XGBoost never splits for less.
_BINS_FOR_EXACT = 1023  # More bins than this are slow.


def check_supported(given: Params) -> Params:
    """Resolve the parameters, and refuse at once all those that are not supported."""
    params = resolve_params(given)
    for name, choices in _CHOICES.items():
        if params[name] not in choices:
            raise ValueError(f"{name} must be one of {choices}; got {params[name]!r}.")
    conflicts = {
        "booster='gblinear'": params["booster"] == "gblinear",
        "objective='reg:expectileerror'": params["objective"] == "reg:expectileerror",
        "eval_metric='expectile'": "expectile" in (params["eval_metric"] or ()),
        "eval_metric='ams'": any(
            str(name).startswith("ams") for name in params["eval_metric"] or ()
        ),
        f"device={params['device']!r}": not re.fullmatch(
            r"auto|cpu|(cuda|gpu)(:\d+)?", params["device"]
        ),
    }
    if refused := unsupported_params(given) + [name for name, holds in conflicts.items() if holds]:
        refuse(*refused)
    return params


def make_spec(
    params: Params, loss: Loss, baseline: HostArray, columns: Columns, categorical: list[int]
) -> FitSpec:
    """Translate resolved parameters."""
    dart = Dart(
        *(params["rate_drop"], MAX_ROWS, params["skip_drop"]),
        is_uniform=params["sample_type"] == "uniform",
        drops_at_least_one=params["one_drop"],
        adds_learning_rate=True,
        counts_as_one=params["normalize_type"] == "forest",
    )
    ours = _booster_parameters(params) | _constraints(params, columns)
    if loss.link.has_vector_leaves:  # XGBoost's limit is on the mean over the outputs.
        ours["min_child_weight"] *= sum(loss.link.widths)
        conflicts = {
            "monotone_constraints": any(ours["monotonic_cst"]),
            "over 256 bins": ours["max_bins"] > DEFAULT_MAX_BINS,
        }
        if names := [name for name, holds in conflicts.items() if holds]:
            refuse(*(f"multi_strategy='multi_output_tree' with {name}" for name in names))
    return FitSpec(
        parameters=ours | {"categorical_features": categorical},
        loss=loss,
        baseline=baseline,
        convention=Convention.XGBOOST,
        metrics=make_metrics(params, loss.link, is_custom=loss.objective is None),
        dart=dart,
        n_threads=params["nthread"] if params["nthread"] > 0 else None,
        their_names=_RENAMED | _OTHER_NAMES,
    )


def booster_device(params: Params) -> str:
    return params["device"].replace("gpu", "cuda")


def _booster_parameters(params: Params) -> dict[str, Any]:
    if not params["learning_rate"] >= 0:
        raise ValueError(f"learning_rate must not be negative; got {params['learning_rate']}.")
    max_bins = _BINS_FOR_EXACT if params["tree_method"] == "exact" else params["max_bin"]
    is_one_leaf = params["max_leaves"] == 1  # The booster has no such limit, so no gain is enough.
    gamma = float(np.finfo(np.float32).max) if is_one_leaf else params["min_split_loss"]
    return {name: params[theirs] for name, theirs in _RENAMED.items()} | {
        "learning_rate": params["learning_rate"] or 1.0,  # Only the planner reads this one.
        "boosting_type": "dart" if params["rate_drop"] or params["one_drop"] else "gbdt",
        "max_depth": params["max_depth"] or None,
        "max_leaf_nodes": 2 if is_one_leaf else params["max_leaves"] or None,
        "max_bins": count_bins(max_bins),
        "min_samples_leaf": 1,
        "min_split_gain": gamma if gamma < 0 else max(gamma, _MIN_GAIN),
        "max_delta_step": max_delta_step(params),
        "max_cat_to_onehot": max(params["max_cat_to_onehot"] - 1, 0),
        "random_state": params["seed"] % 2**32,
        "device": booster_device(params),
    }


def constraints_as_text(params: Params, columns: Columns) -> dict[str, str]:
    """The constraints in the form that XGBoost's configuration has, which is by position."""
    signs, sets = params["monotone_constraints"], params["interaction_constraints"]
    if isinstance(signs, dict):
        by_index = {columns.index_of(name): sign for name, sign in signs.items()}
        signs = [by_index.get(index, 0) for index in range(columns.count)]
    if not isinstance(sets, str):
        sets = json.dumps([list(map(columns.index_of, names)) for names in sets]) if sets else ""
    listed = ",".join(str(int(sign)) for sign in as_list(signs))
    return {"monotone_constraints": f"({listed})", "interaction_constraints": sets}


def _constraints(params: Params, columns: Columns) -> dict[str, Any]:
    signs, sets = constraints_as_text(params, columns).values()
    directions, groups = list(map(int, as_list(signs))), json.loads(sets or "[]")
    # In XGBoost, a column that is in no set interacts with no other.
    unlisted = sorted(set(range(columns.count)).difference(*groups))
    return {
        "monotonic_cst": directions + [0] * (columns.count - len(directions)),
        "interaction_cst": [*groups, *([column] for column in unlisted)] if groups else None,
    }

"""XGBoost's parameters: their aliases, their defaults, and which of them are supported."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from breakeven.translation.parameters import convert
from breakeven.utils.warnings import warn

Params = dict[str, Any]

# The parameters that are honoured, with their defaults.
HONOURED: Params = {
    "objective": "reg:squarederror",
    "num_class": 0,
    "base_score": None,
    "booster": "gbtree",
    "tree_method": "auto",
    "multi_strategy": "one_output_per_tree",
    "learning_rate": 0.3,
    "max_depth": 6,
    "max_leaves": 0,
    "grow_policy": "depthwise",
    "max_bin": 256,
    "min_child_weight": 1.0,
    "min_split_loss": 0.0,
    "max_delta_step": math.nan,  # NaN means "not given", since the default depends on the loss.
    "reg_alpha": 0.0,
    "reg_lambda": 1.0,
    "monotone_constraints": None,
    "interaction_constraints": None,
    "subsample": 1.0,
    "colsample_bytree": 1.0,
    "colsample_bylevel": 1.0,
    "colsample_bynode": 1.0,
    "num_parallel_tree": 1,
    "rate_drop": 0.0,
    "skip_drop": 0.0,
    "one_drop": False,
    "sample_type": "uniform",
    "normalize_type": "tree",
    "max_cat_to_onehot": 2**32 - 1,  # Since 3.5, a split sets one category apart by default.
    "max_cat_threshold": 64,
    "scale_pos_weight": 1.0,
    "huber_slope": 1.0,
    "tweedie_variance_power": 1.5,
    "quantile_alpha": None,
    "aft_loss_distribution": "normal",
    "aft_loss_distribution_scale": 1.0,
    "lambdarank_pair_method": "topk",
    "lambdarank_num_pair_per_sample": 32,
    "ndcg_exp_gain": True,
    "eval_metric": None,
    "disable_default_eval_metric": False,
    "validate_parameters": True,
    "seed": 0,
    "device": "auto",
    "nthread": 0,
}
# These are accepted without effect, for the reason that each group names.
WITHOUT_EFFECT = {
    # They tune XGBoost's speed, memory or logging.
    *("verbosity", "max_cached_hist_node", "sparse_threshold", "debug_synchronize", "use_rmm"),
    *("use_cuda_async_pool", "fail_on_invalid_gpu_id", "extmem_single_page"),
    # A model works these out, and each round's draws are always seeded by its number.
    *("num_feature", "num_target", "boost_from_average", "seed_per_iteration"),
    # They tune a feature that is refused.
    *("refresh_leaf", "feature_selector", "top_k", "expectile_alpha", "lambdarank_bias_norm"),
}
# These are accepted at one of the listed values, and otherwise refused.
ONLY_AT: dict[str, tuple[Any, ...]] = {
    "process_type": ("default",),
    "updater": ("grow_quantile_histmaker", "grow_gpu_hist"),
    "sampling_method": ("uniform",),
    "lambdarank_unbiased": (False,),
    "lambdarank_normalization": (True,),
    "lambdarank_score_normalization": (True,),
}
# If a parameter is given under both names, the one on the right wins, as in XGBoost.
_MAIN_NAMES = {
    "eta": "learning_rate",
    "gamma": "min_split_loss",
    "alpha": "reg_alpha",
    "lambda": "reg_lambda",
    "random_state": "seed",
    "n_jobs": "nthread",
}


def by_main_name(params: Mapping[str, Any] | Iterable[tuple[str, Any]] | None) -> Params:
    """Read a dictionary or a list of pairs, in which `eval_metric` may be repeated."""
    pairs = list(params.items() if isinstance(params, Mapping) else params or ())
    pairs = [pair for pair in pairs if pair[1] is not None]
    pairs.sort(key=lambda pair: pair[0] not in _MAIN_NAMES)
    named = {_MAIN_NAMES.get(name, name): value for name, value in pairs}
    if metrics := [value for name, value in pairs if name == "eval_metric"]:
        lists = (item if isinstance(item, list | tuple | set) else [item] for item in metrics)
        named["eval_metric"] = [name for names in lists for name in names]
    return named


def resolve_params(params: Params) -> Params:
    """Return every honoured parameter, with its default if it is not given."""
    given = params.keys() & HONOURED.keys()
    resolved = HONOURED | {name: convert(name, params[name], HONOURED[name]) for name in given}
    is_multiclass = resolved["num_class"] > 1 and "objective" not in given
    return resolved | ({"objective": "multi:softmax"} if is_multiclass else {})


def unsupported_params(params: Params) -> list[str]:
    """Describe each parameter that would change XGBoost's model, and is not honoured."""
    return [
        f"{name}={value!r}"
        for name, value in params.items()
        if name in ONLY_AT and convert(name, value, ONLY_AT[name][0]) not in ONLY_AT[name]
    ]


def warn_of_unknown(params: Params) -> None:
    """Warn of the names that XGBoost does not know either."""
    unknown = params.keys() - HONOURED.keys() - WITHOUT_EFFECT - ONLY_AT.keys()
    if unknown and resolve_params(params)["validate_parameters"]:
        listed = ", ".join(f'"{name}"' for name in sorted(unknown))
        warn(f"Parameters: {{ {listed} }} are not used, as in XGBoost.")

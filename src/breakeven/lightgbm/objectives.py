"""LightGBM's objectives, translated into the booster's losses and links."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from breakeven.boosting.objectives import Objective, classification, regression
from breakeven.boosting.objectives.ranking import LambdaRank
from breakeven.boosting.structs import QuantileMethod, RankingMetric
from breakeven.translation.metrics import grades_for
from breakeven.translation.parameters import as_list
from breakeven.translation.spec import Loss, Rows, formula_objective
from breakeven.trees.arithmetic import portable_exp, portable_log
from breakeven.trees.link import Link
from breakeven.utils.arrays import HostArray

Params = dict[str, Any]

_ALIASES = {
    "regression": "regression_l2 l2 mse mean_squared_error rmse root_mean_squared_error l2_root",
    "regression_l1": "l1 mae mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "multiclass": "softmax",
    "multiclassova": "multiclass_ova ova ovr",
    "cross_entropy": "xentropy",
    "cross_entropy_lambda": "xentlambda",
    "rank_xendcg": "xendcg xe_ndcg xe_ndcg_mart xendcg_mart",
    "custom": "none null na",
}
_MAIN_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
# Each supported objective has the booster's loss, if the kernels have one, and a link.
_OBJECTIVES: dict[str, tuple[type[Objective] | None, str]] = {
    "regression": (regression.SquaredError, "identity"),
    "regression_l1": (regression.AbsoluteError, "identity"),
    "mape": (regression.AbsoluteError, "identity"),
    "quantile": (regression.Quantile, "identity"),
    "huber": (None, "identity"),  # The booster's Huber loss has other hessians.
    "fair": (None, "identity"),
    "poisson": (regression.Poisson, "exponential"),
    "gamma": (regression.Gamma, "exponential"),
    "tweedie": (regression.Tweedie, "exponential"),
    "binary": (classification.Binomial, "sigmoid"),
    "cross_entropy": (classification.CrossEntropy, "sigmoid"),
    "multiclass": (classification.Multinomial, "softmax"),
    "multiclassova": (classification.OneVsRest, "multiclass_ova"),
    "lambdarank": (LambdaRank, "identity"),
    "custom": (None, "identity"),
}
UNSUPPORTED_OBJECTIVES = "cross_entropy_lambda", "rank_xendcg"
MULTICLASS_OBJECTIVES = "multiclass", "multiclassova"
_MIN_PROBABILITY = 1e-15


def objective_name(params: Params) -> str:
    return _MAIN_NAMES.get(name := params["objective"].lower(), name)


def make_loss(params: Params) -> Loss:
    """Translate the objective of resolved parameters."""
    name, n_outputs = objective_name(params), params["num_class"]
    if name not in _OBJECTIVES:
        raise ValueError(f"Unknown objective type name: {params['objective']}")
    if n_outputs < 1 or (name != "custom" and (name in MULTICLASS_OBJECTIVES) != (n_outputs > 1)):
        raise ValueError(
            "num_class must be at least 2 for a multiclass objective, and 1 for any other; "
            f"got {n_outputs} for {name!r}."
        )
    cls, link_name = _OBJECTIVES[name]
    slope = params["sigmoid"] if name in ("binary", "multiclassova") else 1.0
    link = Link(link_name, (n_outputs,), slope)
    if name == "custom":
        return Loss(None, link._replace(widths=(1,) * n_outputs))
    if cls is LambdaRank:
        cutoff = params["lambdarank_truncation_level"]
        ranking = LambdaRank(metric=RankingMetric.NDCG, truncation_level=cutoff, eval_at=cutoff)
        return Loss(ranking, link, encode=partial(encode_grades, params))
    if cls is None or slope != 1:
        objective = formula_objective(partial(derivatives, params), n_outputs)
    else:
        key, low = ("tweedie_variance_power", 1) if name == "tweedie" else ("alpha", 0)
        if not low < (alpha := params[key]) < low + 1 and name in ("tweedie", "quantile"):
            raise ValueError(f"{key} is {alpha}, and must lie between {low} and {low + 1}.")
        objective = cls(n_outputs, alpha, QuantileMethod.LIGHTGBM_WEIGHTED)
    loss = Loss(objective, link, _hessian_scale(params), row_factors=_row_factors(params))
    if name in ("binary", *MULTICLASS_OBJECTIVES):
        return loss._replace(encode=partial(_encode_classes, n_outputs))
    if params["reg_sqrt"] and link_name == "identity" and name != "huber":
        return loss._replace(link=link._replace(name="signed_square"), encode=_signed_root)
    return loss


def find_baseline(params: Params, loss: Loss, rows: Rows) -> HostArray | None:
    """LightGBM's first raw prediction, or None where it is the booster's own."""
    name, n_outputs = objective_name(params), params["num_class"]
    if not params["boost_from_average"] or rows.offset is not None or loss.objective is None:
        return np.zeros(n_outputs)
    y = loss.encode(rows.y)
    if name in ("huber", "fair"):
        return np.array([np.average(y, weights=rows.weights)])
    if name not in ("binary", *MULTICLASS_OBJECTIVES):
        return None
    # The factors of `is_unbalance` and `scale_pos_weight` do not count here.
    sizes = np.bincount(y, rows.weights, max(n_outputs, 2))
    priors = np.clip(sizes / sizes.sum(), _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)[-n_outputs:]
    return portable_log(priors if name == "multiclass" else priors / (1 - priors)) / loss.link.slope


def derivatives(params: Params, y: HostArray, raw: HostArray) -> tuple[HostArray, HostArray]:
    """LightGBM's unweighted gradients and hessians, for encoded labels."""
    name, alpha, ones = objective_name(params), params["alpha"], np.ones_like(raw)
    if name in MULTICLASS_OBJECTIVES:
        y = y[:, None] == np.arange(raw.shape[1])
    match name:
        case "regression" | "huber":
            limit = alpha if name == "huber" else math.inf
            return np.clip(raw - y, -limit, limit), ones
        case "regression_l1" | "mape":
            return np.sign(raw - y), ones
        case "quantile":
            return (raw >= y) - alpha, ones
        case "fair":
            ratio = params["fair_c"] / (abs(raw - y) + params["fair_c"])
            return ratio * (raw - y), ratio * ratio
        case "poisson" | "gamma" | "tweedie":
            power = {"poisson": 1, "gamma": 2, "tweedie": params["tweedie_variance_power"]}[name]
            low, high = y * portable_exp((1 - power) * raw), portable_exp((2 - power) * raw)
            return high - low, ((2 - power) * high - (1 - power) * low) * _hessian_scale(params)
        case "multiclass":
            odds = portable_exp(raw - raw.max(axis=1, keepdims=True))
            p = odds / odds.sum(axis=1, keepdims=True)
            return p - y, p * (1 - p) * _hessian_scale(params)
    slope = 1 if name == "cross_entropy" else params["sigmoid"]
    p = 1 / (1 + portable_exp(-slope * raw))
    return slope * (p - y), slope * slope * p * (1 - p)


def encode_grades(params: Params, y: HostArray) -> HostArray:
    """Convert labels to the booster's grades, whose gains are those of `label_gain`."""
    gains = np.array(as_list(params["label_gain"]) or 2.0 ** np.arange(31) - 1, np.float64)
    if len(invalid := y[~np.isin(y, range(len(gains)))]):
        raise ValueError(
            f"A ranking label must be a whole number below {len(gains)}, the length of label_gain, "
            f"and one is {invalid[0]:g}."
        )
    return grades_for(gains)[y.astype(np.intp)]


def header_objective(params: Params) -> dict[str, str]:
    """The objective as `lightgbm_text` takes it. It is empty if the link says more than a name."""
    name = objective_name(params)
    is_implied = name in ("binary", *MULTICLASS_OBJECTIVES)
    return (
        {} if is_implied or make_loss(params).link.name == "signed_square" else {"objective": name}
    )


def _hessian_scale(params: Params) -> float:
    name, n_classes = objective_name(params), params["num_class"]
    if name == "poisson":
        return math.exp(params["poisson_max_delta_step"])
    return n_classes / (n_classes - 1) if name == "multiclass" else 1.0


def _row_factors(params: Params) -> Callable[[HostArray], HostArray] | None:
    name, factor = objective_name(params), params["scale_pos_weight"]
    if name == "mape":
        return lambda y: 1 / np.maximum(abs(y), 1)
    if name != "binary" or not (params["is_unbalance"] or factor != 1):
        return None
    if not params["is_unbalance"]:
        return lambda y: np.where(y > 0, factor, 1.0)
    if factor != 1:
        raise ValueError("is_unbalance and scale_pos_weight cannot both be set.")
    return _balancing_factors


def _balancing_factors(y: HostArray) -> HostArray:
    class_sizes = np.bincount(y > 0, minlength=2)
    return class_sizes.max() / class_sizes[(y > 0).astype(np.intp)]


def _encode_classes(n_outputs: int, y: HostArray) -> HostArray:
    """Convert labels to int32. Any binary label above 0 is positive."""
    if n_outputs == 1:
        return (y > 0).astype(np.int32)
    if len(invalid := y[~np.isin(y, range(n_outputs))]):
        raise ValueError(f"Labels must be in [0, {n_outputs}), and one is {invalid[0]:g}.")
    return y.astype(np.int32)


def _signed_root(y: HostArray) -> HostArray:
    return np.sign(y) * np.sqrt(abs(y))

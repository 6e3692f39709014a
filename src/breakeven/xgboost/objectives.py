"""XGBoost's objectives, translated into the booster's losses, and their first predictions."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from breakeven.boosting.objectives import Objective, classification, regression, survival
from breakeven.boosting.objectives.ranking import LambdaRank
from breakeven.boosting.structs import MAX_QUERY_ROWS, Distribution, RankingMetric
from breakeven.interop.importers.xgboost import LINK_NAMES, link_for
from breakeven.translation.metrics import grades_for
from breakeven.translation.parameters import as_list
from breakeven.translation.spec import Formula, Loss, Rows, formula_objective
from breakeven.trees.arithmetic import portable_exp, portable_log
from breakeven.utils.arrays import FLOAT32, HostArray
from breakeven.xgboost.errors import refuse
from breakeven.xgboost.parameters import Params
from breakeven.xgboost.smooth_losses import SmoothLoss

DEFAULT_BASE_SCORE, _MAX_GRADE = 0.5, 31
_POISSON_MAX_STEP, _MARGIN, _MIN_HESSIAN = 0.7, 1e-6, 1e-30
# These objectives weight the rows whose label is 1 by `scale_pos_weight`.
_WITH_POSITIVE_WEIGHT: dict[str, type[Objective]] = {
    "reg:squarederror": regression.SquaredError,
    "reg:logistic": classification.CrossEntropy,
    "binary:logistic": classification.CrossEntropy,
    "binary:logitraw": classification.CrossEntropy,
    "reg:gamma": regression.Gamma,
}
# A model's file records these parameters of its objective, in a section of this name.
RECORDED = {
    **dict.fromkeys(_WITH_POSITIVE_WEIGHT, ("reg_loss_param", "scale_pos_weight")),
    **dict.fromkeys(("multi:softmax", "multi:softprob"), ("softmax_multiclass_param", "num_class")),
    "reg:pseudohubererror": ("pseudo_huber_param", "huber_slope"),
    "reg:quantileerror": ("quantile_loss_param", "quantile_alpha"),
    "reg:tweedie": ("tweedie_regression_param", "tweedie_variance_power"),
    "count:poisson": ("poisson_regression_param", "max_delta_step"),
    "survival:aft": ("aft_loss_param", "aft_loss_distribution", "aft_loss_distribution_scale"),
    **dict.fromkeys(
        ("rank:ndcg", "rank:map", "rank:pairwise"),
        (
            "lambdarank_param",
            "lambdarank_pair_method",
            "lambdarank_num_pair_per_sample",
            "ndcg_exp_gain",
        ),
    ),
}


def objective_name(params: Params) -> str:
    name = "reg:squarederror" if params["objective"] == "reg:linear" else params["objective"]
    if name not in LINK_NAMES:
        raise ValueError(f"Unknown objective function: `{name}`. There are {sorted(LINK_NAMES)}.")
    return name


def max_delta_step(params: Params) -> float:
    default = _POISSON_MAX_STEP * (params["objective"] == "count:poisson")
    return default if math.isnan(given := params["max_delta_step"]) else given


def quantiles(params: Params) -> list[float]:
    levels = list(map(float, as_list(params["quantile_alpha"])))
    if not levels or not all(0 < level < 1 for level in levels):
        raise ValueError(f"quantile_alpha must list numbers between 0 and 1; got {levels}.")
    return levels


def count_outputs(params: Params, y: HostArray) -> int:
    name = objective_name(params)
    if name.startswith("multi:") and params["num_class"] < 1:
        raise ValueError(f"objective={name!r} needs num_class.")
    if name == "reg:quantileerror" and y.ndim == 1:
        return len(quantiles(params))
    n_targets = y.shape[1] if y.ndim > 1 and name != "survival:aft" else 1
    if n_targets > 1 and name.startswith(("multi:", "rank:", "survival:", "reg:quantile")):
        raise ValueError(f"objective={name!r} takes one target, and the label has {n_targets}.")
    return max(params["num_class"], n_targets)


def make_loss(params: Params, n_outputs: int, weights: HostArray | None, is_custom: bool) -> Loss:
    """Translate the objective. With `is_custom`, it gives only the link."""
    name = objective_name(params)
    link = link_for(
        name, n_outputs, params["multi_strategy"] == "multi_output_tree" and n_outputs > 1
    )
    if is_custom:
        return Loss(None, link)
    if params["num_class"] > 1 and not name.startswith("multi:"):
        raise ValueError(f"num_class={params['num_class']} needs a multi: objective, not {name!r}.")
    if name in _WITH_POSITIVE_WEIGHT:
        factors = partial(_positive_factors, params["scale_pos_weight"])
        is_weighted = params["scale_pos_weight"] != 1
        return Loss(
            _WITH_POSITIVE_WEIGHT[name](n_outputs),
            link,
            row_factors=factors if is_weighted else None,
        )
    if name in _FORMULAS:
        return Loss(formula_objective(_FORMULAS[name](params), n_outputs), link)
    match name:
        case "multi:softmax" | "multi:softprob":
            return Loss(
                classification.Multinomial(n_outputs),
                link,
                2.0,
                partial(_encode_classes, n_outputs),
            )
        case "count:poisson":
            return Loss(regression.Poisson(n_outputs), link, math.exp(max_delta_step(params)))
        case "reg:tweedie":
            if not 1 < (power := params["tweedie_variance_power"]) < 2:
                raise ValueError(f"tweedie_variance_power must lie between 1 and 2; got {power}.")
            return Loss(regression.Tweedie(n_outputs, power), link)
        case "reg:absoluteerror" | "reg:quantileerror":
            formula = SmoothLoss(weights, quantiles(params) if "quantile" in name else None)
            return Loss(formula_objective(formula, n_outputs, runs_on_gpu=True), link)
        case "survival:cox":
            return Loss(survival.Cox(), link, encode=_encode_censoring)
        case "survival:aft":
            noise = Distribution[params["aft_loss_distribution"].upper()]
            scale = params["aft_loss_distribution_scale"]
            return Loss(survival.AcceleratedFailureTime(alpha=scale, distribution=noise), link)
    metric, cutoff = RankingMetric[name.removeprefix("rank:").upper()], ranking_cutoff(params)
    ranking = LambdaRank(metric=metric, truncation_level=cutoff, eval_at=cutoff)
    return Loss(ranking, link, encode=partial(encode_grades, params))


def ranking_cutoff(params: Params) -> int:
    """With the method "mean", XGBoost samples among all pairs, and the booster takes them all."""
    is_top = params["lambdarank_pair_method"] == "topk"
    return (
        min(params["lambdarank_num_pair_per_sample"], MAX_QUERY_ROWS) if is_top else MAX_QUERY_ROWS
    )


def encode_grades(params: Params, y: HostArray) -> HostArray:
    """Convert labels to the booster's grades, whose gain is always exponential."""
    if params["objective"] == "rank:pairwise" and y.max() > 1:  # Only their order counts.
        return grades_for(np.unique(y, return_inverse=True)[1])
    if params["ndcg_exp_gain"] and params["objective"] == "rank:ndcg" and y.max() > _MAX_GRADE:
        raise ValueError(
            f"With an exponential gain, a label must be at most {_MAX_GRADE}, and one is "
            f"{y.max():g}. Set `ndcg_exp_gain` to False."
        )
    return y if params["ndcg_exp_gain"] else grades_for(y)


def find_base_score(params: Params, loss: Loss, rows: Rows) -> HostArray:
    """XGBoost's first prediction for each output, before the inverse of the link."""
    name, n_outputs = objective_name(params), sum(loss.link.widths)
    if (given := params["base_score"]) is not None:
        scores = np.array(as_list(given), FLOAT32)
        if len(scores) not in (1, n_outputs):
            raise ValueError(f"base_score has {len(scores)} values, for {n_outputs} outputs.")
    elif loss.objective is None or name == "survival:aft":
        scores = np.array([DEFAULT_BASE_SCORE])
    else:
        scores = _estimate_base_score(params, loss, loss.objective, rows)
    return np.broadcast_to(scores, n_outputs).astype(FLOAT32)


def _estimate_base_score(params: Params, loss: Loss, objective: Objective, rows: Rows) -> HostArray:
    name, y, weights = objective_name(params), loss.encode(rows.y), rows.weights
    objective.check_targets(y, "y")
    if name.startswith(("rank:", "survival:")):
        return loss.link.apply(np.zeros((1, 1)))[0]
    if name.startswith("multi:"):
        sizes = np.bincount(y, weights, objective.n_outputs)
        scores = portable_log(sizes / sizes.sum() + _MARGIN)
        return scores - scores.mean()
    if name == "reg:quantileerror" and weights is None:
        return np.quantile(y, quantiles(params), method="weibull")
    if name == "reg:quantileerror":
        return regression.Quantile(objective.n_outputs, tuple(quantiles(params))).baseline(
            y, weights
        )
    if name == "reg:absoluteerror":  # XGBoost takes one step from the mean.
        mean = np.average(y, axis=0, weights=weights)
        return mean + _newton_step(SmoothLoss(weights)(y, 0 * y + mean), weights)
    if name not in _FORMULAS and not loss.row_factors:
        return np.average(y, axis=0, weights=weights)
    # Otherwise XGBoost takes one Newton step from 0.
    if loss.row_factors:
        weights = loss.row_factors(y) * (1 if weights is None else weights)
    formula = _FORMULAS[name](params) if name in _FORMULAS else partial(_derivatives_at_zero, name)
    step = np.atleast_2d(_newton_step(formula(y, 0 * y), weights))
    return (step if loss.link.name == "identity" else _portable_link(loss.link.name, step))[0]


def _newton_step(derivatives: Sequence[HostArray], weights: HostArray | None) -> HostArray:
    gradient, hessian = (np.average(terms, axis=0, weights=weights) for terms in derivatives)
    return -gradient / np.maximum(hessian, _MARGIN)


def _portable_link(name: str, raw: HostArray) -> HostArray:
    if name == "hinge":
        return raw > 0
    return portable_exp(raw) if name == "exponential" else 1 / (1 + portable_exp(-raw))


def _derivatives_at_zero(name: str, y: HostArray, zeros: HostArray) -> tuple[HostArray, HostArray]:
    if name == "reg:gamma":
        return 1 - y, y
    return (-y, zeros + 1) if name == "reg:squarederror" else (0.5 - y, zeros + 0.25)


def _pseudo_huber(slope: float, y: HostArray, raw: HostArray) -> tuple[HostArray, HostArray]:
    root = np.sqrt(1 + ((raw - y) / slope) ** 2)
    return (raw - y) / root, 1 / (root * root * root)


def _squared_log_error(y: HostArray, raw: HostArray) -> tuple[HostArray, HostArray]:
    if y.min() <= -1:
        raise ValueError(f"reg:squaredlogerror needs labels above -1, and one is {y.min()}.")
    shifted = np.maximum(raw + 1, _MARGIN)
    error = portable_log(shifted / (y + 1))
    return error / shifted, np.maximum((1 - error) / shifted**2, _MARGIN)


def _hinge(y: HostArray, raw: HostArray) -> tuple[HostArray, HostArray]:
    is_active = (signs := 2 * y - 1) * raw < 1
    return -signs * is_active, np.maximum(is_active, _MIN_HESSIAN)


# The booster's kernels lack these losses, or give them other hessians.
_FORMULAS: dict[str, Callable[[Params], Formula]] = {
    "reg:pseudohubererror": lambda params: partial(_pseudo_huber, params["huber_slope"]),
    "reg:squaredlogerror": lambda _: _squared_log_error,
    "binary:hinge": lambda _: _hinge,
}


def _positive_factors(factor: float, y: HostArray) -> HostArray:
    if y.ndim > 1:
        refuse("scale_pos_weight with several targets")
    return np.where(y == 1, factor, 1.0)


def _encode_classes(n_classes: int, y: HostArray) -> HostArray:
    if len(invalid := y[~np.isin(y, range(n_classes))]):
        raise ValueError(f"A label must be in [0, num_class), and one is {invalid[0]:g}.")
    return y.astype(np.int32)


def _encode_censoring(y: HostArray) -> HostArray:
    """Convert signed times to bounds. A negative time is censored on the right."""
    return np.c_[abs(y), np.where(y > 0, y, np.inf)]

"""XGBoost's metrics, by XGBoost's formulas."""

import math
import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from breakeven.boosting.structs import MAX_QUERY_ROWS
from breakeven.data.memory import Memory
from breakeven.translation import metrics
from breakeven.translation.metrics import Bind, on_host, true_class_probability, weighted_mean
from breakeven.translation.spec import Metric, Rows
from breakeven.trees.link import Link
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.roc import auc_on_host, curve_steps
from breakeven.xgboost import objectives
from breakeven.xgboost.parameters import Params

_MIN_PROBABILITY, _MIN_LIKELIHOOD, _GAMMA_MARGIN = 1e-16, 1e-12, 1e-6
_DEFAULT_METRICS = {
    "reg:squarederror": "rmse",
    "reg:squaredlogerror": "rmsle",
    "reg:logistic": "rmse",
    "reg:pseudohubererror": "mphe",
    "reg:absoluteerror": "mae",
    "reg:quantileerror": "quantile",
    "reg:gamma": "gamma-deviance",
    "reg:tweedie": "tweedie-nloglik@{tweedie_variance_power:g}",
    "binary:logistic": "logloss",
    "binary:logitraw": "logloss",
    "binary:hinge": "error",
    "count:poisson": "poisson-nloglik",
    "survival:cox": "cox-nloglik",
    "survival:aft": "aft-nloglik",
    "multi:softmax": "mlogloss",
    "multi:softprob": "mlogloss",
    "rank:ndcg": "ndcg{cutoff}",
    "rank:pairwise": "ndcg{cutoff}",
    "rank:map": "map{cutoff}",
}
# These metrics are weighted means of a loss per row, or the roots of such means. The loss is a
# function of the label y, the prediction p, and the parameters, with the number after "@" as "at".
_ROW_LOSSES: dict[str, Callable[[HostArray, HostArray, Params], HostArray]] = {
    "rmse": lambda y, p, _: (y - p) ** 2,
    "rmsle": lambda y, p, _: (np.log1p(y) - np.log1p(p)) ** 2,
    "mae": lambda y, p, _: abs(y - p),
    "mape": lambda y, p, _: abs((y - p) / y),
    "mphe": lambda y, p, params: (s := params["huber_slope"]) * (np.hypot(s, y - p) - s),
    "quantile": lambda y, p, params: _pinball(
        y, np.sort(p) if p.ndim > 1 else p, objectives.quantiles(params)
    ),
    "logloss": lambda y, p, _: -y * _safe_log(p) - (1 - y) * _safe_log(1 - p),
    "error": lambda y, p, params: np.where(p > params.get("at", 0.5), 1 - y, y),
    "mlogloss": lambda y, p, _: -_safe_log(true_class_probability(y, p)),
    "merror": lambda y, p, _: p.argmax(axis=1) != y,
    "poisson-nloglik": lambda y, p, _: scipy.special.gammaln(y + 1) + p - y * _safe_log(p),
    "gamma-nloglik": lambda y, p, _: y / p + np.log(p),
    "gamma-deviance": lambda y, p, _: (
        2 * ((r := (y + _GAMMA_MARGIN) / (p + _GAMMA_MARGIN)) - np.log(r) - 1)
    ),
    "tweedie-nloglik": lambda y, p, params: metrics.tweedie_loss(y, p, params.get("at", 1.5)),
    "aft-nloglik": lambda y, p, params: _aft_loss(y, p, params),
    "interval-regression-accuracy": lambda y, p, _: (y[:, 0] <= p) & (p <= y[:, 1]),
}
# The booster's mean loss gives these metrics, for these objectives with one target.
_FROM_LOSS: dict[tuple[str, str], Callable[[float], float]] = {
    ("rmse", "reg:squarederror"): lambda loss: math.sqrt(2 * loss),
    ("mae", "reg:absoluteerror"): float,
    ("logloss", "binary:logistic"): float,
    ("mlogloss", "multi:softprob"): float,
    ("mlogloss", "multi:softmax"): float,
}


def is_higher_better(name: str) -> bool:
    """XGBoost's rule, which goes by the name and so applies to a custom metric too."""
    return name != "mape" and name.startswith(("auc", "pre", "map", "ndcg"))


def metric_names(params: Params) -> list[str]:
    if params["eval_metric"] or params["disable_default_eval_metric"]:
        return list(dict.fromkeys(params["eval_metric"] or ()))
    cutoff = objectives.ranking_cutoff(params)
    suffix = f"@{cutoff}" if cutoff < MAX_QUERY_ROWS else ""
    return [_DEFAULT_METRICS[objectives.objective_name(params)].format(**params, cutoff=suffix)]


def make_metrics(params: Params, link: Link, is_custom: bool) -> list[Metric]:
    has_loss = len(link.widths) == 1 and not is_custom
    objective = objectives.objective_name(params) if has_loss else ""
    return [
        Metric(
            name,
            is_higher_better(name),
            _bind(name, params, link),
            _FROM_LOSS.get((name, objective)),
        )
        for name in metric_names(params)
    ]


def _bind(name: Any, params: Params, link: Link) -> Bind:
    match = re.fullmatch(r"([a-z-]*[a-z])(?:@([\d.]+))?(-?)", str(name))
    stem, at, minus = match.groups() if match else ("", "", "")
    if stem in _ROW_LOSSES:
        if (stem in ("mlogloss", "merror")) != (link.name == "softmax"):
            raise ValueError(
                f"eval_metric={name!r} does not suit objective={params['objective']!r}."
            )
        return on_host(partial(_mean_loss, stem, params | ({"at": float(at)} if at else {})), link)
    if stem == "auc":
        return partial(_bind_auc, link)
    if stem == "aucpr":
        return on_host(partial(_mean_area, _precision_recall_area), link)
    if stem == "cox-nloglik":
        return on_host(_cox_loss, link)
    if stem in ("ndcg", "map", "pre"):
        default = params["lambdarank_num_pair_per_sample"] if stem == "pre" else MAX_QUERY_ROWS
        return partial(_bind_ranking, stem, int(at or default), float(not minus), params)
    raise ValueError(f"Unknown metric function {name}")


def _mean_loss(name: str, params: Params, rows: Rows, predictions: HostArray) -> float:
    mean = weighted_mean(_ROW_LOSSES[name](rows.y, predictions, params), rows.weights)
    return math.sqrt(mean) if name.startswith("rms") else mean


def _bind_auc(link: Link, rows: Rows, memory: Memory) -> Callable[[Array], float]:
    is_binary = link.widths == (1,) and link.name != "hinge" and np.isin(rows.y, (0, 1)).all()
    if is_binary and rows.query_starts is None:
        return metrics.bind_auc(math.nan, rows, memory)
    return on_host(partial(_mean_area, auc_on_host), link)(rows, memory)


def _mean_area(area: Callable[..., float], rows: Rows, predictions: HostArray) -> float:
    """Average an area over the queries, labels or classes. For ROC, classes count by size."""
    y, weights = rows.y, rows.weights
    if rows.query_starts is not None:
        of_query = _ordered_fraction if area is auc_on_host else area
        spans = (slice(*bounds) for bounds in pairwise(rows.query_starts))
        return float(np.nanmean([of_query(y[span], predictions[span], None) for span in spans]))
    if predictions.ndim == 1:
        return area(y, predictions, weights)
    columns = y.T if y.ndim > 1 else y == np.arange(predictions.shape[1])[:, None]
    areas = [area(own, scores, weights) for own, scores in zip(columns, predictions.T, strict=True)]
    is_by_size = y.ndim == 1 and area is auc_on_host
    sizes = np.average(columns, axis=1, weights=weights) if is_by_size else None
    return float(np.average(areas, weights=sizes))


def _ordered_fraction(y: HostArray, scores: HostArray, _: None) -> float:
    """The fraction of a query's pairs whose scores follow a stable sort of their labels."""
    ranked = scores[np.argsort(-y, kind="stable")]
    first, second = np.triu_indices(len(y), 1)
    return float(np.sign(ranked[first] - ranked[second]).mean() + 1) / 2 if len(y) > 2 else math.nan


def _precision_recall_area(y: HostArray, scores: HostArray, weights: HostArray | None) -> float:
    """The area under the curve, interpolated as by Davis and Goadrich."""
    positives, negatives = curve_steps(y, scores, weights)
    true, false = positives.cumsum() - positives, negatives.cumsum() - negatives
    # Along a step, the number of predicted positives is slope * true positives + intercept.
    slope = 1 + negatives / positives
    intercept = false - (slope - 1) * true
    logs = np.log((true + false + positives + negatives) / (true + false))
    areas = (positives - np.where(intercept == 0, 0, intercept / slope * logs)) / slope
    return areas[positives > 0].sum() / positives.sum() if negatives.any() else math.nan


def _bind_ranking(
    name: str, cutoff: int, if_no_hits: float, params: Params, rows: Rows, memory: Memory
) -> Callable[[Array], float]:
    """Without groups, all rows are one query."""
    if rows.query_starts is None:
        rows = rows._replace(query_starts=np.array([0, len(rows.y)]))
    weights = metrics.query_weights(rows)
    if name == "ndcg":
        encode = partial(objectives.encode_grades, params | {"objective": "rank:ndcg"})
        score = metrics.bind_ndcg(encode, cutoff, rows, memory)
        is_empty = np.maximum.reduceat(rows.y, metrics.query_starts_of(rows, name)[:-1]) == 0
        return lambda raw: score(raw) - (1 - if_no_hits) * weighted_mean(is_empty, weights)

    def mean(rows: Rows, scores: HostArray) -> float:
        by_query = metrics.precision_terms(rows, scores, cutoff)[name == "map"]
        return weighted_mean(np.nan_to_num(by_query, nan=if_no_hits), weights)

    return on_host(mean, Link("identity", (1,)))(rows, memory)


def _cox_loss(rows: Rows, hazards: HostArray) -> float:
    times = np.unique(-abs(rows.y), return_inverse=True)[1]
    at_risk = np.bincount(times, hazards).cumsum()[times]
    return float(np.log(at_risk / hazards)[rows.y > 0].mean())


def _aft_loss(bounds: HostArray, times: HostArray, params: Params) -> HostArray:
    names = {"normal": "norm", "logistic": "logistic", "extreme": "gumbel_l"}
    family = getattr(scipy.stats, names[params["aft_loss_distribution"]])
    log_time, (lower, upper) = (
        family(np.log(times), params["aft_loss_distribution_scale"]),
        bounds.T,
    )
    mass = log_time.cdf(np.log(upper)) - log_time.cdf(np.log(lower))
    likelihood = np.where(lower == upper, log_time.pdf(np.log(lower)) / lower, mass)
    return -np.log(np.maximum(likelihood, _MIN_LIKELIHOOD))


def _pinball(y: HostArray, predictions: HostArray, levels: list[float]) -> HostArray:
    errors = y[:, None] - predictions.reshape(len(y), -1)
    return errors * (np.array(levels) - (errors < 0))


def _safe_log(values: HostArray) -> HostArray:
    return np.log(np.maximum(values, _MIN_PROBABILITY))

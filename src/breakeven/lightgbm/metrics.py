"""LightGBM's metrics, by LightGBM's formulas."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np
import sklearn
from scipy.special import xlogy

from breakeven.lightgbm.objectives import Params, encode_grades, objective_name
from breakeven.translation import metrics
from breakeven.translation.metrics import on_host, true_class_probability, weighted_mean
from breakeven.translation.parameters import as_list
from breakeven.translation.spec import Loss, Metric, Rows
from breakeven.trees.link import Link
from breakeven.utils.arrays import HostArray
from breakeven.utils.roc import auc_on_host
from breakeven.utils.warnings import warn

# The name of an objective is also an alias of its default metric.
_ALIASES = {
    "l2": "regression regression_l2 mse mean_squared_error",
    "rmse": "root_mean_squared_error l2_root",
    "l1": "regression_l1 mae mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "binary_logloss": "binary",
    "multi_logloss": "multiclass softmax multiclassova multiclass_ova ova ovr",
    "cross_entropy": "xentropy",
    "cross_entropy_lambda": "xentlambda",
    "kullback_leibler": "kldiv",
    "ndcg": "lambdarank rank_xendcg xendcg xe_ndcg xe_ndcg_mart xendcg_mart",
    "map": "mean_average_precision",
    "custom": "none na null",
}
_MAIN_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
_MULTICLASS_METRICS = "multi_logloss", "multi_error", "auc_mu"
_MIN_PROBABILITY, _DEFAULT_EVAL_AT = 1e-15, (1, 2, 3, 4, 5)

# These metrics are weighted means of a loss per row, which is a function of the label y, the
# prediction p and the parameters.
_ROW_LOSSES: dict[str, Callable[[HostArray, HostArray, Params], HostArray]] = {
    "l2": lambda y, p, _: (y - p) ** 2,
    "l1": lambda y, p, _: abs(y - p),
    "mape": lambda y, p, _: abs(y - p) / np.maximum(abs(y), 1),
    "quantile": lambda y, p, params: (y - p) * (params["alpha"] - (y < p)),
    "huber": lambda y, p, params: (
        (c := np.minimum(abs(y - p), params["alpha"])) * (abs(y - p) - c / 2)
    ),
    "fair": lambda y, p, params: (
        (c := params["fair_c"]) * (abs(y - p) - c * np.log1p(abs(y - p) / c))
    ),
    "poisson": lambda y, p, _: p - y * _safe_log(p),
    "gamma": lambda y, p, _: y / p + _safe_log(p),
    "tweedie": lambda y, p, params: metrics.tweedie_loss(y, p, params["tweedie_variance_power"]),
    "binary_logloss": lambda y, p, _: -_safe_log(np.where(y > 0, p, 1 - p)),
    "binary_error": lambda y, p, _: (p > 0.5) != (y > 0),
    "cross_entropy": lambda y, p, _: _cross_entropy(y, p),
    "kullback_leibler": lambda y, p, _: _cross_entropy(y, p) + xlogy(y, y) + xlogy(1 - y, 1 - y),
    "multi_logloss": lambda y, p, _: -_safe_log(true_class_probability(y, p)),
    "multi_error": lambda y, p, params: (
        (p >= true_class_probability(y, p)[:, None]).sum(axis=1) > params["multi_error_top_k"]
    ),
}
# The booster's mean loss gives these metrics, for these objectives. It halves squared errors.
_FROM_LOSS: dict[tuple[str, str], Callable[[float], float]] = {
    ("l2", "regression"): lambda loss: 2 * loss,
    ("rmse", "regression"): lambda loss: math.sqrt(2 * loss),
    ("l1", "regression_l1"): float,
    ("binary_logloss", "binary"): float,
    ("multi_logloss", "multiclass"): float,
    **{
        (name, name): float for name in ("quantile", "poisson", "gamma", "tweedie", "cross_entropy")
    },
}


def metric_names(params: Params) -> list[str]:
    """The main names of the metrics that resolved parameters ask for."""
    aliases = [alias.lower() for item in as_list(params["metric"]) for alias in as_list(item)]
    names = (_MAIN_NAMES.get(alias, alias) for alias in aliases or [params["objective"].lower()])
    return [name for name in dict.fromkeys(names) if name != "custom"]


def make_metrics(params: Params, loss: Loss) -> list[Metric]:
    names, is_multiclass = metric_names(params), params["num_class"] > 1
    made = {name: list(_make_metric(name, params, loss.link)) for name in names}
    for name in names:
        if not made[name]:
            warn(f"Unknown metric: {name}. As in LightGBM, it is ignored.")
        elif (name in _MULTICLASS_METRICS) != is_multiclass:
            raise ValueError(
                f"Multiclass objective and metrics don't match: metric={name!r} does not suit "
                f"objective={params['objective']!r} with num_class={params['num_class']}."
            )
    is_plain = loss.link.slope == 1 and loss.link.name != "signed_square"
    return [
        metric._replace(
            from_loss=_FROM_LOSS.get((name, objective_name(params))) if is_plain else None
        )
        for name in names
        for metric in made[name]
    ]


def _make_metric(name: str, params: Params, link: Link) -> Iterator[Metric]:
    """Yield a metric, or one for each cutoff, or none if the name is unknown."""
    cutoffs = sorted(map(int, as_list(params["eval_at"]) or _DEFAULT_EVAL_AT))
    if name in _ROW_LOSSES:
        top_k = params["multi_error_top_k"] if name == "multi_error" else 1
        label = name if top_k == 1 else f"{name}@{top_k}"
        yield Metric(label, False, on_host(partial(_mean_loss, name, params), link))
    elif name == "auc":
        yield Metric(name, True, partial(metrics.bind_auc, 1.0))
    elif name == "auc_mu":
        yield Metric(name, True, on_host(_auc_mu, link._replace(name="identity")))
    elif name in _OTHERS:
        yield Metric(name, name in ("average_precision", "r2"), on_host(_OTHERS[name], link))
    elif name == "ndcg":
        encode = partial(encode_grades, params)
        yield from (
            Metric(f"ndcg@{k}", True, partial(metrics.bind_ndcg, encode, k)) for k in cutoffs
        )
    elif name == "map":
        yield from (Metric(f"map@{k}", True, on_host(partial(_map, k), link)) for k in cutoffs)


def _mean_loss(name: str, params: Params, rows: Rows, predictions: HostArray) -> float:
    return weighted_mean(_ROW_LOSSES[name](rows.y, predictions, params), rows.weights)


def _gamma_deviance(rows: Rows, predictions: HostArray) -> float:
    """LightGBM reports the sum, and not the mean."""
    ratios = rows.y / (predictions + 1e-9)
    return 2 * ((ratios - np.log(ratios) - 1) * (1 if rows.weights is None else rows.weights)).sum()


def _auc_mu(rows: Rows, raw: HostArray) -> float:
    """The mean, over pairs of classes, of the AUC of the difference of their scores."""
    areas = []
    for first, second in combinations(range(raw.shape[1]), 2):
        in_pair = np.isin(rows.y, (first, second))
        weights = None if rows.weights is None else rows.weights[in_pair]
        scores = raw[in_pair, first] - raw[in_pair, second]
        areas.append(auc_on_host(rows.y[in_pair] == first, scores, weights))
    return float(np.mean(areas))


def _map(cutoff: int, rows: Rows, scores: HostArray) -> float:
    averages = np.nan_to_num(metrics.precision_terms(rows, scores, cutoff)[1], nan=1)
    return weighted_mean(averages, metrics.query_weights(rows))


_OTHERS: dict[str, Callable[[Rows, HostArray], float]] = {
    "rmse": lambda rows, p: math.sqrt(weighted_mean((rows.y - p) ** 2, rows.weights)),
    "r2": lambda rows, p: sklearn.metrics.r2_score(rows.y, p, sample_weight=rows.weights),
    "gamma_deviance": _gamma_deviance,
    "average_precision": lambda rows, p: sklearn.metrics.average_precision_score(
        rows.y > 0, p, sample_weight=rows.weights
    ),
}


def _cross_entropy(y: HostArray, p: HostArray) -> HostArray:
    return -y * _safe_log(p) - (1 - y) * _safe_log(1 - p)


def _safe_log(values: HostArray) -> HostArray:
    return np.log(np.maximum(values, _MIN_PROBABILITY))

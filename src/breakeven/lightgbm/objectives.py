"""LightGBM's objectives as our losses, and its metrics."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from breakeven.boosting.losses import Kind, Loss, QuantileMethod
from breakeven.lightgbm.metrics import (
    KNOWN_METRICS,
)
from breakeven.lightgbm.parameters import as_list, refuse
from breakeven.trees.link import Link

_ALIASES = {
    "l2": "regression regression_l2 mse mean_squared_error",
    "rmse": "root_mean_squared_error l2_root",
    "l1": "regression_l1 mae mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "binary_logloss": "binary",
    "multi_logloss": "multiclass softmax",
}
_METRIC_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
_NO_METRIC = "none", "na", "null", "custom"
# By an objective's own metric: its loss, and its link.
_OBJECTIVES = {
    "l2": (Kind.SQUARED_ERROR, "identity"),
    "rmse": (Kind.SQUARED_ERROR, "identity"),
    "l1": (Kind.ABSOLUTE_ERROR, "identity"),
    "quantile": (Kind.QUANTILE, "identity"),
    "poisson": (Kind.POISSON, "exponential"),
    "gamma": (Kind.GAMMA, "exponential"),
    "binary_logloss": (Kind.BINOMIAL, "sigmoid"),
    "multi_logloss": (Kind.MULTINOMIAL, "softmax"),
}
# The metrics that follow from the mean loss, which a fit sums on its device.
FROM_LOSS: dict[tuple[Kind, str], Callable[[float], float]] = {
    (Kind.SQUARED_ERROR, "l2"): lambda loss: 2 * loss,
    (Kind.SQUARED_ERROR, "rmse"): lambda loss: math.sqrt(2 * loss),
    **{
        (kind, name): float for name, (kind, _) in _OBJECTIVES.items() if kind != Kind.SQUARED_ERROR
    },
}


class Objective(NamedTuple):
    loss: Loss
    link: Link
    stiffness: float  # LightGBM's hessians over ours
    metrics: list[str]

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Objective":
        name, n_outputs = given["objective"].lower(), given["num_class"]
        if (own := _METRIC_NAMES.get(name, name)) not in _OBJECTIVES:
            refuse(f"objective={name!r}")
        kind, link = _OBJECTIVES[own]
        if n_outputs < 1 or (is_multiclass := kind == Kind.MULTINOMIAL) != (n_outputs > 1):
            raise ValueError(
                "num_class must be at least 2 for objective='multiclass', and 1 for any other; "
                f"got {n_outputs} for {name!r}."
            )
        stiffness = n_outputs / (n_outputs - 1) if is_multiclass else 1.0
        if kind == Kind.POISSON:
            stiffness = math.exp(given["poisson_max_delta_step"])
        quantile = given["alpha"] if kind == Kind.QUANTILE else 0.5
        loss = Loss(kind, n_outputs, quantile, QuantileMethod.LIGHTGBM_WEIGHTED)
        names = [own.lower() for own in as_list(given["metric"])] or [own]
        metrics = [_METRIC_NAMES.get(own, own) for own in names if own not in _NO_METRIC]
        for metric in metrics:
            if metric not in KNOWN_METRICS:
                refuse(f"metric={metric!r}")
            if metric.startswith("multi") != is_multiclass:
                raise ValueError(f"metric={metric!r} does not suit objective={name!r}.")
        return cls(loss, Link(link, (n_outputs,)), stiffness, list(dict.fromkeys(metrics)))

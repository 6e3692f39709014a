"""LightGBM's objectives, translated into the booster's losses and links."""

import math
from typing import Any, NamedTuple, Self

from breakeven.boosting.objectives import Objective, make_objective
from breakeven.boosting.structs import ObjectiveId, QuantileMethod
from breakeven.lightgbm.metrics import SUPPORTED_METRICS
from breakeven.lightgbm.parameters import as_list
from breakeven.lightgbm.unsupported import refuse
from breakeven.trees.link import Link

# In LightGBM, the name of an objective is also an alias of its default metric.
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
# Each objective is listed under its default metric.
_OBJECTIVES = {
    "l2": ObjectiveId.SQUARED_ERROR,
    "rmse": ObjectiveId.SQUARED_ERROR,
    "l1": ObjectiveId.ABSOLUTE_ERROR,
    "quantile": ObjectiveId.QUANTILE,
    "poisson": ObjectiveId.POISSON,
    "gamma": ObjectiveId.GAMMA,
    "binary_logloss": ObjectiveId.BINOMIAL,
    "multi_logloss": ObjectiveId.MULTINOMIAL,
}


class LGBMObjective(NamedTuple):
    """A LightGBM objective in the booster's terms, with the metrics to report."""

    loss: Objective
    link: Link
    hessian_scale: float  # LightGBM's hessians divided by the booster's
    metrics: list[str]

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> Self:
        name, n_outputs = params["objective"].lower(), params["num_class"]
        if (default_metric := _METRIC_NAMES.get(name, name)) not in _OBJECTIVES:
            refuse(f"objective={name!r}")
        loss_id = _OBJECTIVES[default_metric]
        is_multiclass = loss_id == ObjectiveId.MULTINOMIAL
        if n_outputs < 1 or is_multiclass != (n_outputs > 1):
            raise ValueError(
                "num_class must be at least 2 for objective='multiclass', and 1 for any other; "
                f"got {n_outputs} for {name!r}."
            )
        hessian_scale = n_outputs / (n_outputs - 1) if is_multiclass else 1.0
        if loss_id == ObjectiveId.POISSON:
            hessian_scale = math.exp(params["poisson_max_delta_step"])
        loss = make_objective(loss_id, n_outputs, params["alpha"], QuantileMethod.LIGHTGBM_WEIGHTED)
        aliases = [alias.lower() for alias in as_list(params["metric"])] or [default_metric]
        metrics = [_METRIC_NAMES.get(alias, alias) for alias in aliases if alias not in _NO_METRIC]
        for metric in metrics:
            if metric not in SUPPORTED_METRICS:
                refuse(f"metric={metric!r}")
            if metric.startswith("multi") != is_multiclass:
                raise ValueError(f"metric={metric!r} does not suit objective={name!r}.")
        return cls(loss, Link(loss.link, (n_outputs,)), hessian_scale, list(dict.fromkeys(metrics)))

    def follows_from_loss(self, metric: str) -> bool:
        """Whether `metric_from_loss` can give this metric."""
        return _OBJECTIVES.get(metric) == self.loss.id

    def metric_from_loss(self, metric: str, mean_loss: float) -> float:
        """A default metric is the booster's mean loss, but the booster halves squared errors."""
        if metric == "rmse":
            return math.sqrt(2 * mean_loss)
        return 2 * mean_loss if metric == "l2" else mean_loss

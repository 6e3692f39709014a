"""The gradient boosting regressor."""

from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import RegressorMixin, metric_inputs
from breakeven.base.onnx_graph import Value
from breakeven.boosting import metrics
from breakeven.boosting.docstrings import with_shared_sections
from breakeven.boosting.estimators.base import SAVED_CUSTOM_LOSS, BaseHistGradientBoosting
from breakeven.boosting.estimators.datasets import count_targets
from breakeven.boosting.estimators.parameters import MULTI_STRATEGY, POSITIVE
from breakeven.boosting.monitor import Scorer
from breakeven.boosting.objectives import REGRESSION_LOSSES, Objective
from breakeven.boosting.objectives.regression import SquaredError
from breakeven.boosting.survival import as_time_bounds, concordance_index, from_time_bounds
from breakeven.compat.sklearn import Hidden, Interval, StrOptions
from breakeven.data.distributed_array import stack_columns
from breakeven.data.targets import as_columns, as_numbers, as_weights
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.trees import onnx
from breakeven.trees.link import LINK_FUNCTIONS
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.warnings import warn


@with_shared_sections
class HistGradientBoostingRegressor(RegressorMixin, BaseHistGradientBoosting):
    """Gradient-boosted trees for regression, on the GPU or the CPU.

    This replaces scikit-learn's class of the same name. With one `random_state`, the model is the
    same bit for bit on every device.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        One of "squared_error", "absolute_error", "quantile", "huber", "pseudo_huber",
        "absolute_percentage_error", "squared_log_error", "poisson", "gamma", "tweedie" and
        "cross_entropy", or for censored times "cox" or "aft". A function takes y and the raw
        predictions, and returns their gradients and hessians.
    quantile : float, list of float or None, default=None
        The quantile to predict with the loss "quantile", between 0 and 1. A rising list gives a
        column for each, and they never cross.
    huber_delta : float, default=1.0
        The error, in the unit of y, beyond which "huber" and "pseudo_huber" are linear.
    tweedie_power : float, default=1.5
        For "tweedie", the power of the mean that the variance follows, between 1 and 2.
    aft_distribution, aft_scale : {"normal", "logistic", "extreme"} and float, default="normal", 1.0
        For "aft", the noise in log time.
    {multi_strategy}
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> model = be.HistGradientBoostingRegressor(min_samples_leaf=1)
    >>> model.fit([[1], [2], [3], [4]], [10, 10, 20, 20]).predict([[3.5]]).round(2)
    array([20.])
    """

    # What y and the outputs are: "one", "several", "quantiles", "cox" or "aft".
    _target_kind: str
    _quantiles: tuple[float, ...]  # Empty unless `quantile` was a list.
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseHistGradientBoosting._parameter_constraints,
        **MULTI_STRATEGY,
        "loss": [
            StrOptions(set(REGRESSION_LOSSES)),
            callable,
            Hidden(StrOptions({SAVED_CUSTOM_LOSS})),
        ],
        "quantile": [Interval(Real, 0, 1, closed="neither"), "array-like", None],
        "huber_delta": [POSITIVE],
        "tweedie_power": [Interval(Real, 1, 2, closed="neither")],
        "aft_distribution": [StrOptions({"normal", "logistic", "extreme"})],
        "aft_scale": [POSITIVE],
    }

    def __init__(
        self,
        loss: str | Callable[[Array, Array], Any] = "squared_error",
        *,
        quantile: Any = None,
        huber_delta: float = 1.0,
        tweedie_power: float = 1.5,
        aft_distribution: str = "normal",
        aft_scale: float = 1.0,
        learning_rate: Any = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: Any = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        colsample_bylevel: float = 1.0,
        l1_regularization: float = 0.0,
        min_child_weight: float | str = "auto",
        min_split_gain: float = 0.0,
        max_delta_step: float | str = "auto",
        path_smooth: float = 0.0,
        grow_policy: str = "lossguide",
        extra_trees: bool = False,
        subsample_for_bin: int = 200_000,
        cat_smooth: float = 10.0,
        cat_l2: float = 0.0,
        max_cat_threshold: int | None = None,
        max_cat_to_onehot: int = 0,
        min_data_per_group: int = 1,
        min_samples_category: int = 1,
        boosting_type: str = "gbdt",
        num_parallel_tree: int = 1,
        drop_rate: float = 0.1,
        max_drop: int = 50,
        skip_drop: float = 0.5,
        data_sample_strategy: str = "bagging",
        top_rate: float = 0.2,
        other_rate: float = 0.1,
        multi_strategy: str = "one_output_per_tree",
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    @lazy_for_dask
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predict each row's target, with a column for each if there are several, or quantiles.

        "cox" predicts the hazard ratio, and "aft" the time. GPU input gives a CuPy array.
        """
        check_is_fitted(self)
        n_outputs = len(self._ensemble.baseline)
        return self._shaped(self._with_offset(X, offset)._predict(X, self._apply_link, n_outputs))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield the result of `predict` after each round."""
        yield from self._staged(X, offset, lambda raw: self._shaped(self._apply_link(raw)))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the R² of `predict`.

        For a list of quantiles it is their mean D² of the pinball loss instead, and for survival
        Harrell's concordance index.
        """
        check_is_fitted(self)
        model, kind = self._with_offset(X, offset), self._target_kind
        if kind in ("one", "several"):
            return RegressorMixin.score(model, X, y, sample_weight)
        y, predicted, weights = metric_inputs(model, X, y, sample_weight)
        if kind == "quantiles":
            pairs = zip(self._quantiles, predicted.T, strict=True)
            scores = [
                sklearn.metrics.d2_pinball_score(y, p, sample_weight=weights, alpha=q)
                for q, p in pairs
            ]
            return float(np.mean(scores))
        bounds = as_time_bounds(y, "y", len(predicted), "X", takes_bounds=kind == "aft")
        weights = as_weights(weights, "sample_weight", len(predicted), "X")
        return concordance_index(bounds, predicted if kind == "cox" else -predicted, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        predicted = onnx.apply_link(self._link, self._onnx_raw(X))
        if len(self._quantiles) > 1:
            predicted = onnx.sort_rows(predicted, len(self._quantiles))
        return onnx.regressor_outputs(predicted, self._target_kind in ("several", "quantiles"))

    def _check_export(self) -> None:
        super()._check_export()
        if len(self._quantiles) > 1:
            warn("The exported model's quantiles may cross. Sort each row of its predictions.")

    def _apply_link(self, raw: Array) -> Array:
        # Sorting quantiles that cross never raises their total loss.
        return np.sort(raw, axis=1) if self._quantiles else LINK_FUNCTIONS[self._link_name](raw)

    def _shaped(self, predicted: Array) -> Array:
        return predicted if self._target_kind in ("several", "quantiles") else predicted[:, 0]

    def _encode_targets(self, y: Any, n_rows: int, is_warm: bool) -> tuple[Objective, HostArray]:
        self._target_kind = self.loss if self.loss in ("cox", "aft") else "one"
        targets = self._read_targets(y, "y", n_rows, "X")
        cls = REGRESSION_LOSSES.get(self.loss if isinstance(self.loss, str) else "", SquaredError)
        objective = cls.from_parameters(self._parameters, count_targets(targets))
        objective.check_targets(targets, "y")
        self._quantiles = objective.alpha if isinstance(objective.alpha, tuple) else ()
        if self._quantiles or objective.n_outputs > 1:
            self._target_kind = "quantiles" if self._quantiles else "several"
        return objective, targets

    def _encode_validation_targets(self, y: Any, n_rows: int, objective: Objective) -> HostArray:
        targets = self._read_targets(y, "y_val", n_rows, "X_val")
        n_wanted = objective.n_outputs if self._target_kind == "several" else 1
        n_given = count_targets(targets)
        if n_given != n_wanted and self._target_kind not in ("cox", "aft"):
            raise ValueError(f"y_val has {n_given} columns, and y has {n_wanted}.")
        objective.check_targets(targets, "y_val")
        return targets

    def _read_targets(self, y: Any, name: str, n_rows: int, x_name: str) -> HostArray:
        if self._target_kind in ("cox", "aft"):
            return as_time_bounds(y, name, n_rows, x_name, takes_bounds=self._target_kind == "aft")
        columns = [as_numbers(column, name) for column in as_columns(y, name, n_rows, x_name)]
        return stack_columns(columns) if len(columns) > 1 else columns[0]

    def _decode_targets(self, y: HostArray) -> HostArray:
        return from_time_bounds(y) if self._target_kind == "cox" else y

    @property
    def _default_metric(self) -> str:
        return "neg_mean_squared_error" if self._target_kind in ("one", "several") else "score"

    def _device_scorer(self, name: Any) -> Scorer | None:
        if self._target_kind in ("one", "several"):
            return metrics.regression_scorer(name, self._link_name)
        if isinstance(name, str) and name != "score":
            raise ValueError(
                f"The scorer {name!r} compares y with one prediction of it, which survival and "
                "several quantiles do not give. Use eval_metric='score', or a function as scoring."
            )
        return None

    def _conflicts_with(self, earlier: Self) -> list[str]:
        # A higher hazard is a shorter time, so these trees would have the opposite sign.
        differs = (self._target_kind == "cox") != (earlier._target_kind == "cox")
        return super()._conflicts_with(earlier) + ["loss='cox' in only one of the fits"] * differs

    def _count_classes(self, y: Any) -> int:
        if self.loss == "quantile" and np.ndim(self.quantile):
            return len(self.quantile)
        return 1 if self.loss in ("cox", "aft") else count_targets(y)

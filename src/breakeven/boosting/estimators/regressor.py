"""The gradient boosting regressor."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import RegressorMixin
from breakeven.boosting.docstrings import with_shared_sections
from breakeven.boosting.estimators.base import BaseHistGradientBoosting
from breakeven.boosting.objectives import OBJECTIVES, Objective
from breakeven.compat.sklearn import Interval, StrOptions
from breakeven.data.targets import as_numbers
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.trees.link import Link
from breakeven.utils.arrays import Array, HostArray

_LOSSES = {key.name.lower(): cls for key, cls in OBJECTIVES.items() if not cls.is_classification}


@with_shared_sections
class HistGradientBoostingRegressor(RegressorMixin, BaseHistGradientBoosting):
    """Gradient-boosted trees for regression, on the GPU or the CPU.

    This replaces scikit-learn's class of the same name. With one `random_state`, the model is the
    same bit for bit on every device.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "poisson", "gamma"}
        The default is "squared_error". "poisson" needs y >= 0 and "gamma" y > 0.
    quantile : float or None, default=None
        The quantile to predict with the loss "quantile", between 0 and 1.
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

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseHistGradientBoosting._parameter_constraints,
        "loss": [StrOptions(set(_LOSSES))],
        "quantile": [Interval(Real, 0, 1, closed="neither"), None],
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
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
        l1_regularization: float = 0.0,
        min_child_weight: float | str = "auto",
        min_split_gain: float = 0.0,
        max_delta_step: float | str = "auto",
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """Predict each row's target. GPU input gives a CuPy array."""
        check_is_fitted(self)
        return self._predict(X, self._link.apply, 1)[:, 0]

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the result of `predict` after each round."""
        yield from self._staged(X, lambda raw: self._link.apply(raw)[:, 0])

    @property
    def _link(self) -> Link:
        return Link("exponential" if self._raw_is_log else "identity", (1,))

    def _encode_targets(self, y: HostArray, is_warm: bool) -> tuple[Objective, HostArray]:
        objective = _LOSSES[self.loss].from_parameters(self._parameters)
        raw_is_log = objective.link == "exponential"
        if is_warm and raw_is_log != self._raw_is_log:
            raise ValueError(
                f"warm_start cannot go on with loss={self.loss!r}: of the old loss and the new, "
                "only one predicts a logarithm."
            )
        self._raw_is_log: bool = raw_is_log
        return objective, _checked_targets(y, objective, "y")

    def _encode_validation_targets(self, y: HostArray, objective: Objective) -> HostArray:
        return _checked_targets(y, objective, "y_val")


def _checked_targets(y: HostArray, objective: Objective, name: str) -> HostArray:
    numbers = as_numbers(y, name)
    objective.check_targets(numbers, name)
    return numbers

"""The gradient boosting classifier."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import ClassifierMixin
from breakeven.boosting.docstrings import with_shared_sections
from breakeven.boosting.estimators.base import BaseHistGradientBoosting
from breakeven.boosting.objectives import Binomial, Multinomial, Objective
from breakeven.compat.sklearn import StrOptions
from breakeven.data import targets
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.trees.link import Link, identity, predicted_classes, probabilities
from breakeven.utils.arrays import Array, HostArray


@with_shared_sections
class HistGradientBoostingClassifier(ClassifierMixin, BaseHistGradientBoosting):
    """Gradient-boosted trees for classification, on the GPU or the CPU.

    This replaces scikit-learn's class of the same name. With one `random_state`, the model is the
    same bit for bit on every device.

    Parameters
    ----------
    loss : {"log_loss"}, default="log_loss"
    class_weight : dict, "balanced" or None, default=None
        The weight of each label, which multiplies `sample_weight`.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> model = be.HistGradientBoostingClassifier(min_samples_leaf=1)
    >>> model.fit([[1], [2], [3], [4]], ["low", "low", "high", "high"]).predict([[3.5]]).tolist()
    ['high']
    """

    classes_: HostArray
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseHistGradientBoosting._parameter_constraints,
        "loss": [StrOptions({"log_loss"})],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        loss: str = "log_loss",
        *,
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
        class_weight: dict[Any, float] | str | None = None,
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
        """Predict each row's class. GPU input gives a CuPy array, if the labels are numbers."""
        return self._labels(self._predict(X, predicted_classes, 1, np.dtype(np.int64)))

    @lazy_for_dask
    def predict_proba(self, X: Any) -> Array:
        """Predict probabilities, with a column for each of `classes_`."""
        check_is_fitted(self)
        return self._predict(X, self._probabilities, len(self.classes_))

    @lazy_for_dask
    def decision_function(self, X: Any) -> Array:
        """Return the raw predictions: log-odds for two classes, and a column per class for more."""
        check_is_fitted(self)
        return _squeeze_outputs(self._predict(X, identity, self.n_trees_per_iteration_))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the result of `predict` after each round."""
        yield from map(self._labels, self._staged(X, predicted_classes))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield the result of `predict_proba` after each round."""
        yield from self._staged(X, self._probabilities)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield the result of `decision_function` after each round."""
        yield from self._staged(X, _squeeze_outputs)

    @property
    def _link(self) -> Link:
        return Link(self._log_loss().link, (self.n_trees_per_iteration_,))

    def _log_loss(self) -> Objective:
        return Multinomial(len(self.classes_)) if len(self.classes_) > 2 else Binomial()

    def _probabilities(self, raw: Array) -> Array:
        return probabilities(raw) if len(self.classes_) > 1 else raw * 0 + 1

    def _labels(self, indices: Array) -> Array:
        return targets.decode_labels(indices[:, 0], self.classes_)

    def _encode_targets(self, y: HostArray, is_warm: bool) -> tuple[Objective, HostArray]:
        if is_warm:
            indices = targets.match_labels(y, self.classes_, "y")
        else:
            self.classes_, indices = targets.encode_labels(y, "y")
        return self._log_loss(), indices

    def _encode_validation_targets(self, y: HostArray, objective: Objective) -> HostArray:
        return targets.match_labels(y, self.classes_, "y_val")

    def _training_weights(self, y: HostArray, weights: HostArray | None) -> HostArray | None:
        if self.class_weight is None:
            return weights
        by_class = targets.compute_class_weights(self.class_weight, y, self.classes_)
        product = by_class[y] if weights is None else by_class[y] * weights
        return targets.as_weights(product, "class_weight times sample_weight", len(y), "X")

    def _decode_targets(self, y: HostArray) -> HostArray:
        return self.classes_[y]


def _squeeze_outputs(raw: Array) -> Array:
    return raw[:, 0] if raw.shape[1] == 1 else raw

"""The gradient boosting classifier."""

from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import ClassifierMixin
from breakeven.base.onnx_graph import Value
from breakeven.boosting import metrics
from breakeven.boosting.docstrings import with_shared_sections
from breakeven.boosting.estimators.base import SAVED_CUSTOM_LOSS, BaseHistGradientBoosting
from breakeven.boosting.estimators.datasets import count_targets
from breakeven.boosting.estimators.parameters import MULTI_STRATEGY
from breakeven.boosting.monitor import Scorer
from breakeven.boosting.objectives import Objective
from breakeven.boosting.objectives.classification import Binomial, Multinomial, OneVsRest
from breakeven.compat.sklearn import Hidden, StrOptions
from breakeven.data import targets
from breakeven.data.distributed_array import map_rows, stack_columns
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.trees import onnx
from breakeven.trees.link import LINK_FUNCTIONS, identity, predicted_classes, probabilities
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.warnings import warn


@with_shared_sections
class HistGradientBoostingClassifier(ClassifierMixin, BaseHistGradientBoosting):
    """Gradient-boosted trees for classification, on the GPU or the CPU.

    This replaces scikit-learn's class of the same name. With one `random_state`, the model is the
    same bit for bit on every device.

    Parameters
    ----------
    loss : {"log_loss", "one_vs_rest"} or callable, default="log_loss"
        With over two classes, "log_loss" fits a softmax, and "one_vs_rest" a sigmoid for each. A
        function takes the classes' indices and the raw predictions, and returns their gradients
        and hessians. A y with several columns of 0 and 1 gets a sigmoid for each label.
    class_weight : dict, "balanced" or None, default=None
        The weight of each label, which multiplies `sample_weight`.
    class_subsample : dict or None, default=None
        For each label, the probability that its rows are used in a round. It multiplies
        `subsample`, and does not reweight the rows.
    {multi_strategy}
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        With several labels, a list that has 0 and 1 for each.
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> model = be.HistGradientBoostingClassifier(min_samples_leaf=1)
    >>> model.fit([[1], [2], [3], [4]], ["low", "low", "high", "high"]).predict([[3.5]]).tolist()
    ['high']
    """

    classes_: Any
    _default_metric = "neg_log_loss"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseHistGradientBoosting._parameter_constraints,
        **MULTI_STRATEGY,
        "loss": [
            StrOptions({"log_loss", "one_vs_rest"}),
            callable,
            Hidden(StrOptions({SAVED_CUSTOM_LOSS})),
        ],
        "class_subsample": [dict, None],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        loss: str | Callable[[Array, Array], Any] = "log_loss",
        *,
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
        class_weight: dict[Any, float] | str | None = None,
        class_subsample: dict[Any, float] | None = None,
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
        """Predict each row's class. GPU input gives a CuPy array, if the labels are numbers."""
        check_is_fitted(self)
        width = 1 if self._indicators is None else len(self.classes_)
        indices = self._with_offset(X, offset)._predict(X, self._indices, width, np.dtype(np.int64))
        return self._labels(indices)

    @lazy_for_dask
    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Predict probabilities, with a column for each of `classes_`."""
        check_is_fitted(self)
        return self._with_offset(X, offset)._predict(X, self._probabilities, len(self.classes_))

    @lazy_for_dask
    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Return the raw predictions: log-odds for two classes, and a column per class for more."""
        check_is_fitted(self)
        n_outputs = len(self._ensemble.baseline)
        return _squeeze_outputs(self._with_offset(X, offset)._predict(X, identity, n_outputs))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield the result of `predict` after each round."""
        yield from map(self._labels, self._staged(X, offset, self._indices))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield the result of `predict_proba` after each round."""
        yield from self._staged(X, offset, self._probabilities)

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Yield the result of `decision_function` after each round."""
        yield from self._staged(X, offset, _squeeze_outputs)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the fraction of the rows that `predict` gets right."""
        return ClassifierMixin.score(self._with_offset(X, offset), X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _indicators(self) -> HostArray | None:
        """With several labels, 0 and 1 in the type of y."""
        return self.classes_[0] if isinstance(self.classes_, list) else None

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        raw, link = self._onnx_raw(X), self._link
        if self._indicators is not None:
            labels = (raw > 0).astype(np.int64).index_into(self._indicators)
            return {"predict": labels, "predict_proba": raw.sigmoid()}
        if link.name == "multiclass_ova":
            raw = -onnx.softplus(-raw)
        is_binary = sum(link.widths) < len(self.classes_)
        link = link._replace(name="sigmoid" if is_binary else "softmax")
        return onnx.classifier_outputs(link, raw, [self.classes_])

    def _check_export(self) -> None:
        super()._check_export()
        if self._link_name == "multiclass_ova":
            warn("The exported model does not scale its probabilities to add up to 1.")

    def _probabilities(self, raw: Array) -> Array:
        if self._indicators is not None:
            return LINK_FUNCTIONS["sigmoid"](raw)
        if self._link_name == "multiclass_ova":
            raw = -np.logaddexp(0.0, -raw)  # The softmax of log-sigmoids is their share of the sum.
        return probabilities(raw) if len(self.classes_) > 1 else raw * 0 + 1

    def _indices(self, raw: Array) -> Array:
        return predicted_classes(raw) if self._indicators is None else (raw > 0).astype(np.int64)

    def _labels(self, indices: Array) -> Array:
        if self._indicators is not None:
            return targets.decode_labels(indices, self._indicators)
        return targets.decode_labels(indices[:, 0], self.classes_)

    def _encode_targets(self, y: Any, n_rows: int, is_warm: bool) -> tuple[Objective, HostArray]:
        columns = targets.as_columns(y, "y", n_rows, "X")
        if is_warm:
            encoded = self._match_targets(columns, "y")
        elif len(columns) > 1:
            # scikit-learn's tools would take the labels' positions [0, 1] for two classes.
            dtype = np.result_type(*(column.dtype for column in columns))
            self.classes_ = [np.arange(2).astype(dtype) for _ in columns]
            encoded = _as_indicators(columns, "y")
        else:
            self.classes_, encoded = targets.encode_labels(columns[0], "y")
        if self._indicators is not None and (self.class_weight or self.class_subsample):
            raise ValueError("class_weight and class_subsample need a y with one class a row.")
        if self._indicators is not None or len(self.classes_) <= 2:
            return Binomial(len(columns)), encoded
        objective = OneVsRest if self.loss == "one_vs_rest" else Multinomial
        return objective(len(self.classes_)), encoded

    def _encode_validation_targets(self, y: Any, n_rows: int, objective: Objective) -> HostArray:
        return self._match_targets(targets.as_columns(y, "y_val", n_rows, "X_val"), "y_val")

    def _match_targets(self, columns: list[HostArray], name: str) -> HostArray:
        if len(columns) != (n_wanted := 1 if self._indicators is None else len(self.classes_)):
            raise ValueError(f"{name} has {len(columns)} columns, and the model takes {n_wanted}.")
        if self._indicators is not None:
            return _as_indicators(columns, name)
        return targets.match_labels(columns[0], self.classes_, name)

    def _device_scorer(self, name: Any) -> Scorer | None:
        if self._indicators is not None and name == self._default_metric:
            return metrics.bind_label_log_loss
        if self._indicators is not None or self._link_name == "multiclass_ova":
            return None
        if len(self.classes_) != 2:
            return metrics.multiclass_scorer(name)
        # scikit-learn's average precision is that of the label 1, even where it is the first class.
        is_reversed = name == "average_precision" and self.classes_.tolist()[0] == 1
        return None if is_reversed else metrics.binary_scorer(name)

    def _training_weights(self, y: HostArray, weights: HostArray | None) -> HostArray | None:
        if self.class_weight is None:
            return weights
        by_class = targets.compute_class_weights(self.class_weight, y, self.classes_)
        by_row = map_rows(by_class.take, y)
        product = by_row if weights is None else by_row * weights
        return targets.as_weights(product, "class_weight times sample_weight", len(y), "X")

    def _class_fractions(self) -> HostArray | None:
        if not (given := self.class_subsample):
            return None
        labels = self.classes_.tolist()
        if unknown := [label for label in given if label not in labels]:
            raise ValueError(
                f"class_subsample has {unknown[:5]}, but the classes are {labels[:20]}."
            )
        if not all(isinstance(value, Real) and 0 < float(value) <= 1 for value in given.values()):
            raise ValueError(f"class_subsample must hold numbers above 0 and up to 1; got {given}.")
        return np.array([given.get(label, 1.0) for label in labels]) * self.subsample

    def _check_init_model(self, model: Any) -> None:
        """A booster that was trained on the classes' indices knows no labels, and suits any."""
        super()._check_init_model(model)
        theirs, ours = (np.asarray(getattr(m, "classes_", [])).tolist() for m in (model, self))
        if self._indicators is None and theirs not in (ours, list(range(len(theirs)))):
            raise ValueError(f"init_model has the classes {theirs[:20]}, and y {ours[:20]}.")

    def _decode_targets(self, y: HostArray) -> HostArray:
        return (self.classes_ if self._indicators is None else self._indicators)[y]

    def _count_classes(self, y: Any) -> int:
        if (n_labels := count_targets(y)) > 1:
            return n_labels
        return n_classes if (n_classes := super()._count_classes(y)) > 2 else 1


def _as_indicators(columns: list[HostArray], name: str) -> HostArray:
    for number, column in enumerate(columns):
        if column.dtype.kind not in "biuf" or not ((column == 0) | (column == 1)).all():
            raise ValueError(
                f"A {name} with several columns must hold only 0 and 1, and column {number} does "
                "not. For several targets with more classes, use MultiOutputClassifier."
            )
    return stack_columns(columns).astype(np.int32)


def _squeeze_outputs(raw: Array) -> Array:
    return raw[:, 0] if raw.shape[1] == 1 else raw

"""LightGBM's scikit-learn estimators."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import ClassifierMixin, RegressorMixin
from breakeven.base.state import VersionedState
from breakeven.data.targets import compute_class_weights, decode_labels, encode_labels, match_labels
from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.callbacks import Callback, record_evaluation
from breakeven.lightgbm.dataset import Dataset, compute_dask
from breakeven.lightgbm.parameters import as_list, main_name, resolve_params, winning_names
from breakeven.lightgbm.training import train
from breakeven.lightgbm.unsupported import refuse, refuse_arguments
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.warnings import warn


class LGBMModel(VersionedState):
    """The base class of `LGBMRegressor` and `LGBMClassifier`, which wraps `train`."""

    # `train` checks the parameters, so scikit-learn has none to check.
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {}
    _other_params: dict[str, Any]  # the constructor's `**kwargs`
    _default_objective = "regression"
    _predicts_lazily = False

    def __init__(
        self,
        *,
        boosting_type: str = "gbdt",
        num_leaves: int = 31,
        max_depth: int = -1,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample_for_bin: int = 200_000,
        objective: str | None = None,
        class_weight: dict[Any, float] | str | None = None,
        min_split_gain: float = 0.0,
        min_child_weight: float = 1e-3,
        min_child_samples: int = 20,
        subsample: float = 1.0,
        subsample_freq: int = 0,
        colsample_bytree: float = 1.0,
        reg_alpha: float = 0.0,
        reg_lambda: float = 0.0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        importance_type: str = "split",
        **kwargs: Any,
    ) -> None:
        named = dict(locals())
        del named["self"], named["kwargs"]
        self.__dict__.update(named, _other_params=kwargs)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | self._other_params

    def set_params(self, **params: Any) -> Self:
        named = {name: params.pop(name) for name in super().get_params(False) if name in params}
        self._other_params = self._other_params | params
        return super().set_params(**named)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        eval_set: Any = None,
        eval_names: Sequence[str] | None = None,
        eval_sample_weight: Sequence[Any] | None = None,
        eval_metric: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Sequence[Callback] | None = None,
        eval_X: Any = None,
        eval_y: Any = None,
        **unsupported: Any,
    ) -> Self:
        """Fit as LightGBM's estimators do. `init_score`, `init_model` and the like are refused."""
        refuse_arguments(**unsupported)
        params = self._resolve_params()
        columns = {"feature_name": feature_name, "categorical_feature": categorical_feature}
        train_set = Dataset(X, y, weight=sample_weight, **columns)
        pairs = [eval_set] if isinstance(eval_set, tuple) else list(eval_set or ())
        if isinstance(eval_X, tuple):
            pairs += zip(eval_X, eval_y, strict=True)
        elif eval_X is not None:
            pairs.append((eval_X, eval_y))
        weights = dict(enumerate(eval_sample_weight or ()))
        valid_sets = [
            train_set if rows is X and label is y else Dataset(rows, label, weight=weights.get(i))
            for i, (rows, label) in enumerate(pairs)
        ]
        train_set, *valid_sets = compute_dask([train_set, *valid_sets])
        attributes = self._encode_labels(train_set, valid_sets, params)

        metrics = as_list(eval_metric)
        names = [_metric_name(metric, params) for metric in metrics if not callable(metric)]
        params["metric"] = names + (as_list(params["metric"]) or [params["objective"]])
        feval = [_as_feval(metric) for metric in metrics if callable(metric)]
        record = record_evaluation({})
        callbacks = [*(callbacks or ()), *([record] if valid_sets else [])]
        # The number of rounds is in `params`, which overrides the argument.
        booster = train(params, train_set, 0, valid_sets, eval_names, feval, callbacks=callbacks)

        self._trees, self.evals_result_ = booster._trees, record.eval_result
        self.best_iteration_, self.best_score_ = booster.best_iteration, booster.best_score
        self.__dict__.update(attributes, objective_=params["objective"])
        return self

    def predict(
        self,
        X: Any,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **options: Any,
    ) -> Array:
        """Call `Booster.predict`. LightGBM's estimators take its arguments in another order."""
        leading = X, start_iteration, num_iteration, raw_score, pred_leaf, pred_contrib
        return self.booster_.predict(*leading, validate_features=validate_features, **options)

    @property
    def booster_(self) -> Booster:
        check_is_fitted(self)
        booster = Booster(self.get_params())
        booster._fitted, booster.best_score = self._trees, self.best_score_
        booster.best_iteration = self.best_iteration_
        return booster

    @property
    def feature_importances_(self) -> HostArray:
        return self.booster_.feature_importance(self.importance_type)

    @property
    def feature_name_(self) -> list[str]:
        return self.booster_.feature_name()

    @property
    def feature_names_in_(self) -> HostArray:
        return self.booster_._trees.feature_names_in_

    @property
    def n_features_in_(self) -> int:
        return self.booster_.num_feature()

    @property
    def n_iter_(self) -> int:
        return self.booster_.current_iteration()

    @property
    def report_(self) -> Any:
        return self.booster_.report_

    n_features_, n_estimators_ = n_features_in_, n_iter_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _resolve_params(self) -> dict[str, Any]:
        """Translate the constructor's arguments for `train`, and warn of those that are ignored."""
        named = super().get_params()
        del named["class_weight"], named["importance_type"]
        if isinstance(seed := named["random_state"], np.random.RandomState | np.random.Generator):
            named["random_state"] = int(seed.random() * 2**31)
        # As in LightGBM, any alias overrides these two. The other arguments win or lose by name.
        defaults = {
            "objective": named.pop("objective") or self._default_objective,
            "num_iterations": named.pop("n_estimators"),
        }
        winners = winning_names(params := named | self._other_params)
        for name, value in self._other_params.items():
            winner = winners.get(main_name(name), name)
            if value is not None and str(params[winner]) != str(value):
                warn(f"As in LightGBM, {name}={value} is ignored, since {winner}={params[winner]}.")
        return resolve_params(params, **defaults)

    def _encode_labels(
        self, train_set: Dataset, valid_sets: list[Dataset], params: dict[str, Any]
    ) -> dict[str, Any]:
        """Adapt the Datasets and `params` to the labels in place, and return fitted attributes."""
        refuse_arguments(class_weight=self.class_weight)
        return {}


class LGBMRegressor(RegressorMixin, LGBMModel):
    """A replacement for LightGBM's `LGBMRegressor`. Further parameters go in `**kwargs`."""


class LGBMClassifier(ClassifierMixin, LGBMModel):
    """A replacement for LightGBM's `LGBMClassifier`. Further parameters go in `**kwargs`."""

    _default_objective = "binary"

    def predict(
        self,
        X: Any,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **options: Any,
    ) -> Array:
        """Predict each row's most likely class. `Booster.predict` has the same arguments."""
        leading = X, raw_score, start_iteration, num_iteration, pred_leaf, pred_contrib
        values = self.predict_proba(*leading, validate_features, **options)
        if raw_score or pred_leaf:
            return values
        return decode_labels(values[:, : self.n_classes_].argmax(axis=1), self.classes_)

    def predict_proba(self, X: Any, raw_score: bool = False, *args: Any, **options: Any) -> Array:
        """Predict the probability of each of `classes_`. The arguments are those of `predict`."""
        values = super().predict(X, raw_score, *args, **options)
        return values if raw_score or values.ndim > 1 else np.stack([1 - values, values], axis=1)

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _encode_labels(
        self, train_set: Dataset, valid_sets: list[Dataset], params: dict[str, Any]
    ) -> dict[str, Any]:
        """Replace labels by class indices, choose the objective, and apply `class_weight`."""
        classes, indices = encode_labels(train_set._raw_labels(), "y")
        if len(classes) > 2 and params["objective"] == "binary":
            params["objective"] = "multiclass"
        if params["objective"] in ("multiclass", "softmax"):
            params["num_class"] = len(classes)
        elif params["objective"] != "binary":
            refuse(f"objective={params['objective']!r} in a classifier")
        train_set.label = indices
        if self.class_weight is not None:
            factors = compute_class_weights(self.class_weight, indices, classes)[indices]
            weights = train_set.get_weight()
            train_set.weight = factors if weights is None else factors * weights
        for dataset in valid_sets:
            if dataset is not train_set:
                dataset.label = match_labels(dataset._raw_labels(), classes, "eval_set")
        return {"classes_": classes}


def _metric_name(name: str, params: dict[str, Any]) -> str:
    """Give "logloss" and "error" the prefix that suits the number of classes, as LightGBM does."""
    stem = name.removeprefix("binary_").removeprefix("multi_")
    prefix = "multi" if params["num_class"] > 1 else "binary"
    return f"{prefix}_{stem}" if stem in ("logloss", "error") else name


def _as_feval(metric: Callable[..., Any]) -> Callable[[HostArray, Dataset], Any]:
    """Adapt `metric(y_true, y_pred[, weight])` to `train`'s `feval(predictions, dataset)`."""
    n_arguments = len(inspect.signature(metric).parameters)
    return lambda predictions, dataset: metric(
        *(dataset.get_label(), predictions, dataset.get_weight())[:n_arguments]
    )

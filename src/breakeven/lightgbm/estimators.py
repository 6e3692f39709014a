"""LightGBM's scikit-learn estimators."""

import inspect
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from breakeven.base.export import Destination
from breakeven.base.mixins import ClassifierMixin, RegressorMixin
from breakeven.boosting.export import as_lightgbm_name
from breakeven.data.targets import compute_class_weights, decode_labels, encode_labels, match_labels
from breakeven.interop.importers.estimators import as_classifier
from breakeven.lightgbm.aliases import by_main_name, main_name, winning_names
from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.callbacks import Callback, record_evaluation
from breakeven.lightgbm.dataset import Dataset, compute_dask
from breakeven.lightgbm.objectives import MULTICLASS_OBJECTIVES, objective_name
from breakeven.lightgbm.training import train
from breakeven.translation.estimator import KeywordEstimator
from breakeven.translation.parameters import as_list, as_seed
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.warnings import warn


class LGBMModel(KeywordEstimator):
    """The base class of LightGBM's estimators, which wraps `train`."""

    _default_objective, _default_metric = "regression", "l2"

    def __init__(
        self,
        *,
        boosting_type: str = "gbdt",
        num_leaves: int = 31,
        max_depth: int = -1,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample_for_bin: int = 200_000,
        objective: str | Callable[..., Any] | None = None,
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

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        *,
        group: Any = None,
        eval_set: Any = None,
        eval_names: Sequence[str] | None = None,
        eval_sample_weight: Any = None,
        eval_class_weight: Any = None,
        eval_init_score: Any = None,
        eval_group: Any = None,
        eval_metric: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Sequence[Callback] | None = None,
        init_model: Any = None,
        eval_X: Any = None,
        eval_y: Any = None,
        eval_at: Sequence[int] | None = None,
    ) -> Self:
        """Fit as LightGBM's estimators do. Each other `eval_` list has an item for each set."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        params = self._train_params()
        train_set = Dataset(
            X, y, None, sample_weight, group, init_score, feature_name, categorical_feature
        )
        fields = {"weight": eval_sample_weight, "group": eval_group, "init_score": eval_init_score}
        valid_sets = [
            train_set
            if rows is X and label is y
            else Dataset(rows, label, **{name: _item(given, i) for name, given in fields.items()})
            for i, (rows, label) in enumerate(_eval_pairs(eval_set, eval_X, eval_y))
        ]
        train_set, *valid_sets = compute_dask([train_set, *valid_sets])
        _apply_class_weight(train_set, self.class_weight)
        for index, dataset in enumerate(valid_sets):
            if dataset is not train_set:
                _apply_class_weight(dataset, _item(eval_class_weight, index))
        attributes = self._encode_labels(train_set, valid_sets, params)

        objective, metrics = params["objective"], as_list(eval_metric)
        default = _metric_name(self._default_metric, params) if callable(objective) else objective
        names = [_metric_name(metric, params) for metric in metrics if isinstance(metric, str)]
        params["metric"] = names + (as_list(params.get("metric")) or [default])
        params["objective"] = _on_dataset(objective) if callable(objective) else objective
        params.setdefault("eval_at", eval_at)
        feval = [_on_dataset(metric) for metric in metrics if callable(metric)]
        record = record_evaluation({})
        options = {"init_model": init_model, "callbacks": [*(callbacks or ()), record]}
        # The number of rounds is in `params`, which overrides the argument.
        booster = train(params, train_set, 0, valid_sets, eval_names, feval, **options)

        self._trees, self.evals_result_ = booster._trees, record.eval_result
        self.best_iteration_, self.best_score_ = booster.best_iteration, booster.best_score
        self.__dict__.update(attributes, objective_=objective)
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
        shape: Any = getattr(X, "shape", ())
        if len(shape) == 2 and shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return self.booster_.predict(*leading, validate_features=validate_features, **options)

    @property
    def booster_(self) -> Booster:
        check_is_fitted(self)
        params = self._train_params(is_fitting=False) | {"objective": self.objective_}
        booster = Booster._from_trees(
            self._trees, params | {"num_class": len(self._trees._ensemble.baseline)}
        )
        booster.best_iteration, booster.best_score = self.best_iteration_, self.best_score_
        return booster

    @property
    def feature_importances_(self) -> HostArray:
        return self.booster_.feature_importance(self.importance_type)

    @property
    def feature_name_(self) -> list[str]:
        return self.booster_.feature_name()

    @property
    def feature_names_in_(self) -> HostArray:
        if not hasattr(self.booster_._trees, "feature_names_in_"):
            raise AttributeError("The training data did not have feature names.")
        names = self.booster_._trees.feature_names_in_.tolist()
        is_respelled = list(map(as_lightgbm_name, names)) == self.feature_name_
        return np.array(names if is_respelled else self.feature_name_)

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

    def to_onnx(self, path: Destination = None) -> Any:
        """Write the model as ONNX, which needs the `onnx` extra. Without a path, return that."""
        return self.booster_.to_onnx(path)

    def __sklearn_is_fitted__(self) -> bool:
        return "_trees" in vars(self)

    def _without_code(self) -> Self:
        model = copy(self)
        model.__dict__.update(
            {n: "custom" for n in ("objective", "objective_") if callable(vars(self).get(n))}
        )
        return model

    def _train_params(self, is_fitting: bool = True) -> dict[str, Any]:
        """Put the constructor's arguments under their main names, and warn of any that lose."""
        named = self._named_params()
        del named["class_weight"], named["importance_type"]
        named["random_state"] = as_seed(named["random_state"]) if is_fitting else None
        # As in LightGBM, any alias overrides these two. The other arguments win or lose by name.
        defaults = {
            "objective": named.pop("objective") or self._default_objective,
            "num_iterations": named.pop("n_estimators"),
        }
        winners = winning_names(params := named | self._other_params)
        for name, value in self._other_params.items() if is_fitting else ():
            winner = winners.get(main_name(name), name)
            if value is not None and str(params[winner]) != str(value):
                warn(f"As in LightGBM, {name}={value} is ignored, since {winner}={params[winner]}.")
        return defaults | by_main_name(params)

    def _encode_labels(
        self, train_set: Dataset, valid_sets: list[Dataset], params: dict[str, Any]
    ) -> dict[str, Any]:
        """Adapt the Datasets and `params` to the labels in place, and return fitted attributes."""
        train_set.label = train_set._raw_labels()
        return {}


class LGBMRanker(LGBMModel):
    """A replacement for LightGBM's `LGBMRanker`. Its `fit` needs `group`."""

    _default_objective, _default_metric = "lambdarank", "ndcg"


class LGBMRegressor(RegressorMixin, LGBMModel):
    """A replacement for LightGBM's `LGBMRegressor`. Further parameters go in `**kwargs`."""


class LGBMClassifier(ClassifierMixin, LGBMModel):
    """A replacement for LightGBM's `LGBMClassifier`. Further parameters go in `**kwargs`."""

    _default_objective, _default_metric = "binary", "logloss"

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
        if raw_score or pred_leaf or pred_contrib or self._has_custom_objective:
            return values
        return decode_labels(values[:, : self.n_classes_].argmax(axis=1), self.classes_)

    def predict_proba(self, X: Any, raw_score: bool = False, *args: Any, **options: Any) -> Array:
        """Predict the probability of each of `classes_`. The arguments are those of `predict`."""
        values = super().predict(X, raw_score, *args, **options)
        if isinstance(values, list):  # These are the sparse SHAP values of each class.
            return values
        if self._has_custom_objective and not raw_score:
            warn(
                "A custom objective gives no probabilities or labels. Returning raw scores instead."
            )
            return values
        return values if raw_score or values.ndim > 1 else np.stack([1 - values, values], axis=1)

    def decision_function(self, X: Any, **options: Any) -> Array:
        """Predict raw scores."""
        return self.predict(X, raw_score=True, **options)

    def to_onnx(self, path: Destination = None) -> Any:
        """Write the model as ONNX, which needs the `onnx` extra. Without a path, return that."""
        return as_classifier(self.booster_._select_rounds(0, None), self.classes_).to_onnx(path)

    @property
    def _has_custom_objective(self) -> bool:
        return callable(self.objective_) or self.objective_ == "custom"

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _encode_labels(
        self, train_set: Dataset, valid_sets: list[Dataset], params: dict[str, Any]
    ) -> dict[str, Any]:
        """Replace labels by class indices, and choose the objective."""
        classes, train_set.label = encode_labels(train_set._raw_labels(), "y")
        if len(classes) > 2 and params["objective"] == "binary":
            params["objective"] = "multiclass"
        if len(classes) > 2:
            params["num_class"] = len(classes)
        elif not callable(params["objective"]) and objective_name(params) in MULTICLASS_OBJECTIVES:
            params.setdefault("num_class", len(classes))
        for dataset in valid_sets:
            if dataset is not train_set:
                dataset.label = match_labels(dataset._raw_labels(), classes, "eval_set")
        return {"classes_": classes}


def _eval_pairs(eval_set: Any, eval_X: Any, eval_y: Any) -> list[Any]:
    if eval_set is not None and (eval_X is not None or eval_y is not None):
        raise ValueError("Specify either 'eval_set' or 'eval_X' and 'eval_y', but not both.")
    if (eval_X is None) != (eval_y is None):
        raise ValueError("You must specify eval_X and eval_y, not just one of them.")
    if eval_X is None:
        return [eval_set] if isinstance(eval_set, tuple) else list(eval_set or ())
    return (
        list(zip(eval_X, eval_y, strict=True)) if isinstance(eval_X, tuple) else [(eval_X, eval_y)]
    )


def _item(by_set: Any, index: int) -> Any:
    """A validation set's item of a list or a dictionary, either of which may lack it."""
    return (by_set if isinstance(by_set, dict) else dict(enumerate(by_set or ()))).get(index)


def _apply_class_weight(dataset: Dataset, class_weight: Any) -> None:
    if class_weight is not None:
        classes, indices = encode_labels(dataset._raw_labels(), "y")
        factors = compute_class_weights(class_weight, indices, classes)[indices]
        dataset.weight = factors if (weights := dataset._weights()) is None else factors * weights


def _metric_name(name: str, params: dict[str, Any]) -> str:
    """Give "logloss" and "error" the prefix that suits the number of classes, as LightGBM does."""
    stem = name.removeprefix("binary_").removeprefix("multi_")
    prefix = "multi" if int(params.get("num_class", 1)) > 1 else "binary"
    return f"{prefix}_{stem}" if stem in ("logloss", "error") else name


def _on_dataset(function: Callable[..., Any]) -> Callable[[HostArray, Dataset], Any]:
    """Adapt `function(y_true, y_pred[, weight[, group]])` to take predictions and a Dataset."""
    n_arguments = len(inspect.signature(function).parameters)
    return lambda predictions, data: function(
        *(data.get_label(), predictions, data.get_weight(), data.get_group())[:n_arguments]
    )

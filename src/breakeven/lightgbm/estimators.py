"""LightGBM's scikit-learn estimators."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import ClassifierMixin, RegressorMixin
from breakeven.base.state import VersionedState
from breakeven.data.targets import (
    as_column,
    class_weights,
    decode_labels,
    encode_labels,
    match_labels,
)
from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.callbacks import Callback, record_evaluation
from breakeven.lightgbm.dataset import Dataset, with_computed_data
from breakeven.lightgbm.parameters import (
    as_list,
    main_name,
    refuse,
    refuse_given,
    resolve,
    winning_names,
)
from breakeven.lightgbm.training import train
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.warnings import warn


class LGBMModel(VersionedState):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {}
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
        given = locals()
        self.__dict__.update({name: given[name] for name in self._get_param_names()})
        self._other_params = kwargs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | self._other_params

    def set_params(self, **params: Any) -> Self:
        named = {name: params.pop(name) for name in self._get_param_names() if name in params}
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
        **others: Any,
    ) -> Self:
        """As LightGBM's. Other arguments, such as `init_score` and `init_model`, are refused."""
        refuse_given(**others)
        given = self._given()
        training = Dataset(
            X,
            y,
            weight=sample_weight,
            feature_name=feature_name,
            categorical_feature=categorical_feature,
        )
        pairs = [eval_set] if isinstance(eval_set, tuple) else list(eval_set or ())
        if eval_X is not None:
            are_several = isinstance(eval_X, tuple)
            pairs += zip(eval_X, eval_y, strict=True) if are_several else [(eval_X, eval_y)]
        weights = dict(enumerate(eval_sample_weight or ()))
        sets = [
            training
            if own_X is X and own_y is y
            else Dataset(own_X, own_y, weight=weights.get(place))
            for place, (own_X, own_y) in enumerate(pairs)
        ]
        training, *sets = with_computed_data([training, *sets])
        learned = self._learn_labels(training, given)
        sets = [own if own is training else self._validation(own, learned) for own in sets]
        asked, own = as_list(eval_metric), as_list(given["metric"]) or [given["objective"]]
        given["metric"] = [_metric(name, given) for name in asked if not callable(name)] + own
        custom = [_as_feval(function) for function in asked if callable(function)]
        record = record_evaluation({})
        booster = train(
            given, training, 0, sets, eval_names, custom, callbacks=[*(callbacks or ()), record]
        )
        self._trees, self.evals_result_ = booster._trees, record.eval_result
        self.best_iteration_, self.best_score_ = booster.best_iteration, booster.best_score
        self.__dict__.update(learned, objective_=given["objective"])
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
        """As `Booster.predict`, with the arguments in LightGBM's order for estimators."""
        first = X, start_iteration, num_iteration, raw_score, pred_leaf, pred_contrib
        return self.booster_.predict(*first, validate_features=validate_features, **options)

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

    def _given(self) -> dict[str, Any]:
        named = super().get_params()
        del named["class_weight"], named["importance_type"]
        if isinstance(seed := named["random_state"], np.random.RandomState | np.random.Generator):
            named["random_state"] = int(seed.random() * 2**31)
        # As in LightGBM, any alias beats these two arguments, and the others compete as names.
        defaults = {
            "objective": named.pop("objective") or self._default_objective,
            "num_iterations": named.pop("n_estimators"),
        }
        winners = winning_names(given := named | self._other_params)
        for name, value in self._other_params.items():
            winner = winners.get(main_name(name), name)
            if value is not None and str(given[winner]) != str(value):
                warn(f"As in LightGBM, {name}={value} is ignored, since {winner}={given[winner]}.")
        return resolve(given, **defaults)

    def _learn_labels(self, training: Dataset, given: dict[str, Any]) -> dict[str, Any]:
        """Change the Dataset and the parameters to suit them. Returns fitted attributes."""
        refuse_given(class_weight=self.class_weight)
        return {}

    def _validation(self, dataset: Dataset, learned: dict[str, Any]) -> Dataset:
        return dataset


class LGBMRegressor(RegressorMixin, LGBMModel):
    """LightGBM's class of this name, on breakeven's booster. Other parameters go in `**kwargs`."""


class LGBMClassifier(ClassifierMixin, LGBMModel):
    """LightGBM's class of this name, on breakeven's booster. Other parameters go in `**kwargs`."""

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
        """Each row's likeliest class. The arguments are those of `LGBMRegressor.predict`."""
        first = X, raw_score, start_iteration, num_iteration, pred_leaf, pred_contrib
        values = self.predict_proba(*first, validate_features, **options)
        if raw_score or pred_leaf:
            return values
        return decode_labels(values[:, : self.n_classes_].argmax(axis=1), self.classes_)

    def predict_proba(self, X: Any, raw_score: bool = False, *more: Any, **options: Any) -> Array:
        """A column for each of `classes_`. The arguments are those of `predict`."""
        values = super().predict(X, raw_score, *more, **options)
        return values if raw_score or values.ndim > 1 else np.stack([1 - values, values], axis=1)

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _learn_labels(self, training: Dataset, given: dict[str, Any]) -> dict[str, Any]:
        classes, indices = encode_labels(_labels(training), "y")
        if len(classes) > 2 and given["objective"] == "binary":
            given["objective"] = "multiclass"
        if given["objective"] in ("multiclass", "softmax"):
            given["num_class"] = len(classes)
        elif given["objective"] != "binary":
            refuse(f"objective={given['objective']!r} in a classifier")
        training.label = indices
        if self.class_weight is not None:
            factors, own = class_weights(self.class_weight, indices, classes), training.get_weight()
            training.weight = factors[indices] * (1 if own is None else own)
        return {"classes_": classes}

    def _validation(self, dataset: Dataset, learned: dict[str, Any]) -> Dataset:
        return dataset.set_label(match_labels(_labels(dataset), learned["classes_"], "eval_set"))


def _labels(dataset: Dataset) -> HostArray:
    return as_column(dataset.label, "y", dataset.num_data(), "X")


def _metric(name: str, given: dict[str, Any]) -> str:
    """An `eval_metric` may leave the number of classes open."""
    measure = name.removeprefix("binary_").removeprefix("multi_")
    family = "multi" if given["num_class"] > 1 else "binary"
    return f"{family}_{measure}" if measure in ("logloss", "error") else name


def _as_feval(metric: Callable[..., Any]) -> Callable[[HostArray, Dataset], Any]:
    n_arguments = len(inspect.signature(metric).parameters)
    return lambda predictions, dataset: metric(
        *(dataset.get_label(), predictions, dataset.get_weight())[:n_arguments]
    )

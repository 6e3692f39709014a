"""`XGBModel`, the base class of XGBoost's scikit-learn estimators."""

import inspect
import json
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.export import Destination
from breakeven.data.transfer import to_host
from breakeven.translation.estimator import KeywordEstimator
from breakeven.translation.parameters import as_seed
from breakeven.utils.arrays import FLOAT32, HostArray
from breakeven.xgboost.booster import Booster, ModelSource
from breakeven.xgboost.dmatrix import BorrowedMatrix, DMatrix
from breakeven.xgboost.errors import refuse_arguments
from breakeven.xgboost.training import train

_DEFAULT_ROUNDS = 100
# These parameters are the estimator's own, and do not go to the Booster.
_OWN_PARAMETERS = {
    *("n_estimators", "missing", "importance_type", "enable_categorical", "feature_types"),
    *("feature_weights", "early_stopping_rounds", "callbacks"),
}


class XGBModel(KeywordEstimator):
    """An estimator that wraps `train`. A parameter that is None has XGBoost's default."""

    _Booster: Booster
    objective: Any

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        n_estimators: int | None = None,
        verbosity: int | None = None,
        objective: str | Callable[..., Any] | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: Any = None,
        random_state: Any = None,
        missing: float = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Sequence[str] | None = None,
        feature_weights: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[Any] | None = None,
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
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
    ) -> Self:
        """Fit as XGBoost's estimators do. Each `_eval_set` list has an item for each set."""
        fields = {"weight": sample_weight, "base_margin": base_margin}
        by_set = {"weight": sample_weight_eval_set, "base_margin": base_margin_eval_set}
        return self._fit(X, y, fields, eval_set, by_set, verbose, xgb_model)

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> HostArray:
        """Predict, by default with the rounds up to the best one."""
        kind, rounds = "margin" if output_margin else "value", self._rounds(iteration_range)
        options = self.missing, validate_features, base_margin
        return to_host(
            self.get_booster().inplace_predict(self._features(X), rounds, kind, *options)
        )

    def apply(self, X: Any, iteration_range: tuple[int, int] | None = None) -> HostArray:
        """Return the node number of each row's leaf in each tree."""
        data, rounds = (
            BorrowedMatrix(
                self._features(X), missing=self.missing, enable_categorical=self.enable_categorical
            ),
            self._rounds(iteration_range),
        )
        checks_names = data.feature_names is not None
        return self.get_booster().predict(
            data, pred_leaf=True, validate_features=checks_names, iteration_range=rounds
        )

    def get_booster(self) -> Booster:
        check_is_fitted(self)
        return self._Booster

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters that go to the Booster."""
        params = self.get_params() | {"random_state": as_seed(self.random_state)}
        return {
            key: own
            for key, own in params.items()
            if key not in _OWN_PARAMETERS and not callable(own)
        }

    def get_num_boosting_rounds(self) -> int:
        return _DEFAULT_ROUNDS if self.n_estimators is None else self.n_estimators

    def set_params(self, **params: Any) -> Self:
        if self.__sklearn_is_fitted__():  # These apply to predictions too.
            self._Booster.set_param(
                {name: params.get(name) for name in ("device", "n_jobs", "nthread")}
            )
        return super().set_params(**params)

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        if not hasattr(self, "evals_result_"):
            raise ValueError("No evaluation result, `eval_set` is not used during training.")
        return self.evals_result_

    def save_model(self, fname: Any) -> None:
        """Write a file that XGBoost's estimator of the same kind can load."""
        booster = self.get_booster().copy()
        booster.set_attr(scikit_learn=json.dumps({"_estimator_type": self._kind}))
        booster.save_model(fname)

    def load_model(self, fname: ModelSource) -> None:
        booster = Booster({"n_jobs": self.n_jobs, "device": self.device}, model_file=fname)
        kind = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type", self._kind)
        if kind != self._kind:
            raise TypeError(
                f"Loading an estimator with different type. Expecting: {self._kind}, got: {kind}"
            )
        booster.set_attr(scikit_learn=None)
        self._Booster, self.objective = booster, booster._model.objective
        self.feature_types = booster.feature_types

    def to_onnx(self, path: Destination = None) -> Any:
        """Write the model as ONNX, which needs the `onnx` extra. Without a path, return that."""
        refuse_arguments(missing=None if self.missing is None or np.isnan(self.missing) else True)
        booster = self.get_booster()[: self._rounds(None)[1] or None]
        return self._export_onnx(booster, path)

    @property
    def feature_importances_(self) -> HostArray:
        """Each feature's fraction of the total by `importance_type`, whose default is "gain"."""
        booster = self.get_booster()
        scores = booster.get_score(importance_type=self.importance_type or "gain")
        values = np.array(
            [scores.get(name, 0) for name in booster._known_columns.display_names], FLOAT32
        )
        return values / (values.sum() or 1)

    @property
    def feature_names_in_(self) -> HostArray:
        if (names := self.get_booster().feature_names) is None:
            raise AttributeError("`feature_names_in_` is defined only when `X` has feature names.")
        return np.array(names)

    @property
    def n_features_in_(self) -> int:
        return self.get_booster().num_features()

    @property
    def best_iteration(self) -> int:
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        return self.get_booster().best_score

    @property
    def intercept_(self) -> HostArray:
        return self.get_booster()._model.base_score.copy()

    @property
    def report_(self) -> Any:
        return self.get_booster().report_

    def __sklearn_is_fitted__(self) -> bool:
        return "_Booster" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.no_validation, tags.input_tags.categorical = True, self.enable_categorical
        return tags

    def _without_code(self) -> Self:
        model = copy(self)
        model.callbacks, model.eval_metric = None, self._metrics()[0] or None
        if callable(self.objective):
            model.objective = None
        return model

    # What a subclass may change.

    _kind = "regressor"

    def _export_onnx(self, booster: Booster, path: Destination) -> Any:
        return booster.to_onnx(path)

    def _features(self, X: Any) -> Any:
        return X

    def _objective_params(self, dtrain: DMatrix) -> dict[str, Any]:
        """The parameters that follow from the labels."""
        return {}

    def _call_metric(self, metric: Callable[..., float], scores: HostArray, data: DMatrix) -> float:
        weights = {"sample_weight": data.get_weight()} if len(data.get_weight()) else {}
        return metric(data.get_label(), scores, **weights)

    # Helpers

    def _fit(
        self,
        X: Any,
        y: Any,
        fields: dict[str, Any],
        eval_set: Sequence[tuple[Any, Any]] | None,
        by_set: dict[str, Sequence[Any] | None],
        verbose: bool | int | None,
        xgb_model: Any,
    ) -> Self:
        """`fields` are arguments of the training DMatrix, and `by_set` has lists of the same."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        shared = {
            name: getattr(self, name) for name in ("missing", "enable_categorical", "feature_types")
        }
        dtrain = BorrowedMatrix(
            self._features(X), y, feature_weights=self.feature_weights, **fields, **shared
        )
        if any(own is not None and len(own) != len(eval_set or ()) for own in by_set.values()):
            raise ValueError(
                "Each list of weights, margins or groups needs an item for each `eval_set`."
            )
        evals = []
        for index, (rows, label) in enumerate(eval_set or ()):
            own: dict[str, Any] = {
                name: None if given is None else given[index] for name, given in by_set.items()
            }
            is_same = rows is X and label is y and all(own[name] is fields[name] for name in own)
            matrix = (
                dtrain if is_same else BorrowedMatrix(self._features(rows), label, **own, **shared)
            )
            evals.append((matrix, f"validation_{index}"))
        names, functions = self._metrics()
        params = (
            self.get_xgb_params() | self._objective_params(dtrain) | {"eval_metric": names or None}
        )

        def custom_metric(scores: HostArray, data: DMatrix) -> list[tuple[str, float]]:
            return [
                (metric.__name__, self._call_metric(metric, scores, data)) for metric in functions
            ]

        history: dict[str, Any] = {}
        self._Booster = train(
            *(params, dtrain, self.get_num_boosting_rounds(), evals),
            obj=_on_matrix(self.objective) if callable(self.objective) else None,
            early_stopping_rounds=self.early_stopping_rounds,
            evals_result=history,
            verbose_eval=verbose,
            xgb_model=xgb_model.get_booster() if hasattr(xgb_model, "get_booster") else xgb_model,
            callbacks=self.callbacks,
            custom_metric=custom_metric if functions else None,
        )
        self.__dict__.pop("evals_result_", None)
        if history:
            self.evals_result_ = history
        return self

    def _metrics(self) -> tuple[list[str], list[Callable[..., float]]]:
        """The names and the functions in `eval_metric`."""
        given = self.eval_metric
        metrics = (
            list(given)
            if isinstance(given, list | tuple | set)
            else []
            if given is None
            else [given]
        )
        if not all(isinstance(metric, str) or callable(metric) for metric in metrics):
            raise TypeError(f"Invalid type for the `eval_metric`: {given!r}")
        return [m for m in metrics if isinstance(m, str)], list(filter(callable, metrics))

    def _rounds(self, given: tuple[int, int] | None) -> tuple[int, int]:
        if given is not None and given[1]:
            return given
        best = self.get_booster().attr("best_iteration")
        return 0 if given is None else given[0], 0 if best is None else int(best) + 1


def _on_matrix(objective: Callable[..., Any]) -> Callable[[HostArray, DMatrix], Any]:
    """Adapt `objective(y_true, margins[, sample_weight])` to take margins and a DMatrix."""

    def call(margins: HostArray, data: DMatrix) -> Any:
        if not len(weights := data.get_weight()):
            return objective(data.get_label(), margins)
        if "sample_weight" not in inspect.signature(objective).parameters:
            raise ValueError("Custom objective doesn't have the `sample_weight` parameter.")
        return objective(data.get_label(), margins, sample_weight=weights)

    return call

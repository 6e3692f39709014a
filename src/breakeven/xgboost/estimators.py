"""XGBoost's scikit-learn estimators. Their parameters are those of `XGBModel`."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from sklearn.utils import Tags

from breakeven.base.export import Destination
from breakeven.base.mixins import ClassifierMixin, RegressorMixin
from breakeven.base.onnx_graph import Graph
from breakeven.trees.link import LINK_FUNCTIONS
from breakeven.trees.onnx import classifier_outputs
from breakeven.utils.arrays import HostArray
from breakeven.xgboost.base import XGBModel
from breakeven.xgboost.booster import Booster
from breakeven.xgboost.dmatrix import BorrowedMatrix, DMatrix


class XGBRegressor(RegressorMixin, XGBModel):
    """A replacement for XGBoost's `XGBRegressor`."""

    def __init__(self, *, objective: Any = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class XGBClassifier(ClassifierMixin, XGBModel):
    """A replacement for XGBoost's `XGBClassifier`. The classes are 0, 1, 2 and so on."""

    _kind = "classifier"

    def __init__(self, *, objective: Any = "binary:logistic", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def predict(self, X: Any, output_margin: bool = False, *args: Any, **options: Any) -> HostArray:
        """Predict each row's class, or with several labels, a 0 or 1 for each."""
        margins = super().predict(X, True, *args, **options)
        if output_margin:
            return margins
        if self._link.name == "softmax":
            return margins.argmax(axis=1)
        is_logit = self._link.name != "identity" or self._objective_name == "binary:logitraw"
        return (margins > (0 if is_logit else 0.5)).astype(np.int64)

    def predict_proba(self, X: Any, *args: Any, **options: Any) -> HostArray:
        """Predict the probability of each class, or of each label."""
        margins = super().predict(X, True, *args, **options)
        name = "sigmoid" if self._objective_name == "binary:logitraw" else self._link.name
        values = LINK_FUNCTIONS[name](margins.reshape(len(margins), -1)).astype(margins.dtype)
        return values if values.shape[1] > 1 else np.hstack([1 - values, values])

    @property
    def n_classes_(self) -> int:
        return max(self._link.widths[0], 2)

    @property
    def classes_(self) -> HostArray:
        return np.arange(self.n_classes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _link(self) -> Any:
        return self.get_booster()._model.link

    @property
    def _objective_name(self) -> str:
        return self.get_booster()._model.objective

    def _export_onnx(self, booster: Booster, path: Destination) -> Any:
        model, graph = booster._as_imported(), Graph()
        raw, link = model._onnx_raw(model._onnx_matrix(graph)), model._link
        if len(link.widths) > 1:  # Each output is a label.
            outputs = {"predict": (raw > 0).astype(np.int64), "predict_proba": raw.sigmoid()}
        else:
            link = (
                link._replace(name="sigmoid") if self._objective_name == "binary:logitraw" else link
            )
            outputs = classifier_outputs(link, raw, [self.classes_])
        return graph.finish(outputs, path)

    def _objective_params(self, dtrain: DMatrix) -> dict[str, Any]:
        found = np.unique(dtrain.get_label())
        if not np.array_equal(found, expected := np.arange(len(found))):
            raise ValueError(
                f"Invalid classes inferred from unique values of `y`.  Expected: {expected}, "
                f"got {found}"
            )
        given = self.objective if isinstance(self.objective, str) else "binary:logistic"
        if len(found) > 2:
            objective = given if given == "multi:softmax" else "multi:softprob"
            return {"objective": objective, "num_class": len(found)}
        n_classes = self._other_params.get("num_class") or 2
        return {"objective": given} | (
            {"num_class": n_classes} if given.startswith("multi:") else {}
        )


class _ForestMixin(XGBModel):
    """Grows `n_estimators` trees in one round, as a random forest does."""

    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        subsample: float = 0.8,
        colsample_bynode: float = 0.8,
        reg_lambda: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        rates: dict[str, Any] = {"learning_rate": learning_rate, "subsample": subsample}
        super().__init__(
            **rates, colsample_bynode=colsample_bynode, reg_lambda=reg_lambda, **kwargs
        )

    def get_xgb_params(self) -> dict[str, Any]:
        if self.early_stopping_rounds is not None or self.callbacks is not None:
            raise NotImplementedError(
                "A forest has one round, so it takes no early stopping or callbacks."
            )
        return super().get_xgb_params() | {"num_parallel_tree": super().get_num_boosting_rounds()}

    def get_num_boosting_rounds(self) -> int:
        return 1


class XGBRFRegressor(XGBRegressor, _ForestMixin):
    """A replacement for XGBoost's `XGBRFRegressor`."""


class XGBRFClassifier(XGBClassifier, _ForestMixin):
    """A replacement for XGBoost's `XGBRFClassifier`."""


class XGBRanker(XGBModel):
    """A replacement for XGBoost's `XGBRanker`. A frame's column "qid" gives each row's query."""

    _kind = "ranker"

    def __init__(self, *, objective: str = "rank:ndcg", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
    ) -> Self:
        """Fit on queries that are given by their sizes in `group`, or by each row's `qid`."""
        if not str(self.objective).startswith("rank:"):
            raise ValueError(f"XGBRanker takes a rank: objective; got {self.objective!r}.")
        if _qid_of(X) is not None and qid is not None:
            raise ValueError("Found both the special column `qid` in `X` and the argument `qid`.")
        if (qid := _qid_of(X) if qid is None else qid) is None and group is None:
            raise ValueError("group or qid is required for ranking task")
        if eval_set and eval_group is None and eval_qid is None:
            eval_qid = [_qid_of(rows) for rows, _ in eval_set]
            if any(ids is None for ids in eval_qid):
                raise ValueError(
                    "Either `group` or `qid` is required for each set: pass eval_group or eval_qid."
                )
        fields = {"weight": sample_weight, "base_margin": base_margin, "group": group, "qid": qid}
        lists = sample_weight_eval_set, base_margin_eval_set, eval_group, eval_qid
        return self._fit(
            X, y, fields, eval_set, dict(zip(fields, lists, strict=True)), verbose, xgb_model
        )

    def score(self, X: Any, y: Any) -> float:
        """Return the last metric, on a frame that has the column "qid"."""
        data = BorrowedMatrix(self._features(X), y, qid=_qid_of(X), missing=self.missing)
        if functions := self._metrics()[1]:
            return self._call_metric(functions[-1], self.predict(X), data)
        booster = self.get_booster()[: self._rounds(None)[1] or None]
        return booster._evaluate([(data, "eval")], None, False)[-1][-1]

    def _features(self, X: Any) -> Any:
        return X if _qid_of(X) is None else X.drop(columns="qid")

    def _call_metric(self, metric: Callable[..., float], scores: HostArray, data: DMatrix) -> float:
        """As in XGBoost, queries count by their sizes, and one with a single row scores 1."""
        y, spans = data.get_label(), pairwise(data.get_uint_info("group_ptr"))
        by_query = [metric(y[a:b], scores[a:b]) if b - a > 1 else 1.0 for a, b in spans]
        return float(np.average(by_query, weights=data.get_group()))


def _qid_of(X: Any) -> Any:
    return X["qid"] if is_pandas_dataframe(X) and "qid" in X else None

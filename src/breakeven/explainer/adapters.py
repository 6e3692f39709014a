"""Finding the trees inside each kind of model, and the way in which that model reads its input."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from breakeven.auto.encoding import TableEncoder
from breakeven.auto.model import TableModel
from breakeven.explainer.dmatrix import as_table, is_dmatrix, labels_of
from breakeven.interop.importers.loading import import_model
from breakeven.lightgbm.booster import Booster as LightGbmBooster
from breakeven.lightgbm.estimators import LGBMModel
from breakeven.trees.link import identity
from breakeven.trees.model import TreeModel
from breakeven.xgboost.base import XGBModel
from breakeven.xgboost.booster import Booster as XgbBooster
from breakeven.xgboost.dmatrix import BorrowedMatrix, DMatrix


class Adapter(NamedTuple):
    """A model as `TreeShap` needs it."""

    trees: TreeModel
    names: list[str] | None  # of the columns that are explained
    prepare: Callable[[Any], Any] = identity  # turns the user's X into that of `trees`
    wrapper: Any = None  # the model from which `adapt` can make this again, if `trees` is not
    encoder: TableEncoder | None = None  # A `train` model has several features for some columns.


def adapt(model: Any) -> Adapter:
    """Raises TypeError for a model that is not made of trees."""
    if (inner := getattr(model, "_fallback", None)) is not None:  # The patch left it to sklearn.
        return adapt(inner)
    if isinstance(model, TableModel):
        return _adapt_table_model(model)
    if isinstance(model, BaseEstimator) and not isinstance(model, Pipeline):
        check_is_fitted(model)
    if hasattr(model, "best_estimator_"):
        return adapt(model.best_estimator_)
    if isinstance(model, LGBMModel | LightGbmBooster):
        booster = model.booster_ if isinstance(model, LGBMModel) else model
        return Adapter(booster._select_rounds(0, None), booster.feature_name())
    if isinstance(model, XGBModel):
        return _adapt_xgboost(model.get_booster(), model._rounds(None), model.missing, model)
    if isinstance(model, XgbBooster):
        return _adapt_xgboost(model, (0, 0), None, model)
    if isinstance(model, TreeModel):
        return _adapt_estimator(model._shallow_copy())  # A later fit must not change the explainer.
    if isinstance(model, Pipeline):
        raise TypeError(
            "TreeExplainer takes a pipeline's last step. Pass pipeline[-1], and explain "
            "pipeline[:-1].transform(X)."
        )
    try:
        return _adapt_estimator(import_model(model))
    except TypeError:
        raise TypeError(
            "TreeExplainer takes a fitted booster or forest of breakeven, LightGBM, XGBoost or "
            f"scikit-learn; got {type(model).__name__}."
        ) from None


def _adapt_estimator(model: TreeModel) -> Adapter:
    names = model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None
    return Adapter(model, names, partial(_without_dmatrix, model))


def _adapt_table_model(model: TableModel) -> Adapter:
    encoder = model._encoder  # This raises if an automatic model is not fitted.
    if hasattr(model.estimator_, "svms_"):
        raise TypeError("This model has SVMs beside its trees. Fit it with use_svms=False.")
    return adapt(model.estimator_)._replace(
        names=model.feature_names_in_.tolist(),
        prepare=partial(model._predict_in_batches, predict=identity),
        wrapper=model,
        encoder=encoder,
    )


def _adapt_xgboost(
    booster: XgbBooster, rounds: tuple[int, int], missing: float | None, wrapper: Any
) -> Adapter:
    def prepare(X: Any) -> Any:
        matrix = X
        if not isinstance(X, DMatrix):
            matrix = BorrowedMatrix(as_table(X) if is_dmatrix(X) else X, missing=missing)
        if matrix.feature_names:
            booster._validate_names(matrix.feature_names)
        return matrix._recoded(booster._known_columns)

    trees = booster._select_rounds(rounds).predictor("auto")
    return Adapter(trees, booster.feature_names, prepare, wrapper)


def _without_dmatrix(model: TreeModel, X: Any) -> Any:
    if not is_dmatrix(X):
        return X
    if unlabelled := model._frame_kinds.keys() - labels_of(X).keys():
        raise ValueError(
            f"The model knows the categories of columns {sorted(unlabelled)} by their labels, and "
            "this DMatrix has only codes. Pass the frame."
        )
    return as_table(X)

"""XGBoost's `interpret` module: SHAP values, with the expected value apart."""

from typing import Any

from breakeven.utils.arrays import HostArray
from breakeven.xgboost.base import XGBModel
from breakeven.xgboost.booster import Booster
from breakeven.xgboost.dmatrix import BorrowedMatrix, DMatrix


def shap_values(
    model: Booster | XGBModel,
    X: Any,
    *,
    X_background: Any = None,
    output_margin: bool = False,
    iteration_range: tuple[int, int] | None = None,
    missing: float | None = None,
    validate_features: bool = True,
) -> tuple[HostArray, HostArray]:
    """Return the columns' SHAP values, and the expected value. Both always explain the margin."""
    if X_background is not None:
        raise NotImplementedError("X_background is not supported.")
    if isinstance(X, DMatrix) and missing is not None:
        raise ValueError("A DMatrix already has its missing value, so do not pass `missing`.")
    if isinstance(model, XGBModel):
        missing = model.missing if missing is None else missing
        iteration_range = model._rounds(iteration_range)
    booster: Any = model.get_booster() if isinstance(model, XGBModel) else model
    if not isinstance(booster, Booster):
        raise TypeError(f"Pass a Booster, or an estimator with get_booster; got {type(model)}.")
    values = booster.predict(
        X if isinstance(X, DMatrix) else BorrowedMatrix(X, missing=missing),
        pred_contribs=True,
        validate_features=validate_features,
        iteration_range=iteration_range or (0, 0),
    )
    return values[..., :-1], values[..., -1]

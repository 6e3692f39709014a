"""The private names of LightGBM and XGBoost that the patch needs."""

from typing import Any


def record_feature_names(dataset: Any, has_names: bool) -> None:
    """Note what LightGBM's estimators would have learned from constructing their Dataset."""
    dataset._has_non_default_feature_names = has_names


def is_constructed(dataset: Any) -> bool:
    return dataset._handle is not None


def min_delta_of(early_stopping: Any) -> float:
    """The parameter of XGBoost's callback."""
    return early_stopping._min_delta

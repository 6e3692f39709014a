"""scikit-learn's private helpers that have no public form."""

from functools import cache
from typing import Any, ClassVar

from sklearn import base, get_config
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import (
    Hidden,
    Interval,
    InvalidParameterError,
    RealNotInt,
    StrOptions,
)
from sklearn.utils.validation import _num_samples as num_samples

# `set_output` and `set_fit_request` keep their settings in these attributes.
OUTPUT_CONFIG, METADATA_REQUEST = "_sklearn_output_config", "_metadata_request"


class BaseEstimator(base.BaseEstimator):
    """scikit-learn's base class, with quicker `get_params`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]]

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        # Reading the signature would be a tenth of a small fit.
        return super()._get_param_names()


def parameter_names(cls: Any) -> list[str]:
    """The sorted names in the signature of an estimator's constructor."""
    return cls._get_param_names()


def validate_parameters(model: Any) -> None:
    """Check the parameters against `_parameter_constraints`, with scikit-learn's messages."""
    model._validate_params()


def transforms_to_frames(model: Any) -> bool:
    """Whether `set_output` or the global configuration asks for a data frame."""
    setting = getattr(model, OUTPUT_CONFIG, {}).get("transform")
    return (setting or get_config()["transform_output"]) != "default"


def serialize_requests(requests: Any) -> dict[str, dict[str, Any]]:
    """Return a `MetadataRequest` as each method's aliases, by parameter."""
    return requests._serialize()


def pop_category_encoder(booster: Any) -> Any:
    """Remove and return a histogram gradient booster's `OrdinalEncoder`, if it has one."""
    preprocessor, booster._preprocessor = booster._preprocessor, None
    return None if preprocessor is None else preprocessor.named_transformers_["encoder"]

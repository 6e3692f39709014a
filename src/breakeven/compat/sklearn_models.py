"""The private parts of scikit-learn's estimators that saving, importing and patching need."""

from typing import Any

# `set_output` and `set_fit_request` keep their settings in these attributes.
OUTPUT_CONFIG, METADATA_REQUEST = "_sklearn_output_config", "_metadata_request"


def parameter_names(estimator: Any) -> list[str]:
    """The parameters in the signature of an estimator, or of its class."""
    return estimator._get_param_names()


def validate_parameters(estimator: Any) -> None:
    estimator._validate_params()


def serialize_requests(requests: Any) -> dict[str, dict[str, Any]]:
    """Return a `MetadataRequest` as each method's aliases, by parameter."""
    return requests._serialize()


def pop_category_encoder(booster: Any) -> Any:
    """Remove and return a histogram gradient booster's `OrdinalEncoder`, if it has one."""
    preprocessor, booster._preprocessor = booster._preprocessor, None
    return None if preprocessor is None else preprocessor.named_transformers_["encoder"]

"""The private parts of scikit-learn's estimators that saving, importing and patching need."""

from typing import Any

METADATA_REQUEST = "_metadata_request"  # `set_fit_request` keeps its settings in this attribute.


def serialize_requests(requests: Any) -> dict[str, dict[str, Any]]:
    """Return a `MetadataRequest` as each method's aliases, by parameter."""
    return requests._serialize()


def pop_category_encoder(booster: Any) -> Any:
    """Remove and return a histogram gradient booster's `OrdinalEncoder`, if it has one."""
    preprocessor, booster._preprocessor = booster._preprocessor, None
    return None if preprocessor is None else preprocessor.named_transformers_["encoder"]

"""The private fitted state of the scikit-learn transformers that a model file can hold."""

from typing import Any

import numpy as np

from breakeven.utils.validation import check_array, check_range, require

_GROUPING = "_infrequent_enabled", "_infrequent_indices", "_default_to_infrequent_mappings"
PRIVATE_STATE = {
    "ColumnTransformer": ("_columns", "_remainder", "_transformer_to_input_indices"),
    "SimpleImputer": ("_fit_dtype", "_fill_dtype"),
    "KNNImputer": ("_fit_X", "_mask_fit_X", "_valid_mask"),
    "MissingIndicator": ("_precomputed", "_n_features"),
    "OneHotEncoder": (*_GROUPING, "_drop_idx_after_grouping", "_n_features_outs"),
    "OrdinalEncoder": (*_GROUPING, "_missing_indices"),
    "TargetEncoder": _GROUPING,
}


def restore_step(step: Any, fitted: dict[str, Any]) -> None:
    vars(step).update(fitted)
    if type(step).__name__ == "OneHotEncoder" and "categories_" in fitted:
        _check_indicators(step)


def _check_indicators(encoder: Any) -> None:
    """The encoder makes a sparse matrix from these indices, and SciPy does not check them."""
    dropped, widths = encoder._drop_idx_after_grouping, encoder._n_features_outs
    require(len(widths) == len(encoder.categories_), "a OneHotEncoder has the wrong widths")
    for column, categories in enumerate(encoder.categories_):
        groups = np.arange(len(categories))
        if encoder._infrequent_enabled and encoder._infrequent_indices[column] is not None:
            mapping = encoder._default_to_infrequent_mappings[column]
            groups = check_array(mapping, "a OneHotEncoder's groups", np.int64, len(categories))
        drop = [] if dropped is None or dropped[column] is None else [dropped[column]]
        indices = np.append(groups, drop).astype(np.int64)
        check_range(indices, "a OneHotEncoder", 0, widths[column] + len(drop))

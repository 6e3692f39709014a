"""scikit-learn's classes that a model file can name. `sklearn` imports each module at first use."""

from typing import Any

import sklearn

# These pipeline steps are safe to load: they run no code of the file's choosing, and any index that
# compiled code takes from them is checked.
_STEP_MODULES = {
    "Pipeline": "pipeline",
    **dict.fromkeys(("ColumnTransformer", "make_column_selector"), "compose"),
    **dict.fromkeys(("SimpleImputer", "KNNImputer", "MissingIndicator"), "impute"),
    **dict.fromkeys(
        (
            *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "Normalizer"),
            *("OneHotEncoder", "OrdinalEncoder", "TargetEncoder", "FunctionTransformer"),
        ),
        "preprocessing",
    ),
}


def step_class(name: str) -> type[Any] | None:
    module = _STEP_MODULES.get(name)
    return getattr(getattr(sklearn, module), name) if module else None


def splitters() -> dict[str, type[Any]]:
    return {
        name: getattr(sklearn.model_selection, name)
        for name in sklearn.model_selection.__all__
        if name.endswith(("KFold", "Split", "Out")) and not name.startswith("Base")
    }

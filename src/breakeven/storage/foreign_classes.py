"""scikit-learn's classes that a model file can name. `sklearn` imports each module at first use."""

from typing import Any

import sklearn

# These pipeline steps are safe to load: their fitted state is all public attributes, and no
# compiled code takes an index from it.
_SCALERS = "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "Normalizer"


def steps() -> dict[str, type[Any]]:
    scalers = {name: getattr(sklearn.preprocessing, name) for name in _SCALERS}
    return {"Pipeline": sklearn.pipeline.Pipeline, **scalers}


def splitters() -> dict[str, type[Any]]:
    return {
        name: getattr(sklearn.model_selection, name)
        for name in sklearn.model_selection.__all__
        if name.endswith(("KFold", "Split", "Out")) and not name.startswith("Base")
    }

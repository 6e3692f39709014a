"""The families of estimators that the command line's `--model` option chooses from."""

from collections.abc import Mapping
from difflib import get_close_matches
from enum import StrEnum
from typing import Any

from breakeven.boosting.estimators.classifier import HistGradientBoostingClassifier
from breakeven.boosting.estimators.regressor import HistGradientBoostingRegressor
from breakeven.compat.sklearn import validate_parameters
from breakeven.forest.estimators.classifiers import RandomForestClassifier
from breakeven.forest.estimators.regressors import RandomForestRegressor
from breakeven.svm.estimators.classifiers import SVC
from breakeven.svm.estimators.regressors import SVR


class ModelFamily(StrEnum):
    """A regressor and a classifier that use the same algorithm."""

    boosting = "boosting"
    forest = "forest"
    svm = "svm"

    def make_estimator(self, is_classification: bool) -> Any:
        """A new estimator with default parameters."""
        return _REGRESSORS_AND_CLASSIFIERS[self][is_classification]()

    def default_grid(self, n_features: int) -> dict[str, list[Any]]:
        """The values to try for the two parameters that matter most."""
        if self == ModelFamily.boosting:
            return {"max_leaf_nodes": [7, 15, 31, 63], "learning_rate": [0.05, 0.1, 0.2]}
        if self == ModelFamily.forest:
            return {"min_samples_leaf": [1, 3, 10], "max_features": ["sqrt", 0.5, 1.0]}
        widths = [float(f"{factor / n_features:.2g}") for factor in (0.25, 1, 4)]
        return {"C": [0.1, 1, 10, 100], "gamma": widths}


_REGRESSORS_AND_CLASSIFIERS = {
    ModelFamily.boosting: (HistGradientBoostingRegressor, HistGradientBoostingClassifier),
    ModelFamily.forest: (RandomForestRegressor, RandomForestClassifier),
    ModelFamily.svm: (SVR, SVC),
}


def set_checked_params(estimator: Any, parameters: Mapping[str, Any]) -> Any:
    """Set and validate parameters now, not at `fit`, and suggest a name for a misspelt one."""
    known = estimator.get_params()
    if name := min(parameters.keys() - known.keys(), default=None):
        similar = get_close_matches(name, known, 1)
        advice = f"Did you mean {similar[0]}?" if similar else f"It has {', '.join(known)}."
        raise ValueError(f"{type(estimator).__name__} has no parameter {name!r}. {advice}")
    validate_parameters(estimator.set_params(**parameters))
    return estimator

"""The models that the command line names."""

from collections.abc import Mapping
from difflib import get_close_matches
from enum import StrEnum
from typing import Any

from breakeven.boosting.classifier import HistGradientBoostingClassifier
from breakeven.boosting.regressor import HistGradientBoostingRegressor
from breakeven.forest.classifiers import RandomForestClassifier
from breakeven.forest.regressors import RandomForestRegressor
from breakeven.svm.classifiers import SVC
from breakeven.svm.regressors import SVR


class Family(StrEnum):
    boosting = "boosting"
    forest = "forest"
    svm = "svm"

    def estimator(self, classifies: bool) -> Any:
        return _REGRESSORS_AND_CLASSIFIERS[self][classifies]()


_REGRESSORS_AND_CLASSIFIERS = {
    Family.boosting: (HistGradientBoostingRegressor, HistGradientBoostingClassifier),
    Family.forest: (RandomForestRegressor, RandomForestClassifier),
    Family.svm: (SVR, SVC),
}


def with_parameters(estimator: Any, parameters: Mapping[str, Any]) -> Any:
    known = estimator.get_params()
    if name := min(parameters.keys() - known.keys(), default=None):
        near = [f"Did you mean {near}?" for near in get_close_matches(name, known, 1)]
        advice = near[0] if near else f"It has {', '.join(known)}."
        raise ValueError(f"{type(estimator).__name__} has no parameter {name!r}. {advice}")
    estimator.set_params(**parameters)._validate_params()
    return estimator

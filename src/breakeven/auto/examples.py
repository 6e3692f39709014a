"""A table made ready for one family of models, and the model that is fitted on it."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from breakeven.auto.columns import mean_and_spread
from breakeven.auto.encoding import Encoding
from breakeven.auto.families import Family, with_parameters
from breakeven.auto.importance import importances
from breakeven.auto.model import TableModel, takes_infinity
from breakeven.auto.reading import Features
from breakeven.auto.target import Target
from breakeven.utils.arrays import HostArray

_NOT_SETTABLE = {"device": "--device", "categorical_features": "--text"}


@dataclass(frozen=True)
class Examples:
    family: Family
    encoding: Encoding
    target: Target
    target_scaling: tuple[float, float]
    X: HostArray
    y: HostArray

    @classmethod
    def of(cls, features: Features, target: Target, family: Family, text: Collection[str]) -> Self:
        """An SVM's target is standardised too, so that C and epsilon suit any unit."""
        encoding = Encoding.learn(features, text, for_svm=family == Family.svm)
        X = encoding.matrix(
            features.values.select([column.name for column in encoding.columns]),
            takes_infinity(family.estimator(target.classes is not None)),
        )
        if n_unknown := np.count_nonzero(~target.is_known):
            warnings.warn(
                f"Left out {n_unknown:,} of {len(X):,} rows, which have no {target.name!r}; the "
                f"first is row {target.is_known.argmin() + 1:,}.",
                stacklevel=1,
            )
            X = X[target.is_known]
        if family != Family.svm or target.classes is not None:
            return cls(family, encoding, target, (0.0, 1.0), X, target.y)
        mean, spread = mean_and_spread(target.y)
        return cls(family, encoding, target, (mean, spread), X, (target.y - mean) / spread)

    @property
    def classifies(self) -> bool:
        return self.target.classes is not None

    def estimator(self, parameters: Mapping[str, Any]) -> Any:
        if name := min(parameters.keys() & _NOT_SETTABLE.keys(), default=None):
            raise ValueError(f"Use {_NOT_SETTABLE[name]} in place of the parameter {name}.")
        estimator = self.family.estimator(self.classifies)
        ours = {"random_state": 0, "categorical_features": self.encoding.categorical or None}
        defaults = {name: value for name, value in ours.items() if hasattr(estimator, name)}
        return with_parameters(estimator, {**defaults, **parameters})

    def fit(self, parameters: Mapping[str, Any], scores: dict[str, float]) -> TableModel:
        """On every row. Only this fit pays for an SVM's probabilities."""
        calibration = {"probability": True} if self.family == Family.svm and self.classifies else {}
        model = TableModel()
        model.estimator_ = self.estimator({**calibration, **parameters}).fit(self.X, self.y)
        model.target_, model.scores_, model.n_rows_ = self.target.name, scores, len(self.y)
        if self.target.classes is not None:
            model.classes_ = self.target.classes
        model.feature_importances_ = importances(model.estimator_, self.X, self.encoding.spans)
        model._columns = [tuple(column) for column in self.encoding.columns]
        model._target_scaling = self.target_scaling
        return model

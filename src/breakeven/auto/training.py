"""`TrainingTable`: a table encoded for one family of models, on which a `TableModel` is fitted."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from breakeven.auto.columns import mean_and_scale
from breakeven.auto.encoding import TableEncoder
from breakeven.auto.families import ModelFamily, set_checked_params
from breakeven.auto.importance import column_importances
from breakeven.auto.model import TableModel, allows_infinity
from breakeven.auto.reading import FeatureTable
from breakeven.auto.statistics import add_statistics
from breakeven.auto.target import Target
from breakeven.utils.arrays import HostArray
from breakeven.utils.warnings import warn

# Estimator parameters that the command line sets through options of their own.
_RESERVED_PARAMS = {"device": "--device", "categorical_features": "--text"}


class Evaluation(NamedTuple):
    """What fits with the same parameters showed on rows that they had not seen."""

    scores: dict[str, float]
    importances: HostArray | None = None  # Without these, the training rows decide.


@dataclass(frozen=True)
class TrainingTable:
    """The encoded features `X` and target `y` of the rows that have a target."""

    family: ModelFamily
    encoder: TableEncoder
    target: Target
    target_scaling: tuple[float, float]  # The mean and scale by which `y` was standardised.
    X: HostArray
    y: HostArray
    # Each row's category, in the columns whose target statistics are still zeros in `X`.
    pending_indices: dict[int, HostArray]

    @classmethod
    def from_table(
        cls,
        features: FeatureTable,
        target: Target,
        family: ModelFamily,
        text: Collection[str],
        kept: Collection[str] = (),
    ) -> Self:
        """Encode a table. An SVM's target is standardised, so that C and epsilon suit any unit."""
        encoder = TableEncoder.fit(features, text, family == ModelFamily.svm, kept)
        table = features.values.select([column.name for column in encoder.columns])
        estimator = family.make_estimator(is_classification=target.classes is not None)
        X = encoder.transform(table, allows_infinity(estimator))
        if n_missing := np.count_nonzero(~target.is_present):
            warn(
                f"Left out {n_missing:,} of {len(X):,} rows, which have no {target.name!r}; the "
                f"first is row {target.is_present.argmin() + 1:,}."
            )
            X = X[target.is_present]
        indices = {
            i: column.category_indices(table[i])[target.is_present]
            for i, column in enumerate(encoder.columns)
            if column.statistics is not None
        }
        if family != ModelFamily.svm or target.classes is not None:
            return cls(family, encoder, target, (0.0, 1.0), X, target.y, indices)
        mean, scale = mean_and_scale(target.y)
        return cls(family, encoder, target, (mean, scale), X, (target.y - mean) / scale, indices)

    @property
    def is_classification(self) -> bool:
        return self.target.classes is not None

    def with_statistics(self, training_rows: HostArray) -> Self:
        """Add the target statistics that an SVM needs, learnt from these rows only."""
        if not self.pending_indices:
            return self
        is_training = np.isin(np.arange(len(self.y)), training_rows)
        n_classes = 0 if self.target.classes is None else len(self.target.classes)
        encoder, X = add_statistics(
            self.encoder, self.X, self.pending_indices, self.y, n_classes, is_training
        )
        return replace(self, encoder=encoder, X=X, pending_indices={})

    def make_estimator(self, parameters: Mapping[str, Any], has_probabilities: bool = False) -> Any:
        """An unfitted estimator for this data, with a fixed seed unless `parameters` has one.

        `has_probabilities` is the default for an SVM, whose probabilities take five more fits.
        """
        if name := min(parameters.keys() & _RESERVED_PARAMS.keys(), default=None):
            raise ValueError(f"Use {_RESERVED_PARAMS[name]} in place of the parameter {name}.")
        estimator = self.family.make_estimator(self.is_classification)
        categorical = self.encoder.categorical_features or None
        defaults: dict[str, Any] = {"random_state": 0, "categorical_features": categorical}
        defaults["probability"] = has_probabilities
        supported = {name: value for name, value in defaults.items() if hasattr(estimator, name)}
        return set_checked_params(estimator, {**supported, **parameters})

    def fit(self, parameters: Mapping[str, Any], evaluation: Evaluation) -> TableModel:
        """Fit the final model on every row."""
        if self.pending_indices:
            return self.with_statistics(np.arange(len(self.y))).fit(parameters, evaluation)
        model, (scores, importances) = TableModel(), evaluation
        estimator = self.make_estimator(parameters, has_probabilities=True)
        model.estimator_ = estimator.fit(self.X, self.y)
        model.target_, model.scores_, model.n_rows_ = self.target.name, scores, len(self.y)
        if self.target.classes is not None:
            model.classes_ = self.target.classes
        if importances is None:
            importances = column_importances(estimator, self.X, self.encoder)
        model.feature_importances_ = importances
        model._columns = [tuple(column) for column in self.encoder.columns]
        model._target_scaling = self.target_scaling
        return model

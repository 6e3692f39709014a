"""`TablePredictor`, which applies any saved model to a table for `breakeven predict`."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from breakeven.auto.columns import MissingCounts, as_floats
from breakeven.auto.drift import DriftMonitor, MonitoredColumn
from breakeven.auto.model import TableModel, ensemble_of, rows_per_batch
from breakeven.auto.reading import require_columns
from breakeven.data.dictionary import Dictionary
from breakeven.data.files.csv.converter import ColumnSpec, ColumnType
from breakeven.data.files.libsvm import LibsvmSource
from breakeven.data.inputs import as_source
from breakeven.data.table import Table
from breakeven.decomposition.estimators.base import Decomposition
from breakeven.trees.categories import Categories, has_catch_all
from breakeven.utils.arrays import HostArray


class TablePredictor:
    """Matches a table's columns to a model's features, and predicts one batch at a time.

    The model is a `TableModel`, or any estimator that was fitted in Python. Columns are matched
    by name. If the model or the file has no names, they are matched by position, skipping the
    `passthrough` columns, which are only copied to the output.
    """

    def __init__(
        self, model: Any, table: Table, passthrough: Collection[str], proba: bool, has_header: bool
    ) -> None:
        self._model, self._proba = model, proba
        self.output_names = output_names(model, proba)
        positional = _positional_columns(model, table, passthrough)
        self.column_specs = _column_specs(model, positional)
        self.feature_names = names = [spec.name for spec in self.column_specs]
        if not has_header and len(names) == len(positional) and not {*names} <= {*table.columns}:
            names, pairs = positional, zip(self.column_specs, positional, strict=True)
            self.column_specs = [spec._replace(name=name) for spec, name in pairs]
        self.table = require_columns(table, names)

        self.drift = _drift_monitor(model, self.feature_names)
        estimator = model.estimator_ if isinstance(model, TableModel) else model
        n_features = getattr(estimator, "n_features_in_", len(self.column_specs))
        self.batch_rows = rows_per_batch(n_features + len(self.output_names) + len(passthrough))

    def encode(self, batch: pa.Table, first_row: int) -> Any:
        """Return a batch of features as the model's estimator takes them."""
        model, batch = self._model, batch.rename_columns(self.feature_names)
        if isinstance(model, TableModel):
            return model._encode(batch, first_row)
        for index, labels in _xgboost_labels(model).items():
            categories = batch[index].cast(pa.array(labels).type).dictionary_encode()
            batch = batch.set_column(index, self.feature_names[index], categories)
        return batch if hasattr(model, "feature_names_in_") else Table(as_source(batch)).to_numpy()

    def predict(self, batch: pa.Table, first_row: int) -> list[pa.Array]:
        """Return the output columns for a batch of features, whose first row is `first_row`."""
        columns = output_columns(self._model, self.encode(batch, first_row), self._proba)
        self.drift.update(batch.rename_columns(self.feature_names))
        return columns


def output_names(model: Any, proba: bool) -> list[str]:
    """Name the columns that the model gives for a row, or refuse a model that has none to write."""
    estimator = model.estimator_ if isinstance(model, TableModel) else model
    is_projection = isinstance(model, Decomposition)
    if not is_projection and (not hasattr(model, "predict") or _n_targets(estimator) > 1):
        raise ValueError(
            f"This {type(model).__name__} does not predict one column, as the command line "
            "needs. Use it from Python."
        )
    if proba and not hasattr(model, "predict_proba"):
        cause = "gives no probabilities" if is_classifier(estimator) else "has no classes"
        if is_classifier(estimator) and hasattr(estimator, "probability"):
            cause = "was fitted with probability=False"
        raise ValueError(f"--proba cannot be used: this {type(estimator).__name__} {cause}.")
    if is_projection:
        return [f"PC{number + 1}" for number in range(len(model.components_))]
    labels = model.classes_.tolist() if proba else []
    return ["prediction", *(f"probability_{label}" for label in labels)]


def output_columns(model: Any, X: Any, proba: bool) -> list[pa.Array]:
    """Compute those columns, for features in the form that the model's estimator takes."""
    if isinstance(model, Decomposition):
        return list(map(pa.array, np.asarray(model.transform(X)).T))
    if isinstance(model, TableModel):
        predict, model = model._predict_encoded, model.estimator_
    else:
        predict = model.predict
    probabilities: Any = np.ascontiguousarray(model.predict_proba(X).T) if proba else []
    return [pa.array(column) for column in (predict(X), *probabilities)]


def _n_targets(model: Any) -> int:
    link = getattr(getattr(model, "best_estimator_", model), "_link", None)
    return len(link.widths) if link else getattr(model, "n_outputs_", 1)


def _xgboost_labels(model: Any) -> dict[int, list[Any]]:
    """The labels of the columns that an XGBoost estimator takes only as categories."""
    model = getattr(model, "best_estimator_", model)
    return model.get_booster()._known_columns.labels if hasattr(model, "get_booster") else {}


def _positional_columns(model: Any, table: Table, passthrough: Collection[str]) -> list[str]:
    """The table's columns that would be the features if they were matched by position."""
    if isinstance(source := table._source, LibsvmSource) and hasattr(model, "n_features_in_"):
        return source.feature_names(model.n_features_in_)
    return [name for name in table.columns if name not in passthrough]


def _column_specs(model: Any, positional: list[str]) -> list[ColumnSpec]:
    if isinstance(model, TableModel):
        return model._column_specs
    categories = _categories(model)
    types = {index: ColumnType.TEXT for index in categories if categories[index].dtype == object}
    labels = _xgboost_labels(model).items()
    types |= {index: ColumnType.TEXT for index, own in labels if str in map(type, own)}
    names = map(str, getattr(model, "feature_names_in_", positional))
    return [ColumnSpec(name, types.get(i, ColumnType.NUMBER)) for i, name in enumerate(names)]


def _categories(model: Any) -> Categories:
    trees = ensemble_of(getattr(model, "best_estimator_", model))
    return trees.categories if trees else {}


def _drift_monitor(model: Any, names: list[str]) -> DriftMonitor:
    if isinstance(model, TableModel):
        return model._drift_monitor()
    trees, categories = ensemble_of(getattr(model, "best_estimator_", model)), _categories(model)
    categories = categories | {
        index: np.array(sorted(own), object if str in map(type, own) else float)
        for index, own in _xgboost_labels(model).items()
    }
    importances = trees.feature_importances(len(names)) if trees else np.zeros(len(names))
    counters = [partial(_count_missing, name, categories.get(i)) for i, name in enumerate(names)]
    return DriftMonitor(list(map(MonitoredColumn, names, counters, importances)))


def _count_missing(name: str, known: HostArray | None, values: pa.ChunkedArray) -> MissingCounts:
    """Count for an estimator's column, given its `known` categories if it has any."""
    if known is None or has_catch_all(known):
        return MissingCounts.from_column(values, None, name)
    if known.dtype != object:
        return MissingCounts.from_column(values, np.isin(as_floats(values), known), name)
    indices = Dictionary(known.tolist(), f"column {name!r}").encode(values.combine_chunks())
    return MissingCounts.from_column(values, np.asarray(indices.is_valid()), name)

"""`TableModel`, the model that `breakeven train` saves."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from sklearn.utils.metaestimators import available_if

from breakeven.auto.columns import ColumnEncoder
from breakeven.auto.drift import DriftMonitor, MonitoredColumn
from breakeven.auto.encoding import TableEncoder
from breakeven.auto.onnx import encode_table
from breakeven.auto.reading import read_batches, require_columns
from breakeven.base.export import Destination
from breakeven.base.onnx_graph import Graph
from breakeven.base.state import VersionedState
from breakeven.data.files.csv.converter import ColumnSpec, ColumnType
from breakeven.data.files.csv.notation import numbers_among
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.inputs import as_source
from breakeven.data.table import Table
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray
from breakeven.utils.warnings import warn

_BATCH_CELLS = 1 << 22


class TableModel(VersionedState):
    """A fitted estimator, together with the encoding of a table's columns as its features.

    Its methods take a `Table` or a data frame, find their columns by name, and ignore any others.

    Attributes
    ----------
    estimator_ : estimator
        The fitted booster, forest or SVM.
    target_ : str
        The name of the column that it predicts.
    classes_ : ndarray
        The class labels. A regression model does not have this attribute.
    feature_names_in_ : ndarray
        The names of the columns that it reads.
    feature_importances_ : ndarray
        Each of those columns' fraction of the total importance, which for trees is by SHAP values.
    scores_ : dict
        The scores of a fit with the same parameters, on rows that it did not see.
    n_rows_ : int
        The number of training rows.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {}
    estimator_: Any
    target_: str
    classes_: HostArray
    feature_importances_: HostArray
    scores_: dict[str, float]
    n_rows_: int
    _columns: list[tuple[Any, ...]]  # Each is a `ColumnEncoder`, stored as a plain tuple.
    _target_scaling: tuple[float, float]  # The estimator predicts (target - mean) / scale.

    def predict(self, X: Any) -> HostArray:
        """Predict the target column's label or value for each row."""
        return self._predict_in_batches(X, self._predict_encoded)

    @available_if(lambda self: hasattr(self.estimator_, "predict_proba"))
    def predict_proba(self, X: Any) -> HostArray:
        """Predict probabilities, with one column for each of `classes_`."""
        return self._predict_in_batches(X, self.estimator_.predict_proba)

    def to_onnx(self, path: Destination = None) -> Any:
        """Write the model as ONNX, with an input for each column. Without a path, return that.

        Text is a string, and a number is float64. So is a date, as its seconds since 1970 in UTC.
        """
        graph, (mean, scale) = Graph(), self._target_scaling
        outputs = self.estimator_._onnx_outputs(encode_table(graph, self._encoder))
        if hasattr(self, "classes_"):
            outputs["predict"] = outputs["predict"].index_into(self.classes_)
        else:
            outputs["predict"] = outputs["predict"] * scale + mean
        return graph.finish(outputs, path)

    def _named_estimator(self) -> Any:
        """A copy of the trees' estimator that reads the table's own names and labels.

        A date is a column for each part, such as "sold_month".
        """
        if (trees := ensemble_of(self.estimator_)) is None:
            raise ValueError("An SVM from `train` needs its encoding, which only ONNX can hold.")
        if self._encoder.statistics:
            raise ValueError("This model needs its target statistics, which only ONNX can hold.")
        encoder, named = self._encoder, self.estimator_._shallow_copy()
        if markers := {
            x for column in encoder.columns for x in numbers_among(column.na_values, column.format)
        }:
            warn(
                f"This form takes {sorted(markers)} for numbers. Make them NaN before you predict."
            )
        names, labels = list[str](), {}
        for column in encoder.columns:
            if column.type == ColumnType.TEXT:
                codes = trees.categories[len(names)].astype(np.intp)
                labels[len(names)] = np.array(column.levels, object)[codes]
            is_date = column.type == ColumnType.DATE
            names += (
                [f"{column.name}_{part}" for part in column.levels] if is_date else [column.name]
            )
        named.feature_names_in_ = np.array(names, object)
        named._ensemble = replace(trees, categories=labels)
        named._frame_kinds = dict.fromkeys(labels, "text")
        if hasattr(self, "classes_"):
            named.classes_ = self.classes_[named.classes_]
        return named

    @property
    def feature_names_in_(self) -> HostArray:
        return np.array([column.name for column in self._encoder.columns], object)

    @property
    def _encoder(self) -> TableEncoder:
        return TableEncoder([ColumnEncoder(*fields) for fields in self._columns])

    @property
    def _column_specs(self) -> list[ColumnSpec]:
        return [column.spec for column in self._encoder.columns]

    def _drift_monitor(self) -> DriftMonitor:
        monitored = []
        for col, importance in zip(self._encoder.columns, self.feature_importances_, strict=True):
            fractions = col.missing_fraction, col.unknown_fraction
            monitored.append(MonitoredColumn(col.name, col.count_missing, importance, *fractions))
        return DriftMonitor(monitored)

    def _encode(self, batch: pa.Table, first_row: int) -> HostArray:
        return self._encoder.transform(batch, allows_infinity(self.estimator_), first_row)

    def _predict_encoded(self, features: HostArray) -> HostArray:
        """Predict from encoded features, and restore the target's own labels or unit."""
        output, (mean, scale) = self.estimator_.predict(features), self._target_scaling
        return self.classes_[output] if hasattr(self, "classes_") else output * scale + mean

    def _predict_in_batches(self, X: Any, predict: Callable[[HostArray], HostArray]) -> HostArray:
        names, drift = list(self.feature_names_in_), self._drift_monitor()
        table = require_columns(X if isinstance(X, Table) else Table(as_source(X)), names)
        results, first_row, max_rows = [], 1, rows_per_batch(self._encoder.n_features)
        for batch in read_batches(table, self._column_specs, max_rows, CsvOptions()):
            results.append(predict(self._encode(batch, first_row)))
            drift.update(batch)
            first_row += batch.num_rows
        if not results:
            raise ValueError("X has no rows.")
        drift.warn()
        return np.concatenate(results)


def allows_infinity(estimator: Any) -> bool:
    """Whether the estimator accepts infinite features, as boosting does."""
    return getattr(estimator, "_takes_infinity", False)


def rows_per_batch(n_columns: int) -> int:
    return max(_BATCH_CELLS // n_columns, 1)


def ensemble_of(estimator: Any) -> Ensemble | None:
    """The trees of any fitted estimator, LightGBM-style ones included, or None if it has none."""
    return getattr(getattr(estimator, "_trees", estimator), "_ensemble", None)

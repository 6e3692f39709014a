"""What `breakeven train` saves."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from sklearn.utils.metaestimators import available_if

from breakeven.auto.columns import Column
from breakeven.auto.drift import DriftCheck, Watched
from breakeven.auto.encoding import Encoding
from breakeven.auto.reading import check_columns, in_parts, with_absent_features
from breakeven.base.state import VersionedState
from breakeven.data.files.csv.cells import Kind, Wanted
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.inputs import as_source
from breakeven.data.table import Table
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray

_PART_CELLS = 1 << 22


class TableModel(VersionedState):
    """A fitted estimator, with the way from a table's columns to its features.

    It takes a `Table` or a frame, finds its columns by name, and ignores any others.

    Attributes
    ----------
    estimator_ : the booster, forest or SVM
    target_ : str
    classes_ : ndarray, for classification only
    feature_names_in_ : ndarray
    feature_importances_ : ndarray
        Each of those columns' share.
    scores_ : dict
        On rows that a fit with the same parameters did not see.
    n_rows_ : int
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {}
    estimator_: Any
    target_: str
    classes_: HostArray
    feature_importances_: HostArray
    scores_: dict[str, float]
    n_rows_: int
    _columns: list[tuple[Any, ...]]
    _target_scaling: tuple[float, float]  # The estimator predicts (target - first) / second.

    def predict(self, X: Any) -> HostArray:
        return self._by_parts(X, self._labelled)

    @available_if(lambda self: hasattr(self.estimator_, "predict_proba"))
    def predict_proba(self, X: Any) -> HostArray:
        """A column for each of `classes_`."""
        return self._by_parts(X, self.estimator_.predict_proba)

    @property
    def feature_names_in_(self) -> HostArray:
        return np.array([column.name for column in self._wanted], object)

    @property
    def _encoding(self) -> Encoding:
        return Encoding([Column(*fields) for fields in self._columns])

    @property
    def _wanted(self) -> list[Wanted]:
        return [Wanted(own.name, Kind(own.kind), own.habit) for own in self._encoding.columns]

    def _drift_check(self) -> DriftCheck:
        pairs = zip(self._encoding.columns, self.feature_importances_, strict=True)
        return DriftCheck(
            [
                Watched(own.name, own.gaps, share, own.missing_share, own.unknown_share)
                for own, share in pairs
            ]
        )

    def _features(self, part: pa.Table, first_row: int) -> HostArray:
        return self._encoding.matrix(part, takes_infinity(self.estimator_), first_row)

    def _labelled(self, features: HostArray) -> HostArray:
        found, (mean, spread) = self.estimator_.predict(features), self._target_scaling
        return self.classes_[found] if hasattr(self, "classes_") else found * spread + mean

    def _by_parts(self, X: Any, method: Callable[[HostArray], HostArray]) -> HostArray:
        def results() -> Iterator[HostArray]:
            first_row, max_rows = 1, rows_a_part(self._encoding.width)
            for part in in_parts(table, self._wanted, max_rows, CsvOptions()):
                yield method(self._features(part, first_row))
                drift.add(part)
                first_row += part.num_rows

        table = X if isinstance(X, Table) else Table(as_source(X))
        names, drift = list(self.feature_names_in_), self._drift_check()
        check_columns(names, table := with_absent_features(table, names))
        if not (parts := list(results())):
            raise ValueError("X has no rows.")
        drift.warn()
        return np.concatenate(parts)


def takes_infinity(estimator: Any) -> bool:
    return getattr(estimator, "_takes_infinity", False)


def rows_a_part(width: int) -> int:
    return max(_PART_CELLS // width, 1)


def ensemble_of(estimator: Any) -> Ensemble | None:
    return getattr(getattr(estimator, "_trees", estimator), "_ensemble", None)

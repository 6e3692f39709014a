"""Any saved model's predictions for parts of a table, as columns to write."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from breakeven.auto.columns import Gaps, as_floats
from breakeven.auto.drift import DriftCheck, Watched
from breakeven.auto.model import TableModel, ensemble_of, rows_a_part
from breakeven.auto.reading import check_columns, with_absent_features
from breakeven.data.dictionary import Dictionary
from breakeven.data.files.csv.cells import Kind, Wanted
from breakeven.data.files.libsvm import LibsvmSource
from breakeven.data.inputs import as_source
from breakeven.data.table import Table
from breakeven.trees.categories import Categories
from breakeven.utils.arrays import HostArray


class Predictor:
    def __init__(
        self, model: Any, table: Table, kept: Collection[str], proba: bool, has_header: bool
    ) -> None:
        """Where the model or the table has no names, columns go in order, but for those `kept`."""
        self._model, self._proba = model, proba
        inner = model.estimator_ if isinstance(model, TableModel) else model
        if not hasattr(model, "predict") or getattr(model, "n_outputs_", 1) > 1:
            raise ValueError(f"This {type(model).__name__} does not predict one column.")
        if proba and not hasattr(model, "predict_proba"):
            cause = (
                "was fitted with probability=False" if is_classifier(inner) else "has no classes"
            )
            raise ValueError(f"--proba cannot be used: this {type(inner).__name__} {cause}.")
        in_order = _columns_in_order(model, table, kept)
        self.wanted = _wanted(model, in_order)
        self._feature_names = names = [column.name for column in self.wanted]
        if not has_header and len(names) == len(in_order) and not set(names) <= {*table.columns}:
            names = in_order
            self.wanted = [
                own._replace(name=at) for own, at in zip(self.wanted, names, strict=True)
            ]
        self.table = with_absent_features(table, names)
        check_columns(names, self.table)
        self.drift = _drift_check(model, self._feature_names)
        labels = model.classes_.tolist() if proba else []
        self.names = ["prediction", *(f"probability_{label}" for label in labels)]
        width = getattr(inner, "n_features_in_", len(self.wanted))
        self.rows_a_part = rows_a_part(width + len(self.names) + len(kept))

    def predict(self, part: pa.Table, first_row: int) -> list[pa.Array]:
        model, part = self._model, part.rename_columns(self._feature_names)
        if isinstance(model, TableModel):
            X, predict, model = model._features(part, first_row), model._labelled, model.estimator_
        else:
            has_names = hasattr(model, "feature_names_in_")
            X, predict = part if has_names else Table(as_source(part)).to_numpy(), model.predict
        shares: Any = np.ascontiguousarray(model.predict_proba(X).T) if self._proba else []
        columns = [pa.array(column) for column in (predict(X), *shares)]
        self.drift.add(part)
        return columns


def _columns_in_order(model: Any, table: Table, kept: Collection[str]) -> list[str]:
    if isinstance(source := table._source, LibsvmSource) and hasattr(model, "n_features_in_"):
        return source.feature_names(model.n_features_in_)
    return [name for name in table.columns if name not in kept]


def _wanted(model: Any, in_order: list[str]) -> list[Wanted]:
    if isinstance(model, TableModel):
        return model._wanted
    text = [at for at, known in _categories(model).items() if known.dtype == object]
    names = getattr(model, "feature_names_in_", in_order)
    return [Wanted(name, Kind.TEXT if at in text else Kind.NUMBER) for at, name in enumerate(names)]


def _categories(model: Any) -> Categories:
    trees = ensemble_of(getattr(model, "best_estimator_", model))
    return trees.categories if trees else {}


def _drift_check(model: Any, names: list[str]) -> DriftCheck:
    if isinstance(model, TableModel):
        return model._drift_check()
    trees, categories = ensemble_of(getattr(model, "best_estimator_", model)), _categories(model)
    shares = trees.importances(len(names)) if trees else np.zeros(len(names))
    return DriftCheck(
        [
            Watched(name, partial(_count_gaps, name, categories.get(place)), shares[place])
            for place, name in enumerate(names)
        ]
    )


def _count_gaps(name: str, known: HostArray | None, values: pa.ChunkedArray) -> Gaps:
    if known is None or (known.dtype != object and np.isnan(known[-1:]).any()):
        return Gaps.of(values, None, name)  # A last NaN stands for every other code.
    if known.dtype != object:
        return Gaps.of(values, np.isin(as_floats(values), known), name)
    codes = Dictionary(known.tolist(), f"column {name!r}").codes(values.combine_chunks())
    return Gaps.of(values, np.asarray(codes.is_valid()), name)

"""Any saved model's predictions for parts of a table, as columns to write."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from breakeven.data.files.csv.cells import Kind, Wanted
from breakeven.data.inputs import as_source
from breakeven.data.table import Table
from breakeven.runtime.notices import warn
from breakeven.tabular.model import TableModel, ensemble_of, rows_a_part
from breakeven.tabular.reading import check_columns


class Predictor:
    def __init__(self, model: Any, table: Table, kept: Collection[str], proba: bool) -> None:
        """A model that knows no names takes the table's columns in order, but for those `kept`."""
        self._model, self._proba = model, proba
        inner = model.estimator_ if isinstance(model, TableModel) else model
        if not hasattr(model, "predict") or getattr(model, "n_outputs_", 1) > 1:
            raise ValueError(f"This {type(model).__name__} does not predict one column.")
        if proba and not hasattr(model, "predict_proba"):
            cause = (
                "was fitted with probability=False" if is_classifier(inner) else "has no classes"
            )
            raise ValueError(f"--proba cannot be used: this {type(inner).__name__} {cause}.")
        self.wanted = _wanted(model, [name for name in table.columns if name not in kept])
        check_columns([column.name for column in self.wanted], table)
        labels = model.classes_.tolist() if proba else []
        self.names = ["prediction", *(f"probability_{label}" for label in labels)]
        width = getattr(inner, "n_features_in_", len(self.wanted))
        self.rows_a_part = rows_a_part(width + len(self.names) + len(kept))

    def predict(self, part: pa.Table, first_row: int) -> list[pa.Array]:
        model = self._model
        if isinstance(model, TableModel):
            if first_row == 1:
                _warn_of_unknown_text(model, part)
            X, predict, model = model._features(part, first_row), model._labelled, model.estimator_
        else:
            has_names = hasattr(model, "feature_names_in_")
            X, predict = part if has_names else Table(as_source(part)).to_numpy(), model.predict
        shares: Any = np.ascontiguousarray(model.predict_proba(X).T) if self._proba else []
        return [pa.array(column) for column in (predict(X), *shares)]


def _warn_of_unknown_text(model: TableModel, part: pa.Table) -> None:
    """A change of case or of language loses a whole column."""
    for column, values in zip(model._encoding.columns, part.columns, strict=True):
        if word := column.first_if_none_is_known(values):
            warn(
                f"Up to row {part.num_rows:,}, column {column.name!r} has no category that the "
                f"model knows, such as {column.levels[0]!r}. So {word!r} counts as missing."
            )


def _wanted(model: Any, in_order: list[str]) -> list[Wanted]:
    if isinstance(model, TableModel):
        return model._wanted
    trees = ensemble_of(getattr(model, "best_estimator_", model))
    text = [at for at, known in trees.categories.items() if known.dtype == object] if trees else []
    names = getattr(model, "feature_names_in_", in_order)
    return [Wanted(name, Kind.TEXT if at in text else Kind.NUMBER) for at, name in enumerate(names)]

"""`TableEncoder`, which turns a table's columns into one feature matrix."""

from collections.abc import Collection
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from breakeven.auto.columns import ColumnEncoder
from breakeven.auto.reading import FeatureTable
from breakeven.data.arrow import map_columns
from breakeven.data.dtypes import exact_float_dtype, numeric_dtype
from breakeven.data.files.csv.converter import ColumnType
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray
from breakeven.utils.warnings import warn


class TableEncoder(NamedTuple):
    """The encoders of a model's columns, whose features lie side by side in the matrix."""

    columns: list[ColumnEncoder]

    @classmethod
    def fit(cls, features: FeatureTable, text: Collection[str], for_svm: bool) -> Self:
        """Learn every column's encoding. `text` names those that are categories whatever they hold.

        A text column in which no value repeats is left out, with a warning.
        """
        table, formats = features
        columns = []
        for name, values in zip(table.column_names, table.columns, strict=True):
            encoder = ColumnEncoder.fit(name, values, name in text, for_svm)
            columns.append(encoder._replace(format=formats.get(name)))
        dropped = [col.name for col in columns if col.type == ColumnType.TEXT and not col.levels]
        if len(dropped) == len(columns):
            raise ValueError(
                "No column is left to learn from: there is no repeated text or number."
            )
        for name in dropped:
            warn(f"Left out column {name!r}: no two rows share its text.")
        return cls([column for column in columns if column.name not in dropped])

    @property
    def n_features(self) -> int:
        """The number of features in the matrix."""
        return sum(column.n_features for column in self.columns)

    @property
    def feature_slices(self) -> list[slice]:
        """Where each column's features lie in the matrix."""
        ends = accumulate((column.n_features for column in self.columns), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def categorical_features(self) -> list[int]:
        pairs = zip(self.columns, self.feature_slices, strict=True)
        return [features.start for column, features in pairs if column.type == ColumnType.TEXT]

    def sum_by_column(self, values: HostArray, axis: int) -> HostArray:
        """Add up each column's features, such as the parts of a date, along an axis."""
        starts = [features.start for features in self.feature_slices]
        return (
            values if len(starts) == values.shape[axis] else np.add.reduceat(values, starts, axis)
        )

    def transform(self, table: pa.Table, allow_infinity: bool, first_row: int = 1) -> HostArray:
        """Encode a table that has these columns in order. Errors number its rows from `first_row`.

        The matrix is float32 if that holds every feature exactly, and otherwise float64.
        """
        dtype = FLOAT32 if all(map(_fits_float32, self.columns, table.schema.types)) else FLOAT64
        out, slices = np.empty((len(table), self.n_features), dtype, order="F"), self.feature_slices

        def fill(index: int, values: pa.ChunkedArray) -> None:
            column, features = self.columns[index], out[:, slices[index]]
            column.transform(values, features)
            if not allow_infinity and (is_infinite := np.isinf(features[:, 0])).any():
                row = first_row + is_infinite.argmax()
                raise ValueError(
                    f"Column {column.name!r} has infinity in row {row:,}, which only boosting "
                    "takes. Correct it, or leave the cell empty."
                )

        map_columns(fill, range(len(self.columns)), table)
        return out


def _fits_float32(column: ColumnEncoder, arrow_type: pa.DataType) -> bool:
    if column.scaling is not None or column.type == ColumnType.DATE:
        return False
    if column.type == ColumnType.TEXT:
        return True
    return (dtype := numeric_dtype(arrow_type)) is not None and exact_float_dtype(dtype) == FLOAT32

"""`TableEncoder`, which turns a table's columns into one feature matrix."""

from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from breakeven.auto.category_statistics import CategoryStatistics
from breakeven.auto.columns import ColumnEncoder
from breakeven.auto.identifiers import why_identifier
from breakeven.auto.reading import FeatureTable
from breakeven.data.arrow import map_columns
from breakeven.data.dtypes import exact_float_dtype, numeric_dtype
from breakeven.data.files.csv.converter import ColumnSpec, ColumnType
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray
from breakeven.utils.errors import attempt, raise_all
from breakeven.utils.warnings import warn


class TableEncoder(NamedTuple):
    """The encoders of a model's columns, whose features lie side by side in the matrix.

    The features of `statistics` follow those. Only an automatic model has any.
    """

    columns: list[ColumnEncoder]
    statistics: Sequence[CategoryStatistics] = ()

    @classmethod
    def fit(
        cls,
        features: FeatureTable,
        text: Collection[str],
        for_svm: bool,
        kept: Collection[str] = (),
    ) -> Self:
        """Learn every column's encoding. `text` names those that are categories whatever they hold.

        A column that only names the rows is left out with a warning, unless it is numeric and in
        `kept`.
        """
        table, specs = features
        names, columns, reasons = table.column_names, [], {}
        fits = (
            attempt(ColumnEncoder.fit, name, table[name], name in text, for_svm) for name in names
        )
        for column in raise_all(fits):
            name = column.name
            if column.type == ColumnType.TEXT and not column.levels:
                reasons[name] = "no two rows share its text."
            elif name not in (*text, *kept) and (reason := why_identifier(name, table[name])):
                reasons[name] = f"{reason}. To learn from it, pass keep={name!r}."
            else:
                _, _, format_, unit, na_values = specs.get(name, ColumnSpec(name))
                columns.append(column._replace(format=format_, unit=unit, na_values=na_values))
        if not columns and not {*names} <= {*kept}:  # The rows' order is then all that there is.
            return cls.fit(features, text, for_svm, kept=names)
        if not columns:
            raise ValueError(
                "No column is left to learn from: there is no repeated text or number."
            )
        for name, reason in reasons.items():
            warn(f"Left out column {name!r}: {reason}")
        return cls(columns)

    @property
    def n_features(self) -> int:
        """The number of features in the matrix."""
        return self.feature_slices[-1].stop + sum(own.n_features for own in self.statistics)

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
        """Add up each column's features, such as the parts of a date, along an axis.

        The statistics of a pair of columns count half for each.
        """
        slices = self.feature_slices
        starts, end = [features.start for features in slices], slices[-1].stop
        if len(starts) == values.shape[axis]:
            return values
        values = np.moveaxis(values, axis, 0)
        sums = np.add.reduceat(values[:end], starts)
        for own in self.statistics:
            share = values[end : (end := end + own.n_features)].sum(axis=0) / len(own.features)
            sums[np.searchsorted(starts, own.features)] += share
        return np.moveaxis(sums, 0, axis)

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
        end = slices[-1].stop
        for own in self.statistics:
            out[:, end : (end := end + own.n_features)] = own.transform(out)
        return out


def _fits_float32(column: ColumnEncoder, arrow_type: pa.DataType) -> bool:
    if column.scaling is not None or column.type == ColumnType.DATE:
        return False
    if column.type == ColumnType.TEXT:
        return True
    return (dtype := numeric_dtype(arrow_type)) is not None and exact_float_dtype(dtype) == FLOAT32

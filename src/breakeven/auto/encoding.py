"""A table's columns as one matrix."""

import warnings
from collections.abc import Collection
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from breakeven.auto.columns import Column
from breakeven.auto.reading import Features
from breakeven.data.columns import numeric_dtype
from breakeven.data.files.csv.cells import Kind
from breakeven.data.source import exact_float
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray
from breakeven.utils.config import n_threads
from breakeven.utils.read_ahead import read_ahead


class Encoding(NamedTuple):
    columns: list[Column]

    @classmethod
    def learn(cls, features: Features, text: Collection[str], for_svm: bool) -> Self:
        """`text` names the columns that are categories whatever their type."""
        table, habits = features
        columns = [
            Column.learn(name, values, name in text, for_svm)._replace(habit=habits.get(name))
            for name, values in zip(table.column_names, table.columns, strict=True)
        ]
        unique = [own.name for own in columns if own.kind == Kind.TEXT and not own.levels]
        if len(unique) == len(columns):
            raise ValueError(
                "No column is left to learn from: there is no repeated text or number."
            )
        for name in unique:
            warnings.warn(f"Left out column {name!r}: no two rows share its text.", stacklevel=1)
        return cls([column for column in columns if column.name not in unique])

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def spans(self) -> list[slice]:
        """Each column's features."""
        ends = accumulate((column.width for column in self.columns), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def categorical(self) -> list[int]:
        pairs = zip(self.columns, self.spans, strict=True)
        return [span.start for column, span in pairs if column.kind == Kind.TEXT]

    def matrix(self, table: pa.Table, takes_infinity: bool, first_row: int = 1) -> HostArray:
        """`table` has our columns, in order."""
        is_narrow = all(map(_fits_float32, self.columns, table.schema.types))
        out = np.empty((table.num_rows, self.width), FLOAT32 if is_narrow else FLOAT64, order="F")

        def fill(column: Column, values: pa.ChunkedArray, span: slice) -> None:
            column.encode(values, out[:, span])
            if not takes_infinity and (is_infinite := np.isinf(out[:, span.start])).any():
                row = first_row + is_infinite.argmax()
                raise ValueError(
                    f"Column {column.name!r} has infinity in row {row:,}, which only boosting "
                    "takes. Correct it, or leave the cell empty."
                )

        jobs = zip(self.columns, table.columns, self.spans, strict=True)
        list(read_ahead((partial(fill, *job) for job in jobs), n_threads()))
        return out


def _fits_float32(column: Column, arrow_type: pa.DataType) -> bool:
    if column.scaling is not None or column.kind == Kind.DATE:
        return False
    if column.kind == Kind.TEXT:
        return True
    return (dtype := numeric_dtype(arrow_type)) is not None and exact_float(dtype) == FLOAT32

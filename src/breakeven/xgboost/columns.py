"""XGBoost's view of input: a float32 matrix, in which NaN is missing and a category is its code."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pyarrow as pa
import scipy.sparse

from breakeven.cuda.gpu import array_module
from breakeven.data.arrow import ArrowSource
from breakeven.data.dtypes import numeric_dtype
from breakeven.data.inputs import as_source
from breakeven.data.source import Source
from breakeven.data.table import Table
from breakeven.distributed.collections import compute_together
from breakeven.utils.arrays import FLOAT32, DType, HostArray

CATEGORICAL = "c"
_TYPES = "int", "float", "i", "q", CATEGORICAL
_TYPE_OF_KIND = {"b": "i", "i": "int", "u": "int", "f": "float"}


@dataclass(frozen=True)
class Columns:
    """What XGBoost knows of the columns of a matrix, or of a model."""

    count: int
    names: list[str] | None = None
    types: list[str] | None = None
    # For each column that was a frame's categories, the label of each code.
    labels: dict[int, list[Any]] = field(default_factory=dict)

    @property
    def categorical(self) -> list[int]:
        return [index for index, kind in enumerate(self.types or ()) if kind == CATEGORICAL]

    @property
    def display_names(self) -> list[str]:
        return self.names or [f"f{index}" for index in range(self.count)]

    def index_of(self, column: int | str) -> int:
        if isinstance(column, str) and column not in (self.names or ()):
            raise ValueError(f"Constrained features are not a subset of the features: {column!r}.")
        return self.display_names.index(column) if isinstance(column, str) else int(column)

    def with_names(self, names: Any) -> Self:
        if names is None:
            return replace(self, names=None)
        names = list(names)
        if len(names) != self.count or len(set(names)) != len(names):
            raise ValueError(f"feature_names must be {self.count} unique names; got {len(names)}.")
        if not all(isinstance(name, str) and not set(name) & set("[]<") for name in names):
            raise ValueError("feature_names must be string, and may not contain [, ] or <")
        return replace(self, names=names)

    def with_types(self, types: Any) -> Self:
        types = (
            [types] * self.count
            if isinstance(types, str)
            else None
            if types is None
            else list(types)
        )
        if types is not None and (len(types) != self.count or not set(types) <= set(_TYPES)):
            raise ValueError(f"feature_types must be {self.count} of {_TYPES}; got {types[:10]}.")
        return replace(self, types=types)

    def including(self, other: "Columns") -> Self:
        """Add the labels that only `other` has, after the known ones."""
        labels = {
            column: list(dict.fromkeys([*known, *other.labels.get(column, ())]))
            for column, known in self.labels.items()
        }
        return replace(self, labels=labels)

    def recode(self, matrix: Any, own: "Columns") -> Any:
        """Give a matrix of the columns `own` these columns' codes. Other labels are missing."""
        if own.count != self.count:
            raise ValueError(f"Feature shape mismatch, expected: {self.count}, got {own.count}")
        if own.labels and (numeric := own.labels.keys() - self.categorical):
            name = self.display_names[min(numeric)]
            raise ValueError(f"The column {name!r} has categories, and was trained on as numbers.")
        changed = [i for i, labels in own.labels.items() if self.labels.get(i, labels) != labels]
        matrix = matrix.copy(order="F") if changed else matrix
        for column in changed:
            known = {label: code for code, label in enumerate(self.labels[column])}
            table = np.array([*(known.get(label, np.nan) for label in own.labels[column]), np.nan])
            matrix[:, column] = table[np.nan_to_num(matrix[:, column], nan=-1).astype(np.intp)]
        return matrix


def read_matrix(data: Any, missing: float | None) -> tuple[Any, Columns]:
    """Convert any input. The result is sparse if that was, and on the GPU if that was."""
    (data,) = compute_together(data)
    source = as_source(_as_two_dimensional(data))
    columns = Columns(source.n_columns, None if source.names is None else list(source.names))
    if isinstance(source, ArrowSource):
        matrix, columns = _read_table(source, columns)
    else:
        matrix = _numeric_matrix(source)
        if source.names is not None:
            columns = replace(columns, types=list(map(_type_of, source.column_dtypes())))
    if missing is None or np.isnan(missing):
        return matrix, columns
    matrix = matrix.copy()
    values = matrix.data if scipy.sparse.issparse(matrix) else matrix
    array_module(values).copyto(values, np.nan, where=values == np.float32(missing))
    return matrix, columns


def _as_two_dimensional(data: Any) -> Any:
    if nw.dependencies.is_into_series(data) and hasattr(data, "to_frame"):
        return data.to_frame()
    if nw.dependencies.is_polars_lazyframe(data):
        return data.collect()
    data = np.asarray(data) if isinstance(data, list | tuple) else data
    return data[:, None] if isinstance(data, np.ndarray) and data.ndim == 1 else data


def _numeric_matrix(source: Source) -> Any:
    matrix = source.matrix
    if matrix is None:
        on_gpu = source.gpu_index is not None
        matrix = (
            Table(source).to_device(f"cuda:{source.gpu_index}")
            if on_gpu
            else Table(source).to_numpy()
        )
    with np.errstate(over="ignore"):
        return matrix.astype(FLOAT32, copy=False)


def _read_table(source: ArrowSource, columns: Columns) -> tuple[HostArray, Columns]:
    tables = list(source.tables(max(source.n_rows, 1))) if source.n_rows else []
    matrix, types, labels = np.empty(source.shape, FLOAT32, order="F"), [], {}
    whole = (
        pa.concat_tables(tables).columns
        if tables
        else [pa.chunked_array([], t) for t in source.types]
    )
    for index, column in enumerate(whole):
        if pa.types.is_dictionary(column.type):
            coded = column.unify_dictionaries().combine_chunks()
            labels[index], values, kind = coded.dictionary.to_pylist(), coded.indices, CATEGORICAL
        elif (dtype := numeric_dtype(column.type)) is not None:
            values, kind = column, _type_of(dtype)
        else:
            raise ValueError(
                "DataFrame.dtypes for data must be int, float, bool or category, and "
                f"{source.describe_column(index)} is {column.type}. Use astype('category')."
            )
        matrix[:, index] = values.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
        types.append(kind)
    return matrix, replace(columns, types=types, labels=labels)


def _type_of(dtype: DType) -> str:
    return _TYPE_OF_KIND[dtype.kind]

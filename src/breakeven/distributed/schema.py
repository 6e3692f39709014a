"""The schemas of a Dask collection's partitions, and their unification."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from breakeven.data.arrow import ArrowSource
from breakeven.data.dtypes import is_text, numeric_dtype
from breakeven.data.inputs import as_source
from breakeven.data.source import Source
from breakeven.utils.arrays import DType


class PartitionSchema(NamedTuple):
    """What the client knows of a partition without fetching it.

    A partition that is read through Arrow has `types`. Any other, such as an array or a frame of
    one numeric type, has a `dtype`. Unreadable values have a `failure` instead.
    """

    shape: tuple[int, ...]
    n_bytes: int
    n_stored: int = 0  # A sparse matrix stores fewer values than it has cells.
    names: Sequence[str] | None = None
    dtype: DType | None = None
    types: Sequence[pa.DataType] | None = None
    null_columns: frozenset[int] = frozenset()  # An all-null column's type is ignored.
    is_sparse: bool = False
    is_on_gpu: bool = False
    failure: Exception | None = None  # A search's pipeline may still make numbers of it.
    origin: str = "X"  # Error messages call the whole input this.

    @classmethod
    def of(cls, values: Any) -> "PartitionSchema":
        from dask.sizeof import sizeof

        try:
            source = as_source(values)
        except (TypeError, ValueError) as error:
            return cls(values.shape, sizeof(values), failure=error)
        is_frame = isinstance(source, ArrowSource)
        return cls(
            *(source.shape, sizeof(values), source.n_stored, source.names),
            dtype=None if is_frame else source.dtype,
            types=list(source.types) if isinstance(source, ArrowSource) else None,
            null_columns=_null_columns(source),
            is_sparse=source.is_sparse,
            is_on_gpu=source.gpu_index is not None,
        )


def unify_schemas(schemas: dict[int, PartitionSchema]) -> list[PartitionSchema]:
    """Give each column one type in all the schemas, which are keyed by partition number."""
    (first_number, first), *others = schemas.items()
    for number, schema in schemas.items():
        if schema.failure:
            raise type(schema.failure)(f"In partition {number} of X: {schema.failure}")
    for number, schema in others:
        if _form(schema) != _form(first):
            raise ValueError(
                f"Partitions {first_number} and {number} of X differ in their columns, or in "
                "being dense, sparse or on a GPU."
            )
    if not any(schema.types for schema in schemas.values()):
        return list(schemas.values())
    types = [_common_type(schemas, column) for column in range(first.shape[1])]
    return [schema._replace(types=types) for schema in schemas.values()]


def _form(schema: PartitionSchema) -> object:
    return schema.shape[1], schema.names, schema.is_sparse, schema.is_on_gpu


def _common_type(schemas: dict[int, PartitionSchema], column: int) -> pa.DataType:
    filled = {n: schema for n, schema in schemas.items() if column not in schema.null_columns}
    found = {
        schema.types[column] if schema.types else pa.from_numpy_dtype(schema.dtype): number
        for number, schema in reversed((filled or schemas).items())
    }
    first = min(found, key=found.__getitem__)
    if not filled or len(found) == 1 or all(map(is_text, found)):
        return first
    if all(numeric_dtype(dtype) is not None for dtype in found):
        common = pa.from_numpy_dtype(np.result_type(*map(numeric_dtype, found)))
        is_categorical = any(map(pa.types.is_dictionary, found))
        return pa.dictionary(pa.int32(), common) if is_categorical else common
    name = (schemas[found[first]].names or range(column + 1))[column]
    places = " but ".join(
        f"{dtype} in partition {found[dtype]}" for dtype in sorted(found, key=str)
    )
    raise ValueError(f"Column {name!r} of X is {places}. Give it one type.")


def _null_columns(source: Source) -> frozenset[int]:
    if not (source.names and source.n_rows):
        return frozenset()
    if isinstance(source, ArrowSource):
        (table,) = source.tables(source.n_rows)
        return frozenset(i for i, c in enumerate(table.columns) if c.null_count == len(c))
    if not isinstance(matrix := source.matrix, np.ndarray):
        return frozenset()
    suspects = np.flatnonzero(np.isnan(matrix[0])).tolist()
    return frozenset(i for i in suspects if np.isnan(matrix[:, i]).all())

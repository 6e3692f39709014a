"""What the client knows of a partition, and the column types that all partitions share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from breakeven.data.arrow import ArrowSource, is_text
from breakeven.data.columns import numeric_dtype
from breakeven.data.inputs import as_source
from breakeven.data.source import Source
from breakeven.utils.arrays import DType


class PartitionSchema(NamedTuple):
    """A matrix of `dtype`, or a frame of `types`; or neither, for the reason in `failure`."""

    shape: tuple[int, ...]
    n_bytes: int
    n_stored: int = 0
    names: Sequence[str] | None = None
    dtype: DType | None = None
    types: Sequence[pa.DataType] | None = None
    blank_columns: frozenset[int] = frozenset()  # Without a value, their types mean nothing.
    is_sparse: bool = False
    is_on_gpu: bool = False
    failure: Exception | None = None  # A search's pipeline may still make numbers of it.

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
            blank_columns=_blank_columns(source),
            is_sparse=source.is_sparse,
            is_on_gpu=source.gpu_index is not None,
        )


def harmonised(schemas: dict[int, PartitionSchema]) -> list[PartitionSchema]:
    """Given by their partitions' numbers. If any is a frame, all get one type for each column."""
    (first_number, first), *others = schemas.items()
    for number, own in schemas.items():
        if own.failure:
            raise type(own.failure)(f"In partition {number} of X: {own.failure}")
    for number, own in others:
        if _form(own) != _form(first):
            raise ValueError(
                f"Partitions {first_number} and {number} of X differ in their columns, or in "
                "being dense, sparse or on a GPU."
            )
    if not any(own.types for own in schemas.values()):
        return list(schemas.values())
    types = [_common_type(schemas, column) for column in range(first.shape[1])]
    return [own._replace(types=types) for own in schemas.values()]


def _form(schema: PartitionSchema) -> object:
    return schema.shape[1], schema.names, schema.is_sparse, schema.is_on_gpu


def _common_type(schemas: dict[int, PartitionSchema], column: int) -> pa.DataType:
    filled = {n: own for n, own in schemas.items() if column not in own.blank_columns}
    found = {
        own.types[column] if own.types else pa.from_numpy_dtype(own.dtype): number
        for number, own in reversed((filled or schemas).items())
    }
    first = min(found, key=found.__getitem__)
    if not filled or len(found) == 1 or all(map(is_text, found)):
        return first
    if all(numeric_dtype(kind) is not None for kind in found):
        common = pa.from_numpy_dtype(np.result_type(*map(numeric_dtype, found)))
        is_categorical = any(map(pa.types.is_dictionary, found))
        return pa.dictionary(pa.int32(), common) if is_categorical else common
    name = (schemas[found[first]].names or range(column + 1))[column]
    places = " but ".join(f"{kind} in partition {found[kind]}" for kind in sorted(found, key=str))
    raise ValueError(f"Column {name!r} of X is {places}. Give it one type.")


def _blank_columns(source: Source) -> frozenset[int]:
    if not (source.names and source.n_rows):
        return frozenset()
    if isinstance(source, ArrowSource):
        (table,) = source.tables(source.n_rows)
        return frozenset(i for i, own in enumerate(table.columns) if own.null_count == len(own))
    if not isinstance(matrix := source.matrix, np.ndarray):
        return frozenset()
    suspects = np.flatnonzero(np.isnan(matrix[0])).tolist()
    return frozenset(i for i in suspects if np.isnan(matrix[:, i]).all())

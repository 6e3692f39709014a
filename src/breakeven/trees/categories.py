"""Categorical columns: which they are, and the values that each is known to take.

Text becomes its place in a sorted dictionary as it is read. From there on every category is a
number, and kernels find its index among the known ones. An unknown category is a missing value.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from breakeven.data.arrow import ArrowSource, EncodedSource, is_text
from breakeven.data.columns import numeric_dtype
from breakeven.data.frames import has_intervals
from breakeven.data.shards import MemoryShard, ShardedSource
from breakeven.data.source import Source
from breakeven.utils.arrays import Array, HostArray

# By column: ascending float64 for numbers, and objects for text. Where another library's model
# reads a column as codes, a last NaN stands for every other code, and fractions are dropped.
Categories: TypeAlias = dict[int, HostArray]
MAX_EXACT_INTEGER = 2**53  # From here on float64 merges neighbours, so they are kept as text.


class Lookup(NamedTuple):
    """The known values of some columns, end to end. Numeric columns have none."""

    is_categorical: Array
    starts: Array
    values: Array

    @classmethod
    def of(cls, categories: Categories, columns: HostArray) -> "Lookup":
        known = [as_numbers(categories.get(column, np.empty(0))) for column in columns.tolist()]
        return cls(
            np.isin(columns, list(categories)),
            np.cumsum([0, *map(len, known)]),
            np.concatenate([np.empty(0), *known]),
        )


def listed_columns(requested: Any) -> HostArray | None:
    """The positions in `categorical_features`, if it gives any without a look at the data."""
    listed = np.asarray(requested)
    if listed.dtype.kind == "b":
        return np.flatnonzero(listed)
    return listed if listed.dtype.kind in "iu" else None


def categorical_columns(source: Source, requested: Any) -> list[int]:
    """The positions that `categorical_features` means."""
    if isinstance(requested, str):
        types = source.types if isinstance(source, ArrowSource) else ()
        return [i for i, kind in enumerate(types) if is_text(kind) or pa.types.is_dictionary(kind)]
    listed = np.asarray([] if requested is None else requested)
    if not listed.size:
        return []
    if listed.ndim == 1 and all(isinstance(name, str) for name in listed):
        return sorted({_position(source, name) for name in listed.tolist()})
    positions = listed_columns(listed)
    if positions is None or listed.ndim != 1:
        raise ValueError(
            "categorical_features must be an array-like of bool, int or str, got: "
            f"{listed.dtype.name}."
        )
    if listed.dtype == bool and len(listed) != source.n_columns:
        raise ValueError(
            "categorical_features set as a boolean mask must have shape (n_features,), got: "
            f"{listed.shape}"
        )
    if ((positions < 0) | (positions >= source.n_columns)).any():
        raise ValueError(
            "categorical_features set as integer indices must be in [0, n_features - 1]"
        )
    return np.unique(positions).tolist()


def _position(source: Source, name: str) -> int:
    if source.names is None:
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            "when the model is fitted on data without feature names."
        )
    if name not in source.names:
        raise ValueError(
            f"categorical_features has an item value {name!r} which is not a valid feature name "
            f"of the training data. Observed feature names: {list(source.names)}"
        )
    return source.names.index(name)


def text_columns(source: Source, columns: list[int]) -> list[int]:
    if not isinstance(source, ArrowSource):
        return []
    return [column for column in columns if numeric_dtype(source.types[column]) is None]


def frame_kinds(X: Any, source: Source, columns: list[int]) -> dict[int, str]:
    """For those columns that a frame would hold as categories, the kind of their labels."""
    types = source.types if columns and isinstance(source, ArrowSource) else ()
    return {
        column: "other" if has_intervals(X, column) else label_kind(types[column])
        for column in (columns if types else ())
        if pa.types.is_dictionary(types[column]) or numeric_dtype(types[column]) is None
    }


def label_kind(arrow_type: pa.DataType) -> str:
    values = getattr(arrow_type, "value_type", arrow_type)
    if pa.types.is_timestamp(values) or pa.types.is_date(values):
        return "zoned time" if getattr(values, "tz", None) else "naive time"
    if (dtype := numeric_dtype(arrow_type)) is None:
        return "text" if is_text(arrow_type) else "other"
    return {"b": "bool", "f": "float"}.get(dtype.kind, "int")


def check_zones(source: Source, kinds: dict[int, str]) -> None:
    """A time without a zone is no moment, and so cannot be matched to one."""
    if not isinstance(source, ArrowSource):
        return
    for column, kind in kinds.items():
        if {kind, now := label_kind(source.types[column])} == {"zoned time", "naive time"}:
            raise ValueError(
                f"The model was fitted on {kind}s in {source.describe_column(column)}, which now "
                f"has {now}s. Give them a time zone, or none, as in the fit."
            )


def encode_text(source: Source, categories: Categories) -> Source:
    """The source with numbers in place of the text of categorical columns."""
    text = {column: known for column, known in categories.items() if known.dtype == object}
    if not (text and source.n_rows):
        return source
    table = as_table(source, min(text))
    return EncodedSource(table, {table.names[i]: known.tolist() for i, known in text.items()})


def as_table(source: Source, text_column: int) -> ArrowSource:
    """A frame of one type is read as a matrix, as is a row whose only category is missing."""
    if isinstance(source, ArrowSource):
        return source
    if source.is_sparse or source.gpu_index is not None:
        raise ValueError(
            f"The categories of {source.describe_column(text_column)} are text, or integers of "
            "2**53 or more. Pass them in a frame on the host, not in a sparse matrix or GPU array."
        )
    names = list(source.names or map(str, range(source.n_columns)))
    shards = [MemoryShard(pa.table(list(block.values.T), names)) for block in source.blocks()]
    return ShardedSource(shards, names, source.origin)


def has_exact_type(source: Source, column: int) -> bool:
    """Whether the column holds integers or decimals, and not floats."""
    if isinstance(source, ArrowSource):
        return not pa.types.is_floating(source.plain_type(column))
    return source.dtype.kind in "iu"


def as_numbers(known: HostArray) -> HostArray:
    return np.arange(len(known), dtype=np.float64) if known.dtype == object else known

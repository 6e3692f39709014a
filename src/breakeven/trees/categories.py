"""Categorical columns: which they are, and how their values become category indices.

As it is read, text is replaced by its index in the column's sorted categories. From then on every
category is a number, which kernels look up among the known ones. An unknown category is treated as
a missing value.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from breakeven.data.arrow import ArrowSource, EncodedSource
from breakeven.data.dtypes import is_text, numeric_dtype
from breakeven.data.fragments import FragmentedSource, InMemoryFragment
from breakeven.data.frames import interval_columns
from breakeven.data.source import Source
from breakeven.trees.structs import CategoryLookup
from breakeven.utils.arrays import HostArray

# Each categorical column's categories: ascending float64 for numbers, or objects for text.
# An imported model may read a column as integer codes. Its categories then end with a NaN, which
# stands for every other code, and the fractional part of a value is dropped.
Categories: TypeAlias = dict[int, HostArray]
# From here on float64 merges neighbouring integers, so such categories are kept as text.
MAX_EXACT_INTEGER = 2**53
MAX_CATEGORIES = 100_000  # in one column of a fit


def has_catch_all(categories: HostArray) -> bool:
    """Whether a column's categories end with the NaN that stands for every other code."""
    return categories.dtype != object and bool(np.isnan(categories[-1:]).any())


def category_lookup(categories: Categories, columns: HostArray) -> CategoryLookup:
    """Build the kernels' table for these columns, which it numbers from 0."""
    values = [as_numbers(categories.get(column, np.empty(0))) for column in columns.tolist()]
    is_categorical, starts = np.isin(columns, list(categories)), np.cumsum([0, *map(len, values)])
    return CategoryLookup(is_categorical, starts, np.concatenate([np.empty(0), *values]))


def as_numbers(categories: HostArray) -> HostArray:
    """Return the numbers that kernels see for a column's categories. Text is seen as its index."""
    is_text_column = categories.dtype == object
    return np.arange(len(categories), dtype=np.float64) if is_text_column else categories


def explicit_positions(categorical_features: Any) -> HostArray | None:
    """Return the positions in a mask or a list of integers, or None for any other form."""
    features = np.asarray(categorical_features)
    if features.dtype.kind == "b":
        return np.flatnonzero(features)
    return features if features.dtype.kind in "iu" else None


def categorical_columns(source: Source, categorical_features: Any) -> list[int]:
    """Check the parameter `categorical_features`, and return the positions that it means."""
    if isinstance(categorical_features, str):  # "from_dtype"
        types = enumerate(_arrow_types(source))
        return [i for i, dtype in types if is_text(dtype) or pa.types.is_dictionary(dtype)]
    features = np.asarray([] if categorical_features is None else categorical_features)
    if not features.size:
        return []
    if features.ndim == 1 and all(isinstance(name, str) for name in features):
        return sorted({_position_of(source, name) for name in features.tolist()})
    positions = explicit_positions(features)
    if positions is None or features.ndim != 1:
        names = {type(entry).__name__ for entry in features.flat}
        raise ValueError(
            "categorical_features must be an array-like of bool, int or str, got: "
            f"{', '.join(sorted(names)) if features.dtype == object else features.dtype.name}."
        )
    if features.dtype == bool and len(features) != source.n_columns:
        raise ValueError(
            "categorical_features set as a boolean mask must have shape (n_features,), got: "
            f"{features.shape}"
        )
    if ((positions < 0) | (positions >= source.n_columns)).any():
        raise ValueError(
            "categorical_features set as integer indices must be in [0, n_features - 1]"
        )
    return np.unique(positions).tolist()


def _position_of(source: Source, name: str) -> int:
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


def _arrow_types(source: Source) -> Sequence[pa.DataType]:
    """Return a frame's or a table's column types, which can take a pass over a file."""
    return source.types if isinstance(source, ArrowSource) else ()


def text_columns(source: Source, columns: list[int]) -> list[int]:
    """Return those of the columns whose values are not numbers, and so are matched as text."""
    types = _arrow_types(source) if columns else ()
    return [column for column in columns if types and numeric_dtype(types[column]) is None]


def label_kinds(X: Any, source: Source, columns: list[int]) -> dict[int, str]:
    """Return the `label_kind` of each of these columns that a frame holds as labels."""
    types, intervals = (_arrow_types(source), interval_columns(X)) if columns else ((), set())
    return {
        column: "other" if column in intervals else label_kind(types[column])
        for column in (columns if types else ())
        if pa.types.is_dictionary(types[column]) or numeric_dtype(types[column]) is None
    }


def label_kind(arrow_type: pa.DataType) -> str:
    """Classify a column's labels. Models store the result, so these words cannot change."""
    value_type = getattr(arrow_type, "value_type", arrow_type)
    if pa.types.is_timestamp(value_type) or pa.types.is_date(value_type):
        return "zoned time" if getattr(value_type, "tz", None) else "naive time"
    if (dtype := numeric_dtype(arrow_type)) is None:
        return "text" if is_text(arrow_type) else "other"
    return {"b": "bool", "f": "float"}.get(dtype.kind, "int")


def check_time_zones(source: Source, fitted_kinds: dict[int, str]) -> None:
    """Refuse times with a zone where the fit had none, and the reverse. They cannot be matched."""
    types = _arrow_types(source) if fitted_kinds else ()
    for column, fitted in fitted_kinds.items() if types else ():
        if {fitted, given := label_kind(types[column])} == {"zoned time", "naive time"}:
            raise ValueError(
                f"The model was fitted on {fitted}s in {source.describe_column(column)}, which now "
                f"has {given}s. Give them a time zone, or none, as in the fit."
            )


def encode_text(source: Source, categories: Categories) -> Source:
    """Return the source with category indices in place of the text of categorical columns."""
    text = {column: labels for column, labels in categories.items() if labels.dtype == object}
    if not (text and source.n_rows):
        return source
    table = as_arrow_source(source, min(text))
    return EncodedSource(table, {table.names[i]: labels.tolist() for i, labels in text.items()})


def as_arrow_source(source: Source, text_column: int) -> ArrowSource:
    """Return the source as Arrow columns, which can be matched to text categories.

    Such input can arrive as a matrix: a frame of one dtype, or a row whose only category is
    missing. An error names `text_column`.
    """
    if isinstance(source, ArrowSource):
        return source
    if source.is_sparse or source.gpu_index is not None:
        raise ValueError(
            f"The categories of {source.describe_column(text_column)} are text, or integers of "
            "2**53 or more. Pass them in a frame on the host, not in a sparse matrix or GPU array."
        )
    names = list(source.names or map(str, range(source.n_columns)))
    tables = (pa.table(list(block.values.T), names) for block in source.blocks())
    return FragmentedSource(list(map(InMemoryFragment, tables)), names, source.origin)

"""The ONNX form of a table's encoding, which `encoding.TableEncoder` defines."""

from functools import reduce

import numpy as np

from breakeven.auto.category_statistics import KEY_BASE, CategoryStatistics
from breakeven.auto.columns import ColumnEncoder
from breakeven.auto.encoding import TableEncoder
from breakeven.base.onnx_graph import TEXT, Graph, Value
from breakeven.data.files.csv.converter import ColumnType
from breakeven.data.files.csv.notation import numbers_among
from breakeven.utils.arrays import FLOAT64

_SECONDS_PER_HOUR, _SECONDS_PER_DAY = 3600, 86_400
_FIRST_WEEKDAY = 3  # 1970 began on a Thursday, and Monday is 0.
_DAYS_BEFORE_1970, _DAYS_PER_400_YEARS = 719_468, 146_097  # The first is from 1 March of year 0.


def encode_table(graph: Graph, encoder: TableEncoder) -> Value:
    """Add every column as an input, and return the matrix of features."""
    X = graph.hstack([_encode_column(graph, column) for column in encoder.columns])
    return graph.hstack([X, *(_look_up(X, own) for own in encoder.statistics)])


def _look_up(X: Value, statistics: CategoryStatistics) -> Value:
    features, known, table = statistics
    codes = ((X.take(feature) + 1).where_nan(0) for feature in features)
    keys = reduce(lambda keys, code: keys * KEY_BASE + code, codes)
    return keys.find(known, len(known)).astype(np.int64).index_into(table.astype(FLOAT64))


def _encode_column(graph: Graph, column: ColumnEncoder) -> Value:
    """Add the column as an input, and return its features. A date is its seconds since 1970."""
    if column.type == ColumnType.TEXT:
        return _encode_text(graph.input(column.name, dtype=TEXT), column)
    values = graph.input(column.name)
    is_number = column.type == ColumnType.NUMBER
    for marker in numbers_among(column.na_values, column.format) if is_number else ():
        values = values.op("Equal", marker).op("Where", np.nan, values)
    parts = _date_parts(values, column.levels) if column.type == ColumnType.DATE else [values]
    if column.scaling is None:
        return graph.column_stack(parts)
    pairs = zip(parts, column.scaling, strict=True)
    scaled = [((part - mean) / scale).where_nan(0) for part, (mean, scale) in pairs]
    return graph.column_stack(scaled + [values.op("IsNaN").astype(FLOAT64)] * column.has_missing)


def _encode_text(values: Value, column: ColumnEncoder) -> Value:
    levels, n_levels = np.array(column.levels, TEXT), len(column.levels)
    if column.scaling is None:
        return values.find(levels, np.nan).expand_dims(1)
    table = np.eye(n_levels + 1, n_levels) if column.statistics is None else column.statistics
    return values.find(levels, n_levels).astype(np.int64).index_into(table)


def _date_parts(seconds: Value, names: list[str]) -> list[Value]:
    makers = {
        "days": lambda: seconds / _SECONDS_PER_DAY,
        "month": lambda: _month(seconds // _SECONDS_PER_DAY),
        "weekday": lambda: (seconds // _SECONDS_PER_DAY + _FIRST_WEEKDAY) % 7,
        "hour": lambda: seconds // _SECONDS_PER_HOUR % 24,
    }
    return [makers[name]() for name in names]


def _month(days: Value) -> Value:
    """Count years from March, so that a leap day is the last of its year."""
    day = (days + _DAYS_BEFORE_1970) % _DAYS_PER_400_YEARS
    century = (day * 4 + 3) // _DAYS_PER_400_YEARS
    day_of_century = day - century * _DAYS_PER_400_YEARS // 4
    day_of_year = (day_of_century * 4 + 3) % 1461 // 4
    return ((day_of_year * 5 + 2) // 153 + 2) % 12 + 1

"""Encoding a few rows of a pandas frame, or of dictionaries, in plain Python.

Arrow takes milliseconds to convert even one row. This handles only numbers, text and missing
values. Anything else, and any mistake, is left to the general path and its messages.
"""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from breakeven.data.records import as_records
from breakeven.trees.categories import MAX_EXACT_INTEGER
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray

_MAX_CELLS = 5000  # Beyond this, Arrow is faster.
_NUMBERS = {float, int, bool, np.float32, np.float64, np.int32, np.int64, np.bool_}


def has_only_floats(frame: Any) -> bool:
    return set(frame.dtypes.tolist()) <= {FLOAT32, FLOAT64}


def encode_few_rows(
    X: Any, names: list[str], text_indices: dict[int, dict[str, int]]
) -> HostArray | None:
    """Return X as floats, with each text category's index, or None if X is not of this kind."""
    if is_pandas_dataframe(X):
        if not 0 < len(X) * len(names) <= _MAX_CELLS or X.columns.tolist() != names:
            return None
        # `to_numpy` converts all of a column's categories, and `iloc` only the one in the row.
        values = X.iloc[0].to_numpy()[None] if text_indices and len(X) == 1 else X.to_numpy()
        if values.dtype in (FLOAT32, FLOAT64) and not text_indices:
            return values
        rows = values.tolist() if values.dtype.kind in "Obif" else None
    elif (records := as_records(X)) and len(records) * len(names) <= _MAX_CELLS:
        wanted = set(names)
        is_whole = all(type(row) is dict and row.keys() == wanted for row in records)
        rows = [[row[name] for name in names] for row in records] if is_whole else None
    else:
        return None
    if rows is None or not all(_encode_row(row, text_indices) for row in rows):
        return None
    return np.array(rows, FLOAT64)


def _encode_row(row: list[Any], text_indices: dict[int, dict[str, int]]) -> bool:
    """Replace text by numbers in place, and return whether every value was of its column's kind."""
    for column, value in enumerate(row):
        indices, is_number = text_indices.get(column), type(value) in _NUMBERS
        if value is None or (is_number and value != value):
            row[column] = np.nan
        elif indices is not None and type(value) is str:
            row[column] = indices.get(value, np.nan)
        elif indices is not None or not is_number or abs(value) >= MAX_EXACT_INTEGER:
            return False
    return True

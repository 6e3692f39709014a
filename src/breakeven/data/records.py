"""Rows that are given as dictionaries, from column names to values, as a web service gets them."""

from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

# Some subclasses are not rows, such as SciPy's `dok_array`.
_DICTIONARIES = dict, OrderedDict, defaultdict


def as_records(X: Any) -> Sequence[Mapping[str, Any]] | None:
    """Return X's rows if it is one such dictionary or a list of them, and else None."""
    if type(X) in _DICTIONARIES:
        return [X]
    return X if isinstance(X, list) and X and type(X[0]) in _DICTIONARIES else None


def records_to_table(records: Sequence[Mapping[str, Any]], names: Sequence[str]) -> pa.Table:
    """Make a table of these columns. Every row must have them all, in any order, and no others."""
    wanted = set(names)
    for number, record in enumerate(records):
        if not isinstance(record, dict):
            raise ValueError(f"Row {number} of X is a {type(record).__name__}, and row 0 a dict.")
        if record.keys() != wanted:
            absent = [name for name in names if name not in record]
            unknown = [name for name in record if name not in wanted]
            raise ValueError(
                f"Row {number} of X lacks {absent[:5]}. Give None for a missing value."
                if absent
                else f"Row {number} of X has {unknown[:5]}, which the model was not fitted on."
            )
    return pa.table([_column(records, name) for name in names], names=list(names))


def _column(records: Sequence[Mapping[str, Any]], name: str) -> pa.Array:
    values = [record[name] for record in records]
    values = [None if isinstance(v, float | np.floating) and np.isnan(v) else v for v in values]
    if any(isinstance(v, Real) and not isinstance(v, bool) for v in values):
        values = [int(v) if isinstance(v, bool | np.bool_) else v for v in values]
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(f"Column {name!r} of X has no single type: {error}") from error
    if pa.types.is_nested(column.type):
        raise ValueError(
            f"{name!r} has several values in one row of X. A dict is one row; make a data frame of "
            "a dict of columns."
        )
    return column

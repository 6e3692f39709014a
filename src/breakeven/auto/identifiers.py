"""Finding the numeric columns that only name a row, from which a model would learn their order."""

import re

import numpy as np
import pyarrow as pa

from breakeven.auto.columns import as_floats

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(u?id|key|idx|row(names?|num)?|(row|record|serial)[\W_]?(no|number|index)))$"
    r"|[a-z](Id|ID|Key)$|^(?i:id[\W_]|(index|no|nr)\.?$)"
)
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(t|time|age|hour|day|week|month|quarter|year)s?($|[\W_])")
_MIN_ROWS = 20  # In fewer, a real quantity may well have no repeats.


def why_identifier(name: str, values: pa.ChunkedArray) -> str | None:
    """Return the reason for taking a column of whole numbers without repeats for an ID, if any.

    Prices and years may have no repeats either. So the column must also count the rows, or have the
    name of an ID. A count of days or years of age is a real quantity.
    """
    is_numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if not is_numeric or len(values) < _MIN_ROWS or values.null_count:
        return None
    head = as_floats(values[:1000])
    if (head != head.round()).any() or len(values[:1000].unique()) < len(head):
        return None
    numbers = as_floats(values)
    if (numbers != numbers.round()).any() or len(values.unique()) < len(values):
        return None
    if (
        numbers.min() in (0, 1)
        and np.ptp(numbers) == len(numbers) - 1
        and not _TIME_NAME.search(name)
    ):
        return "it numbers the rows"
    return "no two rows share this ID" if _ID_NAME.search(name) else None

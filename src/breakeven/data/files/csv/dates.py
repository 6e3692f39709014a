"""How dates and times are written."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}"
_DAYS = (
    r"\d{4}[-/]\d\d?[-/]\d\d?",
    r"\d\d?[-./]\d\d?[-./]\d{4}",
    r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",  # 1.2.10 is a version.
    rf"\d\d?[- ]{_MONTH}[- ](\d\d)?\d\d|{_MONTH} \d\d?,? \d{{4}}",
)
DATE = rf"^({'|'.join(_DAYS)})(,?[ T]\d\d?:\d\d.*)?$"
ISO_TYPES = (
    pa.date32(),
    *(pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")),
)
_UTC = "(UTC|GMT|Z)$"
_CLOCK = (
    r",?[ T](?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"(?: ?(?P<half>[AaPp])[Mm])?(?: ?(?:UTC|GMT|Z))?$"
)


def formats_like(example: str) -> list[str]:
    """What a day that fits `DATE` may be. Where there are dots, the day comes first."""
    first, mark, second, next_mark, last, *_ = re.split("([-./, ]+)", example.lower())
    year = "%Y" if len(last.partition("t")[0]) > 2 else "%y"
    if first.isalpha():
        orders = [("%b", "%d", year)]
    elif second.isalpha():
        orders = [("%d", "%b", year)]
    elif len(first) == 4:
        orders = [("%Y", "%m", "%d")]
    else:
        orders = [("%d", "%m", year), ("%m", "%d", year)][: 1 if mark == "." else 2]
    return [f"{a}{mark}{b}{next_mark}{c}" for a, b, c in orders]


def parse(cells: pa.ChunkedArray, date_format: str) -> pa.ChunkedArray:
    """Null where a cell does not fit. The time of day is optional, in a cell and in the format."""
    whole = _strptime(cells, date_format)
    if whole.null_count == cells.null_count:
        return whole
    day_format = re.sub(",?[ T]%[HI].*", "", date_format)
    days = _strptime(pc.replace_substring_regex(cells, _CLOCK, ""), day_format)
    return pc.coalesce(whole, pc.add(days, _time_of_day(cells)))


def with_zone(
    times: pa.ChunkedArray, cells: pa.ChunkedArray, date_format: str | None
) -> pa.ChunkedArray:
    """Parsed times, marked as UTC if their cells had a zone."""
    has_zone = "%z" in (date_format or "") or pc.all(pc.match_substring_regex(cells, _UTC)).as_py()
    return (
        times.cast(pa.timestamp(times.type.unit, "UTC"))
        if has_zone and pa.types.is_timestamp(times.type)
        else times
    )


def are_written_as(cells: pa.ChunkedArray, date_format: str) -> bool:
    """Digit for digit, which tells 20240304 from an amount."""
    again = pc.strftime(_strptime(cells, date_format).cast(pa.timestamp("s")), date_format)
    return again.null_count < len(cells) and again.equals(cells)


def _strptime(cells: pa.ChunkedArray, date_format: str) -> pa.ChunkedArray:
    times = pc.strptime(cells, date_format, "us", error_is_null=True).cast(pa.timestamp("us"))
    # Some PyArrows take 31 February for 2 March. With the day read as seconds, the month is true.
    early_days = pc.if_else(pc.less(pc.day(times), 4), cells, None)
    months = pc.strptime(early_days, date_format.replace("%d", "%S"), "s", error_is_null=True)
    has_overflowed = pc.not_equal(pc.month(months), pc.month(times)).fill_null(False)
    has_short_year = pc.less(pc.year(times), 100)  # %Y takes 24 for the year 24.
    return pc.if_else(pc.or_(has_overflowed, has_short_year), None, times)


def _time_of_day(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    *digits, half = (part.fill_null("") for part in pc.extract_regex(cells, _CLOCK).flatten())
    hour, minute, second = (
        pc.utf8_lpad(own, 1, "0").cast(pa.float64()).to_numpy() for own in digits
    )
    half = np.asarray(pc.utf8_lower(half))
    hour = hour - 12 * ((half == "a") & (hour == 12)) + 12 * ((half == "p") & (hour < 12))
    microseconds = ((hour * 60 + minute) * 60 + second) * 1e6
    return pa.chunked_array([microseconds.round().astype("m8[us]")])

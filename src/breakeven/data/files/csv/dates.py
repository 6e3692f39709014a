"""Recognising and parsing the ways in which dates and times are written."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}"
_DAY_PATTERNS = (
    r"\d{4}[-/]\d\d?[-/]\d\d?",  # 2024-12-31
    r"\d\d?[-./]\d\d?[-./]\d{4}",  # 31.12.2024
    r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",  # 1/2/10 or 01.02.10, but not the version 1.2.10
    rf"\d\d?[- ]{_MONTH}[- ](\d\d)?\d\d|{_MONTH} \d\d?,? \d{{4}}",  # 31 Dec 24 or Dec 31, 2024
)
# Matches a date, with or without a time of day.
DATE = rf"^({'|'.join(_DAY_PATTERNS)})(,?[ T]\d\d?:\d\d.*)?$"
# The types to which Arrow can cast ISO 8601 text, in the order to try them.
ISO_TYPES = (
    pa.date32(),
    *(pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")),
)
_UTC = "(UTC|GMT|Z)$"
_TIME = (
    r",?[ T](?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"(?: ?(?P<am_pm>[AaPp])[Mm])?(?: ?(?:UTC|GMT|Z))?$"
)


def candidate_formats(example: str) -> list[str]:
    """The `strptime` formats in which a cell that matches `DATE` may be written.

    "03/04/2024" gives "%d/%m/%Y" and "%m/%d/%Y". Between dots, the day always comes first.
    """
    first, separator, second, next_separator, last, *_ = re.split("([-./, ]+)", example.lower())
    year = "%Y" if len(last.partition("t")[0]) > 2 else "%y"
    if first.isalpha():
        orders = [("%b", "%d", year)]
    elif second.isalpha():
        orders = [("%d", "%b", year)]
    elif len(first) == 4:
        orders = [("%Y", "%m", "%d")]
    else:
        orders = [("%d", "%m", year), ("%m", "%d", year)][: 1 if separator == "." else 2]
    return [f"{a}{separator}{b}{next_separator}{c}" for a, b, c in orders]


def parse(cells: pa.ChunkedArray, date_format: str) -> pa.ChunkedArray:
    """Parse cells to timestamps, or to null. A cell or the format may omit the time of day."""
    exact = _strptime(cells, date_format)
    if exact.null_count == cells.null_count:
        return exact
    day_format = re.sub(",?[ T]%[HI].*", "", date_format)
    days = _strptime(pc.replace_substring_regex(cells, _TIME, ""), day_format)
    return pc.coalesce(exact, pc.add(days, _time_of_day(cells)))


def mark_utc(
    times: pa.ChunkedArray, cells: pa.ChunkedArray, date_format: str | None
) -> pa.ChunkedArray:
    """Give parsed times the zone UTC, if the cells that they came from had a zone."""
    has_zone = "%z" in (date_format or "") or pc.all(pc.match_substring_regex(cells, _UTC)).as_py()
    if has_zone and pa.types.is_timestamp(times.type):
        return times.cast(pa.timestamp(times.type.unit, "UTC"))
    return times


def round_trips(cells: pa.ChunkedArray, date_format: str) -> bool:
    """Whether parsing and formatting gives the cells back, which tells 20240304 from an amount."""
    formatted = pc.strftime(_strptime(cells, date_format).cast(pa.timestamp("s")), date_format)
    return formatted.null_count < len(cells) and formatted.equals(cells)


def _strptime(cells: pa.ChunkedArray, date_format: str) -> pa.ChunkedArray:
    """Arrow's `strptime`, with null for the impossible dates that it accepts."""
    times = pc.strptime(cells, date_format, "us", error_is_null=True).cast(pa.timestamp("us"))
    # Some PyArrow versions roll 31 February over to 2 March. Parsing the first days of a month
    # again, with the day read as seconds, reveals the month that was written.
    early_days = pc.if_else(pc.less(pc.day(times), 4), cells, None)
    months = pc.strptime(early_days, date_format.replace("%d", "%S"), "s", error_is_null=True)
    has_overflowed = pc.not_equal(pc.month(months), pc.month(times)).fill_null(False)
    has_short_year = pc.less(pc.year(times), 100)  # %Y reads 24 as the year 24.
    return pc.if_else(pc.or_(has_overflowed, has_short_year), None, times)


def _time_of_day(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each cell's time of day as a duration, which is zero if the cell has none."""
    *fields, am_pm = (field.fill_null("") for field in pc.extract_regex(cells, _TIME).flatten())
    padded = (pc.utf8_lpad(field, 1, "0") for field in fields)
    hour, minute, second = (field.cast(pa.float64()).to_numpy() for field in padded)
    am_pm = np.asarray(pc.utf8_lower(am_pm))
    hour = hour - 12 * ((am_pm == "a") & (hour == 12)) + 12 * ((am_pm == "p") & (hour < 12))
    microseconds = ((hour * 60 + minute) * 60 + second) * 1e6
    return pa.chunked_array([microseconds.round().astype("m8[us]")])

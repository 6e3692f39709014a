"""How numbers, dates and missing values are written."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

_SPACES = " \t\N{NO-BREAK SPACE}"
_MISSING_TEXT = ["", "?", "#N/A", "<NA>", r"\N", "N/A", "n/a", "NULL", "null", "NaN", "nan", "NaT"]
# Among words, these may be categories.
_MISSING_AMONG_NUMBERS = pa.array(
    [
        *_MISSING_TEXT,
        "NA",
        "na",
        "#NA",
        "None",
        "none",
        "Null",
        "Nan",
        "NAN",
        "-nan",
        "-",
        "--",
        ".",
    ]
)
_REGION = "^[A-Z]{2,5}$"  # Beside DE or APAC, NA is Namibia or North America.

OTHER_MARK = {".": ",", ",": "."}
# By decimal mark. The other mark may separate thousands.
NUMBER = {
    mark: rf"^[-+]?(((\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+]?\d+)?|[iI]nf(inity)?)$"
    for mark, other in OTHER_MARK.items()
}
TRUTH_VALUE = "^(true|false|True|False|TRUE|FALSE)$"
# $5, <0.1, (12), 1 200, 45%, 12 kg: what a person reads as a number.
_SIGN, _UNIT = r"[-+\x{2212}(<>~\p{Sc} ]*", r"[\pL\p{Sc}%°*+][\pL/²³.]{0,6}"
QUANTITY = rf"^{_SIGN}(\d[\d.,' \x{{a0}}\x{{202f}}]*|[.,]\d+)\)?({_UNIT})?$"

DATE = r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-./]\d\d?[-./]\d{4}|\d\d?/\d\d?/\d\d)([ T]\d\d?:\d\d.*)?$"
ISO_TYPES = (
    pa.date32(),
    *(pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")),
)
_CLOCKS = "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"


def trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(cells, _SPACES)


def without_missing_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return without(cells, _MISSING_AMONG_NUMBERS)


def without_missing_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = without(cells, pa.array(_MISSING_TEXT))
    others = without(cells.unique(), pa.array(["NA"]))
    return cells if all_match(others, _REGION) else without(cells, pa.array(["NA"]))


def without(cells: pa.ChunkedArray, spellings: pa.Array) -> pa.ChunkedArray:
    is_gap = pc.is_in(cells, spellings.cast(cells.type))
    return pc.if_else(is_gap, None, cells) if pc.any(is_gap).as_py() else cells


def all_match(cells: pa.Array, pattern: str) -> bool:
    """Nulls aside; False if there is nothing else."""
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())


def is_number(cell: str) -> bool:
    return any(re.match(pattern, cell) for pattern in NUMBER.values())


def is_missing(cell: str) -> bool:
    return cell in _MISSING_TEXT or cell in ("NA", "None")


def decimal_mark_of(cells: Iterable[str]) -> str | None:
    """The mark that a column of numbers must be using, unless both or neither would do."""
    present = [cell for cell in cells if not is_missing(cell)]
    marks = [mark for mark in NUMBER if all(re.match(NUMBER[mark], cell) for cell in present)]
    return marks[0] if len(marks) == 1 else None


def date_formats_like(example: str) -> list[str]:
    """What a date that is not ISO 8601 may be. Where there are dots, the day comes first."""
    first, mark, _, _, last = re.split(r"([-./])", example.split()[0], maxsplit=2)
    year = "%Y" if len(last) > 2 else "%y"
    orders = [("%d", "%m", year), ("%m", "%d", year)][: 1 if mark == "." else 2]
    if len(first) == 4:
        orders = [("%Y", "%m", "%d")]
    return [mark.join(order) + clock for order in orders for clock in _CLOCKS]

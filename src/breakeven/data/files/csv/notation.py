"""How numbers and missing values are written."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

_SPACES = " \t\N{NO-BREAK SPACE}"
_MISSING_TEXT = ["", "?", "#N/A", "<NA>", r"\N", "N/A", "n/a", "NULL", "null", "NaN", "nan", "NaT"]
# Among words, these may be categories.
_MISSING_AMONG_NUMBERS = [*_MISSING_TEXT, "NA", "na", "#NA", "None", "none", "Null", "-", "--", "."]
_REGION = "^[A-Z]{2,5}$"  # Beside DE or APAC, NA is Namibia or North America.
_ANSWER = "^(YES|NO|TRUE|FALSE)$"

OTHER_MARK = {".": ",", ",": "."}
# By decimal mark. The other mark may separate thousands.
NUMBER = {
    mark: rf"^[-+]?(((\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+]?\d+)?|[iI]nf(inity)?)$"
    for mark, other in OTHER_MARK.items()
}
_ANY_NUMBER = re.compile("|".join(NUMBER.values()))
# A column's cells, each followed by a line end.
_PLAIN_COLUMNS = {
    pa.int64(): re.compile(r"(?:(?:-?\d+)?\n)*+"),
    pa.float64(): re.compile(r"(?:(?:-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)?\n)*+"),
}
TRUTH_VALUE = "^(true|false|True|False|TRUE|FALSE)$"
# What a person reads as a number: $5, USD 12, <0.1, (12), 12-, 1 200, 45%, 850 sq ft, $9/month.
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|(USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|Rs\.?) "
_SIGN = rf"([-+\x{{2212}}(<>~ \x{{a0}}]|{_CURRENCY})*"
_DIGITS = r"[1-9]\d{0,2}(_\d{3})+|\d[\d.,'\x{2019} \x{a0}\x{202f}]*|[.,]\d+"
_INCHES_OR_FEET = r'["\x{201d}\x{2032}\x{2033}]'
_UNIT = r"((sq|cu|fl)\.? )?[\pL\p{Sc}%°*+][\pL/²³.]{0,11}[23]?"
_PER = rf" ?(/|per ) ?(10+ ?)?{_UNIT}"
QUANTITY = rf"^{_SIGN}({_DIGITS})\)?(-|{_INCHES_OR_FEET}|(- )?{_UNIT})?({_PER})?$"
# A column of nothing but <50K and >50K, 0x1F, or 1st and 2nd has categories.
LABEL = r"^([<>]|0x|\d*(1st|2nd|3rd|\dth)$)"


def trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(cells, _SPACES)


def without_point_zero(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, r"^(-?\d+)\.0$", r"\1")


def without_missing_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return without(cells, _MISSING_AMONG_NUMBERS)


def without_missing_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = without(cells, _MISSING_TEXT)
    others = without(cells.unique(), ["NA"])
    are_regions = all_match(others, _REGION) and not all_match(others, _ANSWER)
    return cells if are_regions else without(cells, ["NA"])


def without(cells: pa.ChunkedArray, spellings: list[str]) -> pa.ChunkedArray:
    is_gap = pc.is_in(cells, pa.array(spellings, cells.type))
    return pc.if_else(is_gap, None, cells) if pc.any(is_gap).as_py() else cells


def all_match(cells: pa.Array, pattern: str) -> bool:
    """Nulls aside; False if there is nothing else."""
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())


def is_number(cell: str) -> bool:
    return bool(_ANY_NUMBER.match(cell))


def plain_type(cells: Iterable[str]) -> pa.DataType | None:
    """Of a column of numbers that need none of our reading."""
    column = "\n".join(cells) + "\n"
    fitting = (own for own, pattern in _PLAIN_COLUMNS.items() if pattern.fullmatch(column))
    return None if column.isspace() else next(fitting, None)


def is_missing(cell: str) -> bool:
    return cell in _MISSING_AMONG_NUMBERS


def decimal_mark_of(cells: Iterable[str]) -> str | None:
    """The mark that a column of numbers must be using, unless both or neither would do."""
    present = {*cells}.difference(_MISSING_AMONG_NUMBERS)
    marks = [mark for mark in NUMBER if all(map(re.compile(NUMBER[mark]).match, present))]
    return marks[0] if len(marks) == 1 else None

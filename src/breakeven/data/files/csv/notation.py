"""Recognising the ways in which numbers and missing values are written."""

import re
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.dtypes import is_text

_SPACES = " \t\N{NO-BREAK SPACE}"
_MISSING_TEXT = ["", "?", "#N/A", "<NA>", r"\N", "N/A", "n/a", "NULL", "null", "NaN", "nan", "NaT"]
# Among numbers and dates, more spellings mean missing. In text those are categories, except "NA":
# see `nullify_missing_text`.
MISSING_AMONG_NUMBERS = [*_MISSING_TEXT, "NA", "na", "#NA", "None", "none", "Null", "-", "--", "."]
_REGION = "^[A-Z]{2,5}$"
_YES_OR_NO = "^(YES|NO|TRUE|FALSE)$"

OTHER_MARK = {".": ",", ",": "."}
# The pattern of a number for each decimal mark. The other mark may separate thousands.
NUMBER = {
    mark: rf"^[-+]?(((\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+]?\d+)?|[iI]nf(inity)?)$"
    for mark, other in OTHER_MARK.items()
}
_ANY_NUMBER = re.compile("|".join(NUMBER.values()))
# These match a whole column at once, with a line break after each cell.
_PLAIN_COLUMNS = {
    pa.int64(): re.compile(r"(?:(?:-?\d+)?\n)*+"),
    pa.float64(): re.compile(r"(?:(?:-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)?\n)*+"),
}
BOOLEAN = "^(true|false|True|False|TRUE|FALSE)$"
# QUANTITY matches what a person would read as a number, but cannot be parsed as one:
# $5, USD 12, <0.1, (12), 12-, 1 200, 45%, 850 sq ft, $9/month.
CURRENCY = r"[A-Z]{0,2}\p{Sc}|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|Rs\.?) "
_SIGN = rf"([-+\x{{2212}}(<>~ \x{{a0}}]|{CURRENCY})*"
_DIGITS = r"[1-9]\d{0,2}(_\d{3})+|\d[\d.,'\x{2019} \x{a0}\x{202f}]*|[.,]\d+"
_INCHES_OR_FEET = r'["\x{201d}\x{2032}\x{2033}]'
_UNIT = r"((sq|cu|fl)\.? )?[\pL\p{Sc}%°*+][\pL/²³.]{0,11}[23]?"
_PER = rf" ?(/|per ) ?(10+ ?)?{_UNIT}"
QUANTITY = rf"^{_SIGN}({_DIGITS})\)?(-|{_INCHES_OR_FEET}|(- )?{_UNIT})?({_PER})?$"
# Cells such as <50K, 0x1F and 2nd look like quantities, but a whole column of them is categorical.
NUMERIC_LABEL = r"^([<>]|0x|\d*(1st|2nd|3rd|\dth)$)"


def trim(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(cells, _SPACES)


def normalize_numbers(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Rewrite numbers in the form that Arrow casts: with the mark ",", "+1.234,5" is "1234.5"."""
    digits = pc.replace_substring(pc.replace_substring(cells, OTHER_MARK[mark], ""), mark, ".")
    return pc.utf8_ltrim(digits, "+")


def strip_point_zero(cells: pa.Array) -> pa.Array:
    """Rewrite "12.0" as "12"."""
    return pc.replace_substring_regex(cells, r"^(-?\d+)\.0$", r"\1")


def nullify_missing_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace with null every cell that means missing in a column of text.

    NA is kept if all other values have 2 to 5 capitals, as DE and APAC do, since it may then be
    Namibia or North America. Among only YES, NO, TRUE and FALSE, it is missing.
    """
    cells = nullify(cells, _MISSING_TEXT)
    others = nullify(cells.unique(), ["NA"])
    are_regions = all_match(others, _REGION) and not all_match(others, _YES_OR_NO)
    return cells if are_regions else nullify(cells, ["NA"])


def nullify(cells: pa.ChunkedArray, spellings: list[str]) -> pa.ChunkedArray:
    """Replace with null every cell that is one of `spellings`."""
    matches = pc.is_in(cells, pa.array(spellings, cells.type))
    return pc.if_else(matches, None, cells) if pc.any(matches).as_py() else cells


def nullify_given(
    column: pa.ChunkedArray, na_values: Sequence[str], mark: str | None = None
) -> pa.ChunkedArray:
    """Apply the user's `na_values` to text or numbers. Among numbers, -999 is also -999.0."""
    if na_values and is_text(column.type):
        texts = column.cast(pa.large_string())
        return pc.if_else(pc.is_in(trim(texts), pa.array(na_values, texts.type)), None, texts)
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if not (is_numeric and (numbers := numbers_among(na_values, mark))):
        return column
    matches = pc.is_in(column.cast(pa.float64(), safe=False), pa.array(numbers))
    return pc.if_else(matches, None, column)


def numbers_among(na_values: Sequence[str], mark: str | None) -> list[float]:
    """Read numbers with a column's decimal mark, or failing that, as Python writes them."""
    numbers = []
    for text in na_values:
        if mark == "," and re.match(NUMBER[","], text):
            numbers.append(float(text.replace(".", "").replace(",", ".")))
        elif re.match(NUMBER["."], text) and "," not in text:
            numbers.append(float(text))
    return numbers


def all_match(cells: pa.Array, pattern: str) -> bool:
    """Whether there is a cell that is not null, and all such cells match the pattern."""
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())


def is_number(cell: str) -> bool:
    return bool(_ANY_NUMBER.match(cell))


def plain_number_type(cells: Iterable[str]) -> pa.DataType | None:
    """int64 or float64 if Arrow's parser can convert these cells unaided, and otherwise None."""
    column = "\n".join(cells) + "\n"
    fitting = (key for key, pattern in _PLAIN_COLUMNS.items() if pattern.fullmatch(column))
    return None if column.isspace() else next(fitting, None)


def is_missing(cell: str) -> bool:
    return cell in MISSING_AMONG_NUMBERS


def infer_decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that a column's numbers must be using, or None if both or neither fit."""
    present = {*cells}.difference(MISSING_AMONG_NUMBERS)
    marks = [mark for mark in NUMBER if all(map(re.compile(NUMBER[mark]).match, present))]
    return marks[0] if len(marks) == 1 else None

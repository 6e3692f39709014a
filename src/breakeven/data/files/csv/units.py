"""Taking a currency or a unit off a column's numbers, when the user has asked for that."""

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.files.csv.notation import CURRENCY

_GAP, _MINUS = r"[ \x{a0}\x{202f}]*", r"[-\x{2212}]"
_PARTS = (
    rf"^(?P<before>{_MINUS}|[+(])?{_GAP}(?P<prefix>{CURRENCY})?{_GAP}(?P<sign>{_MINUS}|\()?"
    rf"(?P<digits>[.,]?\d(?:[\d.,'\x{{2019}} \x{{a0}}\x{{202f}}]*\d)?)\)?{_GAP}"
    r"(?P<suffix>[^\d\s.,()<>~\-][^()]*?)?\)?$"
)
_GROUP_MARKS = r"['\x{2019} \x{a0}\x{202f}](\d{3})"
# Beside 2K or 5%, a bare 900 or 0.05 may be on another scale.
_SCALE = re.compile(
    r"(?i)#([%‰]|([kmb]|bn|mn|mio|mil|mrd|tsd|cr|(lakh|crore|thousand|[mb]illion)s?)\b(?!/))"
)
BARE = "#"


class Quantities(NamedTuple):
    """A column's cells in two parts. One that is not a quantity stays whole, and has no unit."""

    numbers: pa.ChunkedArray  # as text
    units: pa.ChunkedArray  # with # for the number, as in "$#" and "#kg"

    def commonest_unit(self) -> str:
        units, counts = self.units.filter(pc.not_equal(self.units, BARE)).value_counts().flatten()
        return units[pc.index(counts, pc.max(counts)).as_py()].as_py() if len(units) else BARE

    def are_in(self, unit: str) -> pa.ChunkedArray:
        """Whether each is in this unit. A bare number is, unless the unit is a scale."""
        is_bare = pc.equal(self.units, BARE)
        if is_scale(unit):
            is_bare = pc.and_(is_bare, pc.match_substring_regex(self.numbers, r"^[0.,]+$"))
        return pc.or_(pc.equal(self.units, unit), is_bare).fill_null(True)


def is_scale(unit: str) -> bool:
    return bool(_SCALE.search(unit))


def common_unit(known: str | None, found: str) -> str | None:
    """The unit of two parts of a column, or None if their numbers cannot be compared."""
    if known is None or known == found:
        return found
    unit = found if known == BARE else known
    return unit if BARE in (known, found) and not is_scale(unit) else None


def describe(unit: str) -> str:
    return "no unit" if unit == BARE else f"the unit {unit.replace(BARE, '')!r}"


def split_quantities(cells: pa.ChunkedArray) -> Quantities:
    """Read "-$1,200", "($1,200)" and "1 200 kg". As in accounts, brackets mean minus."""
    before, prefix, sign, digits, suffix = pc.extract_regex(cells, _PARTS).flatten()
    marks = pc.binary_join_element_wise(before, sign, "")
    minus = pc.if_else(pc.match_substring_regex(marks, rf"{_MINUS}|\("), "-", "")
    digits = pc.replace_substring_regex(digits, _GROUP_MARKS, r"\1")
    numbers = pc.coalesce(pc.binary_join_element_wise(minus, digits, ""), cells)
    units = pc.binary_join_element_wise(pc.utf8_trim_whitespace(prefix), suffix, BARE)
    return Quantities(numbers, units)


def are_quantities(cells: pa.Array) -> bool:
    """Whether there are cells, and stripping a unit would leave a number of each."""
    numbers, units = split_quantities(pa.chunked_array([cells]))
    is_changed = pc.or_(pc.not_equal(units, BARE), pc.not_equal(numbers, cells))
    return bool(pc.all(is_changed.fill_null(False)).as_py())

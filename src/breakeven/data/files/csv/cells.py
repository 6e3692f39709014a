"""A column's cells as numbers, dates or text. What is nearly numbers or dates is an error."""

from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.files.csv import dates, notation
from breakeven.data.files.csv.dates import DATE
from breakeven.data.files.csv.notation import NUMBER, OTHER_MARK, QUANTITY, all_match
from breakeven.data.files.csv.options import CsvOptions

_GLIMPSE = 64  # A cast that fails on every cell is slow, so a few are tried first.
_LONGEST_EXAMPLE = 40


class Kind(StrEnum):
    NUMBER = "number"
    DATE = "date"
    TEXT = "text"  # as it is written, but for the spaces around it


class Wanted(NamedTuple):
    """A column, and what to read it as."""

    name: str
    kind: Kind | None = None  # Without one, the cells decide.
    habit: str | None = None  # a `CellReader.habit` from another file, which settles doubts


class CellReader:
    """Reads one column, whole or in parts. What one part settles holds for the later ones.

    Its `habit` is the column's date format or decimal mark, unless the cells were plain.
    """

    def __init__(
        self, wanted: Wanted, origin: str, options: CsvOptions, usual_mark: str | None
    ) -> None:
        """`usual_mark` is None if either is as likely."""
        self._name, kind, self._earlier_habit = wanted
        self.habit: str | None = None
        self._kind = kind or (Kind.TEXT if self._name in options.text else None)
        self._origin, self._options = origin, options
        self._usual_mark, self._date_format = usual_mark, options.date_format
        self._first_row = self._next_row = 1

    @property
    def takes_plain_numbers(self) -> bool:
        """Whether it would read them as Arrow's parser does."""
        mark = self._options.decimal or self._usual_mark
        return mark == "." and not self._kind and not self._options.date_format

    def read(self, raw: pa.ChunkedArray) -> pa.ChunkedArray:
        if raw.type in (pa.int64(), pa.float64()):
            return raw
        self._first_row, self._next_row = self._next_row, self._next_row + len(raw)
        cells, kind = self._decoded(raw), self._kind
        if not kind and (given := self._options.date_format):
            kind = Kind.DATE if dates.are_written_as(cells[:_GLIMPSE], given) else None
        if kind in (None, Kind.NUMBER) and (numbers := self._plain_numbers(cells)) is not None:
            return numbers
        cells = _unquoted(cells)
        if kind == Kind.TEXT:
            return notation.without(cells, [""])
        present = notation.without_missing_numbers(cells)
        if kind != Kind.DATE and (numbers := self._plain_numbers(present)) is not None:
            return numbers
        is_empty = present.null_count == len(present)
        match kind or (Kind.TEXT if is_empty else self._kind_of(present)):
            case Kind.TEXT:
                words = notation.without_missing_text(cells)
                return words if words.null_count < len(words) else _nulls(len(words))
            case _ if is_empty:
                return _nulls(len(present))
            case Kind.NUMBER:
                return self._numbers(present)
            case _:
                return dates.with_zone(self._dates(present), present, self._date_format)

    def _decoded(self, raw: pa.ChunkedArray) -> pa.ChunkedArray:
        try:
            return raw.cast(pa.string())
        except pa.ArrowInvalid:
            raise ValueError(
                f"Column {self._name!r} of {self._origin} is not UTF-8 text. Name the file's "
                "encoding, as in encoding='cp1252'."
            ) from None

    def _plain_numbers(self, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """The quick way, for cells that Arrow reads as they are."""
        is_hexadecimal = pc.any(pc.starts_with(cells[:_GLIMPSE], "0x")).as_py()
        if is_hexadecimal or cells.null_count == len(cells):
            return None
        mark = self._options.decimal or self._usual_mark
        numbers = _cast(cells, [pa.int64(), pa.float64()] if mark == "." else [pa.int64()])
        if numbers is not None and mark == ",":
            self.habit = mark  # A later file's 1.234 is then a whole number too.
        return numbers

    def _kind_of(self, cells: pa.ChunkedArray) -> Kind:
        """That of most rows, or of most different values: "unknown" may fill half a column."""
        values, counts = cells.drop_null().value_counts().flatten()
        if all_match(values, notation.TRUTH_VALUE):
            return Kind.NUMBER
        if all_match(values, notation.LABEL):
            return Kind.TEXT
        given = self._options.date_format
        is_date = pc.match_substring_regex(values, DATE)
        if given:
            is_date = pc.or_(is_date, pc.is_valid(dates.parse(values, given)))
        is_number = pc.match_substring_regex(values, "|".join([QUANTITY, *NUMBER.values()]))
        for kind, fits in ((Kind.DATE, is_date), (Kind.NUMBER, is_number)):
            n_rows = pc.sum(counts.filter(fits), min_count=0).as_py()
            if (
                2 * pc.sum(fits).as_py() > len(values)
                or 2 * n_rows >= len(cells) - cells.null_count
            ):
                return kind
        return Kind.TEXT

    def _numbers(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        values = cells.unique()
        if all_match(values, notation.TRUTH_VALUE):
            return cells.cast(pa.bool_())
        allowed = [self._options.decimal] if self._options.decimal else list(NUMBER)
        marks = [mark for mark in allowed if all_match(values, NUMBER[mark])]
        if not marks:
            fits = (pc.match_substring_regex(cells, NUMBER[mark]) for mark in allowed)
            likeliest = max(fits, key=lambda fit: pc.sum(fit).as_py())
            given = f" with decimal={allowed[0]!r}" * (len(allowed) == 1)
            self._refuse(cells, likeliest, f"numbers{given}")
        mark = marks[0] if len(marks) == 1 else self._decimal_mark(cells)
        digits = pc.replace_substring(pc.replace_substring(cells, OTHER_MARK[mark], ""), mark, ".")
        if len(marks) == 1 or mark == ",":
            self._usual_mark = self.habit = mark
        return _cast(pc.utf8_ltrim(digits, "+"), [pa.int64(), pa.float64()])

    def _decimal_mark(self, cells: pa.ChunkedArray) -> str:
        """Where every cell is like 1,234. It is never taken for thousands on a guess."""
        row = pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()
        if row < 0:
            return "."
        if self._usual_mark and self._usual_mark == self._earlier_habit:
            return self._usual_mark
        mark = "," if "," in cells[row].as_py() else "."
        if mark != self._usual_mark:
            raise ValueError(
                f"{self._cell(cells, row)}, where {mark!r} may mark decimals or thousands. Pass "
                f"decimal={mark!r} if it is decimals, and decimal={OTHER_MARK[mark]!r} if not."
            )
        return mark

    def _dates(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if self._earlier_habit and not self._date_format:
            times = dates.parse(cells, self._earlier_habit)
            if times.null_count == cells.null_count:
                self._date_format = self._earlier_habit
                return times
        if not self._options.date_format and (iso := _cast(cells, dates.ISO_TYPES)) is not None:
            return iso
        is_date = pc.match_substring_regex(cells, DATE)
        formats = [self._date_format] if self._date_format else []
        if not formats and (row := pc.index(is_date, True).as_py()) >= 0:
            formats = dates.formats_like(cells[row].as_py())
        readings = {own: dates.parse(cells, own) for own in formats}
        whole = {own: it for own, it in readings.items() if it.null_count == cells.null_count}
        if not whole:
            if self._options.date_format and (iso := _cast(cells, dates.ISO_TYPES)) is not None:
                return iso
            best = min(readings.values(), key=lambda it: it.null_count, default=None)
            fits = is_date if best is None else pc.or_(pc.is_valid(best), pc.is_null(cells))
            self._refuse(cells, fits, "dates in one format")
        first, *others = whole
        for other in others:
            if (row := pc.index(pc.equal(whole[first], whole[other]), False).as_py()) >= 0:
                raise ValueError(
                    f"{self._cell(cells, row)}, where the day or the month may come first. Pass "
                    f"date_format={first!r} or date_format={other!r}."
                )
        self._date_format = self.habit = None if others else first
        return whole[first]

    def _refuse(self, cells: pa.ChunkedArray, fits: pa.ChunkedArray, expected: str) -> NoReturn:
        row, is_guess = pc.index(fits, False).as_py(), self._kind is None
        advice = f", or pass text={self._name!r} if they are labels" * is_guess
        if is_guess and row == 0 and cells[0].as_py()[0].isalpha() and pc.all(fits[1:]).as_py():
            advice += ". If that row is the header, skip the lines above it with skip_rows=N"
        raise ValueError(f"{self._cell(cells, row)}, among {expected}. Correct it{advice}.")

    def _cell(self, cells: pa.ChunkedArray, row: int) -> str:
        example = cells[row].as_py()[:_LONGEST_EXAMPLE]
        place = f"in row {self._first_row + row:,}"
        return f"Column {self._name!r} of {self._origin} has {example!r} {place}"


def _unquoted(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """After a space, Arrow takes quotes for text."""
    if pc.any(pc.starts_with(cells, " ")).as_py():
        cells = pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1")
    return notation.trimmed(cells)


def _cast(cells: pa.ChunkedArray, types: Iterable[pa.DataType]) -> pa.ChunkedArray | None:
    for arrow_type in types:
        with suppress(pa.ArrowInvalid):
            cells[:_GLIMPSE].cast(arrow_type)
            return cells.cast(arrow_type)
    return None


def _nulls(count: int) -> pa.ChunkedArray:
    return pa.chunked_array([pa.nulls(count)])

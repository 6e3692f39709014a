"""Type inference and conversion for one CSV column: numbers, dates or text.

A column that is mostly numbers or dates is never demoted to text, since a model would then treat
every value as a category. Its first bad cell is reported instead, with the options that would read
all of them.
"""

from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.dtypes import is_text
from breakeven.data.files.csv import dates, notation, units
from breakeven.data.files.csv.dates import DATE
from breakeven.data.files.csv.notation import NUMBER, OTHER_MARK, QUANTITY, all_match
from breakeven.data.files.csv.options import CsvOptions

_SAMPLE_ROWS = 64  # A cast that fails on every cell is slow, so it is first tried on a sample.
_MAX_EXAMPLE_LENGTH, _MAX_MISSING_WORDS = 40, 5


class ColumnType(StrEnum):
    """How a column's cells are interpreted. Model files store these values."""

    NUMBER = "number"
    DATE = "date"
    TEXT = "text"  # Kept as written, except for surrounding spaces.


class ColumnSpec(NamedTuple):
    """A column to read, and how to read it."""

    name: str
    type: ColumnType | None = None  # None means that it is inferred from the cells.
    # The rest is how the training data was read. `format` settles ambiguous cells.
    format: str | None = None
    unit: str | None = None  # as in `Quantities`
    na_values: tuple[str, ...] = ()


class ColumnConverter:
    """Converts one column's cells, whole or in batches.

    A date format or decimal mark that one batch proves is used for the later ones, and is kept as
    `format`. That stays None for ISO dates and plain numbers, which need no format.
    """

    def __init__(
        self, spec: ColumnSpec, origin: str, options: CsvOptions, default_mark: str | None
    ) -> None:
        """`default_mark` is the file's likely decimal mark, or None if both are as likely."""
        self._name, self._training_format = spec.name, spec.format
        self._type = spec.type or (ColumnType.TEXT if spec.name in options.text else None)
        self._origin, self._options = origin, options
        self._default_mark, self._date_format = default_mark, options.date_format
        self._first_row = self._next_row = 1
        self.format: str | None = None
        self._strips_unit = bool(spec.unit) or spec.name in options.strip_units
        # A model that knows no unit for a column was fitted on bare numbers.
        self._unit = spec.unit or (units.BARE if self._strips_unit and spec.type else None)
        self._type = self._type or (ColumnType.NUMBER if self._strips_unit else None)
        self._na_values = spec.na_values + options.na_values * (self._type != ColumnType.TEXT)

    @property
    def spec(self) -> ColumnSpec:
        """How the cells so far were read, for reading another file in the same way."""
        return ColumnSpec(self._name, None, self.format, self._unit, self._na_values)

    @property
    def accepts_parsed_numbers(self) -> bool:
        """Whether Arrow's parser would read plain numbers just as this converter does."""
        mark = self._options.decimal or self._default_mark
        return mark == "." and not self._type and not self._options.date_format

    def convert(self, raw: pa.ChunkedArray) -> pa.ChunkedArray:
        """Convert the next batch of cells. Those that are not bytes or text keep their type."""
        self._first_row, self._next_row = self._next_row, self._next_row + len(raw)
        if is_text(raw.type) or pa.types.is_binary(raw.type):
            cells = notation.nullify_given(self._decode(raw), self._na_values)
            values = self._convert_text(cells.cast(pa.string()))
            return values if is_text(values.type) else self._nullify(values)
        return self._check_bare(self._nullify(raw))

    def _nullify(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        return notation.nullify_given(values, self._na_values, self._training_format or self.format)

    def _convert_text(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        known_type, date_format = self._type, self._options.date_format
        # Dates such as 20240304 must be recognised before they are taken for numbers.
        if not known_type and date_format and dates.round_trips(cells[:_SAMPLE_ROWS], date_format):
            known_type = ColumnType.DATE
        may_be_numbers = known_type in (None, ColumnType.NUMBER)
        if may_be_numbers and (numbers := self._try_plain_numbers(cells)) is not None:
            return self._check_bare(self._nullify(numbers))
        cells = _unquote_and_trim(cells)
        if known_type == ColumnType.TEXT:
            return notation.nullify(cells, [""])
        present = notation.nullify(cells, notation.MISSING_AMONG_NUMBERS)
        if may_be_numbers and (numbers := self._try_plain_numbers(present)) is not None:
            return self._check_bare(self._nullify(numbers))
        is_empty = present.null_count == len(present)
        match known_type or (ColumnType.TEXT if is_empty else self._infer_type(present)):
            case ColumnType.TEXT:
                text = notation.nullify_missing_text(cells)
                return text if text.null_count < len(text) else _nulls(len(text))
            case _ if is_empty:
                return _nulls(len(present))
            case ColumnType.NUMBER:
                return self._parse_numbers(self._strip_unit(present))
            case _:
                return dates.mark_utc(self._parse_dates(present), present, self._date_format)

    def _decode(self, raw: pa.ChunkedArray) -> pa.ChunkedArray:
        try:
            return raw.cast(pa.string())
        except pa.ArrowInvalid:
            raise ValueError(
                f"Column {self._name!r} of {self._origin} is not UTF-8 text. Name the file's "
                "encoding, as in encoding='cp1252'."
            ) from None

    def _try_plain_numbers(self, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """The fast path: a single Arrow cast. Returns None if that does not apply."""
        is_hexadecimal = pc.any(pc.starts_with(cells[:_SAMPLE_ROWS], "0x")).as_py()
        if is_hexadecimal or cells.null_count == len(cells):
            return None
        mark = self._options.decimal or self._default_mark
        numbers = _try_casts(cells, [pa.int64(), pa.float64()] if mark == "." else [pa.int64()])
        if numbers is not None and mark == ",":
            self.format = mark  # A later file's 1.234 is then read as an integer too.
        return numbers

    def _infer_type(self, cells: pa.ChunkedArray) -> ColumnType:
        """Vote by rows and by distinct values, since one word, "unknown", may fill most rows."""
        values, counts = cells.drop_null().value_counts().flatten()
        if all_match(values, notation.BOOLEAN):
            return ColumnType.NUMBER
        if all_match(values, notation.NUMERIC_LABEL):
            return ColumnType.TEXT
        is_date = pc.match_substring_regex(values, DATE)
        if date_format := self._options.date_format:
            is_date = pc.or_(is_date, pc.is_valid(dates.parse(values, date_format)))
        is_number = pc.match_substring_regex(values, "|".join([QUANTITY, *NUMBER.values()]))
        for column_type, matches in ((ColumnType.DATE, is_date), (ColumnType.NUMBER, is_number)):
            n_values = pc.sum(matches).as_py()
            n_rows = pc.sum(counts.filter(matches), min_count=0).as_py()
            if 2 * n_values > len(values) or 2 * n_rows >= len(cells) - cells.null_count:
                return column_type
        return ColumnType.TEXT

    def _strip_unit(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Leave only the numbers, if that was asked for. All must then be in one unit."""
        if not self._strips_unit:
            return cells
        quantities = units.split_quantities(cells)
        found = quantities.commonest_unit()
        self._unit = units.common_unit(self._unit, found) or self._unit or found
        self._require_unit(cells, quantities.are_in(self._unit), self._unit)
        return quantities.numbers

    def _check_bare(self, numbers: pa.ChunkedArray) -> pa.ChunkedArray:
        """Beside a scale such as %, a bare 0.45 may mean 45, so only zeros are let through."""
        is_numeric = pa.types.is_integer(numbers.type) or pa.types.is_floating(numbers.type)
        if self._strips_unit and is_numeric:
            is_nonzero = pc.greater(pc.abs(numbers.cast(pa.float64(), safe=False)), 0)
            if self._unit and units.is_scale(self._unit):
                self._require_unit(numbers.cast(pa.string()), pc.invert(is_nonzero), self._unit)
            elif pc.any(is_nonzero).as_py():
                self._unit = self._unit or units.BARE
        return numbers

    def _require_unit(self, cells: pa.ChunkedArray, is_in_unit: pa.ChunkedArray, unit: str) -> None:
        if (row := pc.index(is_in_unit, False).as_py()) >= 0:
            raise ValueError(
                f"{self._locate(cells, row)}, where the numbers have {units.describe(unit)}. "
                "Write them all in that way."
            )

    def _parse_numbers(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Parse booleans, or numbers that may have decimal commas or thousands separators."""
        values = cells.unique()
        if all_match(values, notation.BOOLEAN):
            return cells.cast(pa.bool_())
        allowed = [self._options.decimal] if self._options.decimal else list(NUMBER)
        marks = [mark for mark in allowed if all_match(values, NUMBER[mark])]
        if not marks:
            by_mark = (pc.match_substring_regex(cells, NUMBER[mark]) for mark in allowed)
            is_valid = max(by_mark, key=lambda matches: pc.sum(matches).as_py())
            first_bad = cells[pc.index(is_valid, False).as_py()].as_py()
            is_to_blame = len(allowed) == 1 and notation.is_number(first_bad)
            option = f" with decimal={allowed[0]!r}" * is_to_blame
            self._raise_bad_cell(cells, is_valid, f"numbers{option}")
        mark = marks[0] if len(marks) == 1 else self._resolve_decimal_mark(cells)
        if len(marks) == 1 or mark == ",":
            self._default_mark = self.format = mark
        return _try_casts(notation.normalize_numbers(cells, mark), [pa.int64(), pa.float64()])

    def _resolve_decimal_mark(self, cells: pa.ChunkedArray) -> str:
        """Choose a mark for cells such as 1,234, which fit both. Thousands are never a guess."""
        row = pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()
        if row < 0:
            return "."
        if self._default_mark and self._default_mark == self._training_format:
            return self._default_mark
        mark = "," if "," in cells[row].as_py() else "."
        # Money rarely has three decimals, so €1.200 is not settled by the file's usual mark.
        is_money = pc.match_substring_regex(self._unit or "", notation.CURRENCY).as_py()
        if mark != self._default_mark or is_money:
            raise ValueError(
                f"{self._locate(cells, row)}, where {mark!r} may mark decimals or thousands. Pass "
                f"decimal={mark!r} if it is decimals, and decimal={OTHER_MARK[mark]!r} if not."
            )
        return mark

    def _parse_dates(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Parse dates that share one format.

        The user's format is tried first, or else the training data's. Then come ISO 8601, and the
        formats that the first date suggests. If two of those fit, they must give the same dates.
        """
        if self._training_format and not self._date_format:
            times = dates.parse(cells, self._training_format)
            if times.null_count == cells.null_count:
                self._date_format = self._training_format
                return times
        user_format = self._options.date_format
        if not user_format and (iso := _try_casts(cells, dates.ISO_TYPES)) is not None:
            return iso
        is_date = pc.match_substring_regex(cells, DATE)
        formats = [self._date_format] if self._date_format else []
        if not formats and (row := pc.index(is_date, True).as_py()) >= 0:
            formats = dates.candidate_formats(cells[row].as_py())
        parsed = {date_format: dates.parse(cells, date_format) for date_format in formats}
        if not (fitting := [key for key in parsed if parsed[key].null_count == cells.null_count]):
            if user_format and (iso := _try_casts(cells, dates.ISO_TYPES)) is not None:
                return iso
            best = min(parsed.values(), key=lambda times: times.null_count, default=None)
            is_valid = is_date if best is None else pc.or_(pc.is_valid(best), pc.is_null(cells))
            self._raise_bad_cell(cells, is_valid, "dates in one format")
        first, *others = fitting
        for other in others:
            if (row := pc.index(pc.equal(parsed[first], parsed[other]), False).as_py()) >= 0:
                raise ValueError(
                    f"{self._locate(cells, row)}, where the day or the month may come first. Pass "
                    f"date_format={first!r} or date_format={other!r}."
                )
        self._date_format = self.format = None if others else first
        return parsed[first]

    def _raise_bad_cell(
        self, cells: pa.ChunkedArray, is_valid: pa.ChunkedArray, expected: str
    ) -> NoReturn:
        row, bad = pc.index(is_valid, False).as_py(), cells.filter(pc.invert(is_valid))
        # A suffix on only a few numbers, as in 1OT or 3A, is more likely a code than a unit.
        is_usual = 2 * len(bad) >= len(cells) - cells.null_count
        has_currency = pc.any(pc.match_substring_regex(bad, notation.CURRENCY)).as_py()
        may_strip = "numbers" in expected and (is_usual or has_currency)
        advice, fixes = "Correct it", self._options_for(bad.unique(), may_strip)
        if fixes:
            advice += f", or pass {' and '.join(fixes)}"
        if self._type is None:
            advice += f", or {'' if fixes else 'pass '}text={self._name!r} if they are labels"
            if row == 0 and cells[0].as_py()[0].isalpha() and pc.all(is_valid[1:]).as_py():
                advice += ". If that row is the header, skip the lines above it with skip_rows=N"
        raise ValueError(f"{self._locate(cells, row)}, among {expected}. {advice}.")

    def _options_for(self, bad: pa.Array, may_strip: bool) -> list[str]:
        """The options that would read all these cells, and keep the column's type."""
        has_digits = pc.match_substring_regex(bad, r"\d")
        words, others = bad.filter(pc.invert(has_digits)).to_pylist(), bad.filter(has_digits)
        has_units = may_strip and not self._strips_unit and units.are_quantities(others)
        if len(words) > _MAX_MISSING_WORDS or (len(others) and not has_units):
            return []
        meaning = "if that means missing" if len(words) == 1 else "if those mean missing"
        strip = f"strip_units={self._name!r} to keep the numbers"
        return [strip] * has_units + [f"na_values={words!r} {meaning}"] * bool(words)

    def _locate(self, cells: pa.ChunkedArray, row: int) -> str:
        """The start of an error message, which quotes a cell and says where it is."""
        example, row_number = cells[row].as_py()[:_MAX_EXAMPLE_LENGTH], self._first_row + row
        return f"Column {self._name!r} of {self._origin} has {example!r} in row {row_number:,}"


def _unquote_and_trim(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Strip spaces, and the quotes that Arrow keeps when a space comes before them."""
    if pc.any(pc.starts_with(cells, " ")).as_py():
        cells = pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1")
    return notation.trim(cells)


def _try_casts(cells: pa.ChunkedArray, types: Iterable[pa.DataType]) -> pa.ChunkedArray | None:
    """Cast to the first of the types that fits every cell. Returns None if none does."""
    for arrow_type in types:
        with suppress(pa.ArrowInvalid):
            cells[:_SAMPLE_ROWS].cast(arrow_type)
            return cells.cast(arrow_type)
    return None


def _nulls(count: int) -> pa.ChunkedArray:
    return pa.chunked_array([pa.nulls(count)])

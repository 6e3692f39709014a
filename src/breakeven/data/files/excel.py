"""Excel workbooks. A sheet is read as CSV, so it may have titles, totals and text among numbers."""

import csv
import io
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from breakeven.data.files.csv import dates
from breakeven.data.files.csv.fragment import CsvFragment
from breakeven.data.files.csv.options import CsvOptions

_MAX_EXACT_INTEGER = 2**53


class ExcelFragment(CsvFragment):
    """One sheet of a workbook, which is held in memory."""

    format_name = "Excel"

    def __init__(self, path: Path, options: CsvOptions, units: dict[str, str]) -> None:
        super().__init__(path, replace(options, encoding="utf-8", delimiter=","), units)

    def _content(self, options: CsvOptions) -> pa.Buffer:
        try:
            from python_calamine import CalamineError, CalamineWorkbook
        except ModuleNotFoundError:
            raise ValueError("that needs breakeven's `excel` extra. Install it.") from None
        try:
            with self.path.open("rb") as file:
                sheet = _choose_sheet(CalamineWorkbook.from_filelike(file), options.sheet)
        except CalamineError as error:
            raise ValueError(error) from error
        columns = (_as_text(cells, options) for cells in zip(*_read_rows(sheet), strict=True))
        # Titles and notes are recognised by their few cells, and blank rows by having none.
        writer = csv.writer(text := io.StringIO())
        writer.writerows(row if any(row) else () for row in zip(*columns, strict=True))
        return pa.py_buffer(text.getvalue().encode())


def _choose_sheet(book: Any, name: str | None) -> Any:
    """The named sheet, or else the only one that is visible and has cells."""
    from python_calamine import SheetVisibleEnum

    read = partial(book.get_sheet_by_name, load_merged_cells=True)
    if name is not None:
        if name not in book.sheet_names:
            listed = ", ".join(map(repr, book.sheet_names))
            raise ValueError(f"it has no sheet {name!r}. It has {listed}.")
        return read(name)
    visible = (own.name for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible)
    filled = [sheet for sheet in map(read, visible) if sheet.height]
    if len(filled) > 1:
        listed = ", ".join(repr(sheet.name) for sheet in filled)
        raise ValueError(f"it has the sheets {listed}. Choose one, as in sheet={filled[0].name!r}.")
    return filled[0] if filled else read(book.sheet_names[0])


def _read_rows(sheet: Any) -> list[list[Any]]:
    """A cell merged down one column has its value in every row. Wider ones are titles or notes."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        if left == right and rows and left < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows


def _as_text(cells: tuple[Any, ...], options: CsvOptions) -> list[str]:
    """Write a column's numbers and dates in the way that the user gave for its text."""
    date_format, mark = options.date_format, options.decimal or "."
    if date_format:
        texts = pa.chunked_array([[cell for cell in cells if isinstance(cell, str)]], pa.string())
        if dates.parse(texts, date_format).null_count < len(texts):
            cells = tuple(c.strftime(date_format) if isinstance(c, date) else c for c in cells)
    values = (cell.total_seconds() if isinstance(cell, timedelta) else cell for cell in cells)
    return [_write_number(own, mark) if isinstance(own, float) else str(own) for own in values]


def _write_number(number: float, mark: str) -> str:
    """Excel keeps every number as a float, so a whole one is written without a decimal mark."""
    is_whole = number.is_integer() and abs(number) < _MAX_EXACT_INTEGER
    return str(int(number) if is_whole else number).replace(".", mark)

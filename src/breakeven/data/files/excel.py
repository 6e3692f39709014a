"""Excel workbooks. A sheet is read as CSV, so it may have titles, totals and text among numbers."""

import csv
import io
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from breakeven.data.files.csv.fragment import CsvFragment
from breakeven.data.files.csv.options import CsvOptions

_MAX_EXACT_INTEGER = 2**53


class ExcelFragment(CsvFragment):
    """One sheet of a workbook, which is held in memory."""

    format_name = "Excel"

    def __init__(self, path: Path, options: CsvOptions) -> None:
        written = {"encoding": "utf-8", "delimiter": ",", "decimal": "."}
        super().__init__(path, replace(options, **written))  # type: ignore[arg-type]

    def _content(self, options: CsvOptions) -> pa.Buffer:
        try:
            from python_calamine import CalamineError, CalamineWorkbook
        except ModuleNotFoundError:
            raise ValueError("that needs breakeven's `excel` extra. Install it.") from None
        try:
            with self.path.open("rb") as file:
                book = CalamineWorkbook.from_filelike(file)
                rows = self._choose_sheet(book, options.sheet).to_python(skip_empty_area=False)
        except CalamineError as error:
            raise ValueError(error) from error
        # Titles and notes are recognised by their few cells, and blank rows by having none.
        writer = csv.writer(text := io.StringIO())
        writer.writerows(map(_as_text, row) if row.count("") < len(row) else () for row in rows)
        return pa.py_buffer(text.getvalue().encode())

    def _choose_sheet(self, book: Any, name: str | None) -> Any:
        read = partial(book.get_sheet_by_name, load_merged_cells=False)
        listed = ", ".join(map(repr, book.sheet_names))
        if name is not None:
            if name not in book.sheet_names:
                raise ValueError(f"it has no sheet {name!r}. It has {listed}.")
            return read(name)
        filled = [sheet for sheet in map(read, book.sheet_names) if sheet.height]
        if len(filled) > 1:
            raise ValueError(
                f"it has the sheets {listed}. Choose one, as in sheet={filled[0].name!r}."
            )
        return filled[0] if filled else read(book.sheet_names[0])


def _as_text(cell: Any) -> str:
    """Excel keeps every number as a float, so a whole one is written without its point."""
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < _MAX_EXACT_INTEGER
    return str(int(cell) if is_whole else cell)

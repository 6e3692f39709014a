"""Printing plans and reports as small tables, in a terminal or a notebook."""

from abc import ABC, abstractmethod
from html import escape


def format_table(caption: str, rows: list[list[str]]) -> str:
    """Lay out rows under a caption, with the first column flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for label, *cells in rows
    )
    return "\n  ".join([caption, *lines])


class Tabular(ABC):
    """An object that prints as a table, in text or in HTML."""

    @abstractmethod
    def _table(self) -> tuple[str, list[list[str]]]:
        """Return the caption and the rows. Each row starts with its label."""

    def _notes(self) -> list[str]:
        """Return the sentences to print below the table."""
        return []

    def __repr__(self) -> str:
        return "\n".join([format_table(*self._table()), *self._notes()])

    def _repr_html_(self) -> str:
        caption, rows = self._table()
        lines = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
        body = "".join(f"<tr>{line}</tr>" for line in lines)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        return f"<p>{escape(caption)}</p><table>{body}</table>{notes}"

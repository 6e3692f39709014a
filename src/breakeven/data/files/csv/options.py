"""`CsvOptions`: what the user has said about a CSV file."""

from dataclasses import dataclass
from numbers import Integral


@dataclass(frozen=True)
class CsvOptions:
    """The checked keywords of `breakeven.read`. An option that is None is detected."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    date_format: str | None = None
    text: tuple[str, ...] = ()
    header: bool = True
    na_values: tuple[str, ...] = ()
    strip_units: tuple[str, ...] = ()
    sheet: str | None = None

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"encoding={self.encoding!r} is unknown. Try cp1252, latin-1 or utf-16."
            ) from None
        if not isinstance(self.header, bool):
            raise ValueError(
                f"header={self.header!r} must be True or False. For lines above the header, pass "
                "skip_rows=N."
            )
        mark = self.delimiter
        if mark is not None and not (len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'):
            raise ValueError(f"delimiter={mark!r} must be one ASCII character, and no quote.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal={self.decimal!r} must be '.' or ','.")
        if self.date_format is not None and "%" not in self.date_format:
            raise ValueError(f"date_format={self.date_format!r} needs codes, as in '%d/%m/%Y'.")
        if both := {*self.text} & {*self.strip_units}:
            raise ValueError(f"Pass text={min(both)!r} or strip_units={min(both)!r}, but not both.")
        count = self.skip_rows
        if count is not None and not (isinstance(count, Integral) and count >= 0):
            raise ValueError(f"skip_rows={count!r} must be a whole number, 0 or more.")

"""Terminal output: small tables, JSON, and one-line errors and warnings."""

import json
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from breakeven.cuda.errors import GpuUnavailableError
from breakeven.planner.display import format_table
from breakeven.utils.errors import SeveralErrors
from breakeven.utils.units import format_bytes

# Regular expressions that turn Python parameters in the library's messages into options.
_COMMON_REWORDINGS: dict[str, Any] = {
    r"\b(encoding|delimiter|decimal|text|sheet|keep)=": r"--\1 ",
    r"\bskip_rows=": "--skip-rows ",
    r"\bstrip_units=": "--strip-units ",
    r"\bna_values=\[(.*?)\] if": lambda match: _repeat_option("--na-values", match[1]) + " if",
    r"\bdate_format=": "--date-format ",
    "header=False": "--no-header",
    r"device='(\w+)'": r"--device \1",
    "Drop the column,": "Leave it out with --drop,",
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_CELL_LENGTH = 80


def escape(text: str) -> str:
    """Escape control characters, so that text from a user's file cannot control the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def truncate(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def show_table(caption: str, rows: list[list[str]]) -> None:
    cells = [[truncate(escape(cell), _MAX_CELL_LENGTH) for cell in row] for row in rows]
    print(format_table(escape(caption), cells), end="\n\n", flush=True)


def show_json(document: dict[str, Any]) -> None:
    """Print strict JSON, in which NaN and infinity become null."""
    strict = json.loads(json.dumps(document, default=str), parse_constant=lambda _: None)
    print(json.dumps(strict, indent=2))


def show_written(*paths: Path | None) -> None:
    """Print the name and size of each file that a command wrote."""
    for path in filter(None, paths):
        print(escape(f"Wrote {path} ({format_bytes(path.stat().st_size)})"))


def reword(message: str, rewordings: Mapping[str, str] | None = None) -> str:
    """Reword a library message for the command line: `device='cpu'` becomes `--device cpu`.

    `rewordings` are a command's further replacements, as plain text.
    """
    for old, new in (rewordings or {}).items():
        message = message.replace(old, new)
    for pattern, replacement in _COMMON_REWORDINGS.items():
        message = re.sub(pattern, replacement, message)
    return escape(message)


def _repeat_option(option: str, quoted_values: str) -> str:
    return f"{option} " + re.sub(r"""(?<=['"]), (?=['"])""", f" {option} ", quoted_values)


@contextmanager
def brief_errors(rewordings: Mapping[str, str] | None = None) -> Iterator[None]:
    """Print each warning as one line. On a user's mistakes, print a line each and exit with 1."""

    def show_warning(message: Warning | str, *location: Any) -> None:
        print(f"Warning: {reword(str(message), rewordings)}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning  # type: ignore[assignment]
            yield
    except (ValueError, KeyError, OSError, MemoryError, GpuUnavailableError) as error:
        message = error.args[0] if isinstance(error, KeyError) else error
        if isinstance(error, OSError) and error.filename:
            message = f"Cannot use {error.filename}: {error.strerror}."
        for line in error.lines if isinstance(error, SeveralErrors) else [str(message)]:
            print(f"Error: {reword(line or repr(error), rewordings)}", file=sys.stderr)
        sys.exit(1)

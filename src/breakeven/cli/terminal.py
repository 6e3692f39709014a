"""What commands print: small tables, and a user's mistakes in one line."""

import json
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from breakeven.cuda.gpu import GpuUnavailableError
from breakeven.planner.display import as_text
from breakeven.utils.units import format_bytes

# The library's messages speak of parameters, where a command has options.
_AS_OPTIONS: dict[str, Any] = {
    r"\b(encoding|delimiter|decimal|skip_rows|date_format|text)=": lambda match: (
        f"--{match[1].replace('_', '-')} "
    ),
    "header=False": "--no-header",
    r"device='(\w+)'": r"--device \1",
    "Drop the column,": "Leave it out with --drop,",
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_CELL = 80


def printable(text: str) -> str:
    """Names and labels come from users' files, and must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def show(caption: str, rows: list[list[str]]) -> None:
    cells = [[shortened(printable(cell), _LONGEST_CELL) for cell in row] for row in rows]
    print(as_text(printable(caption), cells), end="\n\n", flush=True)


def show_json(facts: dict[str, Any]) -> None:
    """JSON has no NaN or infinity, so they become null."""
    plain = json.loads(json.dumps(facts, default=str), parse_constant=lambda _: None)
    print(json.dumps(plain, indent=2))


def show_written(*paths: Path | None) -> None:
    for path in filter(None, paths):
        print(printable(f"Wrote {path} ({format_bytes(path.stat().st_size)})"))


def in_options(message: str, own: Mapping[str, str] | None = None) -> str:
    """`own` has a command's own replacements."""
    for parameter, option in (own or {}).items():
        message = message.replace(parameter, option)
    for pattern, replacement in _AS_OPTIONS.items():
        message = re.sub(pattern, replacement, message)
    return printable(message)


@contextmanager
def brief_errors(options: Mapping[str, str] | None = None) -> Iterator[None]:
    def warn(message: Warning | str, *where: Any) -> None:
        print(f"Warning: {in_options(str(message), options)}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn  # type: ignore[assignment]
            yield
    except (ValueError, KeyError, OSError, MemoryError, GpuUnavailableError) as error:
        message = error.args[0] if isinstance(error, KeyError) else error
        if isinstance(error, OSError) and error.filename:
            message = f"Cannot use {error.filename}: {error.strerror}."
        print(f"Error: {in_options(str(message) or repr(error), options)}", file=sys.stderr)
        sys.exit(1)

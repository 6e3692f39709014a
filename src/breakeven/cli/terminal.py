"""What commands print: small tables, and a user's mistakes in one line."""

import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from breakeven.planner.display import as_text
from breakeven.runtime.gpu import GpuUnavailableError

DROP_ADVICE = {"Drop the column,": "Leave it out with --drop,"}  # for `in_options`
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Names and labels come from users' files, and must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def show(caption: str, rows: list[list[str]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    print(as_text(printable(caption), cells), end="\n\n", flush=True)


def in_options(message: str, options: Mapping[str, str]) -> str:
    """The library's messages speak of parameters, where a command has options."""
    for parameter, option in options.items():
        message = message.replace(parameter, option)
    return printable(message)


@contextmanager
def brief_errors(options: Mapping[str, str]) -> Iterator[None]:
    def warn(message: Warning | str, *where: Any) -> None:
        print(f"Warning: {in_options(str(message), options)}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn  # type: ignore[assignment]
            yield
    except (ValueError, KeyError, OSError, MemoryError, GpuUnavailableError) as error:
        message = error.args[0] if isinstance(error, KeyError) else error
        print(f"Error: {in_options(str(message) or repr(error), options)}", file=sys.stderr)
        sys.exit(1)

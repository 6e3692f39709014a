"""What commands print: small tables, and a user's mistakes in one line."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from breakeven.planner.display import as_text
from breakeven.runtime.gpu import GpuUnavailableError

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
# The library's messages speak of parameters; here the user can only give options.
_AS_OPTIONS = {
    "missing='mean'": "--missing mean",
    "n_components=": "-k ",
    "device='cuda'": "--device cuda",
    "device='auto'": "--device auto",
    "device='cpu'": "--device cpu",
    "between 0 and min(n_samples, n_features)=": "between 1 and ",
    " with svd_solver='auto'": "",
    "Drop the column,": "Leave it out with --drop,",
}


def printable(text: str) -> str:
    """Names and labels come from users' files, and must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def show(caption: str, rows: list[list[str]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    print(as_text(in_options(caption), cells), end="\n\n", flush=True)


def in_options(message: str) -> str:
    for parameter, option in _AS_OPTIONS.items():
        message = message.replace(parameter, option)
    return printable(message)


@contextmanager
def brief_errors() -> Iterator[None]:
    def warn(message: Warning | str, *where: Any) -> None:
        print(f"Warning: {in_options(str(message))}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn  # type: ignore[assignment]
            yield
    except (ValueError, KeyError, OSError, MemoryError, GpuUnavailableError) as error:
        message = error.args[0] if isinstance(error, KeyError) else error
        print(f"Error: {in_options(str(message) or repr(error))}", file=sys.stderr)
        sys.exit(1)

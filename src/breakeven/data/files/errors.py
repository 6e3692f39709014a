"""Readers' errors, reworded to name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa


@contextmanager
def reading(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError, ValueError, EOFError) as error:
        raise ValueError(f"Cannot read {path} as {format_name}: {str(error).strip()}") from error

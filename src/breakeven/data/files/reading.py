"""Reading a file, with errors that name it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from breakeven.data.shards import Shard


@contextmanager
def reading(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError, ValueError, EOFError) as error:
        if type(error) is ValueError and str(path) in str(error):  # It is ours.
            raise
        raise ValueError(f"Cannot read {path} as {format_name}: {str(error).strip()}") from error


class FileShard(Shard):
    format_name: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path, self.origin = path.absolute(), str(path)
        self._first_stamp = self._stamp()

    def reading(self) -> AbstractContextManager[None]:
        """What is known of the file's layout would misread one that has been written again."""
        if self._stamp() != self._first_stamp:
            raise ValueError(f"{self.origin} has changed since it was opened. Read it again.")
        return reading(Path(self.origin), self.format_name)

    def _stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

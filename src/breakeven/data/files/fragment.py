"""`FileFragment`, the base of the file formats that can be joined into one table."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa

from breakeven.data.files.partitioning import PartitionValues
from breakeven.data.fragments import Fragment
from breakeven.utils.arrays import slices


@contextmanager
def translate_errors(path: Path, format_name: str) -> Iterator[None]:
    """Turn a reader's errors into a ValueError that names the file and its format."""
    try:
        yield
    except (MemoryError, FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError, ValueError, EOFError) as error:
        if type(error) is ValueError and str(path) in str(error):  # It already names the file.
            raise
        raise ValueError(f"Cannot read {path} as {format_name}: {str(error).strip()}") from error


def file_version(path: Path) -> tuple[int, int]:
    """A file's size and modification time."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


class FileFragment(Fragment):
    """One file of a table.

    A subclass sets `names`, and reads the columns that are stored in the file. This class adds the
    partition columns, which come from the names of the file's folders.
    """

    format_name: ClassVar[str]
    _schema: pa.Schema  # A format that has none until it is read overrides `_stored_types`.

    def __init__(self, path: Path) -> None:
        self.path, self.origin = path.absolute(), str(path)
        self._stat_when_opened = file_version(self.path)
        self.partition_values: PartitionValues = {}

    @abstractmethod
    def _stored_tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        """Read those stored columns, in tables of at most `max_rows` rows."""

    def _stored_types(self, names: Sequence[str]) -> list[pa.DataType]:
        by_name = dict(zip(self._schema.names, self._schema.types, strict=True))
        return [by_name[name] for name in names]

    def set_partition_values(self, values: PartitionValues) -> None:
        """Add columns that have one value in every row. A stored column of the same name wins."""
        self.partition_values = {key: values[key] for key in values if key not in self.names}
        self.names = [*self.names, *self.partition_values]

    def stored_names(self, names: Sequence[str]) -> list[str]:
        """Those of `names` that are stored in the file."""
        return [name for name in names if name not in self.partition_values]

    def types(self, names: Sequence[str]) -> list[pa.DataType]:
        values, stored = self.partition_values, iter(self._stored_types(self.stored_names(names)))
        return [values[name].type if name in values else next(stored) for name in names]

    def tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        if stored := self.stored_names(names):
            tables = self._stored_tables(stored, max_rows)
            return (self.add_partition_columns(table, names, len(table)) for table in tables)
        sizes = (rows.stop - rows.start for rows in slices(self.count_rows([]), max_rows))
        return (self.add_partition_columns(pa.table({}), names, n_rows) for n_rows in sizes)

    def add_partition_columns(self, table: pa.Table, names: Sequence[str], n_rows: int) -> pa.Table:
        """Build a table of `names`, given a table of the stored columns among them."""
        if table.num_columns == len(names):
            return table
        values, stored = self.partition_values, iter(table.columns)
        zeros = pa.array(np.zeros(n_rows, np.int8))  # Taking index 0 repeats a partition value.
        columns = [values[name].take(zeros) if name in values else next(stored) for name in names]
        return pa.table(columns, list(names))

    def reading(self) -> AbstractContextManager[None]:
        """The context for any read. It refuses a rewritten file, whose metadata would be stale."""
        if file_version(self.path) != self._stat_when_opened:
            raise ValueError(f"{self.origin} has changed since it was opened. Read it again.")
        return translate_errors(Path(self.origin), self.format_name)

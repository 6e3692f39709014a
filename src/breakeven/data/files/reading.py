"""Reading a file, with errors that name it."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa

from breakeven.data.files.partitioning import PartitionValues
from breakeven.data.shards import Shard
from breakeven.utils.arrays import slices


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
        self.partition_values: PartitionValues = {}

    @abstractmethod
    def _stored_types(self, names: Sequence[str]) -> list[pa.DataType]: ...

    @abstractmethod
    def _stored_tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]: ...

    def add_partition_columns(self, values: PartitionValues) -> None:
        """Columns with one value in every row. A column that the file has is left as it is."""
        self.partition_values = {key: own for key, own in values.items() if key not in self.names}
        self.names = [*self.names, *self.partition_values]

    def stored(self, names: Sequence[str]) -> list[str]:
        """Those of the columns that are in the file."""
        return [name for name in names if name not in self.partition_values]

    def types(self, names: Sequence[str]) -> list[pa.DataType]:
        values, stored = self.partition_values, iter(self._stored_types(self.stored(names)))
        return [values[name].type if name in values else next(stored) for name in names]

    def tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        if stored := self.stored(names):
            parts = self._stored_tables(stored, max_rows)
            return (self.completed(part, names, part.num_rows) for part in parts)
        sizes = (rows.stop - rows.start for rows in slices(self.count_rows([]), max_rows))
        return (self.completed(pa.table({}), names, n_rows) for n_rows in sizes)

    def completed(self, stored: pa.Table, names: Sequence[str], n_rows: int) -> pa.Table:
        """The table of `names`, from that of the stored ones among them."""
        if stored.num_columns == len(names):
            return stored
        values, columns = self.partition_values, iter(stored.columns)
        first = pa.array(np.zeros(n_rows, np.int8))
        return pa.table(
            [values[name].take(first) if name in values else next(columns) for name in names],
            list(names),
        )

    def reading(self) -> AbstractContextManager[None]:
        """What is known of the file's layout would misread one that has been written again."""
        if self._stamp() != self._first_stamp:
            raise ValueError(f"{self.origin} has changed since it was opened. Read it again.")
        return reading(Path(self.origin), self.format_name)

    def _stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

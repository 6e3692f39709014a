"""Parquet files, decoded by all threads even when they have a single row group."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from breakeven.data.arrow import prepare_arrow_threads
from breakeven.data.files.fragment import FileFragment
from breakeven.data.files.pages.footer import read_chunk_facts
from breakeven.data.files.pages.reader import read_columns
from breakeven.data.files.partitioning import PartitionValues
from breakeven.data.fragments import FragmentedSource, index_columns
from breakeven.data.source import BLOCK_BYTES, Block
from breakeven.data.unpack import ChunkedColumns
from breakeven.utils.arrays import HostArray, slices
from breakeven.utils.config import n_threads
from breakeven.utils.threads import read_ahead

# Small tiles reuse the allocator's memory. Page faults on new memory cost more than decoding.
_MAX_TILE_BYTES = 32 << 20
# Each column of a tile has a fixed cost, so small row groups are read together.
_MIN_TILE_ROWS = 1 << 16
_READ_BUFFER_BYTES = 1 << 16
_READER_OPTIONS = {
    "pre_buffer": False,
    "page_checksum_verification": True,
    "coerce_int96_timestamp_unit": "us",  # In nanoseconds, dates past 2262 would overflow.
}


class ParquetFragment(FileFragment):
    """One Parquet file, or some of its row groups."""

    format_name = "Parquet"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self.reading():
            reader = self.open_reader(metadata=None)
            self.metadata, self._schema = reader.metadata, reader.schema_arrow
            self._leaves = {parts[0]: leaf for leaf, parts in enumerate(reader.column_paths)}
            reader.close()
        self.names, self.index_names = self._schema.names, index_columns(self._schema)
        sizes = (self.metadata.row_group(i).num_rows for i in range(self.metadata.num_row_groups))
        # Maps each row group that is not empty to its number of rows.
        self.row_groups = {group: n_rows for group, n_rows in enumerate(sizes) if n_rows}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the path, so that a worker opens the file for itself."""
        n_bytes, _ = self._stat_when_opened
        return _reopen, (self.path, self.origin, n_bytes, self.row_groups, self.partition_values)

    def with_row_groups(self, groups: list[int]) -> "ParquetFragment":
        """A fragment of only the given row groups."""
        subset = object.__new__(ParquetFragment)  # `copy` would reopen the file, by `__reduce__`.
        vars(subset).update(vars(self))
        subset.row_groups = {group: self.row_groups[group] for group in groups}
        return subset

    def open_reader(self, metadata: pq.FileMetaData | None) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        reader.open(self.path, metadata=metadata, **_READER_OPTIONS)
        return reader

    def leaf_indices(self, names: Sequence[str]) -> list[int]:
        """The numbers by which the file knows the named columns, none of which may be nested."""
        return [self._leaves[name] for name in names]

    def decode_pages(
        self, opened: pa.NativeFile, groups: list[int], names: Sequence[str]
    ) -> ChunkedColumns | None:
        """Read the columns with our own decoder, or return None if they need PyArrow's."""
        if (facts := self.chunk_facts(groups, names)) is None:
            return None
        sizes = [self.row_groups[group] for group in groups]
        return read_columns(opened, facts, sizes, list(map(self._schema.field, names)))

    def chunk_facts(self, groups: list[int], names: Sequence[str]) -> HostArray | None:
        """What the footer says of these chunks, as [group, column], if it describes them all."""
        if self._facts is None or not self.partition_values.keys().isdisjoint(names):
            return None
        return self._facts[np.ix_(groups, self.leaf_indices(names))]

    @cached_property
    def _facts(self) -> HostArray | None:
        with self.reading():
            shape = self.metadata.num_row_groups, self.metadata.num_columns
            return read_chunk_facts(self.path, *shape)

    def count_rows(self, names: Sequence[str]) -> int:
        return sum(self.row_groups.values())

    def batch_row_groups(self) -> list[tuple[list[int], int]]:
        """Batch consecutive row groups up to `_MIN_TILE_ROWS`, and give each batch's row count."""
        batches: list[tuple[list[int], int]] = []
        for group, n_rows in self.row_groups.items():
            last_is_short = batches and batches[-1][1] < _MIN_TILE_ROWS
            groups, earlier_rows = batches.pop() if last_is_short else ([], 0)
            batches.append(([*groups, group], earlier_rows + n_rows))
        return batches

    def _stored_tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        options = {"metadata": self.metadata, "buffer_size": _READ_BUFFER_BYTES, **_READER_OPTIONS}
        with self.reading(), pq.ParquetFile(self.path, **options) as file:
            groups, n_rows = list(self.row_groups), 0
            for batch in file.iter_batches(
                max_rows, groups, names, use_threads=prepare_arrow_threads()
            ):
                n_rows += len(batch)
                yield pa.Table.from_batches([batch])
            _check_row_count(n_rows, self.count_rows(names))


def _check_row_count(found: int, expected: int) -> None:
    if found != expected:
        raise ValueError(f"its footer promises {expected} rows where its pages hold {found}.")


def _reopen(
    path: Path, origin: str, n_bytes: int, groups: dict[int, int], values: PartitionValues
) -> ParquetFragment:
    """Unpickle a fragment, and check that this process sees the same file."""
    if not path.is_file():
        raise FileNotFoundError(
            f"A worker cannot see {path}. Put it where all workers can read it."
        )
    fragment = ParquetFragment(path)
    if path.stat().st_size != n_bytes or not groups.items() <= fragment.row_groups.items():
        raise ValueError(f"{origin} has changed since it was opened, or differs on a worker.")
    fragment.origin, fragment.row_groups = origin, groups
    fragment.set_partition_values(values)
    return fragment


class ParquetSource(FragmentedSource):
    """A table of Parquet files, which makes use of their columnar layout and their statistics."""

    fragments: Sequence[ParquetFragment]

    def tiles(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        """Yield a few columns at a time, so that even one row group keeps every thread busy."""
        return read_ahead(self._tile_jobs(min(max_bytes, _MAX_TILE_BYTES)), n_threads())

    def has_nulls(self) -> HostArray:
        """Answer from the row groups' statistics if all have them, and otherwise by a scan."""
        found = np.zeros(self.n_columns, bool)
        for fragment in self.fragments:
            facts = fragment.chunk_facts(list(fragment.row_groups), self.names)
            if facts is None or (facts["n_nulls"] < 0).any():
                return super().has_nulls()
            found |= facts["n_nulls"].any(axis=0)
        return found

    def _tile_jobs(self, max_bytes: int) -> Iterator[Callable[[], Block]]:
        local = threading.local()  # Each thread keeps its own reader open until the next file.

        def read(
            file: ParquetFragment,
            opened: pa.NativeFile,
            groups: list[int],
            rows: range,
            columns: slice,
        ) -> Block:
            with file.reading():
                if decoded := file.decode_pages(opened, groups, names := self.names[columns]):
                    return Block(decoded, rows.start, columns.start)
                if getattr(local, "file", None) is not file:
                    local.file, local.reader = file, file.open_reader(file.metadata)
                leaves = file.leaf_indices(file.stored_names(names))
                table = local.reader.read_row_groups(groups, leaves, use_threads=False)
                _check_row_count(len(table) if leaves else len(rows), len(rows))
            table = file.add_partition_columns(table, names, len(rows))
            return Block(ChunkedColumns.of(table), rows.start, columns.start)

        first_row = 0
        for file in self.fragments:
            with file.reading():
                opened = pa.OSFile(str(file.path))  # It is closed with the last job that holds it.
            file.chunk_facts([], [])  # Otherwise each thread would read the footer.
            for groups, n_rows in file.batch_row_groups():
                for columns in slices(self.n_columns, max_bytes // (n_rows * self.dtype.itemsize)):
                    yield partial(
                        read, file, opened, groups, range(first_row, first_row + n_rows), columns
                    )
                first_row += n_rows

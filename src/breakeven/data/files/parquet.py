"""Parquet."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from breakeven.data.columns import Columns
from breakeven.data.files.partitioning import PartitionValues
from breakeven.data.files.reading import FileShard
from breakeven.data.shards import ShardedSource, index_columns, schema_types
from breakeven.data.source import BLOCK_BYTES, Block
from breakeven.utils.arrays import HostArray, slices
from breakeven.utils.config import n_threads
from breakeven.utils.read_ahead import read_ahead

# Small pieces reuse the allocator's memory. Touching fresh memory costs more than decoding.
_PIECE_BYTES = 16 << 20
# Each column of a piece has a fixed cost, so small row groups are read together.
_LEAST_PIECE_ROWS = 1 << 16
_READ_BUFFER_BYTES = 1 << 16
_READER_OPTIONS = {
    "pre_buffer": False,
    "page_checksum_verification": True,
    "coerce_int96_timestamp_unit": "us",  # In nanoseconds, dates past 2262 would wrap round.
}


class ParquetShard(FileShard):
    format_name = "Parquet"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self.reading():
            reader = self.open(metadata=None)
            self.metadata, self._schema = reader.metadata, reader.schema_arrow
            self._leaves = {parts[0]: leaf for leaf, parts in enumerate(reader.column_paths)}
            reader.close()
        self.names, self.index_names = self._schema.names, index_columns(self._schema)
        sizes = (self.metadata.row_group(i).num_rows for i in range(self.metadata.num_row_groups))
        self.groups = {group: n_rows for group, n_rows in enumerate(sizes) if n_rows}

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the file for itself."""
        n_bytes = self._first_stamp[0]
        return _reopened, (self.path, self.origin, n_bytes, self.groups, self.partition_values)

    def with_groups(self, groups: list[int]) -> "ParquetShard":
        part = object.__new__(ParquetShard)
        vars(part).update(vars(self), groups={group: self.groups[group] for group in groups})
        return part

    def open(self, metadata: pq.FileMetaData | None) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        reader.open(self.path, metadata=metadata, **_READER_OPTIONS)
        return reader

    def leaves(self, names: Sequence[str]) -> list[int]:
        """Where the file keeps these columns, none of which may be nested."""
        return [self._leaves[name] for name in names]

    def _stored_types(self, names: Sequence[str]) -> list[pa.DataType]:
        return schema_types(self._schema, names)

    def count_rows(self, names: Sequence[str]) -> int:
        return sum(self.groups.values())

    def _stored_tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        with (
            self.reading(),
            pq.ParquetFile(
                self.path,
                metadata=self.metadata,
                buffer_size=_READ_BUFFER_BYTES,
                **_READER_OPTIONS,
            ) as file,
        ):
            groups = list(self.groups)
            for batch in file.iter_batches(max_rows, groups, names, use_threads=n_threads() > 1):
                yield pa.Table.from_batches([batch])

    @property
    def stripes(self) -> list[tuple[list[int], int]]:
        """Runs of row groups that are read together, each with its number of rows."""
        stripes: list[tuple[list[int], int]] = []
        for group, n_rows in self.groups.items():
            is_short = stripes and stripes[-1][1] < _LEAST_PIECE_ROWS
            groups, earlier_rows = stripes.pop() if is_short else ([], 0)
            stripes.append(([*groups, group], earlier_rows + n_rows))
        return stripes


def _reopened(
    path: Path, origin: str, n_bytes: int, groups: dict[int, int], values: PartitionValues
) -> ParquetShard:
    if not path.is_file():
        raise FileNotFoundError(
            f"A worker cannot see {path}. Put it where all workers can read it."
        )
    shard = ParquetShard(path)
    if path.stat().st_size != n_bytes or not groups.items() <= shard.groups.items():
        raise ValueError(f"{origin} has changed since it was opened, or differs on a worker.")
    shard.origin, shard.groups = origin, groups
    shard.add_partition_columns(values)
    return shard


class ParquetSource(ShardedSource):
    shards: Sequence[ParquetShard]

    def pieces(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        """A few columns at a time, so that even a single row group is decoded by every thread."""
        return read_ahead(self._piece_readers(min(max_bytes, _PIECE_BYTES)), n_threads())

    def has_nulls(self) -> HostArray:
        if any(shard.stored(self.names) != list(self.names) for shard in self.shards):
            return super().has_nulls()
        found = np.zeros(self.n_columns, bool)
        for shard in self.shards:
            leaves = shard.leaves(self.names)
            for group in map(shard.metadata.row_group, shard.groups):
                statistics = [group.column(leaf).statistics for leaf in leaves]
                if not all(known is not None and known.has_null_count for known in statistics):
                    return super().has_nulls()
                found |= [known.null_count > 0 for known in statistics]
        return found

    def _piece_readers(self, max_bytes: int) -> Iterator[Callable[[], Block]]:
        this_thread = threading.local()

        def read(shard: ParquetShard, groups: list[int], first_row: int, columns: slice) -> Block:
            with shard.reading():
                if getattr(this_thread, "shard", None) is not shard:
                    this_thread.shard, this_thread.reader = shard, shard.open(shard.metadata)
                leaves = shard.leaves(shard.stored(names := self.names[columns]))
                table = this_thread.reader.read_row_groups(groups, leaves, use_threads=False)
            table = shard.completed(table, names, sum(map(shard.groups.__getitem__, groups)))
            return Block(Columns(table), first_row, columns.start)

        first_row = 0
        for shard in self.shards:
            for groups, n_rows in shard.stripes:
                for columns in slices(self.n_columns, max_bytes // (n_rows * self.dtype.itemsize)):
                    yield partial(read, shard, groups, first_row, columns)
                first_row += n_rows

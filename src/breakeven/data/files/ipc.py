"""Arrow IPC, in both its file format (also called Feather) and its streaming format."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from breakeven.data.files.fragment import FileFragment
from breakeven.data.fragments import index_columns, split_table
from breakeven.utils.warnings import warn

FILE_MAGIC = b"ARROW1"
STREAM_MAGIC = b"\xff\xff\xff\xff"
_END_OF_STREAM = STREAM_MAGIC + bytes(4)


class IpcFragment(FileFragment):
    """One Arrow IPC file or stream, which is memory-mapped."""

    format_name = "Arrow IPC"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self.reading():
            self._schema = self._open().schema
            if self._lacks_end_marker():
                warn(
                    f"{self.origin} has no end-of-stream marker. Its writer was not closed or the "
                    "file was cut short, so its last rows may be missing."
                )
        self.names, self.index_names = self._schema.names, index_columns(self._schema)

    def count_rows(self, names: Sequence[str]) -> int:
        return self._n_rows

    def _stored_tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        for batch in self._batches(names):
            yield from split_table(pa.Table.from_batches([batch.select(names)]), max_rows)

    @cached_property
    def _n_rows(self) -> int:
        return sum(batch.num_rows for batch in self._batches(self.names[:1]))

    def _batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        fields = [self._schema.get_field_index(name) for name in names]
        with self.reading():
            reader = self._open(pa.ipc.IpcReadOptions(included_fields=fields))
            if isinstance(reader, pa.ipc.RecordBatchFileReader):
                reader = map(reader.get_batch, range(reader.num_record_batches))
            for batch in reader:
                batch.validate()  # Kernels read these buffers by address, unchecked.
                yield batch

    def _lacks_end_marker(self) -> bool:
        """Whether a stream omits its optional end marker, as one cut between batches does."""
        with pa.memory_map(str(self.path)) as file:
            if file.read(len(STREAM_MAGIC)) != STREAM_MAGIC:
                return False
            file.seek(-len(_END_OF_STREAM), 2)
            return file.read() != _END_OF_STREAM

    def _open(self, options: pa.ipc.IpcReadOptions | None = None) -> Any:
        file = pa.memory_map(str(self.path))
        is_file = file.read(len(FILE_MAGIC)) == FILE_MAGIC
        file.seek(0)
        return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file, options=options)

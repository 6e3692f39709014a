"""One CSV file. A column's type depends on all its rows, so a `Table` holds its columns whole."""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from breakeven.data.files.csv.cells import CellReader, Wanted
from breakeven.data.files.csv.layout import find_layout
from breakeven.data.files.csv.lines import LONGEST_LINE, Lines
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.reading import FileShard
from breakeven.data.shards import cut
from breakeven.runtime.arrays import HostArray
from breakeven.runtime.background import run_ahead
from breakeven.runtime.settings import n_threads

_BLANK = r"^\s*$"
# Arrow reads dozens of blocks ahead, and needs a line to fit in one.
_LEAST_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN = 4 << 20, 16 << 10


class CsvShard(FileShard):
    format_name = "CSV"
    has_declared_types = False

    def __init__(self, path: Path, options: CsvOptions) -> None:
        super().__init__(path)
        self._options, self._lines = options, Lines(self.path, self.origin, options)
        self._columns: dict[str, pa.ChunkedArray] = {}
        self.habits: dict[str, str | None] = {}  # of those columns
        self._quotes_pair = False
        with self.reading():
            self._layout = find_layout(self._lines, options)
        self.names = list(self._layout.places)
        self._unnamed = sorted(set(range(1, self._layout.width)) - {*self._layout.places.values()})

    def types(self, names: Sequence[str]) -> list[pa.DataType]:
        return self._read(names).schema.types

    def count_rows(self, names: Sequence[str]) -> int:
        if names or self._columns:
            return self._read(names or [next(iter(self._columns))]).num_rows
        return sum(part.num_rows for part in self._raw_parts(self.names[:1]))

    def tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        return cut(self._read(names), max_rows)

    def stream(self, wanted: Sequence[Wanted]) -> Iterator[pa.Table]:
        """Those columns in bounded memory."""
        readers = [self._reader(column) for column in wanted]
        for part in self._raw_parts([column.name for column in wanted]):
            yield _converted(part, readers)

    def _read(self, names: Sequence[str]) -> pa.Table:
        if unread := [name for name in names if name not in self._columns]:
            raw = pa.concat_tables(self._raw_parts(unread))
            readers = [self._reader(Wanted(name)) for name in unread]
            self._columns.update(zip(unread, _converted(raw, readers).columns, strict=True))
            self.habits.update(zip(unread, (own.habit for own in readers), strict=True))
        return pa.table({name: self._columns[name] for name in names})

    def _reader(self, wanted: Wanted) -> CellReader:
        return CellReader(wanted, self.origin, self._options, self._layout.usual_mark(wanted.habit))

    def _raw_parts(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Cells as bytes, in at least one part. Every column has a say in which rows there are."""
        places = [self._layout.places[name] for name in names]
        yield pa.table([pa.array([], pa.binary())] * len(names), list(names))
        n_blank = n_blank_among_data = 0
        for batch in self._batches():
            is_blank = _blank_rows(batch)
            if not is_blank.all():
                n_blank_among_data = n_blank + is_blank[: np.flatnonzero(~is_blank)[-1]].sum()
            n_blank += is_blank.sum()
            self._check_cells(batch)
            part = pa.table(batch.select(places).columns, list(names))
            yield part.filter(~is_blank) if is_blank.any() else part
        # A lone column's last lines are only the file's end.
        if count := n_blank if self._layout.width > 1 else n_blank_among_data:
            message = f"Skipped rows of {self.origin} that have no values: {count:,}."
            warnings.warn(message, stacklevel=1)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        if not self._layout.has_rows:
            return
        usual = max(_LEAST_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * self._layout.width)
        n_given = 0
        for block_bytes in sorted({min(usual, LONGEST_LINE), LONGEST_LINE}):
            n_read = 0
            with self.reading():
                try:
                    with self._open(block_bytes) as reader:
                        for batch in reader:
                            n_read += batch.num_rows
                            if n_read > n_given:
                                yield batch[n_given - n_read :]
                                n_given = n_read
                    return
                except pa.ArrowInvalid:
                    if block_bytes == LONGEST_LINE:
                        self._check_lines()
                        raise

    def _open(self, block_bytes: int) -> pyarrow.csv.CSVStreamingReader:
        layout = self._layout
        names = [str(place) for place in range(layout.width)]
        return pyarrow.csv.open_csv(
            self.path,
            pyarrow.csv.ReadOptions(
                use_threads=n_threads() > 1,
                block_size=block_bytes,
                skip_rows=layout.n_lines_above,
                column_names=names,
                encoding=self._options.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=layout.width > 1,
                invalid_row_handler=partial(_skip_if_blank, layout.delimiter),
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=layout.width > 1,
            ),
        )

    def _check_cells(self, batch: pa.RecordBatch) -> None:
        """Arrow lets a stray quote swallow the rows after it as one cell."""
        if not self._quotes_pair and any(map(_has_line_end, batch.columns)):
            self._check_lines()
            self._quotes_pair = True
        for place in self._unnamed:
            if not pc.all(pc.match_substring_regex(batch[place], _BLANK), min_count=0).as_py():
                raise ValueError(
                    f"Column {place + 1} of {self.origin} has values, and no name in the header."
                )

    def _check_lines(self) -> None:
        self._lines.check(self._layout.delimiter, self._layout.n_lines_above, self._layout.width)


def _converted(raw: pa.Table, readers: list[CellReader]) -> pa.Table:
    jobs = (partial(own.read, cells) for own, cells in zip(readers, raw.columns, strict=True))
    return pa.table(list(run_ahead(jobs, n_threads())), raw.column_names)


def _skip_if_blank(delimiter: str, row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.replace(delimiter, "").strip() else "skip"


def _blank_rows(batch: pa.RecordBatch) -> HostArray:
    """Those that may have been missing values: a lone column's empty lines, or only separators."""
    if batch.num_columns == 1:
        return batch[0].is_null().to_numpy(zero_copy_only=False)
    rows = np.arange(batch.num_rows)
    for column in batch.columns:
        if not len(rows):
            break
        cells = column if len(rows) == len(column) else column.take(rows)
        is_blank = pc.match_substring_regex(cells, _BLANK).fill_null(True)
        rows = rows[is_blank.to_numpy(zero_copy_only=False)]
    return np.isin(np.arange(batch.num_rows), rows)


def _has_line_end(column: pa.Array) -> bool:
    text = bytes(column.buffers()[2] or b"")
    return b"\n" in text or b"\r" in text

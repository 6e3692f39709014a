"""`ArrowSource`, the base of sources that store Arrow tables, and its lazy views."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.dictionary import Dictionary, as_text
from breakeven.data.dtypes import is_text, numeric_dtype
from breakeven.data.source import BLOCK_BYTES, Block, ColumnIndices, Source
from breakeven.data.unpack import ChunkedColumns
from breakeven.utils.arrays import FLOAT64, DType, HostArray, slices
from breakeven.utils.config import n_threads
from breakeven.utils.limits import has_dasks_limit
from breakeven.utils.threads import read_ahead

T = TypeVar("T")
MIN_PARALLEL_ROWS = 1 << 15  # Dictionary encoding of a shorter table is faster on one thread.
_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"


def prepare_arrow_threads() -> bool:
    """Return Arrow's `use_threads`. If it was loaded under Dask's limit, enlarge its pool first."""
    if has_dasks_limit():
        pa.set_cpu_count(max(pa.cpu_count(), n_threads()))
    return n_threads() > 1


class ArrowSource(Source):
    """A source with named, typed columns, which may hold text, dates and nulls.

    Subclasses yield Arrow tables. `blocks` wraps those for kernels, and needs numeric columns.
    """

    names: Sequence[str]

    @property
    @abstractmethod
    def types(self) -> Sequence[pa.DataType]:
        """Each column's Arrow type."""

    @abstractmethod
    def tables(self, max_rows: int) -> Iterator[pa.Table]:
        """Yield all rows in order. A table has the types in which its rows are stored."""

    @abstractmethod
    def select(self, columns: ColumnIndices) -> "ArrowSource": ...

    @property
    def is_zero_copy(self) -> bool:
        """Whether its tables are views of numbers in memory, so that their length costs nothing."""
        return False

    def take(self, rows: HostArray) -> "ArrowSource":
        return _RowSubset(self, rows)

    def slice(self, start: int, stop: int) -> "ArrowSource":
        """View a range of the rows. Unlike those of `take`, its tables are not copies."""
        return _RowRange(self, start, stop)

    def blocks(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        first_row = 0
        for table in self.tables(max(1, max_bytes // (self.n_columns * self.dtype.itemsize))):
            if table.num_rows:
                yield Block(ChunkedColumns.of(table), first_row)
                first_row += table.num_rows

    @cached_property
    def dtype(self) -> DType:
        dtypes = {arrow_type: numeric_dtype(arrow_type) for arrow_type in dict.fromkeys(self.types)}
        for arrow_type, dtype in dtypes.items():
            if dtype is None:
                raise ValueError(self._not_numeric_message(self.types.index(arrow_type)))
        return np.result_type(*dtypes.values()) if dtypes else FLOAT64

    def column_dtypes(self) -> list[DType]:
        dtypes = list(map(self._dtype_without_nulls, range(self.n_columns)))
        if integers := [index for index, dtype in enumerate(dtypes) if dtype.kind in "biu"]:
            for index in np.compress(self.select(integers).has_nulls(), integers):
                dtypes[index] = FLOAT64
        return dtypes

    def has_nulls(self) -> HostArray:
        """For each column, whether it holds a null."""
        found = np.zeros(self.n_columns, bool)
        for table in self.tables(self._scan_rows):
            found |= [column.null_count > 0 for column in table.columns]
        return found

    def column(self, index: int) -> pa.ChunkedArray:
        """Read one whole column, and decode it if it is dictionary-encoded."""
        source = self.select([index])
        arrow_type = source.decoded_type(0)
        batches = (table[0].cast(arrow_type) for table in source.tables(source._scan_rows))
        return pa.chunked_array([chunk for batch in batches for chunk in batch.chunks], arrow_type)

    def decoded_type(self, index: int) -> pa.DataType:
        """The type that `column` returns: never a dictionary, and `large_string` for any text."""
        if is_text(arrow_type := self.types[index]):
            return pa.large_string()
        return arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type

    def dictionary_encode(self, columns: ColumnIndices) -> "EncodedSource":
        """Find the given columns' distinct values, as text, and replace each by its sorted rank."""
        descriptions = [self.describe_column(index) for index in columns]
        seen: dict[str, set[str]] = {self.names[index]: set() for index in columns}
        for table in self.select(columns).tables(self._scan_rows) if columns else ():
            found = map_columns(_distinct_text, descriptions, table, MIN_PARALLEL_ROWS)
            for index, values in zip(columns, found, strict=True):
                seen[self.names[index]].update(values)
        return EncodedSource(self, {name: sorted(values) for name, values in seen.items()})

    @property
    def _scan_rows(self) -> int:
        """The rows to read at a time when the columns' sizes are unknown, at 8 bytes a cell."""
        return max(1, BLOCK_BYTES // (8 * self.n_columns))

    def _dtype_without_nulls(self, index: int) -> DType:
        """The NumPy type that a column of any type has if it holds no null: `object` for text."""
        if dtype := numeric_dtype(self.types[index]):
            return dtype
        return pa.chunked_array([], self.decoded_type(index)).to_numpy().dtype

    def _not_numeric_message(self, index: int) -> str:
        column, advice = self.describe_column(index), "Drop the column, or make it numeric."
        if not is_text(self.types[index]):
            return f"Expected numbers, but {column} has the type {self.types[index]}. {advice}"
        values = self.column(index)
        row = pc.index(pc.match_substring_regex(values, _NUMBER), False).as_py()
        example = f": {values[row].as_py()[:40]!r} in row {row + 1}" if row >= 0 else ""
        return f"Expected numbers, but {column} holds text{example}. {advice}"


class _ArrowView(ArrowSource):
    """A source that transforms another's tables as they are read."""

    def __init__(self, parent: ArrowSource) -> None:
        self.parent = parent
        self.names, self.n_columns = parent.names, parent.n_columns
        self.origin, self.is_file = parent.origin, parent.is_file


class _RowRange(_ArrowView):
    """Consecutive rows of another source."""

    def __init__(self, parent: ArrowSource, start: int, stop: int) -> None:
        super().__init__(parent)
        self._start, self._stop = start, stop

    @property
    def n_rows(self) -> int:
        return self._stop - self._start

    @property
    def types(self) -> Sequence[pa.DataType]:
        return self.parent.types

    def select(self, columns: ColumnIndices) -> ArrowSource:
        return _RowRange(self.parent.select(columns), self._start, self._stop)

    def tables(self, max_rows: int) -> Iterator[pa.Table]:
        first_row = 0
        for table in self.parent.tables(max_rows):
            if first_row + table.num_rows > self._start:
                yield table[max(self._start - first_row, 0) : self._stop - first_row]
            if (first_row := first_row + table.num_rows) >= self._stop:
                return


class _RowSubset(_ArrowView):
    """Some rows of another source, in any order, and possibly repeated."""

    def __init__(self, parent: ArrowSource, rows: HostArray) -> None:
        super().__init__(parent)
        self.rows = rows

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def types(self) -> Sequence[pa.DataType]:
        return self.parent.types

    def select(self, columns: ColumnIndices) -> ArrowSource:
        return _RowSubset(self.parent.select(columns), self.rows)

    def take(self, rows: HostArray) -> ArrowSource:
        return _RowSubset(self.parent, self.rows[rows])

    def tables(self, max_rows: int) -> Iterator[pa.Table]:
        if (np.diff(self.rows) >= 0).all():
            yield from self._take_sorted(self.rows, max_rows)
            return
        # Files are read forwards, so a shuffled subset is held in memory and reordered there.
        distinct, order = np.unique(self.rows, return_inverse=True)
        batches = list(self._take_sorted(distinct, max_rows))
        table = pa.concat_tables(batches, promote_options="permissive")
        yield from (table.take(order[rows]) for rows in slices(len(order), max_rows))

    def _take_sorted(self, rows: HostArray, max_rows: int) -> Iterator[pa.Table]:
        first_row = 0
        # Each table has a cost for each column, which would outweigh a small sample's rows.
        is_one_table = len(rows) <= max_rows and self.parent.is_zero_copy
        for table in self.parent.tables(max(self.parent.n_rows, 1) if is_one_table else max_rows):
            table, taken = _without_views(table), []
            for batch in table.to_batches():  # `Table.take` would first join each column's chunks.
                start, stop = np.searchsorted(rows, [first_row, first_row + batch.num_rows])
                taken.append(batch.take(rows[start:stop] - first_row))
                first_row += batch.num_rows
            yield pa.Table.from_batches(taken, table.schema)
            if not len(rows) or first_row > rows[-1]:
                return


class EncodedSource(_ArrowView):
    """A source whose categorical columns hold int32 indices into their lists of `categories`.

    Subsets keep the same lists, so an index means the same in every fold and on every worker.
    """

    def __init__(self, parent: ArrowSource, categories: dict[str, list[str]]) -> None:
        super().__init__(parent)
        self.categories = categories

    @property
    def n_rows(self) -> int:
        return self.parent.n_rows

    @cached_property
    def types(self) -> Sequence[pa.DataType]:
        fields = zip(self.names, self.parent.types, strict=True)
        return [pa.int32() if name in self.categories else stored for name, stored in fields]

    def select(self, columns: ColumnIndices) -> ArrowSource:
        return EncodedSource(self.parent.select(columns), self.categories)

    def tables(self, max_rows: int) -> Iterator[pa.Table]:
        dictionaries: list[Dictionary | None] = [None] * self.n_columns
        for index, name in enumerate(self.names):
            if name in self.categories:
                dictionaries[index] = Dictionary(self.categories[name], self.describe_column(index))
        for table in self.parent.tables(max_rows):
            columns = map_columns(_encode_column, dictionaries, table, MIN_PARALLEL_ROWS)
            yield pa.table(columns, names=self.names)


def map_columns(
    function: Callable[..., T], items: Iterable[Any], table: pa.Table, min_parallel_rows: int = 0
) -> list[T]:
    """Call `function(item, column)` for each column of the table and its item, on all threads."""
    jobs = [partial(function, *pair) for pair in zip(items, table.columns, strict=True)]
    if table.num_rows < min_parallel_rows:
        return [job() for job in jobs]
    return list(read_ahead(jobs, n_threads()))


def _without_views(table: pa.Table) -> pa.Table:
    """Polars writes text as views, of which Arrow cannot take rows."""
    if not any(map(pa.types.is_string_view, table.schema.types)):
        return table
    fields = (
        f.with_type(pa.large_string()) if f.type == pa.string_view() else f for f in table.schema
    )
    return table.cast(pa.schema(fields))


def _distinct_text(description: str, values: pa.ChunkedArray) -> set[str]:
    # Arrow has no `unique` for nested types. They go on to `as_text`, which names the column.
    chunks = values.chunks if pa.types.is_nested(values.type) else map(pc.unique, values.chunks)
    return {text for chunk in chunks for text in as_text(chunk, description).drop_null().tolist()}


def _encode_column(dictionary: Dictionary | None, values: pa.ChunkedArray) -> pa.ChunkedArray:
    if dictionary is None:
        return values
    return pa.chunked_array(map(dictionary.encode, values.chunks), pa.int32())

"""Sources whose blocks are Arrow tables: their column types, row subsets and categories."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.columns import Columns, numeric_dtype
from breakeven.data.dictionary import Dictionary, as_text
from breakeven.data.source import BLOCK_BYTES, Block, Positions, Source
from breakeven.utils.arrays import FLOAT64, DType, HostArray, slices
from breakeven.utils.config import n_threads
from breakeven.utils.read_ahead import read_ahead

T = TypeVar("T")
_LEAST_SHARED_ROWS = 1 << 15
_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"


def is_text(arrow_type: pa.DataType) -> bool:
    if pa.types.is_dictionary(arrow_type):
        return is_text(arrow_type.value_type)
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


class ArrowSource(Source):
    names: Sequence[str]

    @property
    @abstractmethod
    def types(self) -> Sequence[pa.DataType]: ...

    @abstractmethod
    def tables(self, max_rows: int) -> Iterator[pa.Table]:
        """The rows in order, as stored."""

    @abstractmethod
    def select(self, columns: Positions) -> "ArrowSource": ...

    def take(self, rows: HostArray) -> "ArrowSource":
        return _RowSubset(self, rows)

    def blocks(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        first_row = 0
        for table in self.tables(max(1, max_bytes // (self.n_columns * self.dtype.itemsize))):
            if table.num_rows:
                yield Block(Columns(table), first_row)
                first_row += table.num_rows

    @cached_property
    def dtype(self) -> DType:
        dtypes = {arrow_type: numeric_dtype(arrow_type) for arrow_type in dict.fromkeys(self.types)}
        for arrow_type, dtype in dtypes.items():
            if dtype is None:
                raise ValueError(self._not_numeric(self.types.index(arrow_type)))
        return np.result_type(*dtypes.values()) if dtypes else FLOAT64

    def column_dtypes(self) -> list[DType]:
        dtypes = [
            numeric_dtype(arrow_type) or _other_dtype(arrow_type) for arrow_type in self.types
        ]
        exact = [position for position, dtype in enumerate(dtypes) if dtype.kind in "biu"]
        if exact:
            for position in np.compress(self.select(exact).has_nulls(), exact):
                dtypes[position] = FLOAT64
        return dtypes

    def has_nulls(self) -> HostArray:
        found = np.zeros(self.n_columns, bool)
        for table in self.tables(self._scan_rows):
            found |= [column.null_count > 0 for column in table.columns]
        return found

    def column(self, position: int) -> pa.ChunkedArray:
        """One whole column, with its dictionary, if any, decoded."""
        one = self.select([position])
        plain = one.plain_type(0)
        parts = (table.column(0).cast(plain) for table in one.tables(one._scan_rows))
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks], plain)

    def plain_type(self, position: int) -> pa.DataType:
        return _plain_type(self.types[position])

    def encoded(self, text: Positions | None = None) -> "EncodedSource":
        """The same table with text as codes, under one sorted dictionary for each column.

        `text` names the columns to take as text; by default, those that are.
        """
        if text is None:
            text = [position for position, kind in enumerate(self.types) if is_text(kind)]
        seen: dict[str, set[str]] = {self.names[position]: set() for position in text}
        for table in self.select(text).tables(self._scan_rows) if text else ():
            described = map(self.describe_column, text)
            for position, found in zip(text, _each(_words, table, described), strict=True):
                seen[self.names[position]].update(found)
        categories = {name: sorted(values) for name, values in seen.items()}
        return EncodedSource(self, categories)

    @property
    def _scan_rows(self) -> int:
        return max(1, BLOCK_BYTES // (8 * self.n_columns))

    def _not_numeric(self, position: int) -> str:
        column, advice = self.describe_column(position), "Drop the column, or make it numeric."
        if not is_text(self.types[position]):
            return f"Expected numbers, but {column} has the type {self.types[position]}. {advice}"
        values = self.column(position)
        row = pc.index(pc.match_substring_regex(values, _NUMBER), False).as_py()
        example = f": {values[row].as_py()[:40]!r} in row {row + 1}" if row >= 0 else ""
        return f"Expected numbers, but {column} holds text{example}. {advice}"


def _each(
    work: Callable[[pa.ChunkedArray, Any], T], table: pa.Table, given: Iterable[Any]
) -> list[T]:
    """`work` on each column and its item of `given`, side by side if that pays."""
    jobs = [partial(work, *pair) for pair in zip(table.columns, given, strict=True)]
    if table.num_rows < _LEAST_SHARED_ROWS:
        return [job() for job in jobs]
    return list(read_ahead(jobs, n_threads()))


def _words(values: pa.ChunkedArray, column: str) -> set[str]:
    chunks = (own if pa.types.is_nested(own.type) else own.unique() for own in values.chunks)
    return {word for own in chunks for word in as_text(own, column).drop_null().to_pylist()}


def _as_codes(values: pa.ChunkedArray, dictionary: Dictionary | None) -> pa.ChunkedArray:
    if dictionary is None:
        return values
    return pa.chunked_array(map(dictionary.codes, values.chunks), pa.int32())


def _plain_type(arrow_type: pa.DataType) -> pa.DataType:
    if is_text(arrow_type):
        return pa.large_string()
    return arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type


def _other_dtype(arrow_type: pa.DataType) -> DType:
    return pa.chunked_array([], _plain_type(arrow_type)).to_numpy().dtype


class _Derived(ArrowSource):
    def __init__(self, parent: ArrowSource) -> None:
        self.parent = parent
        self.names, self.n_columns = parent.names, parent.n_columns
        self.origin, self.is_file = parent.origin, parent.is_file


class _RowSubset(_Derived):
    def __init__(self, parent: ArrowSource, rows: HostArray) -> None:
        super().__init__(parent)
        self.rows = rows

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def types(self) -> Sequence[pa.DataType]:
        return self.parent.types

    def select(self, columns: Positions) -> ArrowSource:
        return _RowSubset(self.parent.select(columns), self.rows)

    def take(self, rows: HostArray) -> ArrowSource:
        return _RowSubset(self.parent, self.rows[rows])

    def tables(self, max_rows: int) -> Iterator[pa.Table]:
        if (np.diff(self.rows) >= 0).all():
            yield from self._ascending(self.rows, max_rows)
            return
        # Files are read forwards, so a shuffled subset is held in memory and reordered there.
        distinct, order = np.unique(self.rows, return_inverse=True)
        parts = list(self._ascending(distinct, max_rows))
        held = pa.concat_tables(parts, promote_options="permissive")
        yield from (held.take(order[rows]) for rows in slices(len(order), max_rows))

    def _ascending(self, rows: HostArray, max_rows: int) -> Iterator[pa.Table]:
        first_row = 0
        for table in self.parent.tables(max_rows):
            start, stop = np.searchsorted(rows, [first_row, first_row + table.num_rows])
            yield table.take(rows[start:stop] - first_row)
            if stop == len(rows):
                return
            first_row += table.num_rows


class EncodedSource(_Derived):
    """Subsets of it keep its dictionaries, so a code means the same in every fold and shard."""

    def __init__(self, parent: ArrowSource, categories: dict[str, list[str]]) -> None:
        super().__init__(parent)
        self.categories = categories

    @property
    def n_rows(self) -> int:
        return self.parent.n_rows

    @cached_property
    def types(self) -> Sequence[pa.DataType]:
        pairs = zip(self.names, self.parent.types, strict=True)
        return [pa.int32() if name in self.categories else kind for name, kind in pairs]

    def select(self, columns: Positions) -> ArrowSource:
        return EncodedSource(self.parent.select(columns), self.categories)

    def tables(self, max_rows: int) -> Iterator[pa.Table]:
        dictionaries = [
            Dictionary(self.categories[name], self.describe_column(position))
            if name in self.categories
            else None
            for position, name in enumerate(self.names)
        ]
        for table in self.parent.tables(max_rows):
            yield pa.table(_each(_as_codes, table, dictionaries), names=self.names)

"""Tables that are stored in fragments: files, Dask partitions, or Arrow tables in memory.

The terms are those of `pyarrow.dataset`. A `FragmentedSource` concatenates its fragments' rows.
"""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Self

import pyarrow as pa

from breakeven.data.arrow import ArrowSource
from breakeven.data.dtypes import is_text
from breakeven.data.source import ColumnIndices
from breakeven.utils.arrays import slices
from breakeven.utils.threads import prefetch

_CAST_CHECK_ROWS = 1 << 20


class Fragment(ABC):
    """One file or partition of a table."""

    origin: str  # What error messages call the fragment.
    names: Sequence[str]
    index_names: Sequence[str] = ()  # Those of `names` that hold a pandas or Dask index.
    is_file = True
    # False if types are inferred from text, so that they are known only once it is all read.
    has_declared_types = True

    @abstractmethod
    def types(self, names: Sequence[str]) -> list[pa.DataType]:
        """The Arrow types of the named columns."""

    @abstractmethod
    def count_rows(self, names: Sequence[str]) -> int:
        """Count the rows. The caller will read `names` next, so one pass may serve for both."""

    @abstractmethod
    def tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        """Yield the named columns in order, at most `max_rows` rows at a time."""


class InMemoryFragment(Fragment):
    """An Arrow table in memory."""

    is_file = False

    def __init__(self, table: pa.Table) -> None:
        self.origin, self.names, self._table = "X", table.column_names, table

    def types(self, names: Sequence[str]) -> list[pa.DataType]:
        return self._table.select(names).schema.types

    def count_rows(self, names: Sequence[str]) -> int:
        return self._table.num_rows

    def tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        return split_table(self._table.select(names), max_rows)


class FragmentedSource(ArrowSource):
    """Some columns of a list of fragments, one fragment after another."""

    def __init__(
        self,
        fragments: Sequence[Fragment],
        names: Sequence[str],
        origin: str,
        known_types: dict[str, pa.DataType] | None = None,
    ) -> None:
        """`known_types` caches the columns' common types, and is shared with every selection."""
        self.fragments, self.names, self.origin = fragments, names, origin
        self._known_types = {} if known_types is None else known_types
        self.n_columns = len(names)
        self.is_file = fragments[0].is_file

    @classmethod
    def from_fragments(cls, fragments: Sequence[Fragment], origin: str) -> Self:
        """Join fragments that have the same columns, in any order.

        They may differ in their index columns. Those that all of them have are placed last.
        """
        first, common = fragments[0], set(fragments[0].names)
        index = {name for fragment in fragments for name in fragment.index_names}
        for fragment in fragments:
            check_unique_names(fragment.names, fragment.origin)
            common &= set(fragment.names)
            if unmatched := sorted((set(first.names) ^ set(fragment.names)) - index):
                has, lacks = (first, fragment) if unmatched[0] in first.names else (fragment, first)
                raise ValueError(
                    f"The files differ: {has.origin} has a column {unmatched[0]!r}, "
                    f"and {lacks.origin} does not."
                )
        names = sorted((name for name in first.names if name in common), key=index.__contains__)
        source = cls(fragments, names, origin)
        if first.has_declared_types and len(fragments) > 1:
            _ = source.select(range(len(common - index))).types  # Report conflicting types now.
        return source

    @property
    def n_index_columns(self) -> int:
        index = {name for fragment in self.fragments for name in fragment.index_names}
        return len(index & set(self.names))

    @cached_property
    def n_rows(self) -> int:
        return sum(fragment.count_rows(self.names) for fragment in self.fragments)

    @cached_property
    def types(self) -> Sequence[pa.DataType]:
        if names := [name for name in self.names if name not in self._known_types]:
            by_fragment = [fragment.types(names) for fragment in self.fragments]
            for name, *types in zip(names, *by_fragment, strict=True):
                self._known_types[name] = self._common_type(name, types) if types[1:] else types[0]
        return [self._known_types[name] for name in self.names]

    @property
    def is_zero_copy(self) -> bool:
        in_memory = all(isinstance(fragment, InMemoryFragment) for fragment in self.fragments)
        return in_memory and not any(map(is_text, self.types))

    def select(self, columns: ColumnIndices) -> Self:
        names = [self.names[column] for column in columns]
        return type(self)(self.fragments, names, self.origin, self._known_types)

    def slice(self, start: int, stop: int) -> ArrowSource:
        if self.is_file or len(self.fragments) > 1:
            return super().slice(start, stop)
        (table,) = self.tables(self.n_rows)
        return FragmentedSource([InMemoryFragment(table[start:stop])], self.names, self.origin)

    def tables(self, max_rows: int) -> Iterator[pa.Table]:
        by_fragment = (fragment.tables(self.names, max_rows) for fragment in self.fragments)
        tables = _coalesce((table for tables in by_fragment for table in tables), max_rows)
        return prefetch(tables) if self.is_file else tables

    def _common_type(self, name: str, types: list[pa.DataType]) -> pa.DataType:
        """The type that holds a column's values unchanged, given its type in each fragment."""
        common = types[0]
        for fragment, stored in zip(self.fragments, types, strict=True):
            try:
                common = _promote_types(common, stored)
            except pa.ArrowException:
                raise ValueError(
                    f"The files differ: column {name!r} is {common} in {self.fragments[0].origin}, "
                    f"but {stored} in {fragment.origin}."
                ) from None
        for fragment, stored in zip(self.fragments, types, strict=True):
            # Numbers in text files are not checked: they round as they would in a single file.
            if fragment.has_declared_types and stored != common and not is_text(stored):
                _check_lossless_cast(fragment, name, getattr(common, "value_type", common))
        return common


def split_table(table: pa.Table, max_rows: int) -> Iterator[pa.Table]:
    """Yield zero-copy slices of at most `max_rows` rows."""
    return (table[rows] for rows in slices(table.num_rows, max_rows))


def check_unique_names(names: Sequence[str], origin: str) -> None:
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise ValueError(f"{origin} has more than one column named {name!r}.")


def index_columns(schema: pa.Schema) -> list[str]:
    """The columns in which pandas or Dask saved an index. They must not become features."""
    declared = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in schema.names if name in declared or is_index_name(name)]


def is_index_name(name: str) -> bool:
    """Whether pandas or Dask gives an index this name. "Unnamed: 0" is one read back from CSV."""
    return bool(re.fullmatch(r"__null_dask_index__|__index_level_.*|Unnamed: 0(\.\d+)*", name))


def _promote_types(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    if first == second or (is_text(first) and is_text(second)):
        return first
    schemas = [pa.schema([("", first)]), pa.schema([("", second)])]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def _check_lossless_cast(fragment: Fragment, name: str, common: pa.DataType) -> None:
    for table in fragment.tables([name], _CAST_CHECK_ROWS):
        try:
            table[0].cast(common)
        except pa.ArrowException as error:
            raise ValueError(
                f"The files differ: column {name!r} is {table[0].type} in {fragment.origin}, and "
                f"their common type {common} would change a value. {error}."
            ) from None


def _coalesce(tables: Iterable[pa.Table], max_rows: int) -> Iterator[pa.Table]:
    """Concatenate small neighbouring tables without copying, since each block has a fixed cost."""
    pending: list[pa.Table] = []
    n_rows = 0
    for table in tables:
        if pending and (n_rows + table.num_rows > max_rows or table.schema != pending[0].schema):
            yield pa.concat_tables(pending)
            pending, n_rows = [], 0
        pending.append(table)
        n_rows += table.num_rows
        if 2 * n_rows > max_rows:
            yield pa.concat_tables(pending)
            pending, n_rows = [], 0
    if pending:
        yield pa.concat_tables(pending)

"""An Arrow source made of shards, one after another: files, or a table in memory."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Self

import pyarrow as pa

from breakeven.data.arrow import ArrowSource, is_text
from breakeven.data.source import Positions
from breakeven.utils.arrays import slices
from breakeven.utils.read_ahead import prefetch

_CHECKED_ROWS = 1 << 20


class Shard(ABC):
    origin: str
    names: Sequence[str]
    index_names: Sequence[str] = ()  # among `names`
    is_file = True
    # Where types are guessed from text, one shard's whole numbers may be another's decimals.
    has_declared_types = True

    @abstractmethod
    def types(self, names: Sequence[str]) -> list[pa.DataType]: ...

    @abstractmethod
    def count_rows(self, names: Sequence[str]) -> int:
        """`names` are the columns that the caller is about to read."""

    @abstractmethod
    def tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]: ...


class MemoryShard(Shard):
    is_file = False

    def __init__(self, table: pa.Table) -> None:
        self.origin, self.names, self._table = "X", table.column_names, table

    def types(self, names: Sequence[str]) -> list[pa.DataType]:
        return self._table.select(names).schema.types

    def count_rows(self, names: Sequence[str]) -> int:
        return self._table.num_rows

    def tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        return cut(self._table.select(names), max_rows)


def cut(table: pa.Table, max_rows: int) -> Iterator[pa.Table]:
    return (table[rows] for rows in slices(table.num_rows, max_rows))


def schema_types(schema: pa.Schema, names: Sequence[str]) -> list[pa.DataType]:
    by_name = dict(zip(schema.names, schema.types, strict=True))
    return [by_name[name] for name in names]


def check_unique(names: Sequence[str], origin: str) -> None:
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise ValueError(f"{origin} has more than one column named {name!r}.")


def index_columns(schema: pa.Schema) -> list[str]:
    """The columns in which pandas or Dask saved the row labels, which are no features."""
    listed = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in schema.names if name in listed or is_index_name(name)]


def is_index_name(name: str) -> bool:
    """pandas calls an index "Unnamed: 0" once it has been saved as CSV and read back."""
    return bool(re.fullmatch(r"__null_dask_index__|__index_level_.*|Unnamed: 0(\.\d+)*", name))


class ShardedSource(ArrowSource):
    def __init__(
        self,
        shards: Sequence[Shard],
        names: Sequence[str],
        origin: str,
        known_types: dict[str, pa.DataType] | None = None,
    ) -> None:
        """Selections share `known_types`, the common types that have been worked out so far."""
        self.shards, self.names, self.origin = shards, names, origin
        self.known_types = {} if known_types is None else known_types
        self.n_columns = len(names)
        self.is_file = shards[0].is_file

    @classmethod
    def of(cls, shards: Sequence[Shard], origin: str) -> Self:
        """All columns of the shards, which must agree on them, though not on their order.

        Last come those of the index that every shard has.
        """
        first, index = shards[0], {name for shard in shards for name in shard.index_names}
        shared = set(first.names)
        for shard in shards:
            check_unique(shard.names, shard.origin)
            shared &= set(shard.names)
            if odd := sorted((set(first.names) ^ set(shard.names)) - index):
                has, lacks = (first, shard) if odd[0] in first.names else (shard, first)
                raise ValueError(
                    f"Shards differ: {has.origin} has a column {odd[0]!r}, "
                    f"and {lacks.origin} does not."
                )
        names = sorted((name for name in first.names if name in shared), key=index.__contains__)
        source = cls(shards, names, origin)
        if first.has_declared_types and len(shards) > 1:
            _ = source.select(range(len(shared - index))).types
        return source

    @property
    def n_index_columns(self) -> int:
        return len({name for shard in self.shards for name in shard.index_names} & set(self.names))

    @cached_property
    def n_rows(self) -> int:
        return sum(shard.count_rows(self.names) for shard in self.shards)

    @cached_property
    def types(self) -> Sequence[pa.DataType]:
        if names := [name for name in self.names if name not in self.known_types]:
            by_shard = [shard.types(names) for shard in self.shards]
            for name, *types in zip(names, *by_shard, strict=True):
                self.known_types[name] = self._common_type(name, types) if types[1:] else types[0]
        return [self.known_types[name] for name in self.names]

    def select(self, columns: Positions) -> Self:
        names = [self.names[column] for column in columns]
        return type(self)(self.shards, names, self.origin, self.known_types)

    def tables(self, max_rows: int) -> Iterator[pa.Table]:
        tables = (table for shard in self.shards for table in shard.tables(self.names, max_rows))
        joined = _join_small(tables, max_rows)
        return prefetch(joined) if self.is_file else joined

    def _common_type(self, name: str, types: list[pa.DataType]) -> pa.DataType:
        """The type that holds every shard's values unchanged."""
        common = types[0]
        for shard, own in zip(self.shards, types, strict=True):
            try:
                common = _promoted(common, own)
            except pa.ArrowException:
                raise ValueError(
                    f"Shards differ: column {name!r} is {common} in {self.shards[0].origin}, "
                    f"but {own} in {shard.origin}."
                ) from None
        for shard, own in zip(self.shards, types, strict=True):
            # Text has no types, so its numbers are rounded as they would be in one file.
            if shard.has_declared_types and own != common and not is_text(own):
                _check_cast(shard, name, getattr(common, "value_type", common))
        return common


def _promoted(known: pa.DataType, new: pa.DataType) -> pa.DataType:
    if new == known or (is_text(known) and is_text(new)):
        return known
    schemas = [pa.schema([("", known)]), pa.schema([("", new)])]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def _check_cast(shard: Shard, name: str, common: pa.DataType) -> None:
    for table in shard.tables([name], _CHECKED_ROWS):
        try:
            table[0].cast(common)
        except pa.ArrowException as error:
            raise ValueError(
                f"Shards differ: column {name!r} is {table[0].type} in {shard.origin}, and their "
                f"common type {common} would change a value. {error}."
            ) from None


def _join_small(tables: Iterable[pa.Table], max_rows: int) -> Iterator[pa.Table]:
    """Join neighbours, without copying, so that small batches do not each cost a block."""
    group: list[pa.Table] = []
    n_rows = 0
    for table in tables:
        if group and (n_rows + table.num_rows > max_rows or table.schema != group[0].schema):
            yield pa.concat_tables(group)
            group, n_rows = [], 0
        group.append(table)
        n_rows += table.num_rows
        if 2 * n_rows > max_rows:
            yield pa.concat_tables(group)
            group, n_rows = [], 0
    if group:
        yield pa.concat_tables(group)

"""An Arrow source made of shards, one after another: files, or a table in memory."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Self

import pyarrow as pa

from breakeven.data.arrow import ArrowSource, is_text
from breakeven.data.source import Positions
from breakeven.runtime.arrays import slices
from breakeven.runtime.background import prefetch


class Shard(ABC):
    origin: str
    names: Sequence[str]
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


def data_names(schema: pa.Schema) -> list[str]:
    """All columns but the unnamed row labels that pandas saves, which are no feature."""
    return [name for name in schema.names if not name.startswith("__index_level_")]


class ShardedSource(ArrowSource):
    def __init__(self, shards: Sequence[Shard], names: Sequence[str], origin: str) -> None:
        self.shards, self.names, self.origin = shards, names, origin
        self.n_columns = len(names)
        self.is_file = shards[0].is_file

    @classmethod
    def of(cls, shards: Sequence[Shard], origin: str) -> Self:
        """All columns of the shards, which must agree on them, though not on their order."""
        first = shards[0]
        for shard in shards:
            check_unique(shard.names, shard.origin)
            if odd := sorted(set(first.names) ^ set(shard.names)):
                has, lacks = (first, shard) if odd[0] in first.names else (shard, first)
                raise ValueError(
                    f"Shards differ: {has.origin} has a column {odd[0]!r}, "
                    f"and {lacks.origin} does not."
                )
        source = cls(shards, first.names, origin)
        if first.has_declared_types and len(shards) > 1:
            _ = source.types
        return source

    @cached_property
    def n_rows(self) -> int:
        return sum(shard.count_rows(self.names) for shard in self.shards)

    @cached_property
    def types(self) -> Sequence[pa.DataType]:
        types = self.shards[0].types(self.names)
        for shard in self.shards[1:]:
            pairs = zip(self.names, types, shard.types(self.names), strict=True)
            types = [self._common_type(shard, *pair) for pair in pairs]
        return types

    def select(self, columns: Positions) -> Self:
        return type(self)(self.shards, [self.names[column] for column in columns], self.origin)

    def tables(self, max_rows: int) -> Iterator[pa.Table]:
        tables = (table for shard in self.shards for table in shard.tables(self.names, max_rows))
        joined = _join_small(tables, max_rows)
        return prefetch(joined) if self.is_file else joined

    def _common_type(
        self, shard: Shard, name: str, known: pa.DataType, new: pa.DataType
    ) -> pa.DataType:
        if new == known or new == pa.null() or (is_text(known) and is_text(new)):
            return known
        if known == pa.null():
            return new
        if not shard.has_declared_types and {known, new} == {pa.int64(), pa.float64()}:
            return pa.float64()
        raise ValueError(
            f"Shards differ: column {name!r} is {known} in {self.shards[0].origin}, "
            f"but {new} in {shard.origin}."
        )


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

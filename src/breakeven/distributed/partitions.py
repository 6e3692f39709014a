"""The partitions of a Dask collection as one source, which reads them where they are held."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from breakeven.comm.dask import held_value
from breakeven.cuda.gpu import is_gpu_array
from breakeven.data.arrow import ArrowSource
from breakeven.data.fragments import Fragment, FragmentedSource, split_table
from breakeven.data.inputs import as_source
from breakeven.data.source import BLOCK_BYTES, Block, ColumnIndices, Source
from breakeven.data.transfer import to_host
from breakeven.distributed.schema import PartitionSchema
from breakeven.utils.arrays import DType, HostArray


@dataclass(frozen=True)
class Partition:
    """One computed partition. The client reaches it by `future`, and its worker by `key`."""

    number: int
    schema: PartitionSchema
    key: Any
    future: Any = None

    def load(self) -> Any:
        if self.future is None:
            return held_value(self.key, f"partition {self.number}")
        if self.schema.is_on_gpu:
            return self.future.client.submit(_on_the_host, self.future).result()
        return self.future.result()


def _on_the_host(values: Any) -> Any:
    return to_host(values if is_gpu_array(values) else as_source(values).matrix)


def concatenate_partitions(parts: list[Any]) -> Any:
    """Join the partitions' values into one array, sparse matrix or frame."""
    if len(parts) == 1:
        return parts[0]
    if scipy.sparse.issparse(parts[0]):
        return scipy.sparse.vstack(parts, format="csr")
    if not hasattr(parts[0], "iloc"):
        return np.concatenate(parts)
    from dask.dataframe.dispatch import concat

    return concat([part for part in parts if len(part)] or parts)


def as_one_source(partitions: Sequence[Partition]) -> Source:
    """Read partitions with unified schemas as one source."""
    if partitions[0].schema.types:
        shards = [_PartitionFragment(partition) for partition in partitions]
        return FragmentedSource(shards, shards[0].names, partitions[0].schema.origin)
    return _StackedMatrices(partitions, partitions[0].schema.names)


class _PartitionFragment(Fragment):
    """One partition of a Dask frame, as a part of a table."""

    is_file = has_declared_types = False  # Comparing its types must not fetch its values.

    def __init__(self, partition: Partition) -> None:
        self._partition, schema = partition, partition.schema
        self.origin = schema.origin
        self.names = schema.names or [str(i) for i in range(schema.shape[1])]
        self._types = dict(zip(self.names, schema.types or (), strict=True))
        self._null_columns = {self.names[column] for column in schema.null_columns}

    def types(self, names: Sequence[str]) -> list[pa.DataType]:
        return [self._types[name] for name in names]

    def count_rows(self, names: Sequence[str]) -> int:
        return self._partition.schema.shape[0]

    def tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        source = as_source(self._partition.load())
        if isinstance(source, ArrowSource):
            (table,) = source.tables(source.n_rows)
        else:
            table = pa.table(list(source.matrix.T), list(self.names))
        # Other differences of type are settled as blocks are unpacked.
        columns = [
            pa.nulls(len(table), self._types[name]) if name in self._null_columns else table[name]
            for name in names
        ]
        return split_table(pa.table(columns, list(names)), max_rows)


@dataclass(eq=False)
class _StackedMatrices(Source):
    """Partitions that are matrices, stacked by rows, or some of their rows and columns."""

    partitions: Sequence[Partition]
    names: Sequence[str] | None
    rows: HostArray | None = None
    columns: HostArray | None = None

    def __post_init__(self) -> None:
        schemas = [partition.schema for partition in self.partitions]
        self._starts = np.cumsum([0, *(schema.shape[0] for schema in schemas)])
        self.is_sparse, self.has_resident_blocks = schemas[0].is_sparse, True
        self.origin = schemas[0].origin
        self.n_columns = schemas[0].shape[1] if self.columns is None else len(self.columns)

    @cached_property
    def gpu_index(self) -> int | None:  # type: ignore[override]
        first = self.partitions[0]
        is_on_a_gpu_here = first.schema.is_on_gpu and first.future is None
        return as_source(first.load()).gpu_index if is_on_a_gpu_here else None

    @property
    def n_rows(self) -> int:
        return int(self._starts[-1]) if self.rows is None else len(self.rows)

    @cached_property
    def dtype(self) -> DType:
        return np.result_type(*{partition.schema.dtype for partition in self.partitions})

    @property
    def n_stored(self) -> int:
        n_cells = int(self._starts[-1]) * self.partitions[0].schema.shape[1]
        n_stored = sum(partition.schema.n_stored for partition in self.partitions)
        return n_stored * self.n_rows * self.n_columns // max(n_cells, 1)

    def column_dtypes(self) -> list[DType]:
        return [self.dtype] * self.n_columns

    def select(self, columns: ColumnIndices) -> Source:
        chosen = np.asarray(columns, np.int64)
        names = None if self.names is None else [self.names[column] for column in columns]
        in_whole = chosen if self.columns is None else self.columns[chosen]
        return replace(self, names=names, columns=in_whole)

    def take(self, rows: HostArray) -> Source:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def blocks(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        first_row = 0
        for part in self._parts():
            part = part if self.columns is None else part.select(self.columns.tolist())
            for block in part.blocks(max_bytes):
                yield Block(block.values, first_row + block.first_row)
            first_row += part.n_rows

    def _parts(self) -> Iterator[Source]:
        if self.rows is None:
            yield from (as_source(partition.load()) for partition in self.partitions)
            return
        owners = np.searchsorted(self._starts, self.rows, side="right") - 1
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        for owner, rows in zip(owners[firsts], np.split(self.rows, firsts)[1:], strict=True):
            yield as_source(self.partitions[owner].load()).take(rows - self._starts[owner])

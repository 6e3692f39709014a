"""Cutting an input into pieces, and packing each worker's pieces as its shard."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np
import scipy.sparse

from breakeven.comm.communicator import Communicator
from breakeven.data.arrow import ArrowSource
from breakeven.data.files.parquet import ParquetSource
from breakeven.data.files.plink.source import GenotypeSource
from breakeven.data.fragments import FragmentedSource, InMemoryFragment
from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source
from breakeven.data.table import Table
from breakeven.data.transfer import to_host
from breakeven.distributed.collections import DistributedFiles, DistributedTable
from breakeven.distributed.graphs import identity
from breakeven.distributed.layout import MAX_SLICES, PieceLayout
from breakeven.distributed.partitions import Partition, as_one_source, concatenate_partitions
from breakeven.distributed.schema import PartitionSchema
from breakeven.distributed.workers import check_not_lost, retry_while_alive, wait_for
from breakeven.utils.arrays import HostArray, ceil_div


class ShardedInput(ABC):
    """An input whose pieces, which `layout` describes, can each go to any worker."""

    layout: PieceLayout
    # These are the futures of partitions that are being copied to other workers, and their size.
    copies: Sequence[Any] = ()
    bytes_moved = 0

    def locate(self) -> PieceLayout:
        """Find where the pieces are now. Call this before `shard` or `whole`."""
        return self.layout

    @abstractmethod
    def shard(self, pieces: HostArray, worker: str) -> Source:
        """Those pieces as a source that can be sent to that worker."""

    @abstractmethod
    def whole(self, pieces: HostArray, worker: str) -> Callable[[Communicator], Any]:
        """A function with which the worker that has those pieces gets all of X, in X's type."""


def as_sharded_input(X: Any, n_rows: int, source: Source | None = None) -> ShardedInput:
    """Choose how to cut X. Without a source, anything but a Table can only be sent whole."""
    if isinstance(X, DistributedTable):
        return _DaskPartitions(X)
    source = X._source if source is None and isinstance(X, Table) else source
    if isinstance(source, ParquetSource):
        return _RowGroups(source)
    if isinstance(source, GenotypeSource):
        return _SampleRanges(source)
    return _ClientSlices(X, source, n_rows)


def as_shared_input(X: Any, n_rows: int, source: Source | None = None) -> ShardedInput:
    """Choose how to cut X for threads of this process, which can all read it where it is."""
    if isinstance(source, ParquetSource | GenotypeSource):
        return as_sharded_input(X, n_rows, source)
    return _SharedRows(X, source, n_rows)


class _DaskPartitions(ShardedInput):
    """Data that the workers hold, whose pieces are its partitions."""

    def __init__(self, X: DistributedTable) -> None:
        self._X, self._client = X, X.client
        sizes = np.array([partition.schema.shape[0] for partition in X.partitions])
        self.layout = PieceLayout(sizes, is_on_gpu=X.partitions[0].schema.is_on_gpu)

    def locate(self) -> PieceLayout:
        """Ask the scheduler. After a worker's loss, wait for Dask to compute its partitions."""
        futures = [partition.future for partition in self._X.partitions]

        def ask_scheduler(seconds: float) -> list[list[str]]:
            wait_for(self._client, futures)
            check_not_lost(futures)
            by_key = self._client.who_has(futures)
            if not all(holders := [list(by_key.get(future.key, ())) for future in futures]):
                raise TimeoutError
            return holders

        self.copies, self.bytes_moved = [], 0
        self.layout = self.layout._replace(
            holders=retry_while_alive(self._client, (), ask_scheduler)
        )
        return self.layout

    def shard(self, pieces: HostArray, worker: str) -> Source:
        return as_one_source(self._held_by(worker, self._X.unified, pieces))

    def whole(self, pieces: HostArray, worker: str) -> Callable[[Communicator], Any]:
        held = self._held_by(worker, self._X.partitions, pieces)
        if isinstance(self._X, DistributedFiles):
            return partial(_gather_table, self._X.partitions[0].schema, held)
        return partial(_gather_partitions, held)

    def _held_by(
        self, worker: str, partitions: list[Partition], pieces: HostArray
    ) -> list[Partition]:
        holders = self.layout.holders or []
        return [self._moved(partitions[piece], holders[piece], worker) for piece in pieces]

    def _moved(self, partition: Partition, holders: list[str], worker: str) -> Partition:
        """Dask may drop a spare copy at any time, so one that is needed gets a key of its own."""
        if holders == [worker]:
            return replace(partition, future=None)
        self.bytes_moved += partition.schema.n_bytes * (worker not in holders)
        copy = self._client.submit(identity, partition.future, workers=[worker], pure=False)
        self.copies = [*self.copies, copy]
        return replace(partition, key=copy.key, future=None)


def _gather_partitions(held: Sequence[Partition], comm: Communicator) -> Any:
    return concatenate_partitions(_allgather_values(held, comm))


def _gather_table(schema: PartitionSchema, held: Sequence[Partition], comm: Communicator) -> Table:
    parts, names = _allgather_values(held, comm), schema.names
    if schema.types and names:
        return Table(FragmentedSource(list(map(_SentFragment, parts)), names, schema.origin))
    return Table(MatrixSource(concatenate_partitions(parts), names, schema.origin))


def _allgather_values(held: Sequence[Partition], comm: Communicator) -> list[Any]:
    by_number = dict(chain(*comm.allgather([(part.number, part.load()) for part in held])))
    return [by_number[number] for number in sorted(by_number)]


class _RowGroups(ShardedInput):
    """Parquet files, whose row groups each worker reads for itself."""

    def __init__(self, source: ParquetSource) -> None:
        self._source = source
        groups = [
            (shard, *group) for shard in source.fragments for group in shard.row_groups.items()
        ]
        self._groups = [(shard, group) for shard, group, _ in groups]
        self.layout = PieceLayout(np.array([n_rows for *_, n_rows in groups]), is_file=True)

    def shard(self, pieces: HostArray, worker: str) -> Source:
        by_file = groupby((self._groups[piece] for piece in pieces), key=lambda pair: pair[0])
        shards = [shard.with_row_groups([group for _, group in pairs]) for shard, pairs in by_file]
        whole = self._source
        types = dict(zip(whole.names, whole.types, strict=True))
        return ParquetSource(shards, whole.names, whole.origin, types)

    def whole(self, pieces: HostArray, worker: str) -> Callable[[Communicator], Any]:
        return partial(identity, Table(self._source))


class _SampleRanges(ShardedInput):
    """PLINK files, from which each worker reads the packed calls of its own samples."""

    def __init__(self, source: GenotypeSource) -> None:
        self._source = source
        parts = source.row_slices(ceil_div(source.n_rows, MAX_SLICES))
        self.layout = PieceLayout(np.array([p.stop - p.start for p in parts]), is_file=True)

    def shard(self, pieces: HostArray, worker: str) -> Source:
        ranges = self.layout.rows(pieces)
        return replace(self._source, rows=self._source.rows[ranges[0, 0] : ranges[-1, 1]])

    def whole(self, pieces: HostArray, worker: str) -> Callable[[Communicator], Any]:
        return partial(identity, Table(self._source))


class _ClientSlices(ShardedInput):
    """Data on the client, which sends each worker one range of rows."""

    def __init__(self, X: Any, source: Source | None, n_rows: int) -> None:
        self._X, self._source = X, source
        self.layout = PieceLayout.of_slices(n_rows, is_sent=True)

    def shard(self, pieces: HostArray, worker: str) -> Source:
        source, ranges = self._source, self.layout.rows(pieces)
        assert source is not None
        start, stop = int(ranges[0, 0]), int(ranges[-1, 1])
        if isinstance(source, ArrowSource):
            tables = source.take(np.arange(start, stop)).tables(source.n_rows)
            shards = [_SentFragment(table) for table in tables if table.num_rows]
            return FragmentedSource(shards, source.names, source.origin)
        if source.matrix is not None:
            values = source.matrix[start:stop]
        else:
            blocks = [block.values for block in source.take(np.arange(start, stop)).blocks()]
            values = (scipy.sparse.vstack if source.is_sparse else np.concatenate)(blocks)
        values = values if source.is_sparse else to_host(values)
        return MatrixSource(values, source.names, source.origin)

    def whole(self, pieces: HostArray, worker: str) -> Callable[[Communicator], Any]:
        if isinstance(self._X, Table):  # Its files may be on the client alone.
            return partial(identity, Table(self.shard(np.arange(len(self.layout.sizes)), worker)))
        return partial(identity, self._X)


class _SharedRows(_ClientSlices):
    """Data that each thread reads a range of. Only rows on a GPU are copied, to the host."""

    def shard(self, pieces: HostArray, worker: str) -> Source:
        source, ranges = self._source, self.layout.rows(pieces)
        assert source is not None
        if source.matrix is not None or source.gpu_index is not None:
            return super().shard(pieces, worker)
        start, stop = int(ranges[0, 0]), int(ranges[-1, 1])
        if isinstance(source, ArrowSource):
            return source.slice(start, stop)
        return source.take(np.arange(start, stop))

    def whole(self, pieces: HostArray, worker: str) -> Callable[[Communicator], Any]:
        return partial(identity, self._X)


class _SentFragment(InMemoryFragment):
    """Rows of a table that the client has sent."""

    has_declared_types = False  # It may come from CSV.

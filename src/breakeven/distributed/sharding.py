"""An input as runs of rows that can each go to any worker."""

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
from breakeven.data.matrix import MatrixSource
from breakeven.data.shards import MemoryShard, ShardedSource
from breakeven.data.source import Source
from breakeven.data.table import Table
from breakeven.data.transfer import to_host
from breakeven.distributed.collections import DistributedTable, check_not_lost
from breakeven.distributed.layout import Layout
from breakeven.distributed.partitions import Partition, concatenated, joined
from breakeven.distributed.workers import wait_for, watching
from breakeven.utils.arrays import HostArray


class ShardedInput(ABC):
    layout: Layout
    # The futures of the partitions that shares need on other workers, and their size.
    copies: Sequence[Any] = ()
    bytes_moved = 0

    def survey(self) -> Layout:
        """Where they are now. Call it before asking for shares."""
        return self.layout

    @abstractmethod
    def share(self, pieces: HostArray, worker: str) -> Source:
        """Those pieces, in a form that can be sent to that worker."""

    @abstractmethod
    def whole(self, pieces: HostArray, worker: str) -> Callable[[Communicator], Any]:
        """How a worker that has been given those pieces gets all of X, in X's own type."""


def as_sharded_input(X: Any, n_rows: int, source: Source | None = None) -> ShardedInput:
    """Unless X is a Table or has its source, it can only go to workers whole."""
    if isinstance(X, DistributedTable):
        return _Partitions(X)
    source = X._source if source is None and isinstance(X, Table) else source
    if isinstance(source, ParquetSource):
        return _RowGroups(source)
    return _Slices(X, source, n_rows)


class _Partitions(ShardedInput):
    def __init__(self, X: DistributedTable) -> None:
        self._X, self._client = X, X.client
        sizes = np.array([partition.schema.shape[0] for partition in X.partitions])
        self.layout = Layout(sizes, is_on_gpu=X.partitions[0].schema.is_on_gpu)

    def survey(self) -> Layout:
        """After a loss, it waits until Dask has computed them again."""
        futures = [partition.future for partition in self._X.partitions]

        def locate(seconds: float) -> list[list[str]]:
            wait_for(self._client, futures)
            check_not_lost(futures)
            by_key = self._client.who_has(futures)
            if not all(homes := [list(by_key.get(future.key, ())) for future in futures]):
                raise TimeoutError
            return homes

        self.copies, self.bytes_moved = [], 0
        self.layout = self.layout._replace(homes=watching(self._client, (), locate))
        return self.layout

    def share(self, pieces: HostArray, worker: str) -> Source:
        return joined(self._held_by(worker, self._X.harmonised, pieces))

    def whole(self, pieces: HostArray, worker: str) -> Callable[[Communicator], Any]:
        return partial(_gather_partitions, self._held_by(worker, self._X.partitions, pieces))

    def _held_by(
        self, worker: str, partitions: list[Partition], pieces: HostArray
    ) -> list[Partition]:
        homes = self.layout.homes or []
        return [self._moved(partitions[piece], homes[piece], worker) for piece in pieces]

    def _moved(self, partition: Partition, homes: list[str], worker: str) -> Partition:
        """Dask may drop a spare copy at any time, so one that is needed gets a key of its own."""
        if homes == [worker]:
            return replace(partition, future=None)
        self.bytes_moved += partition.schema.n_bytes * (worker not in homes)
        copy = self._client.submit(_itself, partition.future, workers=[worker], pure=False)
        self.copies = [*self.copies, copy]
        return replace(partition, key=copy.key, future=None)


def _gather_partitions(own: Sequence[Partition], comm: Communicator) -> Any:
    by_number = dict(chain(*comm.allgather([(part.number, part.load()) for part in own])))
    return concatenated([by_number[number] for number in sorted(by_number)])


class _RowGroups(ShardedInput):
    def __init__(self, source: ParquetSource) -> None:
        self._source = source
        groups = [(shard, *group) for shard in source.shards for group in shard.groups.items()]
        self._groups = [(shard, group) for shard, group, _ in groups]
        self.layout = Layout(np.array([n_rows for *_, n_rows in groups]), is_file=True)

    def share(self, pieces: HostArray, worker: str) -> Source:
        by_file = groupby((self._groups[piece] for piece in pieces), key=lambda pair: pair[0])
        shards = [shard.with_groups([group for _, group in own]) for shard, own in by_file]
        whole = self._source
        types = dict(zip(whole.names, whole.types, strict=True))
        return ParquetSource(shards, whole.names, whole.origin, types)

    def whole(self, pieces: HostArray, worker: str) -> Callable[[Communicator], Any]:
        return partial(_itself, Table(self._source))


class _Slices(ShardedInput):
    """Of what the client has, which it sends. A worker's slices are neighbours."""

    def __init__(self, X: Any, source: Source | None, n_rows: int) -> None:
        self._X, self._source = X, source
        self.layout = Layout.of_slices(n_rows, is_sent=True)

    def share(self, pieces: HostArray, worker: str) -> Source:
        source, runs = self._source, self.layout.rows(pieces)
        assert source is not None
        start, stop = int(runs[0, 0]), int(runs[-1, 1])
        if isinstance(source, ArrowSource):
            tables = source.take(np.arange(start, stop)).tables(source.n_rows)
            shards = [_SentShard(table) for table in tables if table.num_rows]
            return ShardedSource(shards, source.names, source.origin)
        if source.matrix is not None:
            values = source.matrix[start:stop]
        else:
            blocks = [block.values for block in source.take(np.arange(start, stop)).blocks()]
            values = (scipy.sparse.vstack if source.is_sparse else np.concatenate)(blocks)
        values = values if source.is_sparse else to_host(values)
        return MatrixSource(values, source.names, source.origin)

    def whole(self, pieces: HostArray, worker: str) -> Callable[[Communicator], Any]:
        if isinstance(self._X, Table):  # Its files may be on the client alone.
            return partial(_itself, Table(self.share(np.arange(len(self.layout.sizes)), worker)))
        return partial(_itself, self._X)


class _SentShard(MemoryShard):
    has_declared_types = False  # It may come from CSV.


def _itself(value: Any, *unused: Any) -> Any:
    return value

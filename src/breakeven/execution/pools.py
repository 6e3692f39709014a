"""Where a divided call's workers come from: a Dask cluster, or this process's GPUs."""

from typing import Any, NamedTuple, Protocol

from breakeven.data.source import Source
from breakeven.distributed.dask_group import DaskGroup
from breakeven.distributed.link import with_measured_link
from breakeven.distributed.sharding import ShardedInput, as_sharded_input, as_shared_input
from breakeven.distributed.thread_group import ThreadGroup
from breakeven.distributed.worker_group import WorkerGroup
from breakeven.distributed.workers import Worker, list_workers


class WorkerPool(Protocol):
    """The workers that a call may choose among."""

    def list_workers(self) -> list[Worker]:
        """Describe those that accept work now."""

    def count_workers(self) -> int:
        """Count them all, even those that are paused."""

    def make_group(self, workers: list[Worker]) -> WorkerGroup:
        """Return a handle on the chosen ones, which have yet to start."""

    def cut(self, X: Any, n_rows: int, source: Source | None = None) -> ShardedInput:
        """Cut an input into pieces. Without a source, it may only be used whole."""


class DaskPool(NamedTuple):
    """A cluster's workers."""

    client: Any

    def list_workers(self) -> list[Worker]:
        return with_measured_link(self.client, list_workers(self.client))

    def count_workers(self) -> int:
        return len(self.client.nthreads())

    def make_group(self, workers: list[Worker]) -> WorkerGroup:
        return DaskGroup(self.client, [worker.address for worker in workers])

    def cut(self, X: Any, n_rows: int, source: Source | None = None) -> ShardedInput:
        return as_sharded_input(X, n_rows, source)


class GpuPool(NamedTuple):
    """A thread for each of this process's GPUs that the user allows."""

    gpus: list[Worker]

    def list_workers(self) -> list[Worker]:
        return self.gpus

    def count_workers(self) -> int:
        return len(self.gpus)

    def make_group(self, workers: list[Worker]) -> WorkerGroup:
        return ThreadGroup(len(workers))

    def cut(self, X: Any, n_rows: int, source: Source | None = None) -> ShardedInput:
        return as_shared_input(X, n_rows, source)

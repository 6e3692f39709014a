"""Keeping lazy targets and weights on a cluster, and handing each worker those that it needs."""

from collections.abc import Callable
from operator import getitem
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from breakeven.comm.dask import held_value
from breakeven.data.distributed_array import DistributedArray, DistributedColumns, RowValues
from breakeven.data.remote import RemoteValue, as_future, is_remote
from breakeven.data.targets import as_columns
from breakeven.distributed.graphs import identity
from breakeven.distributed.partitions import concatenate_partitions
from breakeven.distributed.workers import list_workers, results_of
from breakeven.utils.arrays import HostArray

# A fit's checks take some tens of tasks in turn, and so about a second. The client checks fewer
# rows than this sooner by fetching them, and needs under 1 GB for that.
MIN_ROWS = 10_000_000


class DaskTasks:
    """The `Tasks` of one call's remote values. A step on the client's own data runs here."""

    def __init__(self, client: Any) -> None:
        self._client, self._futures = client, WeakSet[Any]()

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if not any(map(_is_future, arguments)):
            return function(*arguments)
        self._futures.add(
            future := self._client.submit(function, *arguments, pure=False, **options)
        )
        return future

    def results(self, futures: list[Any]) -> list[Any]:
        found = iter(results_of(self._client, list(filter(_is_future, futures))))
        return [next(found) if _is_future(future) else future for future in futures]

    def release(self) -> None:
        for future in list(self._futures):
            future.release()

    def keep_columns(self, partitions: list[Any]) -> DistributedArray | DistributedColumns:
        """Convert a computed collection to columns, each with a part for each worker."""
        layouts = self.results([self.submit(_layout, partition) for partition in partitions])
        # An empty partition may have any type.
        filled = [number for number, (n_rows, _) in enumerate(layouts) if n_rows]
        if len(headers := {layouts[number][1] for number in filled}) != 1:
            raise ValueError("The partitions do not have the same columns.")
        by_partition = [self.submit(_as_columns, partitions[number]) for number in filled]
        (header,), n_workers, columns = headers, len(list_workers(self._client)), []
        for column in range(1 if header is None else len(header)):
            parts = [self.submit(getitem, own, column) for own in by_partition]
            columns.append(DistributedArray(self, parts).recut(n_workers))
        return columns[0] if header is None else DistributedColumns(columns)

    def keep_joined(self, partitions: list[Any]) -> RemoteValue:
        """Join a computed collection on one worker. It keeps its type, such as a series."""
        return RemoteValue(self, self.submit(_joined, *partitions))


class HeldValue(NamedTuple):
    """The key of a value that the worker holds."""

    key: Any


def load(value: Any) -> Any:
    """On a worker: return the value that a `HeldValue` stands for, or any other value itself."""
    return held_value(value.key, "some targets") if isinstance(value, HeldValue) else value


class WorkerRows(NamedTuple):
    """One worker's rows of an array, in pieces that it is sent or that it holds."""

    pieces: list[HostArray | HeldValue]

    def load(self) -> HostArray:
        arrays = list(map(load, self.pieces))
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def select_rows(values: RowValues, ranges: HostArray, worker: str) -> tuple[WorkerRows, list[Any]]:
    """Return a worker's rows, and the futures that must be on it before it loads them."""
    is_gap = ranges[1:, 0] != ranges[:-1, 1]
    starts, stops = ranges[np.append(True, is_gap), 0], ranges[np.append(is_gap, True), 1]
    joined = zip(starts.tolist(), stops.tolist(), strict=True)
    if not isinstance(values, DistributedArray):
        return WorkerRows([values[start:stop] for start, stop in joined]), []
    tasks: Any = values.tasks
    cut = [piece for rows in joined for piece in values.pieces(*rows)]
    moved = [tasks.submit(np.asarray, piece, workers=[worker]) for piece in cut]
    pieces = [HeldValue(piece.key) if _is_future(piece) else piece for piece in moved]
    return WorkerRows(pieces), list(filter(_is_future, moved))


def select_whole(value: Any, worker: str) -> tuple[Any, list[Any]]:
    """Do what `select_rows` does, for all of a value. The worker calls `load` on the result."""
    if not is_remote(value):
        return value, []
    copy = value.tasks.submit(identity, as_future(value), workers=[worker])
    return HeldValue(copy.key), [copy]


def _layout(values: Any) -> tuple[int, tuple[Any, ...] | None]:
    """The number of rows, and the labels of the columns unless there is only one axis."""
    n_rows, *width = values.shape
    return n_rows, tuple(getattr(values, "columns", range(width[0]))) if width else None


def _as_columns(values: Any) -> list[HostArray]:
    return as_columns(values, "a partition", values.shape[0], "X")


def _joined(*partitions: Any) -> Any:
    return concatenate_partitions(list(partitions))


def _is_future(candidate: Any) -> bool:
    from distributed import Future

    return isinstance(candidate, Future)

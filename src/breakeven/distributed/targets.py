"""Keeping lazy targets and weights on a cluster, and handing each worker those of its rows."""

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from breakeven.comm.dask import held_value
from breakeven.data.distributed_array import DistributedArray, RowValues
from breakeven.data.targets import as_column
from breakeven.distributed.workers import list_workers, results_of
from breakeven.utils.arrays import HostArray

# A fit's checks take some tens of tasks in turn, and so seconds. The client checks fewer rows than
# this sooner by fetching them, and needs under 2 GB for that.
MIN_ROWS = 30_000_000


class DaskTasks:
    """The `Tasks` of one call's distributed arrays. A step on the client's own data runs here."""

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

    def keep_column(self, partitions: list[Any]) -> DistributedArray:
        """Convert a computed series or vector to a part for each worker."""
        parts = [self.submit(_as_column, partition) for partition in partitions]
        return DistributedArray(self, parts).recut(len(list_workers(self._client)))


class HeldPiece(NamedTuple):
    """The key of some values that the worker holds."""

    key: Any


class WorkerRows(NamedTuple):
    """One worker's rows of an array, in pieces that it is sent or that it holds."""

    pieces: list[HostArray | HeldPiece]

    def load(self) -> HostArray:
        arrays = [
            held_value(piece.key, "some targets") if isinstance(piece, HeldPiece) else piece
            for piece in self.pieces
        ]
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
    pieces = [HeldPiece(piece.key) if _is_future(piece) else piece for piece in moved]
    return WorkerRows(pieces), list(filter(_is_future, moved))


def _as_column(values: Any) -> HostArray:
    return as_column(values, "y", len(values), "X")


def _is_future(candidate: Any) -> bool:
    from distributed import Future

    return isinstance(candidate, Future)

"""A fit's Dask arguments: X stays on the workers, and targets come to the client."""

import sys
from collections.abc import Sequence
from typing import Any

from breakeven.cluster.partitions import Outline, Partition, joined
from breakeven.cluster.workers import wait_for
from breakeven.data.table import Table
from breakeven.runtime.settings import settings

_LOST = (
    "Part of the input is lost, and Dask cannot compute it again: it was scattered to a worker "
    "that has gone, or it was cancelled. Load it again, best from files or by delayed functions."
)


class HeldTable(Table):
    """A Dask collection, computed and held by the workers."""

    def __init__(self, client: Any, partitions: Sequence[Partition], meta: Any) -> None:
        super().__init__(joined(partitions))
        self.client, self.partitions, self.meta = client, partitions, meta


def is_collection(candidate: Any) -> bool:
    return hasattr(type(candidate), "__dask_graph__") and hasattr(candidate, "to_delayed")


def client_for(X: Any) -> Any:
    """The client of the cluster that should fit this settled input, or None for this process."""
    return X.client if isinstance(X, HeldTable) else settings().client


def settle(X: Any, *targets: Any) -> tuple[Any, ...]:
    """The same arguments, with none that is lazy. Without a client, all are computed here."""
    if not (is_collection(X) or any(map(is_collection, targets))):
        return X, *targets
    import dask

    if (client := _current_client()) is None:
        return computed(X, *targets)
    given = [in_whole_rows(X) if is_collection(X) else X, *targets]
    lazy = list(filter(is_collection, given))
    # In one graph, so that what they share is computed once, and gives all one order of rows.
    held = iter(dask.persist(*lazy, scheduler=client))
    X, *others = (next(held) if is_collection(own) else own for own in given)
    pending = [client.compute(own) if is_collection(own) else None for own in others]
    X = _hold(client, X) if is_collection(X) else X
    pairs = zip(others, pending, strict=True)
    return X, *(own if future is None else results_of(client, [future])[0] for own, future in pairs)


def computed(*values: Any) -> tuple[Any, ...]:
    if not (lazy := list(filter(is_collection, values))):
        return values
    import dask

    results = iter(dask.compute(*lazy, scheduler=settings().client))
    return tuple(next(results) if is_collection(own) else own for own in values)


def in_whole_rows(collection: Any) -> Any:
    is_cut_in_columns = max(getattr(collection, "numblocks", ())[1:], default=1) > 1
    return collection.rechunk({1: -1}) if is_cut_in_columns else collection


def results_of(client: Any, futures: list[Any]) -> list[Any]:
    wait_for(client, futures)
    check_not_lost(futures)
    return client.gather(futures)


def check_not_lost(futures: list[Any]) -> None:
    """Raises what their computation raised, too."""
    for future in futures:
        if future.status == "cancelled":
            raise ConnectionError(_LOST)
        if future.status == "error":
            future.result()


def _current_client() -> Any:
    if settings().client or "distributed" not in sys.modules:
        return settings().client
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


def _hold(client: Any, X: Any) -> HeldTable:
    from distributed import futures_of

    futures = sorted(futures_of(X), key=lambda future: future.key[1:])
    outlines = results_of(client, client.map(Outline.of, futures, pure=False))
    partitions = [
        Partition(number, outline, future.key, future)
        for number, (outline, future) in enumerate(zip(outlines, futures, strict=True))
    ]
    with_rows = [partition for partition in partitions if partition.outline.shape[0]]
    return HeldTable(client, with_rows or partitions[:1], X._meta)

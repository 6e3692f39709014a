"""A call's Dask arguments: X stays on the workers, and targets come to the client."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from breakeven.cluster.partitions import Outline, Partition, joined
from breakeven.cluster.workers import wait_for
from breakeven.data.table import Table
from breakeven.runtime.settings import settings

_INPUTS = "X", "X_val"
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
    return hasattr(type(candidate), "__dask_graph__") and hasattr(candidate, "ndim")


def client_for(X: Any) -> Any:
    """The client of the cluster that should fit this settled input, or None for this process."""
    return X.client if isinstance(X, HeldTable) else settings().client


@contextmanager
def settled(arguments: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The same arguments, with none that is lazy. Without a client, all are computed here.

    Workers hold them until the block ends, even if a traceback keeps them longer.
    """
    lazy = {name: own for name, own in arguments.items() if is_collection(own)}
    if not lazy or (client := _current_client()) is None:
        yield dict(zip(arguments, computed(*arguments.values()), strict=True))
        return
    import dask
    from distributed import futures_of

    def until_the_end(futures: list[Any]) -> list[Any]:
        for future in futures:
            stack.callback(future.release)
        return futures

    with ExitStack() as stack:
        whole = [in_whole_rows(own) if name in _INPUTS else own for name, own in lazy.items()]
        held = dict(
            zip(lazy, _jointly(partial(dask.persist, scheduler=client), whole), strict=True)
        )
        # A collection that was persisted already may share its futures with the user's.
        users = {id(future) for future in futures_of(list(lazy.values()))}
        until_the_end([own for own in futures_of(list(held.values())) if id(own) not in users])
        targets = [name for name in held if name not in _INPUTS]
        pending = until_the_end([client.compute(held[name]) for name in targets])
        tables = {}
        for name in held.keys() & _INPUTS:
            futures = sorted(futures_of(held[name]), key=lambda future: future.key[1:])
            outlines = until_the_end(client.map(Outline.of, futures, pure=False))
            tables[name] = _table(client, futures, _results(client, outlines), held[name]._meta)
        yield {**arguments, **tables, **dict(zip(targets, _results(client, pending), strict=True))}


def computed(*values: Any) -> list[Any]:
    if not (lazy := list(filter(is_collection, values))):
        return list(values)
    import dask

    results = iter(_jointly(partial(dask.compute, scheduler=settings().client), lazy))
    return [next(results) if is_collection(own) else own for own in values]


def in_whole_rows(collection: Any) -> Any:
    is_cut_in_columns = max(getattr(collection, "numblocks", ())[1:], default=1) > 1
    return collection.rechunk({1: -1}) if is_cut_in_columns else collection


def check_not_lost(futures: list[Any]) -> None:
    """Raises what their computation raised, too."""
    for future in futures:
        if future.status == "cancelled":
            raise ConnectionError(_LOST)
        if future.status == "error":
            future.result()


def _jointly(evaluate: Callable[..., Sequence[Any]], collections: list[Any]) -> list[Any]:
    """In one graph, so that what they share runs once. Dask keeps arrays and frames apart."""
    results: dict[int, Any] = {}
    for are_arrays in (False, True):
        places = [i for i, own in enumerate(collections) if hasattr(own, "numblocks") == are_arrays]
        results.update(zip(places, evaluate(*(collections[i] for i in places)), strict=True))
    return [results[place] for place in range(len(collections))]


def _results(client: Any, futures: list[Any]) -> list[Any]:
    wait_for(client, futures)
    check_not_lost(futures)
    return client.gather(futures)


def _current_client() -> Any:
    if settings().client or "distributed" not in sys.modules:
        return settings().client
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


def _table(client: Any, futures: list[Any], outlines: list[Outline], meta: Any) -> HeldTable:
    partitions = [
        Partition(number, outline, future.key, future)
        for number, (outline, future) in enumerate(zip(outlines, futures, strict=True))
    ]
    with_rows = [partition for partition in partitions if partition.outline.shape[0]]
    return HeldTable(client, with_rows or partitions[:1], meta)

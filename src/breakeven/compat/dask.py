"""What breakeven needs of Dask's private interfaces. Look here first if a new Dask fails."""

from collections.abc import Iterable
from operator import getitem
from typing import Any, TypeAlias

Graph: TypeAlias = dict[Any, Any]

_DISK_SHUFFLE_WRITE = "shuffle-partition-"


def meta_of(collection: Any) -> Any:
    """An empty array or frame of the same type as the collection's partitions."""
    return collection._meta


def example_row(frame: Any) -> Any:
    """A made-up row with a Dask frame's columns and types."""
    return frame._meta_nonempty[:1]


def order_disk_shuffles(graph: Graph) -> Graph:
    """Make each write of a shuffle on disk wait for the one before, so that rows keep one order."""
    for key in graph:
        is_write = isinstance(key, tuple) and str(key[0]).startswith(_DISK_SHUFFLE_WRITE)
        if is_write and (previous := (key[0], key[1] - 1)) in graph:
            # This task returns the write's result, but also depends on the previous write.
            graph[key] = getitem, [graph[key], previous], 0
    return graph


async def call_actor(
    caller: Any, worker: str, actor: str, method: str, arguments: Iterable[Any]
) -> dict[str, Any]:
    """Send the request that Dask's `Actor` handle would send, from a client or a worker.

    The handle itself binds to the default client, whichever that is, and hangs after some
    failures. Some clients reach workers only through the scheduler.
    """
    message = {"actor": actor, "function": method, "args": list(arguments)}
    if getattr(caller, "direct_to_workers", True):
        return await caller.rpc(worker).actor_execute(**message)
    return await caller.scheduler.proxy(worker=worker, msg=message | {"op": "actor_execute"})

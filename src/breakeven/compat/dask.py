"""What breakeven needs of Dask's private interfaces. Look here first if a new Dask fails."""

from collections.abc import Iterable
from operator import getitem
from typing import Any, TypeAlias

Graph: TypeAlias = dict[Any, Any]

_DISK_SHUFFLE_WRITE, _P2P_BARRIER = "shuffle-partition-", "shuffle-barrier-"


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


def rename_tasks(graph: Graph, suffix: str) -> tuple[Graph, dict[Any, Any]]:
    """Add a suffix to the tasks' names, and return the graph and the new key of each old one.

    Persisted results keep their keys. So does a peer-to-peer shuffle and all before it, since the
    scheduler finds its parts by name.
    """
    from dask._task_spec import convert_legacy_graph

    tasks = convert_legacy_graph(graph)
    barriers = {key for key in tasks if str(key).startswith(_P2P_BARRIER)}
    kept = {key for key, task in tasks.items() if task.dependencies & barriers}
    pending = list(kept)
    while pending:
        pending += (found := (tasks[pending.pop()].dependencies - kept) & tasks.keys())
        kept |= found
    keys = {
        key: (f"{key[0]}-{suffix}", *key[1:]) if isinstance(key, tuple) else f"{key}-{suffix}"
        for key in tasks.keys() - kept
    }
    renamed = {}
    for old, new in keys.items():
        # Dask 2025.4 goes through all the substitutions that it is given, for each task.
        substitutions = {key: keys[key] for key in (old, *tasks[old].dependencies) if key in keys}
        renamed[new] = tasks[old].substitute(substitutions, new)
    return {key: task for key, task in graph.items() if key not in keys} | renamed, keys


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

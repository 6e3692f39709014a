"""One task graph for several Dask collections, in which their rows stay matched.

`dask.compute` fuses each frame's tasks apart from the others', so a step that X and y share runs
twice, and a random step gives them different rows. Dask's shuffle on disk also returns rows in
the order in which its tasks happened to run.
"""

import uuid
from collections.abc import Iterable
from typing import Any

from breakeven.compat.dask import Graph, order_disk_shuffles, rename_tasks


def _with_whole_rows(collection: Any) -> Any:
    is_cut_in_columns = max(getattr(collection, "numblocks", ())[1:], default=1) > 1
    return collection.rechunk({1: -1}) if is_cut_in_columns else collection


def joint_graph(collections: Iterable[Any]) -> tuple[Graph, list[list[Any]]]:
    """Build the graph, and list each collection's partition keys in the order of their rows."""
    from dask.core import flatten

    graph: Graph = {}
    keys = []
    for collection in map(_with_whole_rows, collections):
        unfused = collection.optimize(fuse=False) if hasattr(collection, "expr") else collection
        graph |= unfused.__dask_graph__()
        keys.append(list(flatten(unfused.__dask_keys__())))
    return order_disk_shuffles(graph), keys


def private_graph(collections: Iterable[Any]) -> tuple[Graph, list[list[Any]]]:
    """Build a `joint_graph` whose results no other call shares.

    Equal collections have equal keys. If another call held X, it would come from that call's
    evaluation of a random step, and y from a new one.
    """
    graph, keys = joint_graph(collections)
    graph, renamed = rename_tasks(graph, uuid.uuid4().hex)
    return graph, [[renamed.get(key, key) for key in parts] for parts in keys]


def identity(value: Any, *unused: Any) -> Any:
    """As a task, this gives a value a key of its own."""
    return value

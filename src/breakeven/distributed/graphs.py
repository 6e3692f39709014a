"""Several Dask collections as one task graph, in which their rows stay matched.

`dask.compute` fuses each frame's tasks apart from the others', so a step that X and y share runs
twice, and a random one gives each other rows. Dask's shuffle on disk also returns rows in the order
in which its tasks happened to run.
"""

from collections.abc import Iterable
from operator import getitem
from typing import Any, TypeAlias

Graph: TypeAlias = dict[Any, Any]

_DISK_SHUFFLE_WRITE = "shuffle-partition-"


def in_whole_rows(collection: Any) -> Any:
    is_cut_in_columns = max(getattr(collection, "numblocks", ())[1:], default=1) > 1
    return collection.rechunk({1: -1}) if is_cut_in_columns else collection


def joint_graph(collections: Iterable[Any]) -> tuple[Graph, list[list[Any]]]:
    """The graph, and the keys of each collection's partitions in the order of their rows."""
    from dask.core import flatten

    graph: Graph = {}
    keys = []
    for collection in map(in_whole_rows, collections):
        unfused = collection.optimize(fuse=False) if hasattr(collection, "expr") else collection
        graph |= unfused.__dask_graph__()
        keys.append(list(flatten(unfused.__dask_keys__())))
    return _with_ordered_shuffles(graph), keys


def _with_ordered_shuffles(graph: Graph) -> Graph:
    """Each write of a shuffle on disk waits for the one before. Other shuffles keep order."""
    for key in graph:
        is_write = isinstance(key, tuple) and str(key[0]).startswith(_DISK_SHUFFLE_WRITE)
        if is_write and (previous := (key[0], key[1] - 1)) in graph:
            graph[key] = getitem, [graph[key], previous], 0
    return graph

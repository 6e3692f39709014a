"""Computing a call's Dask arguments: X stays on the workers, and targets come to the client."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

from breakeven.compat.dask import meta_of
from breakeven.data.source import Source
from breakeven.data.table import Table
from breakeven.distributed.graphs import private_graph
from breakeven.distributed.partitions import Partition, as_one_source, concatenate_partitions
from breakeven.distributed.schema import PartitionSchema, unify_schemas
from breakeven.distributed.workers import wait_for
from breakeven.utils.config import settings

_INPUTS = "X", "X_val"  # A name may also end in a colon and a number.
_LOST = (
    "Part of the input is lost, and Dask will not compute it again: it was scattered to a worker "
    "that has gone, or it was cancelled, or the cluster restarted. Load it again."
)


class DistributedTable(Table):
    """A Dask collection that has been computed, and whose partitions the workers hold."""

    def __init__(self, client: Any, partitions: list[Partition], meta: Any) -> None:
        self.client, self.partitions, self.meta = client, partitions, meta

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), *self.partitions[0].schema.shape[1:]  # type: ignore[return-value]

    def __len__(self) -> int:
        return sum(partition.schema.shape[0] for partition in self.partitions)

    def __repr__(self) -> str:
        return f"<{len(self.partitions)} partitions on Dask's workers>"

    @cached_property
    def unified(self) -> list[Partition]:
        """The partitions, with one type for each column."""
        schemas = unify_schemas({part.number: part.schema for part in self.partitions})
        pairs = zip(self.partitions, schemas, strict=True)
        return [replace(partition, schema=schema) for partition, schema in pairs]

    @cached_property
    def _source(self) -> Source:  # type: ignore[override]
        return as_one_source(self.unified)

    @property
    def _columns(self) -> Sequence[str]:  # type: ignore[override]
        return Table(self._source).columns

    @property
    def _full_source(self) -> Source:  # type: ignore[override]
        return self._source

    _names = _columns


def is_collection(candidate: Any) -> bool:
    """Whether this is a lazy Dask array, frame or series."""
    return hasattr(type(candidate), "__dask_graph__") and hasattr(candidate, "ndim")


def client_for(X: Any) -> Any:
    """The client whose cluster should fit this materialized input, or None for this process."""
    return X.client if isinstance(X, DistributedTable) else settings().client


@contextmanager
def materialized(arguments: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the arguments with every Dask collection computed, all in one evaluation.

    With a client, X and X_val become `DistributedTable`s. The workers drop them when the block
    ends, even if a traceback still refers to them.
    """
    lazy = {name: value for name, value in arguments.items() if is_collection(value)}
    if not lazy or (client := _current_client()) is None:
        yield dict(zip(arguments, compute_together(*arguments.values()), strict=True))
        return
    from distributed import futures_of

    with ExitStack() as stack:
        parts = client.get(*private_graph(lazy.values()), sync=False)
        schemas = {
            name: client.map(PartitionSchema.of, futures, pure=False)
            for name, futures in zip(lazy, parts, strict=True)
            if name.partition(":")[0] in _INPUTS
        }
        # Futures that the user has persisted must not be released.
        persisted = set(map(id, futures_of(list(lazy.values()))))
        for future in chain(*parts, *schemas.values()):
            if id(future) not in persisted:
                stack.callback(future.release)
        found = dict(arguments)
        for (name, value), futures in zip(lazy.items(), parts, strict=True):
            if name in schemas:
                found[name] = _table(
                    client, futures, _results(client, schemas[name]), meta_of(value)
                )
            else:
                found[name] = concatenate_partitions(_results(client, futures))
        yield found


def compute_together(*values: Any) -> list[Any]:
    """The values, with the collections among them computed in one evaluation."""
    if not (lazy := list(filter(is_collection, values))):
        return list(values)
    from dask.base import get_scheduler

    run = get_scheduler(scheduler=settings().client, collections=lazy[:1])
    results = map(concatenate_partitions, map(list, run(*private_graph(lazy))))
    return [next(results) if is_collection(value) else value for value in values]


def check_not_lost(futures: list[Any]) -> None:
    """Raise if any future was cancelled, or if its computation failed."""
    for future in futures:
        if future.status == "cancelled":
            raise ConnectionError(_LOST)
        if future.status == "error":
            future.result()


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


def _table(
    client: Any, futures: list[Any], schemas: list[PartitionSchema], meta: Any
) -> DistributedTable:
    partitions = [
        Partition(number, schema, future.key, future)
        for number, (schema, future) in enumerate(zip(schemas, futures, strict=True))
    ]
    with_rows = [partition for partition in partitions if partition.schema.shape[0]]
    return DistributedTable(client, with_rows or partitions[:1], meta)

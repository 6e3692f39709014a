"""Computing a call's Dask arguments: X stays on the workers, and so may long targets."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

from breakeven.compat.dask import meta_of
from breakeven.data.arrow import ArrowSource
from breakeven.data.source import Source
from breakeven.data.table import Table
from breakeven.distributed import targets
from breakeven.distributed.files import can_read_on_workers, submit_reads
from breakeven.distributed.graphs import private_graph
from breakeven.distributed.partitions import Partition, as_one_source, concatenate_partitions
from breakeven.distributed.schema import PartitionSchema, unify_schemas
from breakeven.distributed.workers import results_of
from breakeven.utils.config import settings
from breakeven.utils.warnings import warn

_VALIDATION_SUFFIX = re.compile(r"_val(:\d+)?$")
_TARGETS = "y", "sample_weight", "offset", "groups"

# This is `DaskTasks.keep_columns` or `DaskTasks.keep_joined`.
Keeper: TypeAlias = Callable[[targets.DaskTasks, list[Any]], Any]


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


class DistributedFiles(DistributedTable):
    """A table's files, which the workers have read as partitions."""

    @cached_property
    def unified(self) -> list[Partition]:
        """Files agree on types by their own rules, which are stricter than those of frames."""
        source = as_one_source(self.partitions)
        types = source.types if isinstance(source, ArrowSource) else None
        return [replace(p, schema=p.schema._replace(types=types)) for p in self.partitions]


def is_collection(candidate: Any) -> bool:
    """Whether this is a lazy Dask array, frame or series."""
    return hasattr(type(candidate), "__dask_graph__") and hasattr(candidate, "ndim")


def client_for(X: Any) -> Any:
    """The client whose cluster should fit this materialized input, or None for this process."""
    return X.client if isinstance(X, DistributedTable) else settings().client


@contextmanager
def materialized(
    arguments: Mapping[str, Any],
    keep: Keeper | None = targets.DaskTasks.keep_columns,
    inputs: Sequence[str] = ("X", "X_val"),
) -> Iterator[dict[str, Any]]:
    """Yield the arguments with every Dask collection computed, all in one evaluation.

    With a client, the `inputs` become `DistributedTable`s, as does an X of files that the workers
    can read. Their names may end in a colon and a number. The targets of a long X stay on the
    workers too, in the form that `keep` gives them. The workers drop them all when the block ends,
    even if a traceback still refers to them.
    """
    with _computed(arguments, keep, inputs) as values, _read_on_workers(values["X"]) as X:
        yield values | {"X": X}


@contextmanager
def _read_on_workers(X: Any) -> Iterator[Any]:
    """Yield a table's files as partitions, or X itself if the client has to read it.

    It also reads files that are bad or that disagree, and so describes them as it usually does.
    """
    if (client := settings().client) is None or not can_read_on_workers(client, X):
        yield X
        return
    parts, warnings = submit_reads(client, X._files, X.columns)
    schemas = client.map(PartitionSchema.of, parts, pure=False)
    with ExitStack() as stack:
        for future in (*parts, *warnings, *schemas):
            stack.callback(future.release)
        with suppress(ValueError):
            labels = {"names": X._source.names, "origin": X._source.origin}
            named = [schema._replace(**labels) for schema in results_of(client, schemas)]
            table = DistributedFiles(client, _partitions(parts, named), meta=None)
            _ = table.unified
            for warning in chain(*results_of(client, warnings)):
                warn(warning)
            X = table
        yield X


@contextmanager
def _computed(
    arguments: Mapping[str, Any], keep: Keeper | None, inputs: Sequence[str]
) -> Iterator[dict[str, Any]]:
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
            if name.partition(":")[0] in inputs
        }
        # Futures that the user has persisted must not be released.
        persisted = set(map(id, futures_of(list(lazy.values()))))
        for future in chain(*parts, *schemas.values()):
            if id(future) not in persisted:
                stack.callback(future.release)
        by_name, found = dict(zip(lazy, parts, strict=True)), dict[str, Any]()
        for name, futures in schemas.items():
            partitions = _partitions(by_name[name], results_of(client, futures))
            found[name] = DistributedTable(client, partitions, meta_of(lazy[name]))
        if keep and (names := _long_targets(arguments, found)):
            stack.callback((tasks := targets.DaskTasks(client)).release)
            # If they are not plain columns, the usual checks on the client say what is wrong.
            with suppress(TypeError, ValueError):
                found |= {name: keep(tasks, by_name[name]) for name in names}
        for name in lazy.keys() - found.keys():
            found[name] = concatenate_partitions(results_of(client, by_name[name]))
        yield {**arguments, **found}


def _long_targets(arguments: Mapping[str, Any], inputs: dict[str, Any]) -> list[str]:
    """Name the lazy arguments of each set of rows that is long, and has no target on the client.

    If the training set is not such a set, there are none.
    """
    by_set = defaultdict[str, list[str]](list)
    for name, value in arguments.items():
        base = _VALIDATION_SUFFIX.sub("", name)
        is_target = base in _TARGETS and value is not None
        if name not in inputs and (is_target or is_collection(value)):
            by_set["X" + name.removeprefix(base)].append(name)
    long = {
        x_name: names
        for x_name, names in by_set.items()
        if x_name in inputs
        and len(inputs[x_name]) >= targets.MIN_ROWS
        and all(is_collection(arguments[name]) for name in names)
    }
    return list(chain(*long.values())) if "X" in long else []


def compute_together(*values: Any) -> list[Any]:
    """The values, with the collections among them computed in one evaluation."""
    if not (lazy := list(filter(is_collection, values))):
        return list(values)
    from dask.base import get_scheduler

    run = get_scheduler(scheduler=settings().client, collections=lazy[:1])
    results = map(concatenate_partitions, map(list, run(*private_graph(lazy))))
    return [next(results) if is_collection(value) else value for value in values]


def _current_client() -> Any:
    if settings().client or "distributed" not in sys.modules:
        return settings().client
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


def _partitions(futures: list[Any], schemas: list[PartitionSchema]) -> list[Partition]:
    """Leave out the empty ones, unless all are."""
    partitions = [
        Partition(number, schema, future.key, future)
        for number, (schema, future) in enumerate(zip(schemas, futures, strict=True))
    ]
    return [partition for partition in partitions if partition.schema.shape[0]] or partitions[:1]

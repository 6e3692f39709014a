"""Steps that need all rows of some targets at once, such as a quantile or a stratified split.

If the targets are on a cluster, one worker joins them and takes the step. Otherwise it is a plain
call, so one piece of code serves both cases.
"""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np

from breakeven.data.distributed_array import DistributedArray, RowValues, Tasks, copy_range
from breakeven.utils.arrays import HostArray


class RemoteValue:
    """Any value that a worker holds whole. An item of it stays there too."""

    def __init__(self, tasks: Tasks, future: Any) -> None:
        self.tasks, self.future = tasks, future

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, key: Any) -> Any:
        return keep_whole(getitem, self, key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.asarray(fetch(self), dtype)

    @cached_property
    def _length(self) -> int:
        return apply_whole(len, self)


def is_remote(value: Any) -> bool:
    return isinstance(value, DistributedArray | RemoteValue)


def apply_whole(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """Call a function on whole values, and return its result, which should be small."""
    return fetch(_submit(function, arguments, named))


def keep_whole(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """Do what `apply_whole` does, but leave the result on the worker, as a `RemoteValue`."""
    result = _submit(function, arguments, named)
    if isinstance(result, RemoteValue):
        apply_whole(id, result)  # This raises the function's error, if it had one.
    return result


def fetch(value: Any) -> Any:
    """Bring a remote value to this process. Any other value is here already."""
    if isinstance(value, DistributedArray):
        return np.asarray(value)
    return value.tasks.results([value.future])[0] if isinstance(value, RemoteValue) else value


def cut_like(values: Any, like: RowValues) -> RowValues:
    """Cut a result of `keep_whole` that has a value for each row, as `like` is cut."""
    if not isinstance(like, DistributedArray):
        return values
    tasks, whole = like.tasks, as_future(values)
    parts = [tasks.submit(copy_range, *rows, whole) for rows in pairwise(like.bounds)]
    return DistributedArray(tasks, parts)


def as_future(value: Any) -> Any:
    """Return the future of a remote value as a whole, or any other value itself."""
    if isinstance(value, DistributedArray):
        return value.join()
    return value.future if isinstance(value, RemoteValue) else value


def _submit(function: Callable[..., Any], arguments: Any, named: dict[str, Any]) -> Any:
    if (first := next(filter(is_remote, (*arguments, *named.values())), None)) is None:
        return function(*arguments, **named)
    call = partial(_call, function, list(named))
    futures = map(as_future, (*named.values(), *arguments))
    return RemoteValue(first.tasks, first.tasks.submit(call, *futures))


def _call(function: Callable[..., Any], names: list[str], *values: Any) -> Any:
    return function(*values[len(names) :], **dict(zip(names, values, strict=False)))

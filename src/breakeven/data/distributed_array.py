"""`DistributedArray`: a value for each row, such as a target, in parts on a cluster's workers.

The functions here take it or a NumPy array, so one piece of code serves both. Their results do not
depend on where the parts are cut.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from breakeven.utils.arrays import HostArray

RowValues: TypeAlias = Any  # a NumPy array or a `DistributedArray`


class Tasks(Protocol):
    """Calls functions where their arguments are. A result is a future, or else the value itself."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any: ...

    def results(self, futures: list[Any]) -> list[Any]: ...


class DistributedArray(NDArrayOperatorsMixin):
    """An array that is cut by rows, with NumPy's operators and the methods that a fit's checks use.

    Arrays that are combined must be cut at the same rows. Any other NumPy function fetches it all.
    """

    def __init__(self, tasks: Tasks, parts: list[Any]) -> None:
        self.tasks, self.parts = tasks, parts
        shapes, dtypes = zip(*self.collect(attrgetter("shape", "dtype")), strict=True)
        self.bounds = np.cumsum([0, *(shape[0] for shape in shapes)]).tolist()
        self.shape, self.ndim = (self.bounds[-1], *shapes[0][1:]), len(shapes[0])
        self.dtype = np.result_type(*dtypes)

    def __len__(self) -> int:
        return self.bounds[-1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.concatenate(self.tasks.results(self.parts), dtype=dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        return map_rows(ufunc, *inputs)

    def __getitem__(self, key: Any) -> Any:
        """Select `[mask]`, `[:, column]` or `[field]` in place.

        A row, a slice of the rows, or ascending rows come to this process.
        """
        if isinstance(key, tuple | str):
            return map_rows(itemgetter(key), self)
        if getattr(key, "dtype", None) == np.dtype(bool):
            return map_rows(partial(np.compress, axis=0), key, self)
        rows = np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.atleast_1d(key)
        groups = np.split(rows, rows.searchsorted(self.bounds[1:-1]))
        taken = [
            self.tasks.submit(partial(np.take, indices=group - start, axis=0), part)
            for part, group, start in zip(self.parts, groups, self.bounds, strict=False)
        ]
        values = np.concatenate(self.tasks.results(taken))
        return values[0] if np.isscalar(key) else values

    def join(self) -> Any:
        """Return the future of all the rows, on one worker."""
        return self.tasks.submit(partial(_join, self.dtype), *self.parts)

    def collect(self, function: Callable[[HostArray], Any]) -> list[Any]:
        """Return a function's result for each part."""
        return self.tasks.results([self.tasks.submit(function, part) for part in self.parts])

    def pieces(self, start: int, stop: int) -> list[Any]:
        """Cut a range of the rows out of the parts that hold it."""
        return [
            self.tasks.submit(copy_range, max(start - first, 0), stop - first, part)
            for part, (first, end) in zip(self.parts, pairwise(self.bounds), strict=True)
            if max(first, start) < min(end, stop)
        ]

    def recut(self, n_parts: int) -> Self:
        """Make so many equal parts, of one type. Every later step is a task for each of them."""
        join = partial(_join, self.dtype)
        bounds = sorted({len(self) * i // n_parts for i in range(n_parts + 1)})
        parts = [self.tasks.submit(join, *self.pieces(*rows)) for rows in pairwise(bounds)]
        return type(self)(self.tasks, parts)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self if self.dtype == dtype else map_rows(partial(np.asarray, dtype=dtype), self)

    def min(self) -> Any:
        return self._reduce(np.min)

    def max(self) -> Any:
        return self._reduce(np.max)

    def any(self) -> Any:
        return self._reduce(np.any)

    def all(self) -> Any:
        return self._reduce(np.all)

    def argmin(self) -> int:
        return int(flatnonzero(self == self.min())[0])

    def argmax(self) -> int:
        return int(flatnonzero(self == self.max())[0])

    def _reduce(self, function: Callable[[Any], Any]) -> Any:
        by_part = self.collect(lambda part: [function(part)] if len(part) else [])
        return function([value for values in by_part for value in values])


class DistributedColumns:
    """Targets with two axes, on a cluster. As in a frame, each column has its own type."""

    ndim = 2

    def __init__(self, columns: list[DistributedArray]) -> None:
        self.columns, self.shape = columns, (len(columns[0]), len(columns))

    def __len__(self) -> int:
        return self.shape[0]


def map_rows(function: Callable[..., HostArray], *arguments: Any) -> RowValues:
    """Apply a function that treats each row by itself. Arguments are scalars or row values."""
    if not (like := _distributed_among(arguments)):
        return function(*arguments)
    by_part = _by_part(like[0], arguments)
    return DistributedArray(like[0].tasks, [like[0].tasks.submit(function, *a) for a in by_part])


def collect(function: Callable[[HostArray], Any], values: RowValues) -> list[Any]:
    """Return a function's result for each part. A NumPy array is a single part."""
    return values.collect(function) if isinstance(values, DistributedArray) else [function(values)]


def fold_rows(function: Callable[..., Any], state: Any, *arrays: RowValues) -> Any:
    """Pass through the rows in order, with `state = function(state, *parts)`."""
    if not (like := _distributed_among(arrays)):
        return function(state, *arrays)
    for parts in _by_part(like[0], arrays):
        state = like[0].tasks.submit(function, state, *parts)
    return like[0].tasks.results([state])[0]


def scan_rows(function: Callable[..., tuple[Any, HostArray]], state: Any, values: RowValues) -> Any:
    """Map the rows in order, with `state, output = function(state, part)`."""
    if not isinstance(values, DistributedArray):
        return function(state, values)[1]
    tasks, outputs = values.tasks, []
    for part in values.parts:
        both = tasks.submit(function, state, part)
        state = tasks.submit(itemgetter(0), both)
        outputs.append(tasks.submit(itemgetter(1), both))
    return DistributedArray(tasks, outputs)


def like_rows(make: Callable[..., HostArray], values: RowValues, dtype: Any) -> RowValues:
    """Call `np.zeros` or `np.ones` for a value beside each row."""
    return map_rows(lambda part: make(len(part), dtype), values)


def flatnonzero(mask: RowValues) -> RowValues:
    if not isinstance(mask, DistributedArray):
        return np.flatnonzero(mask)
    return scan_rows(lambda first, part: (first + len(part), first + np.flatnonzero(part)), 0, mask)


def count_nonzero(mask: RowValues) -> int:
    return int(sum(collect(np.count_nonzero, mask)))


def concatenate(arrays: list[RowValues]) -> RowValues:
    if not (like := _distributed_among(arrays)):
        return np.concatenate(arrays)
    parts = [part for array in arrays for part in getattr(array, "parts", [array])]
    return DistributedArray(like[0].tasks, parts)


def stack_columns(columns: list[RowValues]) -> RowValues:
    """Return [row, column], in which each column is contiguous."""
    return map_rows(lambda *parts: np.stack(parts).T, *columns)


def copy_range(start: int, stop: int, part: HostArray) -> HostArray:
    """A view would keep the whole part alive."""
    return part[start:stop].copy()


def _distributed_among(arguments: Any) -> list[DistributedArray]:
    return [argument for argument in arguments if isinstance(argument, DistributedArray)]


def _by_part(like: DistributedArray, arguments: Any) -> list[tuple[Any, ...]]:
    def split(argument: Any) -> list[Any]:
        if isinstance(argument, DistributedArray):
            assert argument.bounds == like.bounds
            return argument.parts
        if np.ndim(argument):
            return np.split(argument, like.bounds[1:-1])
        return [argument] * len(like.parts)

    return list(zip(*map(split, arguments), strict=True))


def _join(dtype: Any, *pieces: HostArray) -> HostArray:
    return np.concatenate(pieces, dtype=dtype)

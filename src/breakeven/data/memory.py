"""Where a call keeps its arrays. Code above this line reads the same for the host and a GPU."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import psutil
import scipy.sparse

from breakeven.cuda.gpu import Gpu
from breakeven.cuda.staged_copy import Segments
from breakeven.cuda.structs import matrix_argument
from breakeven.cuda.transfers import Transfers
from breakeven.data.columns import RUN, Columns, kernel_dtype
from breakeven.data.source import BLOCK_BYTES
from breakeven.utils.arrays import Array, DType, GpuArray, HostArray, address_of, ceil_div
from breakeven.utils.config import settings
from breakeven.utils.limits import available_memory

_LEAST_WORKING_BYTES = 64 << 20
_UNPACK_THREADS = 256
_UNPACK_ROWS_A_BLOCK = 16 * _UNPACK_THREADS


class Csr(NamedTuple):
    """Compressed sparse rows, in host or GPU arrays."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]


class Memory(ABC):
    xp: Any  # NumPy or CuPy
    gpu_index: int | None = None

    @property
    @abstractmethod
    def capacity(self) -> int:
        """The bytes that the call may use, as they stood when it first asked."""

    @abstractmethod
    def send(self, array: HostArray) -> Array: ...

    @abstractmethod
    def fetch(self, array: Array) -> HostArray: ...

    @abstractmethod
    def place(self, values: Any, out: Array) -> None:
        """Write a block's values into `out`, which is in this memory."""

    @abstractmethod
    def writing(self, out: Array) -> AbstractContextManager[Array]:
        """An array here whose contents end up in `out`, which may be on the host."""

    @abstractmethod
    def _dense(self, values: Array, transient: bool) -> Array: ...

    @abstractmethod
    def _sparse(self, values: Any) -> Csr: ...

    @property
    def block_bytes(self) -> int:
        return min(BLOCK_BYTES, self.capacity // 16)

    def bring(self, values: Any, dtype: DType, transient: bool = False) -> Array | Csr:
        """A block's values here, in a type that kernels read; uncopied, if they already are."""
        if isinstance(values, Columns):
            out = self.xp.empty(values.shape, values.widen(kernel_dtype(dtype)), order="F")
            self.place(values, out)
            return out
        if scipy.sparse.issparse(values):
            return self._sparse(values)
        return _readable(self._dense(values, transient))


def _readable(array: Array) -> Array:
    dtype = kernel_dtype(array.dtype)
    return array.view(dtype) if array.dtype == bool else array.astype(dtype, copy=False)


def _densified(values: Any) -> Any:
    return values.toarray() if scipy.sparse.issparse(values) else values


@lru_cache(1)
def _available_host_bytes(tenth_of_a_second: int) -> int:
    """Asking the system takes a good part of a small fit's time, so the answer is briefly kept."""
    return max(available_memory(), _LEAST_WORKING_BYTES)


class HostMemory(Memory):
    xp = np

    @cached_property
    def capacity(self) -> int:
        available = _available_host_bytes(tenth_of_a_second=int(10 * time.monotonic()))
        if (limit := settings().max_process_bytes) == math.inf:
            return available
        left = int(limit) - psutil.Process().memory_info().rss
        return min(available, max(left, _LEAST_WORKING_BYTES))

    def send(self, array: HostArray) -> HostArray:
        return array

    def fetch(self, array: HostArray) -> HostArray:
        return array

    def place(self, values: Any, out: HostArray) -> None:
        if isinstance(values, Columns):
            values.unpack(out)
        else:
            out[...] = _densified(values)

    def writing(self, out: HostArray) -> AbstractContextManager[HostArray]:
        return nullcontext(out)

    def _dense(self, values: HostArray, transient: bool) -> HostArray:
        return values if values.flags.aligned else values.copy()

    def _sparse(self, values: Any) -> Csr:
        return Csr(_readable(values.data), values.indices, values.indptr, values.shape)


class GpuMemory(Memory):
    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.transfers = gpu, Transfers(gpu)
        self.xp, self.gpu_index = gpu.cuda.xp, gpu.cuda.index

    @cached_property
    def capacity(self) -> int:
        free = self.gpu.cuda.free_bytes()
        return min(free, settings().gpu_memory_limit or free)

    def send(self, array: HostArray) -> GpuArray:
        return self.transfers.upload(array)

    def fetch(self, array: GpuArray) -> HostArray:
        return self.transfers.download(array)

    def place(self, values: Any, out: GpuArray) -> None:
        if isinstance(values, Columns):
            for dtype, runs in values.runs.items():
                self._unpack(dtype, runs, out)
        else:
            out[...] = self._dense(_densified(values), transient=True)

    @contextmanager
    def writing(self, out: Array) -> Iterator[GpuArray]:
        if isinstance(out, np.ndarray):
            draft = self.xp.empty(out.shape, out.dtype)
            yield draft
            self.transfers.download(draft, out)
        else:
            yield out

    def _dense(self, values: Array, transient: bool) -> GpuArray:
        if not isinstance(values, np.ndarray):
            return values
        if not values.dtype.isnative or values.itemsize > 8:
            values = _readable(values)
        return self.transfers.upload(values, transient)

    def _sparse(self, values: Any) -> Csr:
        indices = values.indices.astype(np.int32, copy=False)
        indptr = values.indptr.astype(np.int64, copy=False)
        data = _readable(values.data)
        return Csr(self.send(data), self.send(indices), self.send(indptr), values.shape)

    def _unpack(self, dtype: DType, runs: HostArray, out: GpuArray) -> None:
        """Values cross in their own type, with their bitmaps and the runs that describe them."""
        nullable = runs["validity"] != 0
        bitmap_bytes = (runs["first_bit"] + runs["length"] + 7) // 8
        moved = runs.copy()
        segments = Segments.packed(
            np.concatenate([[address_of(moved)], runs["values"], runs["validity"][nullable]]),
            np.concatenate(
                [[moved.nbytes], runs["length"] * dtype.itemsize, bitmap_bytes[nullable]]
            ),
            alignment=RUN["values"].itemsize,
        )
        moved["values"], moved["validity"][nullable] = np.split(segments.offsets[1:], [len(runs)])
        packet = self.transfers.receive(segments, transient=True)
        grid = len(runs), min(ceil_div(int(runs["length"].max()), _UNPACK_ROWS_A_BLOCK), 4096)
        missing = out.dtype.type(np.nan if out.dtype.kind == "f" else 0)
        unpack = self.gpu.kernel("data/unpack", "unpack", VALUE=dtype, CELL=out.dtype)
        unpack(grid, (_UNPACK_THREADS,), (packet, matrix_argument(out), missing))

"""`Memory`: one interface to host and GPU memory, so that an algorithm is written once for both."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import scipy.sparse

from breakeven.cuda.gpu import Gpu
from breakeven.cuda.transfers import Transfers
from breakeven.data.cuda import unpack as cuda_unpack
from breakeven.data.dtypes import kernel_dtype
from breakeven.data.source import BLOCK_BYTES
from breakeven.data.unpack import ChunkedColumns, unpack_chunks
from breakeven.utils.arrays import FLOAT64, Array, DType, GpuArray, HostArray
from breakeven.utils.config import plannable_gpu_bytes, settings
from breakeven.utils.limits import available_memory, trim_heap

# A call counts on this much host memory, however little is reported to be free.
_MIN_WORKING_BYTES = 64 << 20


class Csr(NamedTuple):
    """A matrix in compressed sparse row format, held in host or GPU arrays."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]


class Memory(ABC):
    """The memory in which one call keeps its arrays: the host's or a GPU's."""

    xp: Any  # The array module: NumPy, or on a GPU an `ArrayModule`.
    gpu_index: int | None = None

    @property
    @abstractmethod
    def capacity(self) -> int:
        """The number of bytes that the call may use. It is measured once, on first access."""

    @abstractmethod
    def to_device(self, array: HostArray) -> Array:
        """Copy a NumPy array into this memory. Host memory returns the array itself."""

    @abstractmethod
    def to_host(self, array: Array) -> HostArray:
        """Copy an array in this memory to NumPy. Host memory returns the array itself."""

    @abstractmethod
    def copy_into(self, values: Any, out: Array) -> None:
        """Write a `Block`'s values into `out`, a dense array in this memory."""

    @abstractmethod
    def output_buffer(self, out: Array) -> AbstractContextManager[Array]:
        """Yield an array in this memory whose contents end up in `out`, wherever that is."""

    @abstractmethod
    def densify(self, csr: Csr, rows: slice, absent: float, dtype: DType) -> Array:
        """Return some rows as a dense matrix, with `absent` in the cells that are not stored."""

    @abstractmethod
    def _load_dense(self, values: Array, transient: bool) -> Array: ...

    @abstractmethod
    def _load_sparse(self, values: Any) -> Csr: ...

    @property
    def block_bytes(self) -> int:
        """The size of the blocks in which to stream a source through this memory."""
        return min(BLOCK_BYTES, self.capacity // 16)

    def reserving(self, n_bytes: int) -> "Memory":
        """The memory in which to stream a source, while new arrays of this size are filled."""
        return self

    def floats_to_device(self, array: HostArray) -> Array:
        """Copy to a new float64 array, since kernels are compiled for contiguous, writable ones."""
        return self.xp.full(array.shape, self.to_device(array), FLOAT64)

    def load_block(self, values: Any, dtype: DType, transient: bool = False) -> Array | Csr:
        """Return a `Block`'s values in this memory, in a type that kernels read.

        `dtype` is the source's. Values that need no move or conversion are not copied. A
        `transient` result is valid only until the next transient one is requested.
        """
        if isinstance(values, ChunkedColumns):
            dtype = values.promote_for_nulls(kernel_dtype(dtype))
            out = self.xp.empty(values.shape, dtype, order="F")
            self.copy_into(values, out)
            return out
        if scipy.sparse.issparse(values):
            return self._load_sparse(values)
        return _as_kernel_dtype(self._load_dense(values, transient))


class HostMemory(Memory):
    """The host's memory, with NumPy arrays."""

    xp = np

    def __init__(self, reserved_bytes: int = 0) -> None:
        self._reserved_bytes = reserved_bytes

    @cached_property
    def capacity(self) -> int:
        available = _available_host_bytes(tenth_of_a_second=int(10 * time.monotonic()))
        if (limit := settings().max_process_bytes) < math.inf:
            # Freed memory counts against the limit, but reusing it is faster while there is room.
            if _resident_bytes() + self._reserved_bytes > limit / 2:
                pa.default_memory_pool().release_unused()
                trim_heap()
            available = min(available, int(limit) - _resident_bytes())
        # Tiny blocks would be slow, and save little memory.
        return max(available - self._reserved_bytes, available // 4, _MIN_WORKING_BYTES)

    def reserving(self, n_bytes: int) -> "HostMemory":
        # A new array's pages count as free until they are written.
        return HostMemory(n_bytes)

    def to_device(self, array: HostArray) -> HostArray:
        return array

    def to_host(self, array: HostArray) -> HostArray:
        return array

    def copy_into(self, values: Any, out: HostArray) -> None:
        if isinstance(values, ChunkedColumns):
            for dtype, chunks in values.chunks.items():
                unpack_chunks(chunks, dtype, out)
        else:
            out[...] = _densify(values)

    def output_buffer(self, out: HostArray) -> AbstractContextManager[HostArray]:
        return nullcontext(out)

    def densify(self, csr: Csr, rows: slice, absent: float, dtype: DType) -> HostArray:
        indptr = csr.indptr[rows.start : rows.stop + 1]
        dense = np.full((len(indptr) - 1, csr.shape[1]), absent, dtype)
        entries = slice(indptr[0], indptr[-1])
        row_of_entry = np.arange(len(dense)).repeat(np.diff(indptr))
        dense[row_of_entry, csr.indices[entries]] = csr.data[entries]
        return dense

    def _load_dense(self, values: HostArray, transient: bool) -> HostArray:
        return values if values.flags.aligned else values.copy()

    def _load_sparse(self, values: Any) -> Csr:
        return Csr(_as_kernel_dtype(values.data), values.indices, values.indptr, values.shape)


class GpuMemory(Memory):
    """One GPU's memory, with CuPy arrays. `transfers` makes the copies and counts their bytes."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.transfers = gpu, Transfers(gpu)
        self.xp, self.gpu_index = gpu.xp, gpu.cuda.index

    @cached_property
    def capacity(self) -> int:
        return plannable_gpu_bytes(self.gpu.cuda.free_bytes())

    def to_device(self, array: HostArray) -> GpuArray:
        return self.transfers.upload(array)

    def to_host(self, array: GpuArray) -> HostArray:
        return self.transfers.download(array)

    def copy_into(self, values: Any, out: GpuArray) -> None:
        if isinstance(values, ChunkedColumns):
            for dtype, chunks in values.chunks.items():
                cuda_unpack.unpack_chunks(self.transfers, chunks, dtype, out)
        elif isinstance(dense := _densify(values), np.ndarray):
            self.transfers.write(_as_gpu_dtype(dense), out)
        else:
            self.xp.copyto(out, dense)

    @contextmanager
    def output_buffer(self, out: Array) -> Iterator[GpuArray]:
        if isinstance(out, np.ndarray):
            buffer = self.xp.empty(out.shape, out.dtype)
            yield buffer
            self.transfers.download(buffer, out)
        else:
            yield out

    def densify(self, csr: Csr, rows: slice, absent: float, dtype: DType) -> GpuArray:
        indptr = csr.indptr[rows.start : rows.stop + 1]
        dense = self.xp.full((len(indptr) - 1, csr.shape[1]), absent, dtype)
        self.xp.scatter_csr(csr.data, csr.indices, indptr, dense)
        return dense

    def _load_dense(self, values: Array, transient: bool) -> GpuArray:
        if not isinstance(values, np.ndarray):
            return values
        return self.transfers.upload(_as_gpu_dtype(values), transient)

    def _load_sparse(self, values: Any) -> Csr:
        data = self.to_device(_as_kernel_dtype(values.data))
        indices = self.to_device(values.indices.astype(np.int32, copy=False))
        indptr = self.to_device(values.indptr.astype(np.int64, copy=False))
        return Csr(data, indices, indptr, values.shape)


def _as_kernel_dtype(array: Array) -> Array:
    dtype = kernel_dtype(array.dtype)
    return array.view(dtype) if array.dtype == bool else array.astype(dtype, copy=False)


def _as_gpu_dtype(array: HostArray) -> HostArray:
    """Most types cross the bus unchanged, but a GPU has no big-endian or long double."""
    return array if array.dtype.isnative and array.itemsize <= 8 else _as_kernel_dtype(array)


def _densify(values: Any) -> Any:
    return values.toarray() if scipy.sparse.issparse(values) else values


def _resident_bytes() -> int:
    return psutil.Process().memory_info().rss


@lru_cache(1)
def _available_host_bytes(tenth_of_a_second: int) -> int:
    """The free host memory, cached for 0.1 s, since asking takes much of a small fit's time."""
    return available_memory()

"""The emulated counterpart of `cuda/cupy_api.py`."""

import ctypes
import math
import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np

from breakeven.cuda.gpu import start_gpu
from tests.emulator import kernels
from tests.emulator.arrays import DeviceArray, Heap, Namespace, Pool, current


class CudaDevice:
    count = 1
    name = "Emulated GPU"
    architecture = 90
    multiprocessors = 2
    total_bytes = 1 << 30
    float64_slowdown = 2
    shared_bytes = 99 << 10
    bus_id = "0000:01:00.0"

    def __init__(self, index):
        if index >= self.count:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        self.index, self.driver = index, kernels.driver()
        self.heap = Heap(self.total_bytes, index)
        self.xp = Namespace(self.heap)
        self._pinned = weakref.WeakValueDictionary()

    @contextmanager
    def activate(self):
        previous, current.index = current.index, self.index
        try:
            yield
        finally:
            current.index = previous

    def bind(self, function):
        assert self.index == current.index
        return self.activate()(function)

    def current_stream(self):
        return 0

    def synchronize(self):
        """Kernels have ended by the time their launch returns."""

    def new_stream(self):
        return SimpleNamespace(index=self.index)

    def on_stream(self, stream):
        assert stream.index == self.index == current.index
        return nullcontext()

    def free_bytes(self):
        return self.total_bytes - self.heap.used

    def release_memory(self, max_kept_bytes):
        """There is no pool."""

    def new_pool(self, max_bytes):
        return Pool(max_bytes)

    @contextmanager
    def allocating_from(self, pool):
        previous, current.pool = current.pool, pool
        try:
            yield
        finally:
            current.pool = previous

    def write(self, array, out):
        assert array.flags.c_contiguous and out.flags.c_contiguous and array.nbytes == out.nbytes
        ctypes.memmove(out.data.ptr, array.ctypes.data, array.nbytes)

    def copy_in(self, array):
        assert array.flags.c_contiguous or array.flags.f_contiguous
        return self.xp.asarray(array)

    def pinned_bytes(self, count):
        memory = np.full(count, 0xFF, np.uint8)
        self._pinned[memory.ctypes.data] = memory
        return memory

    def mapped_empty(self, shape, dtype):
        host = bytearray(b"\xff") * (math.prod(shape) * dtype.itemsize)  # The heap ignores this.
        return DeviceArray(np.frombuffer(host, dtype).reshape(shape), self.heap)

    def enable_peer_access(self, index):
        assert index < self.count

    def is_pinned(self, address):
        return any(0 <= address - start < len(memory) for start, memory in self._pinned.items())

    def multiply_halves(self, left, right, scale, out):
        assert left.dtype == right.dtype == np.float16
        assert left.flags.c_contiguous and right.flags.c_contiguous and out.flags.c_contiguous
        out[...] = left.astype(np.float32) @ right.astype(np.float32).T * np.float32(scale)

    def capture_graph(self, launch_all):
        return kernels.capture_graph(launch_all)

    def load(self, program, name):
        return kernels.load(program.source(), name, self.shared_bytes, self.heap)


def adopt(array):
    if isinstance(array, DeviceArray):
        return array
    view = SimpleNamespace(__array_interface__=array.__cuda_array_interface__, owner=array)
    return DeviceArray(np.asarray(view), start_gpu().cuda.heap)

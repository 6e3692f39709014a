"""CuPy's arrays over NumPy's, as strict as CuPy about mixing the two."""

import threading
import weakref
from types import SimpleNamespace

import numpy as np

# CuPy runs these without compiling, as we call them: on contiguous memory, and `fill` with zero.
_PRECOMPILED = {"zeros", "view", "reshape", "ravel", "diagonal", "fill", "sum", "min", "max"}
_PRECOMPILED |= {"sort", "matmul", "dot"}


class _Current(threading.local):
    index, pool = 0, None


current = _Current()  # each thread's active GPU, and its pool


class Pool:
    """Counts the bytes of live arrays, and runs out."""

    def __init__(self, capacity):
        self.capacity, self.used, self.peak = capacity, 0, 0

    def add(self, array):
        if self.used + array.nbytes > self.capacity:
            raise MemoryError(f"Out of memory allocating {array.nbytes:,} bytes")
        self.used += array.nbytes
        self.peak = max(self.peak, self.used)
        weakref.finalize(array, self._refund, array.nbytes)

    def _refund(self, n_bytes):
        self.used -= n_bytes

    def free_all_blocks(self):
        """It keeps no free memory."""


class Heap(Pool):
    """All of one GPU's arrays."""

    def __init__(self, capacity, index=0):
        super().__init__(capacity)
        self.index, self._known = index, weakref.WeakValueDictionary()
        self.compiled = set()  # the operations for which CuPy would have compiled a kernel

    def require_current(self):
        """Without peer access, a GPU can use only its own memory."""
        if current.index != self.index:
            raise RuntimeError(f"GPU {self.index} was used while GPU {current.index} was active.")

    def charge(self, array):
        while isinstance(array.base, np.ndarray):
            array = array.base
        if array.base is None and id(array) not in self._known:
            for pool in filter(None, (current.pool, self)):
                pool.add(array)
            self._known[id(array)] = array


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, cells, heap):
        heap.charge(cells)
        self._cells, self._heap = cells, heap

    @property
    def device(self):
        return SimpleNamespace(id=self._heap.index)

    @property
    def data(self):
        self._heap.require_current()
        return SimpleNamespace(ptr=self._cells.ctypes.data)

    @property
    def __cuda_array_interface__(self):
        return self._cells.__array_interface__

    def __dlpack_device__(self):
        return 2, self._heap.index

    def get(self):
        return self._cells.copy()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return _on_device(getattr(ufunc, method), self._heap)(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        return _on_device(function, self._heap)(*arguments, **options)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._cells, name)
        return _on_device(found, self._heap) if callable(found) else _wrap(found, self._heap)

    def __getitem__(self, key):
        cells = self._cells[_unwrap(key, from_host=True)]
        if cells.ndim and cells.size and not np.may_share_memory(cells, self._cells):
            self._heap.require_current()
            self._heap.compiled.add("fancy indexing")
        return _wrap(cells, self._heap)

    def __setitem__(self, key, value):
        self._heap.compiled.add("assignment")
        self._cells[_unwrap(key, from_host=True)] = _unwrap(value)

    def __len__(self):
        return len(self._cells)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __bool__(self):
        return bool(self._cells)

    def __int__(self):
        return int(self._cells)

    def __float__(self):
        return float(self._cells)


class Namespace:
    """Stands in for the `cupy` module."""

    def __init__(self, heap, module=np):
        self._heap, self._module = heap, module

    def __getattr__(self, name):
        found = getattr(self._module, name)
        return _on_device(found, self._heap) if callable(found) else Namespace(self._heap, found)

    def asarray(self, values):
        return values if isinstance(values, DeviceArray) else _wrap(np.array(values), self._heap)

    def empty(self, shape, dtype=float, order="C"):
        self._heap.require_current()
        cells = np.empty(shape, dtype, order)
        cells.reshape(-1, order="A").view(np.uint8)[:] = 0xFF  # NaN, if it is ever read unwritten.
        return _wrap(cells, self._heap)


def _on_device(function, heap):
    def call(*arguments, **options):
        heap.require_current()
        options = {name: _unwrap(value) for name, value in options.items()}
        name = (function.__self__ if function.__name__ == "__call__" else function).__name__
        with np.errstate(all="ignore"):
            result = function(*_unwrap(arguments), **options)
        if name not in _PRECOMPILED and result is not getattr(function, "__self__", False):
            heap.compiled.add(name)
        return _wrap(result, heap)

    return call


def _wrap(value, heap):
    if isinstance(value, tuple):
        return tuple(_wrap(item, heap) for item in value)
    is_array = isinstance(value, np.ndarray | np.generic)
    return DeviceArray(np.asarray(value), heap) if is_array else value


def _unwrap(value, from_host=False):
    if isinstance(value, tuple | list):
        return type(value)(_unwrap(item, from_host) for item in value)
    if isinstance(value, np.ndarray) and value.ndim and not from_host:
        raise TypeError("A host array was mixed with GPU arrays.")
    if not isinstance(value, DeviceArray):
        return value
    value._heap.require_current()
    return value._cells

"""The few functions of NCCL that sums need. CuPy's binding would hold the GIL while it waits."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np

from breakeven.cuda.errors import CudaError
from breakeven.utils.arrays import GpuArray, address_of

_SUM = 0
_TYPES = {np.dtype(name): code for name, code in {"i4": 2, "i8": 4, "f4": 7, "f8": 8}.items()}


class _UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_ubyte * 128)]


@cache
def _library() -> ctypes.CDLL:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    library = ctypes.CDLL(load_nvidia_dynamic_lib("nccl").abs_path)
    library.ncclGetErrorString.restype = ctypes.c_char_p
    return library


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise CudaError(f"{name} failed: {_library().ncclGetErrorString(status).decode()}")


def new_group_id() -> bytes:
    """Start to listen for the members of a new group. Each of them needs the result to join."""
    _call("ncclGetUniqueId", ctypes.byref(group_id := _UniqueId()))
    return bytes(group_id)


def is_installed() -> bool:
    try:
        return bool(_library())
    except (ImportError, OSError, RuntimeError):
        return False


class NcclGroup:
    """The current GPU's membership in a group. Making one waits for all the members."""

    def __init__(self, group_id: bytes, size: int, rank: int) -> None:
        self._handle = ctypes.c_void_p()
        identity = _UniqueId.from_buffer_copy(group_id)
        _call("ncclCommInitRank", ctypes.byref(self._handle), size, identity, rank)

    def allreduce(self, array: GpuArray, stream: int) -> None:
        _allreduce(self._handle, array, address_of(array), stream)

    def abort(self) -> None:
        """Leave the group, and end any of its kernels that still wait. Call this only once."""
        _library().ncclCommAbort(self._handle)


class LocalNcclGroup:
    """A group of this process's GPUs. One thread makes the calls of all its members."""

    def __init__(self, indices: Sequence[int]) -> None:
        handles, size = (ctypes.c_void_p * len(indices))(), len(indices)
        _call("ncclCommInitAll", handles, size, (ctypes.c_int * size)(*indices))
        self._handles = list(map(ctypes.c_void_p, handles))

    def allreduce(self, like: GpuArray, addresses: Sequence[int], streams: Sequence[int]) -> None:
        """Sum arrays of that size and type, each on its own member's stream."""
        with _as_one_call():
            for handle, address, stream in zip(self._handles, addresses, streams, strict=True):
                _allreduce(handle, like, address, stream)

    def abort(self) -> None:
        """End the group, and any of its kernels that still wait. Call this only once."""
        with suppress(CudaError), _as_one_call():
            for handle in self._handles:
                _library().ncclCommAbort(handle)


def _allreduce(handle: ctypes.c_void_p, like: GpuArray, address: int, stream: int) -> None:
    array, count, kind = ctypes.c_void_p(address), ctypes.c_size_t(like.size), _TYPES[like.dtype]
    _call("ncclAllReduce", array, array, count, kind, _SUM, handle, ctypes.c_void_p(stream))


@contextmanager
def _as_one_call() -> Iterator[None]:
    """Otherwise the first member's call could wait for those that have yet to be made."""
    _call("ncclGroupStart")
    try:
        yield
    finally:
        _call("ncclGroupEnd")

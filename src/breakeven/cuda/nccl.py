"""The few functions of NCCL that sums need. CuPy's binding would hold the GIL while it waits."""

import ctypes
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
        address, count = ctypes.c_void_p(address_of(array)), ctypes.c_size_t(array.size)
        kind, on = _TYPES[array.dtype], ctypes.c_void_p(stream)
        _call("ncclAllReduce", address, address, count, kind, _SUM, self._handle, on)

    def abort(self) -> None:
        """Leave the group, and end any of its kernels that still wait. Call this only once."""
        _library().ncclCommAbort(self._handle)

"""A GPU's properties from the driver's management library, which needs neither CUDA nor CuPy."""

import ctypes
import os
from functools import cache
from typing import Any, NamedTuple

_LIBRARY = "libnvidia-ml.so.1"
_PROCESSOR_CLOCK, _MEMORY_CLOCK = 1, 2  # nvmlClockType_t


class Specs(NamedTuple):
    """As on a data sheet."""

    name: str
    architecture: int  # as in sm_90
    cores: int
    gigahertz: float
    memory_gb: float
    memory_gb_a_second: float
    pcie_generation: int
    pcie_lanes: int = 16


def read_specs(index: int) -> Specs | None:
    """For CUDA's GPU of that number. None if the library is absent or does not know."""
    try:
        card = _handle(index)
        name, major, minor = ctypes.create_string_buffer(96), ctypes.c_int(), ctypes.c_int()
        _call("DeviceGetName", card, name, len(name))
        _call("DeviceGetCudaComputeCapability", card, ctypes.byref(major), ctypes.byref(minor))
        memory_megahertz = _number("MaxClockInfo", card, _MEMORY_CLOCK)
        return Specs(
            name=name.value.decode(),
            architecture=10 * major.value + minor.value,
            cores=_number("NumGpuCores", card),
            gigahertz=_number("MaxClockInfo", card, _PROCESSOR_CLOCK) / 1000,
            memory_gb=_memory(card)[0] / 1e9,
            memory_gb_a_second=2 * memory_megahertz * _number("MemoryBusWidth", card) / 8000,
            pcie_generation=_number("MaxPcieLinkGeneration", card),
            pcie_lanes=_number("MaxPcieLinkWidth", card),
        )
    except OSError:
        return None


def free_bytes(index: int) -> int | None:
    try:
        return _memory(_handle(index))[1]
    except OSError:
        return None


@cache
def _handle(index: int) -> ctypes.c_void_p:
    """The library numbers all GPUs, and CUDA only the visible ones."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    name, card = "".join(listed[index : index + 1]).strip() or str(index), ctypes.c_void_p()
    if name.isdecimal():
        _call("DeviceGetHandleByIndex_v2", int(name), ctypes.byref(card))
    else:
        _call("DeviceGetHandleByUUID", name.encode(), ctypes.byref(card))
    return card


def _memory(card: ctypes.c_void_p) -> Any:
    """Total, free and used bytes."""
    sizes = (ctypes.c_uint64 * 3)()
    _call("DeviceGetMemoryInfo", card, sizes)
    return sizes


def _number(name: str, *arguments: Any) -> int:
    number = ctypes.c_uint()
    _call(f"DeviceGet{name}", *arguments, ctypes.byref(number))
    if not number.value:
        raise OSError(f"NVML does not know {name}.")
    return number.value


def _call(name: str, *arguments: Any) -> None:
    if not (function := getattr(_library(), f"nvml{name}", None)):
        raise OSError(f"This driver's NVML has no {name}.")
    if status := function(*arguments):
        raise OSError(f"NVML error {status} in {name}.")


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(_LIBRARY)
    library.nvmlInit_v2()  # If this fails, so does every call.
    return library

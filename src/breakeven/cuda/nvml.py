"""A GPU's properties from NVML, the driver's management library, without starting CUDA."""

import os
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import pynvml


class GpuSpecs(NamedTuple):
    """A GPU's figures, as its data sheet gives them."""

    name: str
    architecture: int  # The 90 of sm_90.
    cores: int
    gigahertz: float
    memory_gb: float
    memory_gb_per_second: float
    pcie_generation: int
    pcie_lanes: int = 16


def read_specs(index: int, bus_id: str | None = None) -> GpuSpecs | None:
    """The figures of CUDA's GPU of that index, or None if NVML is absent or lacks one of them.

    A GPU that has started knows its PCI `bus_id`, which identifies it for certain.
    """
    try:
        is_ambiguous = bus_id and _visible_name(index).isdecimal() and len(_all_handles()) > 1
        handle = pynvml.nvmlDeviceGetHandleByPciBusId(bus_id) if is_ambiguous else _handle(index)
        memory_mhz = pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_MEM)
        specs = GpuSpecs(
            name=pynvml.nvmlDeviceGetName(handle),
            architecture=_architecture(handle),
            cores=pynvml.nvmlDeviceGetNumGpuCores(handle),
            gigahertz=pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_SM) / 1000,
            memory_gb=pynvml.nvmlDeviceGetMemoryInfo(handle).total / 1e9,
            memory_gb_per_second=2 * memory_mhz * pynvml.nvmlDeviceGetMemoryBusWidth(handle) / 8000,
            pcie_generation=pynvml.nvmlDeviceGetMaxPcieLinkGeneration(handle),
            pcie_lanes=pynvml.nvmlDeviceGetMaxPcieLinkWidth(handle),
        )
    except pynvml.NVMLError:
        return None
    return specs if all(specs) else None  # A figure of 0 is unknown.


def free_bytes(index: int) -> int | None:
    """The free memory of CUDA's GPU of that index, or None if NVML cannot tell."""
    try:
        return pynvml.nvmlDeviceGetMemoryInfo(_handle(index)).free
    except pynvml.NVMLError:
        return None


def architectures() -> list[int]:
    """The architecture of each of the machine's GPUs, or nothing if NVML cannot tell."""
    try:
        return list(map(_architecture, _all_handles()))
    except pynvml.NVMLError:
        return []


def count_visible() -> int:
    """The number of GPUs that CUDA will see, or 0 if NVML cannot tell."""
    n_present, visible = len(architectures()), os.environ.get("CUDA_VISIBLE_DEVICES")
    return n_present if visible is None else min(n_present, len(visible.split(",")))


def _architecture(handle: Any) -> int:
    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
    return 10 * major + minor


@cache
def _all_handles() -> list[Any]:
    """All the GPUs that can be reached, in the order of their bus ids."""
    pynvml.nvmlInit()
    handles = []
    for number in range(pynvml.nvmlDeviceGetCount()):
        with suppress(pynvml.NVMLError):
            handles.append(pynvml.nvmlDeviceGetHandleByIndex(number))
    return handles


def _visible_name(index: int) -> str:
    """The number or UUID among all GPUs. CUDA numbers only the visible ones."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return "".join(visible[index : index + 1]).strip() or str(index)


@cache
def _handle(index: int) -> Any:
    """Find CUDA's GPU of that index, without asking CUDA, which would not survive a fork then.

    Unless it is told otherwise, CUDA puts the fastest first.
    """
    handles, name = list(_all_handles()), _visible_name(index)
    if not name.isdecimal():
        return pynvml.nvmlDeviceGetHandleByUUID(name)
    is_mixed = len(handles) > 1 and len(set(map(pynvml.nvmlDeviceGetName, handles))) > 1
    if is_mixed and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        handles.sort(key=_speed, reverse=True)
    if int(name) >= len(handles):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
    return handles[int(name)]


def _speed(handle: Any) -> int:
    megahertz = pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_SM)
    return pynvml.nvmlDeviceGetNumGpuCores(handle) * megahertz

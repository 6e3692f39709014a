"""A GPU's properties from NVML, the driver's management library, without starting CUDA."""

import os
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


def read_specs(index: int) -> GpuSpecs | None:
    """The figures of CUDA's GPU of that index, or None if NVML is absent or lacks one of them."""
    try:
        handle = _handle(index)
        major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
        memory_mhz = pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_MEM)
        specs = GpuSpecs(
            name=pynvml.nvmlDeviceGetName(handle),
            architecture=10 * major + minor,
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


@cache
def _handle(index: int) -> Any:
    """Find a GPU in NVML, which numbers all of them, while CUDA numbers only the visible ones."""
    pynvml.nvmlInit()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    name = "".join(visible[index : index + 1]).strip() or str(index)
    if name.isdecimal():
        return pynvml.nvmlDeviceGetHandleByIndex(int(name))
    return pynvml.nvmlDeviceGetHandleByUUID(name)

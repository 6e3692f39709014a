"""How fast a device gets through each kind of work.

The rates are round figures for a current server core and for a GPU's multiprocessor. They place
the crossing point between devices roughly; they are not measured on the user's machine.
"""

import math
import sys
from dataclasses import dataclass, replace

from breakeven.data.dataset import RESIDENT_SHARE
from breakeven.data.memory import GpuMemory, HostMemory
from breakeven.planner.work import DataProfile, Work
from breakeven.runtime.gpu import Gpu
from breakeven.runtime.settings import n_threads, settings

_IMPORT_CUPY_SECONDS = 1.0
_CONTEXT_SECONDS = 0.4
_LIBRARIES_SECONDS = 0.7
_DECODED_BYTES_A_THREAD = 0.6e9
_COPIED_BYTES_A_THREAD = 6e9
_BUS_BYTES = 40e9
# Until a GPU has started, it is taken to be a large one.
_ASSUMED_MULTIPROCESSORS, _ASSUMED_FLOAT64_SLOWDOWN, _ASSUMED_CAPACITY = 100, 2, 24 << 30


@dataclass(frozen=True)
class Machine:
    """One device, about to work on one input."""

    bytes_a_second: float
    flops32: float
    flops64: float
    step_seconds: float
    eigen_order_seconds: float
    eigen_cube_seconds: float
    spare_bytes: float
    load_seconds: float = 0.0
    reloads: bool = False

    def seconds(self, work: Work) -> float:
        return (
            work.passes * self.reloads * self.load_seconds
            + work.bytes / self.bytes_a_second
            + work.flops32 / self.flops32
            + work.flops64 / self.flops64
            + work.steps * self.step_seconds
            + work.eigen_orders * self.eigen_order_seconds
            + work.eigen_cubes * self.eigen_cube_seconds
        )

    def holding(self, n_bytes: int, load_seconds: float) -> "Machine":
        fits = n_bytes <= RESIDENT_SHARE * self.spare_bytes
        spare_bytes = self.spare_bytes - n_bytes * fits
        return replace(self, spare_bytes=spare_bytes, load_seconds=load_seconds, reloads=not fits)


def cpu_machine(data: DataProfile) -> Machine:
    threads = n_threads()
    machine = Machine(
        bytes_a_second=10e9 * threads**0.85,
        flops32=50e9 * threads,
        flops64=25e9 * threads,
        step_seconds=100e-6,
        eigen_order_seconds=8e-6,
        eigen_cube_seconds=2e-10 / math.sqrt(threads),
        spare_bytes=HostMemory().capacity,
    )
    if data.gpu_index is not None:
        return machine.holding(data.n_bytes, bus_seconds(data.n_bytes))
    return machine.holding(data.n_bytes, _decode_seconds(data)) if data.is_file else machine


def gpu_machine(data: DataProfile, gpu: Gpu | None) -> Machine:
    if gpu is None:
        multiprocessors, slowdown = _ASSUMED_MULTIPROCESSORS, _ASSUMED_FLOAT64_SLOWDOWN
        capacity = settings().gpu_memory_limit or _ASSUMED_CAPACITY
    else:
        multiprocessors, slowdown = gpu.card.multiprocessors, gpu.card.float64_slowdown
        with gpu.card.activate():
            capacity = GpuMemory(gpu).capacity
    flops32 = 350e9 * multiprocessors
    machine = Machine(
        bytes_a_second=(20e9 if slowdown <= 2 else 7e9) * multiprocessors,
        flops32=flops32,
        flops64=flops32 if slowdown <= 2 else flops32 / slowdown,
        step_seconds=250e-6,
        eigen_order_seconds=15e-6,
        eigen_cube_seconds=1e-12 * slowdown / 2,
        spare_bytes=capacity,
    )
    if data.gpu_index is not None:
        return machine
    return machine.holding(data.n_bytes, max(_decode_seconds(data), bus_seconds(data.n_bytes)))


def bus_seconds(n_bytes: float) -> float:
    return n_bytes / min(_BUS_BYTES, _COPIED_BYTES_A_THREAD * n_threads())


def start_up_seconds(data: DataProfile, gpu: Gpu | None) -> float:
    """The part of the GPU's start-up that this process has yet to pay."""
    has_context = gpu is not None or data.gpu_index is not None
    return (
        _IMPORT_CUPY_SECONDS * (not has_context and "cupy" not in sys.modules)
        + _CONTEXT_SECONDS * (not has_context)
        + _LIBRARIES_SECONDS * (gpu is None or not gpu.is_warm)
    )


def _decode_seconds(data: DataProfile) -> float:
    return data.is_file * data.n_bytes / (_DECODED_BYTES_A_THREAD * n_threads())

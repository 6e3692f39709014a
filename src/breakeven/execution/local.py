"""Running one call in this process, on the planned device, with the CPU to fall back on."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

from breakeven.comm.communicator import SINGLE_PROCESS
from breakeven.cpu.blas import blas_threads
from breakeven.cuda.cupy_api import is_fault
from breakeven.cuda.errors import GpuUnavailableError
from breakeven.cuda.gpu import Gpu, start_gpu
from breakeven.cuda.memory_cap import cap_for_call, current_cap
from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.data.prepared import to_dense
from breakeven.data.source import Source
from breakeven.planner.choice import (
    NOTICEABLE_SECONDS,
    DeviceChoice,
    choose_device,
    chosen_gpu,
    history,
)
from breakeven.planner.explanations import describe_choice
from breakeven.planner.job import START_UP, CostEstimate, Job
from breakeven.planner.machine import Machine
from breakeven.planner.report import Report
from breakeven.utils.arrays import Array, DType
from breakeven.utils.config import n_threads, settings
from breakeven.utils.units import format_bytes
from breakeven.utils.warnings import warn

T = TypeVar("T")
_WARNING_RATIO = 2
# A search's fits, and a scorer's predictions, were planned with the call that they are part of.
_is_inside_a_call = ContextVar("breakeven.is_inside_a_call", default=False)


def is_inside_a_call() -> bool:
    return _is_inside_a_call.get()


class HostMemoryError(MemoryError):
    """The result is too large for the host, so no other device would do better."""


class Context:
    """What a task gets from `execute`: its input, its device's memory, and the phase timer."""

    def __init__(
        self, source: Source, planned: Machine, gpu: Gpu | None, phases: dict[str, float]
    ) -> None:
        self._gpu, self._phases = gpu, phases
        self.comm = SINGLE_PROCESS  # On a cluster, this reaches the other workers.
        self.memory: Memory = HostMemory() if gpu is None else GpuMemory(gpu)
        if gpu and gpu.is_warm:  # The planner has just asked the driver, which is slow to answer.
            self.memory.capacity = int(planned.capacity)
        self.machine = planned._replace(capacity=self.memory.capacity)
        self._other_gpus: list[GpuMemory] = []
        self.source = self.accessible(source)
        self._input_gpu = self._other_gpus[0] if self._other_gpus else None

    def accessible(self, source: Source) -> Source:
        """Return the source, or a host copy if it is on a GPU that this call does not use."""
        if source.gpu_index in (None, self.memory.gpu_index):
            return source
        memory = GpuMemory(start_gpu(source.gpu_index))
        self._other_gpus.append(memory)
        with self.phase("load"), memory.gpu.cuda.activate():
            matrix = to_dense(source, memory) if source.matrix is None else source.matrix
            return MatrixSource(memory.to_host(matrix), source.names, source.origin)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Add the time of a block, with the GPU work that it starts, to a phase of the report."""
        start = time.perf_counter()
        yield
        if self._gpu is not None:
            self._gpu.cuda.synchronize()
        self._phases[name] = self._phases.get(name, 0.0) + time.perf_counter() - start

    def timed(self, name: str, items: Iterator[T]) -> Iterator[T]:
        """Yield the items, and add the time that it takes to make them to a phase."""
        while True:
            with self.phase(name):
                item = next(items, None)
            if item is None:
                return
            yield item

    def result(self, n_columns: int, dtype: DType, fill: Callable[[Array], None]) -> Array:
        """Make an array with a row for each input row, on the input's device. `fill` writes it."""
        xp = np if self.source.gpu_index is None else self.memory.xp
        out = xp.empty((self.source.n_rows, n_columns), dtype)
        if out.size:
            fill(out)
        if self._input_gpu is None:
            return out
        with self._input_gpu.gpu.cuda.activate():
            return self._input_gpu.to_device(out)

    @property
    def bytes_moved(self) -> int:
        memories = (self.memory, *self._other_gpus)
        return sum(
            memory.transfers.bytes_moved for memory in memories if isinstance(memory, GpuMemory)
        )


def execute(
    task: Callable[[Context], T], source: Source, job: Job, request: str, started: float
) -> tuple[T, Report]:
    """Choose a device for the job, and run the task there.

    `request` is the user's `device`, and `started` is the `perf_counter` time of their call.
    """
    choice = choose_device(job, request)
    if is_outermost := not _is_inside_a_call.get():
        _warn_if_slower(choice)
    call, token = _Call(source, choice, started), _is_inside_a_call.set(True)
    try:
        is_on_cpu = choice.device == "cpu"
        outcome = call.run_on(None, task, choice.reason) if is_on_cpu else call.try_gpu(task, job)
        result, report = call.fall_back(task, outcome) if isinstance(outcome, str) else outcome
    finally:
        _is_inside_a_call.reset(token)
    if is_outermost:
        history.record(job, choice, report.seconds)
    return result, report


class _Call:
    """The attempts of one call, and the phases that they have timed."""

    def __init__(self, source: Source, choice: DeviceChoice, started: float) -> None:
        self._source, self._choice, self._started = source, choice, started
        self._phases = {"plan": time.perf_counter() - started}

    def run_on(
        self, gpu: Gpu | None, task: Callable[[Context], T], reason: str
    ) -> tuple[T, Report]:
        expected: CostEstimate = (gpu and self._choice.gpu) or self._choice.cpu
        context = Context(self._source, expected.machine, gpu, self._phases)
        with blas_threads(1):  # Steps with enough work for more threads ask for them.
            result = task(context)
        return result, Report(
            device="cpu" if gpu is None else gpu.device,
            threads=n_threads(),
            seconds=time.perf_counter() - self._started,
            phases=self._phases,
            predicted=expected.phases,
            bytes_moved=context.bytes_moved,
            reason=reason,
        )

    def try_gpu(self, task: Callable[[Context], T], job: Job) -> tuple[T, Report] | str:
        """Run the task on the GPU. Under "auto", return the cause of a failure as text."""
        request = self._choice.request
        index = chosen_gpu(request, job.data)
        is_one_of_several = index or (index == 0 and settings().assigned_gpu)
        name = f"GPU {index}" if is_one_of_several else "the GPU"
        try:
            gpu = start_gpu(index)
            self._phases[START_UP] = self._unaccounted()
            # A call that returns arrays stays on the stream where the caller will use them.
            stream = nullcontext() if job.result_bytes_per_row else gpu.own_stream()
            with gpu.in_use(), cap_for_call(gpu), stream:
                self._check_limit()
                outcome = self.run_on(gpu, task, self._choice.reason)
        except HostMemoryError:
            raise
        except MemoryError as error:
            sizes = f"on {format_bytes(job.data.n_bytes)} of input ({str(error).rstrip('.')})"
            if request == "auto":
                return f"the GPU ran out of memory {sizes}"
            advice = "Free some, stream the input with config(gpu_memory_limit=...)"
            if limit := settings().gpu_memory_limit:
                advice = f"Raise gpu_memory_limit from {format_bytes(limit)}"
            raise MemoryError(
                f"{name.replace('the', 'The')} ran out of memory {sizes}. {advice}, or use "
                "device='auto'."
            ) from None
        except GpuUnavailableError as error:
            if request == "auto":
                return error.cause
            raise
        except Exception as error:
            if not is_fault(error):
                raise
            cause = f"{name} failed ({str(error).strip().splitlines()[0]})"
            if request == "auto":
                return cause
            raise GpuUnavailableError(cause) from error
        gpu.is_warm = True
        return outcome

    def _check_limit(self) -> None:
        """Refuse a call that would pass the cap before it has spent any time."""
        cap, estimate = current_cap(), self._choice.gpu
        if cap and estimate and estimate.min_bytes > cap.n_bytes:
            raise MemoryError(f"the call needs about {format_bytes(estimate.min_bytes)}")

    def fall_back(self, task: Callable[[Context], T], cause: str) -> tuple[T, Report]:
        history.record_fault(cause)
        self._phases = {"plan": self._phases["plan"]}
        self._phases["failed on the GPU"] = self._unaccounted()
        return self.run_on(None, task, f"{cause}.")

    def _unaccounted(self) -> float:
        return time.perf_counter() - self._started - sum(self._phases.values())


def _warn_if_slower(choice: DeviceChoice) -> None:
    """Warn if the device that was asked for looks much slower, once for each device."""
    cpu, gpu, name = choice.cpu, choice.gpu, choice.request.partition(":")[0]
    if gpu is None or name == "auto" or name in history.warned_devices:
        return
    asked, other = (cpu.seconds, gpu.seconds) if name == "cpu" else (gpu.seconds, cpu.seconds)
    if max(_WARNING_RATIO * other, other + NOTICEABLE_SECONDS) < asked < math.inf:
        history.warned_devices.add(name)
        warn(
            f"device={choice.request!r} looks like the slower choice: "
            f"{describe_choice(name == 'cpu', cpu, gpu, 0.0)} device='auto' picks the faster one."
        )

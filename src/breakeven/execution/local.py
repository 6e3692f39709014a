"""One call on one device: the plan carried out, timed, and retried on the CPU where allowed."""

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
from breakeven.cuda.gpu import Gpu, GpuUnavailableError, start_gpu
from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.data.source import Source
from breakeven.data.table import dense
from breakeven.planner.choice import NOTICEABLE_SECONDS, Choice, choose, chosen_gpu, history
from breakeven.planner.job import START_UP, Forecast, Job
from breakeven.planner.machine import Machine
from breakeven.planner.report import Report
from breakeven.planner.wording import why
from breakeven.utils.arrays import Array, DType
from breakeven.utils.config import n_threads
from breakeven.utils.units import format_bytes
from breakeven.utils.warnings import warn

T = TypeVar("T")
_WARNING_RATIO = 2
# A search's fits, and a scorer's predictions, were planned with the call that they are part of.
_is_inside_a_call = ContextVar("breakeven.is_inside_a_call", default=False)


class HostMemoryError(MemoryError):
    """The result is too large for the host, so no other device would do better."""


class Context:
    """What a task is given. Its results go back to where the input came from."""

    def __init__(
        self, source: Source, planned: Machine, gpu: Gpu | None, phases: dict[str, float]
    ) -> None:
        self._gpu, self._phases = gpu, phases
        self.comm = SINGLE_PROCESS  # On a cluster, the workers that have the other rows.
        self.memory: Memory = HostMemory() if gpu is None else GpuMemory(gpu)
        if gpu and gpu.is_warm:  # The planner has just asked the driver, which is slow to answer.
            self.memory.capacity = int(planned.capacity)
        self.machine = planned._replace(capacity=self.memory.capacity)
        self._elsewhere: list[GpuMemory] = []
        self.source = self.within_reach(source)
        self._home = self._elsewhere[0] if self._elsewhere else None

    def within_reach(self, source: Source) -> Source:
        """The source, or its copy on the host if it is on a GPU that this run does not use."""
        if source.gpu_index in (None, self.memory.gpu_index):
            return source
        home = GpuMemory(start_gpu(source.gpu_index))
        self._elsewhere.append(home)
        with self.phase("load"), home.gpu.cuda.activate():
            matrix = dense(source, home) if source.matrix is None else source.matrix
            return MatrixSource(home.fetch(matrix), source.names, source.origin)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self._gpu is not None:
            self._gpu.cuda.synchronize()
        self._phases[name] = self._phases.get(name, 0.0) + time.perf_counter() - start

    def timed(self, name: str, items: Iterator[T]) -> Iterator[T]:
        """The items, with the time that it takes to make them counted as a phase."""
        while True:
            with self.phase(name):
                item = next(items, None)
            if item is None:
                return
            yield item

    def result(self, n_columns: int, dtype: DType, fill: Callable[[Array], None]) -> Array:
        """An array with a row for each input row, which `fill` writes."""
        xp = np if self.source.gpu_index is None else self.memory.xp
        out = xp.empty((self.source.n_rows, n_columns), dtype)
        if out.size:
            fill(out)
        if self._home is None:
            return out
        with self._home.gpu.cuda.activate():
            return self._home.send(out)

    @property
    def bytes_moved(self) -> int:
        memories = (self.memory, *self._elsewhere)
        return sum(
            memory.transfers.bytes_moved for memory in memories if isinstance(memory, GpuMemory)
        )


def execute(
    task: Callable[[Context], T], source: Source, job: Job, request: str, started: float
) -> tuple[T, Report]:
    """Run `task` where the plan says. `started` is the `perf_counter` time of the user's call."""
    choice = choose(job, request)
    if is_outermost := not _is_inside_a_call.get():
        _warn_if_slower(choice)
    call, token = _Call(source, choice, started), _is_inside_a_call.set(True)
    try:
        is_on_cpu = choice.device == "cpu"
        outcome = call.on(None, task, choice.reason) if is_on_cpu else call.try_gpu(task, job)
        result, report = call.fall_back(task, outcome) if isinstance(outcome, str) else outcome
    finally:
        _is_inside_a_call.reset(token)
    if is_outermost:
        history.record(job, choice, report.seconds)
    return result, report


class _Call:
    def __init__(self, source: Source, choice: Choice, started: float) -> None:
        self._source, self._choice, self._started = source, choice, started
        self._phases = {"plan": time.perf_counter() - started}

    def on(self, gpu: Gpu | None, task: Callable[[Context], T], reason: str) -> tuple[T, Report]:
        expected: Forecast = (gpu and self._choice.gpu) or self._choice.cpu
        context = Context(self._source, expected.machine, gpu, self._phases)
        with blas_threads(1):  # Stages with enough work for more threads ask for them.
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
        """Under "auto", a failure is returned as its cause."""
        request = self._choice.request
        try:
            gpu = start_gpu(chosen_gpu(request, job.data))
            self._phases[START_UP] = self._unaccounted()
            # A call that returns arrays stays on the stream where the caller will use them.
            with gpu.in_use(), nullcontext() if job.result_bytes_a_row else gpu.own_stream():
                outcome = self.on(gpu, task, self._choice.reason)
        except HostMemoryError:
            raise
        except MemoryError as error:
            sizes = f"on {format_bytes(job.data.n_bytes)} of input ({str(error).rstrip('.')})"
            if request == "auto":
                return f"the GPU ran out of memory {sizes}"
            raise MemoryError(
                f"The GPU ran out of memory {sizes}. Free some, stream the input with "
                "config(gpu_memory_limit=...), or use device='auto'."
            ) from None
        except GpuUnavailableError as error:
            if request == "auto":
                return error.cause
            raise
        except Exception as error:
            if not is_fault(error):
                raise
            cause = f"the GPU failed ({str(error).strip().splitlines()[0]})"
            if request == "auto":
                return cause
            raise GpuUnavailableError(cause) from error
        gpu.is_warm = True
        return outcome

    def fall_back(self, task: Callable[[Context], T], cause: str) -> tuple[T, Report]:
        history.note_fault(cause)
        self._phases = {"plan": self._phases["plan"]}
        self._phases["failed on the GPU"] = self._unaccounted()
        return self.on(None, task, f"{cause}.")

    def _unaccounted(self) -> float:
        return time.perf_counter() - self._started - sum(self._phases.values())


def _warn_if_slower(choice: Choice) -> None:
    """Once a process, for each device."""
    cpu, gpu, name = choice.cpu, choice.gpu, choice.request.partition(":")[0]
    if gpu is None or name == "auto" or name in history.warned_of:
        return
    asked, other = (cpu.seconds, gpu.seconds) if name == "cpu" else (gpu.seconds, cpu.seconds)
    if max(_WARNING_RATIO * other, other + NOTICEABLE_SECONDS) < asked < math.inf:
        history.warned_of.add(name)
        warn(
            f"device={choice.request!r} looks like the slower choice: "
            f"{why(name == 'cpu', cpu, gpu, 0.0)} device='auto' picks the faster one."
        )

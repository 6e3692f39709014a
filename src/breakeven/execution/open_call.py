"""A call that keeps its state on a device while the caller's own code runs between its steps."""

import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Generic, TypeVar

from breakeven.cpu.blas import blas_threads
from breakeven.cuda import memory_cap
from breakeven.cuda.gpu import Gpu
from breakeven.data.memory import GpuMemory
from breakeven.data.source import Source
from breakeven.execution.local import Context, execute
from breakeven.planner.choice import choose_device, history
from breakeven.planner.job import Job
from breakeven.planner.report import Report

State = TypeVar("State")


class OpenCall(Generic[State]):
    """The result of `start` on the planned device, with the means to go on working there.

    Under "auto", only `start` can fall back to the CPU. The device's memory is released when the
    last reference to this object goes.
    """

    _gpu: Gpu | None
    _stream: Any

    def __init__(
        self, start: Callable[[Context], State], source: Source, job: Job, request: str
    ) -> None:
        def task(context: Context) -> State:
            self.context, self._gpu = context, getattr(context.memory, "gpu", None)
            self._cap = memory_cap.current_cap()
            if isinstance(context.memory, GpuMemory):
                # The state's arrays belong to one stream, so no other call may borrow that.
                self._stream = context.memory.gpu.borrow_stream()
                weakref.finalize(self, context.memory.gpu.return_stream, self._stream)
            with self._on_device():
                return start(context)

        self._job, self._request = job, request
        self.state, self._report = execute(task, source, job, request, time.perf_counter())
        self._later_seconds = 0.0

    @contextmanager
    def step(self, phase: str) -> Iterator[State]:
        """Run a block on the device, and add its time to a phase of the report."""
        started = time.perf_counter()
        with self._on_device(), blas_threads(1), self.context.phase(phase):
            yield self.state
        self._later_seconds += time.perf_counter() - started

    @property
    def report(self) -> Report:
        """The report so far, which leaves out the caller's time between the steps."""
        return replace(
            self._report,
            seconds=self._report.seconds + self._later_seconds,
            phases=dict(self._report.phases),
            bytes_moved=self.context.bytes_moved,
        )

    def close(self) -> None:
        """Release the state, and tell the planner how long the steps took."""
        del self.state, self._cap
        if self._gpu:
            with self._gpu.in_use():  # Its end gives the free memory back to the driver.
                return
        if self._request == "auto" and (choice := choose_device(self._job, "auto")).device == "cpu":
            history.record(self._job, choice, self._later_seconds)

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._gpu:
                stack.enter_context(self._gpu.cuda.activate())
                stack.enter_context(memory_cap.resumed(self._cap))
                stack.enter_context(self._gpu.cuda.on_stream(self._stream))
            yield

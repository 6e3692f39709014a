"""The client's side of a fit on workers: placing it, starting workers, and retrying."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import sklearn

from breakeven.comm.messages import WorkerLostError
from breakeven.comm.worker import WorkerProgram
from breakeven.data.distributed_array import RowValues
from breakeven.distributed.sharding import ShardedInput
from breakeven.distributed.targets import WorkerRows, select_rows, select_whole
from breakeven.distributed.worker_group import WorkerGroup
from breakeven.distributed.workers import Worker
from breakeven.execution.pools import WorkerPool
from breakeven.execution.worker import (
    GpuFailedError,
    Shard,
    ShardTask,
    WholeInputTask,
    WorkerConfig,
    run_on_shard,
    run_on_whole_input,
)
from breakeven.planner.job import Job
from breakeven.planner.placement import Placement, PlacementChoice, choose_placement, task_bounds
from breakeven.planner.report import Report, time_phase
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import is_gpu_list, settings

T = TypeVar("T")
_MAX_ATTEMPTS = 5
_RETRY_DELAY_SECONDS = 0.2  # The scheduler needs this long to notice a loss.
_MAX_SECONDS_FOR_ABSENT_WORKERS = 15.0
_START_WORKERS = "start workers"


class Assignment(NamedTuple):
    """One worker's part of the rows, or of a list of tasks such as trees."""

    rank: int
    # Each range is [start, stop), with the rows of all the inputs numbered end to end.
    row_ranges: HostArray
    quotas: HostArray  # Each rank gets that fraction of the tasks.
    cluster_threads: int | None  # This counts all workers' threads, unless any has a GPU to use.
    # The task loads the results of these on its worker.
    select_rows: Callable[[RowValues], WorkerRows]
    select_whole: Callable[[Any], Any]

    def select_tasks(self, tasks: Any) -> Any:
        bounds = task_bounds(self.quotas, len(tasks))
        return tasks[bounds[self.rank] : bounds[self.rank + 1]]


TaskFactory: TypeAlias = Callable[[Assignment], ShardTask | WholeInputTask]


class DistributedFit:
    """One fit on a pool's workers. Use it in a `with` block, which stops them at its end.

    Most fits call `run`. One that talks to its workers calls `start_workers` and `wait` itself,
    inside `run_with_retries`.
    """

    def __init__(
        self, pool: WorkerPool, inputs: list[ShardedInput], job: Job, request: str, started: float
    ) -> None:
        self._pool, self._inputs, self._job, self._request = pool, inputs, job, request
        self._started, self._phases = started, defaultdict[str, float](float)
        self._phases["plan"] = time.perf_counter() - started
        self._group: WorkerGroup | None = None
        self._choice: PlacementChoice | None = None
        self._reports: list[list[Report]] = []  # Each `wait` adds one report for each rank.
        self._moved_targets: list[Any] = []  # These futures last as long as the group.
        self._failed_gpus: set[str] = set()
        self._n_failures = self._bytes_exchanged = 0
        self._max_workers = 0  # This is the most that have accepted work at once.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def phase(self, name: str) -> AbstractContextManager[None]:
        """Add the time of a block on the client to a phase of the report."""
        return time_phase(self._phases, name)

    def run(self, make_task: TaskFactory) -> list[Any]:
        """Run a task on each worker, with retries, and return the results by rank."""

        def attempt() -> list[Any]:
            self.start_workers(make_task)
            return self.wait()

        return self.run_with_retries(attempt)

    def run_with_retries(self, attempt: Callable[[], T]) -> T:
        """Call `attempt` again each time a worker is lost. It must then start workers anew."""
        while True:
            started = time.perf_counter()
            try:
                return attempt()
            except WorkerLostError as error:
                self.close()
                self._n_failures += 1
                if isinstance(error, GpuFailedError):
                    self._failed_gpus.add(error.args[0])
                elif self._n_failures >= _MAX_ATTEMPTS:
                    raise ConnectionError(
                        f"The fit lost a worker {self._n_failures} times, last when {error}. If "
                        "the workers' logs say that they ran out of memory, give them more."
                    ) from None
                time.sleep(_RETRY_DELAY_SECONDS)
                self._phases["lost with a worker"] += time.perf_counter() - started

    def start_workers(self, make_task: TaskFactory) -> WorkerGroup:
        """Choose workers and start their tasks, unless they are running already."""
        if self._group is None:
            with self.phase("plan"):
                self._choice = self._place()
            with self.phase(_START_WORKERS):
                placement = self._choice.chosen
                self._group = self._pool.make_group(placement.workers)
                ranks = range(len(placement.workers))
                programs = [self._program(placement, rank, make_task) for rank in ranks]
                self._bytes_exchanged += sum(sharded.bytes_moved for sharded in self._inputs)
                copies = [future for sharded in self._inputs for future in sharded.copies]
                self._group.start(programs, copies + self._moved_targets)
        return self._group

    def wait(self, on_message: Callable[[int, Any], object] | None = None) -> list[Any]:
        """Return the tasks' results by rank. Earlier messages go to `on_message(rank, message)`."""
        assert self._group is not None
        for rank, message in self._group.messages():
            assert on_message is not None
            on_message(rank, message)
        outcomes = [outcome for _, outcome in sorted(self._group.results.items())]
        self._reports.append([report for _, report in outcomes])
        self.close()
        return [result for result, _ in outcomes]

    def close(self) -> None:
        """Stop the workers' programs."""
        if self._group:
            self._bytes_exchanged += self._group.bytes_exchanged
            self._group.close()
            self._group, self._moved_targets = None, []

    def report(self) -> Report:
        """Merge the workers' reports. The phases are those of the client and of rank 0."""
        assert self._choice is not None
        reports, placement = self._reports[0], self._choice.chosen
        phases, predicted = self._phases.copy(), defaultdict[str, float](float)
        predicted[_START_WORKERS] = placement.setup_seconds
        for first, *_ in self._reports:
            for totals, added in ((phases, first.phases), (predicted, first.predicted)):
                for name, seconds in added.items():
                    totals[name] += seconds
        first_reason = f" On the first, {reports[0].reason}"
        return replace(
            reports[0],
            device=" and ".join(sorted({report.device for report in reports})),
            threads=sum(report.threads for report in reports),
            seconds=time.perf_counter() - self._started,
            phases=dict(phases),
            predicted=dict(predicted),
            bytes_moved=sum(report.bytes_moved for step in self._reports for report in step),
            reason=self._choice.reason + ("" if placement.jobs[0].is_thread else first_reason),
            workers=len(reports),
            bytes_exchanged=self._bytes_exchanged,
        )

    def _place(self) -> PlacementChoice:
        """Choose the workers. If they lack memory, wait for any that are paused or restarting."""
        deadline = time.monotonic() + _MAX_SECONDS_FOR_ABSENT_WORKERS
        while True:
            layouts = [sharded.locate() for sharded in self._inputs]
            workers = list(map(self._without_failed_gpu, self._pool.list_workers()))
            choice = choose_placement(self._job, self._request, workers, layouts)
            self._max_workers = max(self._max_workers, len(workers))
            if (
                choice.chosen.fits_in_memory
                or len(workers) >= max(self._max_workers, self._pool.count_workers())
                or time.monotonic() > deadline
            ):
                return choice
            time.sleep(_RETRY_DELAY_SECONDS)

    def _program(self, placement: Placement, rank: int, make_task: TaskFactory) -> WorkerProgram:
        """Bind one worker's task to its settings and its data."""
        worker, job = placement.workers[rank], placement.jobs[rank]
        pieces = [np.flatnonzero(owners == rank) for owners in placement.owners]
        ranges, first_row = [], 0
        for sharded, held in zip(self._inputs, pieces, strict=True):
            ranges.append(first_row + sharded.layout.rows(held))
            first_row += sharded.layout.sizes.sum()
        row_ranges = np.concatenate(ranges)

        def move(select: Callable[..., tuple[T, list[Any]]], value: Any) -> T:
            selected, futures = select(value, worker=worker.address)
            self._moved_targets += futures
            return selected

        assignment = Assignment(
            rank,
            row_ranges,
            placement.quotas,
            placement.cpu_threads,
            select_rows=partial(move, partial(select_rows, ranges=row_ranges)),
            select_whole=partial(move, select_whole),
        )
        task: Any = make_task(assignment)
        device = "cuda" if is_gpu_list(self._request) else self._request
        share = None
        if worker.assigned_gpu:
            device, share = worker.assigned_gpu.device, worker.assigned_gpu.free_bytes
            # Nothing is pickled for a thread, so it gets a copy. A search clones its own models.
            task = task if job.needs_whole_input else partial(_run_copy, task)
        config = WorkerConfig(
            address=worker.address,
            device="cpu" if worker.address in self._failed_gpus else device,
            n_threads=min(worker.threads, job.max_threads or worker.threads),
            gpu_memory_limit=settings().gpu_memory_limit,
            gpu_memory_share=share,
            max_process_bytes=worker.max_bytes,
            sklearn_config=sklearn.get_config(),
        )
        if job.needs_whole_input:
            fetch = self._inputs[0].whole(pieces[0], worker.address)
            return partial(run_on_whole_input, config, fetch, task)
        sources = [
            sharded.shard(held, worker.address) if len(held) else None
            for sharded, held in zip(self._inputs, pieces, strict=True)
        ]
        return partial(run_on_shard, config, job, Shard(sources, row_ranges), task)

    def _without_failed_gpu(self, worker: Worker) -> Worker:
        if worker.address not in self._failed_gpus:
            return worker
        hardware = worker.hardware._replace(no_gpu_reason="its GPU failed, or ran out of memory")
        return worker._replace(hardware=hardware)


def _run_copy(task: ShardTask, *arguments: Any) -> Any:
    """Each thread makes its own copy, so that the client does not copy all the targets in turn."""
    return deepcopy(task)(*arguments)

"""One fit on a cluster: the workers chosen, each given its share, and replaced if one is lost."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import sklearn

from breakeven.comm.messages import WorkerLostError
from breakeven.data.source import Source
from breakeven.distributed.collections import client_for
from breakeven.distributed.sharding import ShardedInput, as_sharded_input
from breakeven.distributed.worker_group import Program, WorkerGroup
from breakeven.distributed.workers import Worker, list_workers
from breakeven.execution.worker import (
    GpuFailedError,
    Shard,
    Task,
    WholeTask,
    WorkerConfig,
    run_on_shard,
    run_on_whole_input,
)
from breakeven.planner.job import Job
from breakeven.planner.placement import Placement, PlacementChoice, staff
from breakeven.planner.report import Report, timing
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import settings

T = TypeVar("T")
_MOST_ATTEMPTS = 5
_SECONDS_TO_NOTICE_A_LOSS = 0.2  # for the scheduler
HIRING = "start workers"


class Assignment(NamedTuple):
    """One worker's part in an attempt."""

    rank: int
    # Its rows as [start, stop], with the inputs' rows numbered end to end.
    row_ranges: HostArray
    portion: tuple[float, float]
    cluster_threads: int | None  # of all the workers; None if any should use a GPU

    def select_rows(self, values: HostArray) -> HostArray:
        return np.concatenate(
            [values[:0], *(values[start:stop] for start, stop in self.row_ranges)]
        )

    def select_tasks(self, tasks: Any) -> Any:
        start, stop = (round(edge * len(tasks)) for edge in self.portion)
        return tasks[start:stop]


class DistributedFit:
    def __init__(
        self, client: Any, inputs: list[ShardedInput], job: Job, request: str, started: float
    ) -> None:
        self._client, self._inputs, self._job, self._request = client, inputs, job, request
        self._started, self._phases = started, defaultdict[str, float](float)
        self._phases["plan"] = time.perf_counter() - started
        self._crew: WorkerGroup | None = None
        self._staffing: PlacementChoice | None = None
        self._reports: list[list[Report]] = []
        self._failed_gpus: dict[str, str] = {}
        self._n_disruptions = self._bytes_exchanged = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def phase(self, name: str) -> AbstractContextManager[None]:
        return timing(self._phases, name)

    def run_with_retries(self, attempt: Callable[[], T]) -> T:
        """Again after each disruption, which ends the crew."""
        while True:
            started = time.perf_counter()
            try:
                return attempt()
            except WorkerLostError as error:
                self.close()
                self._n_disruptions += 1
                if isinstance(error, GpuFailedError):
                    self._failed_gpus[error.args[0]] = "its GPU failed, or ran out of memory"
                elif self._n_disruptions >= _MOST_ATTEMPTS:
                    raise ConnectionError(
                        f"The fit lost a worker {self._n_disruptions} times, last when {error}. If "
                        "the workers' logs say that they ran out of memory, give them more."
                    ) from None
                time.sleep(_SECONDS_TO_NOTICE_A_LOSS)
                self._phases["lost with a worker"] += time.perf_counter() - started

    def start_workers(self, task_for: Callable[[Assignment], Task | WholeTask]) -> WorkerGroup:
        """The crew that is at work; or a new one, whose workers start on these tasks."""
        if self._crew is None:
            with self.phase("plan"):
                layouts = [pieces.survey() for pieces in self._inputs]
                workers = list(map(self._without_failed_gpu, list_workers(self._client)))
                self._staffing = staff(self._job, self._request, workers, layouts)
            with self.phase(HIRING):
                placement = self._staffing.chosen
                self._crew = WorkerGroup(
                    self._client, [worker.address for worker in placement.workers]
                )
                ranks = range(len(placement.workers))
                programs = [self._program(placement, rank, task_for) for rank in ranks]
                self._bytes_exchanged += sum(pieces.bytes_moved for pieces in self._inputs)
                self._crew.begin(programs, [f for pieces in self._inputs for f in pieces.copies])
        return self._crew

    def wait(self, hear: Callable[[int, Any], object] | None = None) -> list[Any]:
        """The tasks' results by rank. What they tell on the way goes to `hear`, with the rank."""
        assert self._crew is not None
        for rank, news in self._crew.messages():
            assert hear is not None
            hear(rank, news)
        results, reports = zip(*(own for _, own in sorted(self._crew.results.items())), strict=True)
        self._reports.append(list(reports))
        self.close()
        return list(results)

    def run(self, task_for: Callable[[Assignment], Task | WholeTask]) -> list[Any]:
        def attempt() -> list[Any]:
            self.start_workers(task_for)
            return self.wait()

        return self.run_with_retries(attempt)

    def close(self) -> None:
        if self._crew:
            self._bytes_exchanged += self._crew.bytes_exchanged
            self._crew.close()
            self._crew = None

    def report(self) -> Report:
        """The first worker speaks for the phases."""
        assert self._staffing is not None
        reports, placement = self._reports[0], self._staffing.chosen
        phases, predicted = self._phases.copy(), defaultdict[str, float](float)
        predicted[HIRING] = placement.hiring_seconds
        for first, *_ in self._reports:
            for totals, own in ((phases, first.phases), (predicted, first.predicted)):
                for name, seconds in own.items():
                    totals[name] += seconds
        return replace(
            reports[0],
            device=" and ".join(sorted({report.device for report in reports})),
            threads=sum(report.threads for report in reports),
            seconds=time.perf_counter() - self._started,
            phases=dict(phases),
            predicted=dict(predicted),
            bytes_moved=sum(report.bytes_moved for own in self._reports for report in own),
            reason=f"{self._staffing.reason} On the first, {reports[0].reason}",
            workers=len(reports),
            bytes_exchanged=self._bytes_exchanged,
        )

    def _program(
        self, placement: Placement, rank: int, task_for: Callable[[Assignment], Any]
    ) -> Program:
        worker, job = placement.workers[rank], placement.jobs[rank]
        pieces = [np.flatnonzero(owners == rank) for owners in placement.owners]
        layouts = [own.layout for own in self._inputs]
        firsts = np.cumsum([0, *(layout.sizes.sum() for layout in layouts[:-1])])
        row_ranges = np.concatenate(
            [first + own.rows(its) for first, own, its in zip(firsts, layouts, pieces, strict=True)]
        )
        edges = np.cumsum([0, *placement.portions]).tolist()
        task = task_for(
            Assignment(rank, row_ranges, (edges[rank], edges[rank + 1]), placement.cpu_threads)
        )
        config = WorkerConfig(
            worker=worker.address,
            request="cpu" if worker.address in self._failed_gpus else self._request,
            threads=min(worker.threads, job.most_threads or worker.threads),
            gpu_memory_limit=settings().gpu_memory_limit,
            max_process_bytes=worker.most_bytes,
            scikit_learn=sklearn.get_config(),
        )
        if job.needs_whole_input:
            return partial(
                run_on_whole_input, config, self._inputs[0].whole(pieces[0], worker.address), task
            )
        sources = [
            own.share(its, worker.address) if len(its) else None
            for own, its in zip(self._inputs, pieces, strict=True)
        ]
        return partial(run_on_shard, config, job, Shard(sources, row_ranges), task)

    def _without_failed_gpu(self, worker: Worker) -> Worker:
        if cause := self._failed_gpus.get(worker.address):
            return worker._replace(hardware=worker.hardware._replace(obstacle=cause))
        return worker


def distributed_fit_for(
    inputs: list[tuple[Any, Source]], job: Job, request: str, started: float
) -> DistributedFit | None:
    """None if the fit is for this process. The inputs are settled, and each has its source."""
    if (client := client_for(inputs[0][0])) is None:
        return None
    pieces = [as_sharded_input(X, source.n_rows, source) for X, source in inputs]
    return DistributedFit(client, pieces, job, request, started)

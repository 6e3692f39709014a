"""A worker's part of a fit on a cluster: its settings, its own device, and its rows."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import sklearn

from breakeven.comm.communicator import Communicator
from breakeven.comm.dask import DaskCommunicator
from breakeven.comm.messages import WorkerLostError
from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source
from breakeven.execution.local import Context, execute
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.utils.arrays import FLOAT32, HostArray
from breakeven.utils.config import changed


class GpuFailedError(WorkerLostError):
    """On the worker at this address. The others cannot wait while it starts again on its CPU."""


class WorkerConfig(NamedTuple):
    worker: str
    request: str
    threads: int
    gpu_memory_limit: int | None
    max_process_bytes: float
    scikit_learn: dict[str, Any]


class Shard(NamedTuple):
    sources: list[Source | None]  # by input; None where the worker has no rows of it
    row_ranges: HostArray  # as in `Assignment`


# Its run's source is the worker's rows of the first input.
Task: TypeAlias = Callable[[Context, DaskCommunicator, Shard], Any]
# Given all of X, it plans its own calls, and returns its result and its report.
WholeTask: TypeAlias = Callable[[Any, DaskCommunicator], tuple[Any, Report]]


def row_numbers(row_ranges: HostArray) -> HostArray:
    return np.concatenate([np.arange(0), *(np.arange(*context) for context in row_ranges.tolist())])


def local_row_numbers(row_ranges: HostArray, rows: HostArray) -> HostArray:
    """Where among the runs' rows those of the ascending `rows` are that they hold."""
    offsets = np.cumsum(row_ranges[:, 1] - row_ranges[:, 0]) - row_ranges[:, 1]
    spans = zip(np.searchsorted(rows, row_ranges).tolist(), offsets, strict=True)
    return np.concatenate(
        [rows[:0], *(rows[start:stop] + offset for (start, stop), offset in spans)]
    )


def run_on_shard(
    config: WorkerConfig, job: Job, share: Shard, task: Task, comm: DaskCommunicator
) -> tuple[Any, Report]:
    started, has_run = time.perf_counter(), False

    def once(context: Context) -> Any:
        nonlocal has_run
        if has_run:
            raise GpuFailedError(config.worker)
        has_run, context.comm = True, comm
        return task(context, comm, share)

    with _under(config):
        source = share.sources[0] or MatrixSource(np.empty((0, job.data.n_columns), FLOAT32))
        job = job._replace(data=replace(job.data, gpu_index=source.gpu_index), most_threads=None)
        return execute(once, source, job, config.request, started)


def run_on_whole_input(
    config: WorkerConfig,
    fetch: Callable[[Communicator], Any],
    task: WholeTask,
    comm: DaskCommunicator,
) -> tuple[Any, Report]:
    with _under(config):
        return task(fetch(comm), comm)


@contextmanager
def _under(config: WorkerConfig) -> Iterator[None]:
    # Dask starts a worker with OMP_NUM_THREADS=1, by which Arrow sizes its pool.
    pa.set_cpu_count(max(pa.cpu_count(), config.threads))
    own = changed(
        device=config.request,
        n_threads=config.threads,
        gpu_memory_limit=config.gpu_memory_limit,
        max_process_bytes=config.max_process_bytes,
        progress=False,
    )
    with own, sklearn.config_context(**config.scikit_learn):
        yield

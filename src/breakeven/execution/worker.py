"""What each worker runs in a distributed fit: the task, under the client's settings."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import sklearn

from breakeven.comm.communicator import Communicator
from breakeven.comm.messages import WorkerLostError
from breakeven.comm.worker import WorkerCommunicator
from breakeven.cuda.gpu import start_gpu
from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source
from breakeven.execution.local import Context, execute
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.utils.arrays import FLOAT32, HostArray
from breakeven.utils.config import gpu_index, override_settings


class GpuFailedError(WorkerLostError):
    """A worker's GPU failed. The whole fit restarts, since the others cannot wait for a retry."""


class WorkerConfig(NamedTuple):
    """The settings that the client gives a worker."""

    address: str
    device: str
    n_threads: int
    gpu_memory_limit: int | None
    gpu_memory_share: int | None
    max_process_bytes: float
    sklearn_config: dict[str, Any]


class Shard(NamedTuple):
    """A worker's rows of each input."""

    sources: list[Source | None]  # None means that the worker has no rows of that input.
    row_ranges: HostArray  # See `Assignment`.


# The context's source is the worker's rows of the first input.
ShardTask: TypeAlias = Callable[[Context, WorkerCommunicator, Shard], Any]
# This gets all of X, plans its own calls, and returns its result and its report.
WholeInputTask: TypeAlias = Callable[[Any, WorkerCommunicator], tuple[Any, Report]]


def row_numbers(row_ranges: HostArray) -> HostArray:
    """The global numbers of all the rows in the ranges."""
    return np.concatenate([np.arange(0), *(np.arange(*bounds) for bounds in row_ranges.tolist())])


def local_row_numbers(row_ranges: HostArray, rows: HostArray) -> HostArray:
    """Map sorted global row numbers to local ones, dropping rows held elsewhere."""
    offsets = np.cumsum(row_ranges[:, 1] - row_ranges[:, 0]) - row_ranges[:, 1]
    spans = zip(np.searchsorted(rows, row_ranges).tolist(), offsets, strict=True)
    return np.concatenate(
        [rows[:0], *(rows[start:stop] + offset for (start, stop), offset in spans)]
    )


def run_on_shard(
    config: WorkerConfig, job: Job, shard: Shard, task: ShardTask, comm: WorkerCommunicator
) -> tuple[Any, Report]:
    """Run the task on this worker's rows, on the device that is fastest here."""
    started, has_run = time.perf_counter(), False

    def run_once(context: Context) -> Any:
        nonlocal has_run
        if has_run:  # `execute` is falling back to the CPU.
            raise GpuFailedError(config.address)
        has_run, context.comm = True, comm
        try:
            return task(context, comm, shard)
        finally:
            comm.close_reducer()

    with _configured(config):
        source = shard.sources[0] or MatrixSource(np.empty((0, job.data.n_columns), FLOAT32))
        job = job._replace(data=replace(job.data, gpu_index=source.gpu_index), max_threads=None)
        return execute(run_once, source, job, config.device, started)


def run_on_whole_input(
    config: WorkerConfig,
    fetch: Callable[[Communicator], Any],
    task: WholeInputTask,
    comm: WorkerCommunicator,
) -> tuple[Any, Report]:
    """Fetch all of X to this worker, and run the task on it."""
    # A pipeline's own steps may use the current GPU.
    index = gpu_index(config.device)
    with _configured(config), nullcontext() if index is None else start_gpu(index).cuda.activate():
        return task(fetch(comm), comm)


@contextmanager
def _configured(config: WorkerConfig) -> Iterator[None]:
    # Dask starts a worker with OMP_NUM_THREADS=1, by which Arrow sizes its pool.
    pa.set_cpu_count(max(pa.cpu_count(), config.n_threads))
    settings = override_settings(
        device=config.device,
        assigned_gpu=config.device if config.device.startswith("cuda") else "cuda",
        n_threads=config.n_threads,
        gpu_memory_limit=config.gpu_memory_limit,
        gpu_memory_share=config.gpu_memory_share,
        max_process_bytes=config.max_process_bytes,
        progress=False,
    )
    with settings, sklearn.config_context(**config.sklearn_config):
        yield

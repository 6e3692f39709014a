"""A worker's part of a fit on a cluster: its settings, its own device, and its rows."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import sklearn

from breakeven.base.run import Run, execute
from breakeven.cluster.peers import Peers
from breakeven.cluster.seat import Post
from breakeven.cluster.wire import DisruptionError
from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.runtime.arrays import FLOAT32, HostArray
from breakeven.runtime.settings import changed


class GpuFailedError(DisruptionError):
    """On the worker at this address. The others cannot wait while it starts again on its CPU."""


class Terms(NamedTuple):
    worker: str
    request: str
    threads: int
    gpu_memory_limit: int | None
    most_process_bytes: float
    scikit_learn: dict[str, Any]


class Share(NamedTuple):
    sources: list[Source | None]  # by input; None where the worker has no rows of it
    runs: HostArray  # as in `Place`


# Its run's source is the worker's rows of the first input.
Task: TypeAlias = Callable[[Run, Post, Share], Any]
# Given all of X, it plans its own calls, and returns its result and its report.
WholeTask: TypeAlias = Callable[[Any, Post], tuple[Any, Report]]


def row_numbers(runs: HostArray) -> HostArray:
    return np.concatenate([np.arange(0), *(np.arange(*run) for run in runs.tolist())])


def places_among(runs: HostArray, rows: HostArray) -> HostArray:
    """Where among the runs' rows those of the ascending `rows` are that they hold."""
    offsets = np.cumsum(runs[:, 1] - runs[:, 0]) - runs[:, 1]
    spans = zip(np.searchsorted(rows, runs).tolist(), offsets, strict=True)
    return np.concatenate(
        [rows[:0], *(rows[start:stop] + offset for (start, stop), offset in spans)]
    )


def on_share(terms: Terms, job: Job, share: Share, task: Task, post: Post) -> tuple[Any, Report]:
    started, has_run = time.perf_counter(), False

    def once(run: Run) -> Any:
        nonlocal has_run
        if has_run:
            raise GpuFailedError(terms.worker)
        has_run, run.peers = True, post
        return task(run, post, share)

    with _under(terms):
        source = share.sources[0] or MatrixSource(np.empty((0, job.data.n_columns), FLOAT32))
        job = job._replace(data=replace(job.data, gpu_index=source.gpu_index), most_threads=None)
        return execute(once, source, job, terms.request, started)


def on_whole(
    terms: Terms, fetch: Callable[[Peers], Any], task: WholeTask, post: Post
) -> tuple[Any, Report]:
    with _under(terms):
        return task(fetch(post), post)


@contextmanager
def _under(terms: Terms) -> Iterator[None]:
    # Dask starts a worker with OMP_NUM_THREADS=1, by which Arrow sizes its pool.
    pa.set_cpu_count(max(pa.cpu_count(), terms.threads))
    own = changed(
        device=terms.request,
        n_threads=terms.threads,
        gpu_memory_limit=terms.gpu_memory_limit,
        most_process_bytes=terms.most_process_bytes,
        progress=False,
    )
    with own, sklearn.config_context(**terms.scikit_learn):
        yield

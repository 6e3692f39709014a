"""Starting a Dask cluster on this machine, with a worker for each GPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from breakeven.cuda import cupy_api
from breakeven.cuda.gpu import why_no_gpu
from breakeven.utils.config import check_count
from breakeven.utils.limits import usable_cores

_LOOPBACK, _GPUS = "127.0.0.1", "BREAKEVEN_CLUSTER_GPUS"
# By Dask's defaults glibc maps new pages for each message, which doubles the time that one takes.
_ALLOCATOR = {
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 64 << 20,
}


def local_cluster(
    n_workers: int | None = None,
    *,
    threads_per_worker: int | None = None,
    memory_limit: int | str | None = "auto",
) -> Any:
    """Start Dask workers on this machine, listening on loopback only.

    Parameters
    ----------
    n_workers : int, optional
        By default one for each GPU, and without a GPU as many as Dask would start. Workers take
        the GPUs in turn.
    threads_per_worker : int, optional
        By default the cores are divided among the workers.
    memory_limit : int or str, default="auto"
        For each worker, as in Dask.

    Returns
    -------
    distributed.Client
        Closing it, or leaving its `with` block, stops the workers.
    """
    distributed, gpus = import_distributed(), _visible_gpus()
    if n_workers is None:
        n_workers = len(gpus) or distributed.deploy.utils.nprocesses_nthreads(usable_cores())[0]
    n_workers = check_count(n_workers, "n_workers")
    if threads_per_worker is None:
        threads_per_worker = max(usable_cores() // n_workers, 1)

    import dask

    with dask.config.set(_ALLOCATOR), _restored_environment():
        return distributed.Client(
            n_workers=n_workers,
            threads_per_worker=check_count(threads_per_worker, "threads_per_worker"),
            memory_limit=memory_limit,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            env={_GPUS: ",".join(gpus)},
            preload=[__name__],
            direct_to_workers=True,
        )


@contextmanager
def _restored_environment() -> Iterator[None]:
    """Dask adds its workers' variables to this process's, which limits libraries to one thread."""
    names = set(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - names:
            del os.environ[name]


def dask_setup(worker: Any) -> None:
    """Give a worker its GPU. Dask calls this as the worker starts, before CUDA does."""
    if gpus := list(filter(None, os.environ[_GPUS].split(","))):
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus[int(worker.name) % len(gpus)]


def _visible_gpus() -> list[str]:
    if why_no_gpu():
        return []
    try:
        numbers = ",".join(map(str, range(cupy_api.device_count())))
    except (ImportError, OSError, RuntimeError):  # There is a driver, and no GPU that it can run.
        return []
    return list(filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", numbers).split(",")))


def import_distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise ImportError("A cluster needs Dask: pip install 'breakeven[dask]'.") from error
    return distributed

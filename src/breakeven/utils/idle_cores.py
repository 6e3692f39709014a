"""Compiling on the cores that a long compilation leaves idle.

One kernel takes most of an estimator's first call, and a compiler uses only one core. While the
caller waits for it, other processes put the other estimators' kernels in the disk cache. They end
when the wait does, so they never compete with a fit.
"""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock, Timer

from breakeven.utils.code_cache import is_writable, kernel_folder
from breakeven.utils.config import n_threads
from breakeven.utils.limits import available_memory

BYTES_PER_COMPILER = 1 << 30
# A shorter compilation would end before another process had imported the package.
_DELAY_SECONDS = 2.0
# Each family of calibration/small_fits.py, by the package that holds its largest kernel.
_FAMILIES = {"boosting": "boosting", "forest": "forest", "svm": "svm", "decomposition": "pca"}
_is_in_use = Lock()  # Kernels call kernels, so their compilations nest.


@contextmanager
def compiling_other_families(module: str) -> Iterator[None]:
    """Use the idle cores while this block compiles a kernel of `module`."""
    package = module.removeprefix("breakeven.").partition(".")[0]
    # A worker's siblings have the other cores, and a frozen program's executable is not Python.
    is_excluded = multiprocessing.parent_process() or getattr(sys, "frozen", False)
    if package not in _FAMILIES or is_excluded or not _is_in_use.acquire(blocking=False):
        yield
        return
    families = [family for name, family in _FAMILIES.items() if name != package]
    processes: list[subprocess.Popen[bytes]] = []
    timer = Timer(_DELAY_SECONDS, _start, [families, n_threads() - 1, processes])
    try:
        timer.start()
        yield
    finally:
        _is_in_use.release()
        timer.cancel()
        timer.join()
        for process in processes:
            process.kill()
            process.wait()


def _start(families: list[str], n_cores: int, processes: list[subprocess.Popen[bytes]]) -> None:
    count = min(n_cores, len(families), available_memory() // BYTES_PER_COMPILER - 1)
    variables = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "OMP_NUM_THREADS": "1",
    }
    command, nowhere = (
        [sys.executable, "-Pm", "breakeven.calibration.compilation"],
        subprocess.DEVNULL,
    )
    with suppress(OSError):  # Each kernel is then compiled at its own first use.
        for first in range(count if is_writable(kernel_folder()) else 0):
            arguments = command + families[first::count]
            processes.append(
                subprocess.Popen(
                    arguments, env=variables, stdin=nowhere, stdout=nowhere, stderr=nowhere
                )
            )

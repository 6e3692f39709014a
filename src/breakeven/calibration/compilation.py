"""Compiling kernels ahead of use, by running the small fits on all cores."""

import multiprocessing
import signal
import sys
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from breakeven.calibration.small_fits import FAMILIES
from breakeven.utils.config import config, n_threads
from breakeven.utils.idle_cores import BYTES_PER_COMPILER
from breakeven.utils.limits import available_memory

# More processes would only wait for the one that compiles the largest kernel.
_MAX_PROCESSES = 24


def compile_all(
    devices: list[str], families: Iterable[str] = FAMILIES, more: Iterable[Callable[[], None]] = ()
) -> None:
    """Fill the disk cache from several new processes, since a compiler uses only one core.

    The families' first fits go first. The others need those kernels too, and then find them cached.
    `more` are further tasks for the same processes.
    """
    firsts = [FAMILIES[name][0] for name in families]
    others = [fits for name in families for fits in FAMILIES[name][1:]]
    tasks: list[Callable[[], None]] = [partial(run_quietly, f, devices) for f in firsts + others]
    size = max(min(n_threads(), available_memory() // BYTES_PER_COMPILER, _MAX_PROCESSES), 1)
    # Ctrl-C reaches all the processes. It ends these at once, and without a traceback.
    initializer = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pool = ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), initializer)
    try:
        for future in [pool.submit(task) for task in (*tasks, *more)]:
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def load_usual_kernels(devices: list[str]) -> None:
    """Load what ordinary floats need into this process."""
    for fits, *_ in FAMILIES.values():
        run_quietly(fits, devices)


def run_quietly(fits: Callable[[], None], devices: list[str]) -> None:
    for device in devices:
        with config(device=device, progress=False), warnings.catch_warnings(action="ignore"):
            fits()


if __name__ == "__main__":  # utils/idle_cores.py runs this.
    for family in sys.argv[1:]:
        run_quietly(FAMILIES[family][0], ["cpu"])

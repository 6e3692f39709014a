"""Progress bars for slow work, and the notice that kernels are being compiled."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

from breakeven.utils.config import settings
from breakeven.utils.threads import raise_if_cancelled

_BAR_DELAY_SECONDS = 1.0
_unannounced = Lock()


def announce_compilation() -> None:
    """Say that kernels are being compiled, at most once in a process."""
    if settings().progress and _unannounced.acquire(blocking=False):
        print(
            "breakeven: compiling kernels, once an install. "
            "`breakeven calibrate` does it for every estimator.",
            file=sys.stderr,
            flush=True,
        )


@contextmanager
def progress(description: object, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each amount of work done. A bar appears after a second.

    The bar shows `str(description)`, which may change as the work goes on.
    """
    due = time.monotonic() + _BAR_DELAY_SECONDS
    done = 0.0
    show: Callable[[float], None] | None = None

    def advance(amount: float) -> None:
        nonlocal done, show
        raise_if_cancelled()
        done += amount
        if show is None and settings().progress and time.monotonic() >= due:
            show = stack.enter_context(_bar(description, total))
        if show is not None:
            show(done)

    with ExitStack() as stack:
        yield advance


@contextmanager
def _bar(description: object, total: float | None) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):  # A disabled bar may still print a line.
        yield lambda done: None
        return
    with Progress(console=console, transient=True) as bar:
        task = bar.add_task(str(description), total=total)
        yield lambda done: bar.update(task, completed=done, description=str(description))

"""Recording a worker's warnings for the client.

`warnings.catch_warnings(record=True)` would also take those of other fits on the same worker.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

_record: ContextVar[list[Warning] | None] = ContextVar("breakeven.warnings", default=None)
_lock, _recorders, _redirection = threading.Lock(), list[None](), ExitStack()


@contextmanager
def recorded_warnings() -> Iterator[list[Warning]]:
    """Yield a list that collects the warnings of this thread, and of its helpers."""
    record: list[Warning] = []
    _record.set(record)
    with _lock:
        if not _recorders:
            _redirect()
        _recorders.append(None)
    try:
        yield record
    finally:
        with _lock:
            _recorders.pop()
            if not _recorders:
                _redirection.close()


def _redirect() -> None:
    def show(message: Any, *where: Any) -> None:
        if (record := _record.get()) is None:
            show_locally(message, *where)
        else:
            record.append(message)

    show_locally = warnings.showwarning
    _redirection.enter_context(warnings.catch_warnings())
    warnings.simplefilter("always", append=True)  # The client's filters decide on repeats.
    warnings.showwarning = show  # type: ignore[assignment]

"""Importing one of the package's modules at its first use."""

import threading
from importlib import import_module
from types import ModuleType

from breakeven.utils.fork import register_at_fork
from breakeven.utils.garbage import collection_paused

# Two threads that enter one library through different modules can each get it half imported.
_lock = threading.RLock()
register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def import_own(name: str) -> ModuleType:
    """Import `breakeven.<name>`."""
    with _lock, collection_paused():
        return import_module(f"breakeven.{name}")

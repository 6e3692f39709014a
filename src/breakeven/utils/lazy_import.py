"""Importing one of the package's modules at its first use."""

import threading
from importlib import import_module
from types import ModuleType

from breakeven.utils.fork import hold_across_fork
from breakeven.utils.garbage import collection_paused

# Two threads that enter one library through different modules can each get it half imported.
_lock = threading.RLock()
hold_across_fork(_lock)


def import_submodule(name: str) -> ModuleType:
    """Import `breakeven.<name>`."""
    with _lock, collection_paused():
        return import_module(f"breakeven.{name}")

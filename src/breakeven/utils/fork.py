"""Hooks around a fork, on the systems that have one."""

import os
import sys
from collections.abc import Callable
from typing import Any


def register_at_fork(**hooks: Callable[[], object]) -> None:
    """Call `os.register_at_fork`, which Windows lacks."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def hold_across_fork(lock: Any) -> None:
    """Make a fork wait for this lock. The child could never take it from a thread that it lacks."""
    register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

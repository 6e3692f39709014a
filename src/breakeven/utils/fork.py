"""Hooks around a fork, on the systems that have one."""

import os
import sys
from collections.abc import Callable


def register_at_fork(**hooks: Callable[[], object]) -> None:
    """Call `os.register_at_fork`, which Windows lacks."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)

"""Warnings that point at the user's own line."""

import inspect
import traceback
import warnings


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn at the first line outside breakeven, however deep the call is."""
    # inspect.stack() would probe every loaded module, and so set off lazy imports.
    frames = traceback.walk_stack(inspect.currentframe())
    packages = [frame.f_globals.get("__package__") or "" for frame, _ in frames]
    ours = [depth for depth, name in enumerate(packages, 1) if name.startswith("breakeven")]
    warnings.warn(message, category, stacklevel=ours[-1] + 1)

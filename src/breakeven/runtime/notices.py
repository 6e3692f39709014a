"""Warnings that point at the user's own line."""

import inspect
import warnings


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    packages = [call.frame.f_globals.get("__package__") or "" for call in inspect.stack(0)]
    ours = [depth for depth, name in enumerate(packages, 1) if name.startswith("breakeven")]
    warnings.warn(message, category, stacklevel=ours[-1] + 1)

"""The errors that refuse, by name, a part of LightGBM's API that is not supported."""

from typing import Any, NoReturn


def refuse(what: str) -> NoReturn:
    raise ValueError(f"breakeven.lightgbm does not support {what}.")


def refuse_attribute(owner: object, name: str) -> NoReturn:
    """Serve as the `__getattr__` of a class that has only some of LightGBM's methods."""
    raise AttributeError(f"breakeven.lightgbm does not support {type(owner).__name__}.{name}.")


def refuse_arguments(**arguments: Any) -> None:
    """Refuse any of these arguments whose value is not None or False."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            refuse(name)

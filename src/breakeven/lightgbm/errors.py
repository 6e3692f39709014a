"""LightGBM's error, and the refusal by name of what is not supported."""

from typing import Any, NoReturn

from breakeven.translation import parameters

# Every bad parameter or input is a ValueError here, so a script that catches this catches those.
LightGBMError = ValueError


def refuse(*features: str) -> NoReturn:
    parameters.refuse("lightgbm", *features)


def refuse_attribute(owner: object, name: str) -> NoReturn:
    """Serve as the `__getattr__` of a class that has only some of LightGBM's methods."""
    raise AttributeError(
        f"breakeven.lightgbm does not support {type(owner).__name__}.{name}.", name=name
    )


def refuse_arguments(**arguments: Any) -> None:
    """Refuse any of these arguments whose value is not None or False."""
    if names := parameters.given_names(arguments):
        refuse(*names)

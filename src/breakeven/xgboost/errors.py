"""XGBoost's error, and the refusal by name of what is not supported."""

from typing import Any, NoReturn

from breakeven.translation import parameters

# XGBoost's is a kind of ValueError. Here, every bad parameter or input is a plain one.
XGBoostError = ValueError


def refuse(*features: str) -> NoReturn:
    parameters.refuse("xgboost", *features)


def refuse_arguments(**arguments: Any) -> None:
    """Refuse any of these arguments whose value is not None or False."""
    if names := parameters.given_names(arguments):
        refuse(*names)

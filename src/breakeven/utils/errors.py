"""Reporting several independent mistakes in one go, so that one run is enough to find them all."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
_MAX_LISTED = 20


class SeveralErrors(ValueError):
    """Its `args` are the messages, and it prints with one on each line."""

    @property
    def lines(self) -> list[str]:
        n_more = len(self.args) - _MAX_LISTED
        return [
            *self.args[:_MAX_LISTED],
            *[f"There are {n_more:,} more such errors."] * (n_more > 0),
        ]

    def __str__(self) -> str:
        return "\n".join(self.lines)


def attempt(function: Callable[..., T], *arguments: Any) -> T | ValueError:
    """Return the call's result, or the ValueError that it raised, for `raise_all`."""
    try:
        return function(*arguments)
    except ValueError as error:
        return error


def raise_all(attempts: Iterable[T | ValueError]) -> list[T]:
    """Return the results, if none is an error."""
    outcomes = list(attempts)
    errors = [outcome for outcome in outcomes if isinstance(outcome, ValueError)]
    if len(errors) > 1:
        groups = (own.args if isinstance(own, SeveralErrors) else [str(own)] for own in errors)
        raise SeveralErrors(*(message for group in groups for message in group))
    if errors:
        raise errors[0]
    return [outcome for outcome in outcomes if not isinstance(outcome, ValueError)]

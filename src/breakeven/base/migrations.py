"""Upgrades of stored state, from each format to the next. Pickles and model files share them."""

from collections.abc import Callable
from typing import Any, TypeAlias

STATE_FORMAT = 1
FORMAT_KEY = "_state_format"

State: TypeAlias = dict[str, Any]


def check_format(found: int) -> None:
    if found > STATE_FORMAT:
        raise ValueError(
            f"This model was saved in format {found} by a newer breakeven, and this one reads "
            f"formats up to {STATE_FORMAT}. Upgrade breakeven."
        )


def migrated(kind: type[Any], state: State) -> State:
    """A copy of an estimator's state in today's format."""
    check_format(found := state[FORMAT_KEY])
    state, class_names = dict(state), {base.__name__ for base in kind.__mro__}
    for number in range(found, STATE_FORMAT):
        _MIGRATIONS[number](class_names, state)
    return state | {FORMAT_KEY: STATE_FORMAT}


# By the format that it upgrades. Each gets the names of the class and its bases, and a state to
# change. It must replace values, and not change them in place, since a copied model shares them.
_MIGRATIONS: dict[int, Callable[[set[str], State], None]] = {}

"""Reading another library's parameters, and refusing by name those that are not supported."""

from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

_BOOLEANS = {"true": True, "+": True, "1": True, "false": False, "-": False, "0": False}


class UnsupportedError(ValueError):
    """The library could do this, and breakeven cannot. Under the patch, the library then does."""


def refuse(module: str, *features: str) -> NoReturn:
    raise UnsupportedError(f"breakeven.{module} does not support {'; '.join(features)}.")


def given_names(arguments: dict[str, Any]) -> list[str]:
    """The names of those arguments whose value is not None or False."""
    return [name for name, value in arguments.items() if value is not None and value is not False]


def as_list(value: Any) -> list[Any]:
    """Read None, one item, an iterable, or text such as "1,2" or "(1, 2)"."""
    if isinstance(value, str):
        return [item.strip() for item in value.strip("()[] ").split(",") if item.strip()]
    is_iterable = isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0
    return [] if value is None else list(value) if is_iterable else [value]


def convert(name: str, value: Any, default: Any) -> Any:
    """Convert a value to the type of its default, since both libraries accept any value as text."""
    cls = type(default)
    try:
        if cls is bool:
            return _BOOLEANS[str(value).lower()]
        if cls is int and float(value) % 1:
            raise ValueError(value)
        if cls is int and isinstance(value, str):
            return int(float(value))
        return value if default is None else cls(value)
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{name} must be of the type {cls.__name__}; got {value!r}.") from None


def as_seed(random_state: Any) -> Any:
    """Draw a seed from one of NumPy's generators. Any other value is returned as it is."""
    is_generator = isinstance(random_state, np.random.RandomState | np.random.Generator)
    return int(random_state.random() * 2**31) if is_generator else random_state


def query_starts_from_sizes(sizes: Any, n_rows: int) -> Any:
    """Check the sizes of queries, and return their first rows and then `n_rows`."""
    starts = np.cumsum(np.append(0, sizes), dtype=np.int64)
    if starts[-1] != n_rows or (np.diff(starts) < 0).any():
        raise ValueError(
            f"The group sizes add up to {starts[-1]:,}, and there are {n_rows:,} rows."
        )
    return np.unique(starts)


def group_sizes_of(rows: Any, sizes: Any) -> Any:
    """The sizes of the runs of one query among some rows of a set whose queries have `sizes`."""
    queries = np.arange(len(sizes)).repeat(sizes)[rows]
    return np.diff(np.flatnonzero(np.r_[True, queries[1:] != queries[:-1], True]))

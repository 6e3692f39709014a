"""Sections that several estimators' docstrings share."""

from collections.abc import Callable
from textwrap import indent
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def with_sections(**sections: str) -> Callable[[Class], Class]:
    """A class decorator that replaces each `{name}` in the docstring with that section."""

    def fill(estimator: Class) -> Class:
        text = estimator.__doc__ or ""
        margin = " " * 4 * ("\n    Parameters" in text)  # Python 3.13 strips a docstring's margin.
        for name, section in sections.items():
            text = text.replace(f"{{{name}}}", indent(section, margin).strip())
        estimator.__doc__ = text
        return estimator

    return fill

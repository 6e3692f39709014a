"""Pickling by stable class names, so that a class can move without breaking a pickle.

An ordinary pickle names the module that defines each class, and ours are private. So an instance
of a class in `class_names.py` is pickled as the call `breakeven._new_instance("SVC")`, followed by
its state. A user's subclass is pickled under its own name as usual.

Setting each class's `__module__` would also work, but `inspect.getsource` would then fail.
"""

import copyreg
from functools import partial
from typing import Any, TypeVar

from breakeven.utils.class_names import find_class, stable_name

Class = TypeVar("Class", bound=type[Any])


def pickled_by_stable_name(cls: Class) -> Class:
    """Register a class, if it has a stable name."""
    if name := stable_name(cls):
        copyreg.pickle(cls, partial(_reduce, name))
    return cls


def _new_instance(name: str, *args: Any) -> Any:
    """Create an instance without its state. Pickles call this, so its name never changes."""
    cls = find_class(name)
    return cls.__new__(cls, *args)


def _reduce(name: str, instance: Any) -> tuple[Any, ...]:
    # Named tuples and exceptions take their contents as arguments of `__new__`.
    args = instance.args if isinstance(instance, Exception) else ()
    args = instance if isinstance(instance, tuple) else args
    return _new_instance, (name, *args), instance.__getstate__()


_new_instance.__module__ = "breakeven"

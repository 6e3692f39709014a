"""Pickling by stable class names, so that a class can move without breaking a pickle.

An ordinary pickle names the module that defines each class, and ours are private. So an instance
of a registered class is pickled as the call `breakeven._new_instance("SVC")`, followed by its
state. A user's subclass is not registered, and is pickled under its own name as usual.

Setting each class's `__module__` would also work, but `inspect.getsource` would then fail.
"""

import copyreg
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from breakeven.storage.classes import PICKLED_CLASSES

PATCHED_PREFIX = "patched."
_classes: dict[str, type[Any]] = {}
_names: dict[type[Any], str] = {}


def register(classes: Mapping[str, type[Any]]) -> None:
    """Pickle the instances of these classes under these stable names."""
    for name, cls in classes.items():
        _classes[name], _names[cls] = cls, name
        copyreg.pickle(cls, _reduce)


def find_class(name: str) -> type[Any]:
    """Return the class that has this stable name."""
    if name.startswith(PATCHED_PREFIX):
        # These classes register themselves. They load much of scikit-learn, so they load late.
        import_module("breakeven.interop.patch.estimators")
    if name not in _classes:
        raise ValueError(f"This {name} was pickled by a newer breakeven. Upgrade breakeven.")
    return _classes[name]


def _new_instance(name: str, *args: Any) -> Any:
    """Create an instance without its state. Pickles call this, so its name never changes."""
    cls = find_class(name)
    return cls.__new__(cls, *args)


def _reduce(instance: Any) -> tuple[Any, ...]:
    # Named tuples and exceptions take their contents as arguments of `__new__`.
    args = instance.args if isinstance(instance, Exception) else ()
    args = instance if isinstance(instance, tuple) else args
    return _new_instance, (_names[type(instance)], *args), instance.__getstate__()


_new_instance.__module__ = "breakeven"
# Dask installs tblib, which takes over the pickling of every exception and names its module.
PICKLED_CLASSES["lightgbm.EarlyStopException"].__module__ = "breakeven.lightgbm"
register(PICKLED_CLASSES)

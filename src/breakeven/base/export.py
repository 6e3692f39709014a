"""Helpers for exporting a model to another library."""

import os
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeAlias

from breakeven.compat.sklearn import parameter_names
from breakeven.utils.atomic_file import atomic_write

Destination: TypeAlias = str | os.PathLike[str] | None


def write_or_return(text: str, path: Destination) -> str | None:
    """Write the text to the path, or return it if there is no path."""
    if path is None:
        return text
    with atomic_write(Path(path)) as draft:
        draft.write_bytes(text.encode())
    return None


def shared_parameters(model: Any, cls: type[Any]) -> dict[str, Any]:
    """The model's values for those parameters that the class has too."""
    return {name: vars(model)[name] for name in parameter_names(cls) if name in vars(model)}


def as_sklearn_estimator(model: Any, cls: type[Any], **changes: Any) -> Any:
    """Make an estimator of scikit-learn's class, with the model's parameters and fitted state."""
    other = cls(**shared_parameters(model, cls) | changes)
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
    del fitted["report_"]
    vars(other).update(deepcopy(fitted))
    return other


def sklearn_class_of(model: Any, module: Any) -> type[Any]:
    """The class in one of scikit-learn's modules that the model's class is named for."""
    names = (cls.__name__ for cls in type(model).__mro__)
    return next(getattr(module, name) for name in names if hasattr(module, name))

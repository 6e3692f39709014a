"""What every model's exports share."""

import os
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeAlias

from breakeven.utils.atomic_file import atomic_write

Destination: TypeAlias = str | os.PathLike[str] | None


def deliver(text: str, path: Destination) -> str | None:
    if path is None:
        return text
    with atomic_write(Path(path)) as draft:
        draft.write_bytes(text.encode())
    return None


def shared_parameters(model: Any, kind: type[Any]) -> dict[str, Any]:
    own = vars(model)
    return {name: own[name] for name in kind._get_param_names() if name in own}


def counterpart(model: Any, kind: type[Any], **changes: Any) -> Any:
    """One of scikit-learn's estimators with our model's parameters and fitted attributes."""
    other = kind(**shared_parameters(model, kind) | changes)
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
    del fitted["report_"]
    vars(other).update(deepcopy(fitted))
    return other


def kin(model: Any, module: Any) -> type[Any]:
    """The class in one of scikit-learn's modules that the model's class is named for."""
    names = (kind.__name__ for kind in type(model).__mro__)
    return next(getattr(module, name) for name in names if hasattr(module, name))

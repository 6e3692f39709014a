"""XGBoost's global settings. They concern its log and its memory pools, so none has an effect."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_settings = {"verbosity": 1, "nthread": 0, "use_rmm": False, "use_cuda_async_pool": False}


def get_config() -> dict[str, Any]:
    return dict(_settings)


def set_config(**settings: Any) -> None:
    if unknown := settings.keys() - _settings.keys():
        raise ValueError(f"Unknown global parameters: {sorted(unknown)}")
    _settings.update({name: value for name, value in settings.items() if value is not None})


@contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    before = get_config()
    set_config(**settings)
    try:
        yield
    finally:
        set_config(**before)

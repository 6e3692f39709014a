"""XGBoost's global settings. They concern its log and its memory pools, so none has an effect."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_DEFAULTS = {"verbosity": 1, "nthread": 0, "use_rmm": False, "use_cuda_async_pool": False}
# As in XGBoost, each thread has its own.
_settings = ContextVar[dict[str, Any]]("xgboost_settings")


def get_config() -> dict[str, Any]:
    return dict(_settings.get(_DEFAULTS))


def set_config(**settings: Any) -> None:
    if unknown := settings.keys() - _DEFAULTS.keys():
        raise ValueError(f"Unknown global parameters: {sorted(unknown)}")
    _settings.set(get_config() | {name: own for name, own in settings.items() if own is not None})


@contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    before = get_config()
    set_config(**settings)
    try:
        yield
    finally:
        set_config(**before)

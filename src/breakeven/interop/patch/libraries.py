"""The patch of LightGBM, XGBoost and shap, which waits until a script imports them.

An installed library keeps its own classes, and only its `train` and `cv` are replaced. Its
estimators call `train` too. A library that is not installed is served by our module of that name.
Of shap, only `TreeExplainer` is replaced.
"""

import inspect
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from breakeven.cuda.errors import GpuUnavailableError
from breakeven.interop.patch import journal
from breakeven.planner.report import Report
from breakeven.translation.training import closed_reports

# The module of ours whose estimators call `train`.
_ESTIMATOR_MODULES = {"lightgbm": "estimators", "xgboost": "base"}
_PATCHED = {*_ESTIMATOR_MODULES, "shap"}
# A failure of these kinds is ours, or else the library will raise it again.
_REFUSALS = TypeError, ValueError, GpuUnavailableError


class LibraryPatch(MetaPathFinder, Loader):
    """An import hook that patches each library as it is imported."""

    def __init__(self) -> None:
        self._originals: list[tuple[ModuleType, str, Any]] = []
        self._served: list[str] = []
        for name in _PATCHED & sys.modules.keys():
            self._patch_installed(sys.modules[name])
        sys.meta_path.insert(0, self)

    def undo(self) -> None:
        sys.meta_path.remove(self)
        for module, name, original in reversed(self._originals):
            setattr(module, name, original)
        for name in self._served:
            sys.modules.pop(name, None)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, submodule = name.partition(".")
        if submodule:
            is_ours = package in self._served and f"breakeven.{name}" in sys.modules
            return ModuleSpec(name, self) if is_ours else None
        if name not in _PATCHED:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (other.find_spec(name, path) for other in others)), None)
        if spec is None or spec.origin is None:  # The latter is only a folder of that name.
            return ModuleSpec(name, self, is_package=True) if name in _ESTIMATOR_MODULES else None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            self._patch_installed(module)

        spec.loader.exec_module = execute_and_patch
        return spec

    def exec_module(self, module: ModuleType) -> None:
        """Fill the stand-in for a library that is not installed, or for one of its modules."""
        name = module.__name__
        self._served.append(name)
        kept = {key: vars(module).get(key) for key in ("__name__", "__spec__", "__path__")}
        vars(module).update(vars(import_module(f"breakeven.{name}")) | kept)
        if name in _ESTIMATOR_MODULES:
            for key in ("train", "cv"):
                setattr(module, key, _recording(f"{name}.{key}")(getattr(module, key)))
            estimators = import_module(f"breakeven.{name}.{_ESTIMATOR_MODULES[name]}")
            self._replace([estimators], "train", module.train)

    def _patch_installed(self, library: ModuleType) -> None:
        name = library.__name__
        bridge = import_module(f"breakeven.interop.patch.{name}")
        if name == "shap":
            self._replace([library, library.explainers], "TreeExplainer", bridge.TreeExplainer)
            return
        modules = [library, *(import_module(f"{name}.{own}") for own in bridge.SUBMODULES)]
        for key in ("train", "cv"):
            original = getattr(library, key)
            self._replace(modules, key, _with_fallback(name, original, getattr(bridge, key)))
        for key, replacement in bridge.OTHER_REPLACEMENTS.items():
            self._replace(modules, key, replacement)

    def _replace(self, modules: list[ModuleType], name: str, replacement: Any) -> None:
        for module in modules:
            if name in vars(module):
                self._originals.append((module, name, getattr(module, name)))
                setattr(module, name, replacement)


@contextmanager
def _recording(name: str) -> Iterator[None]:
    """Add an entry to the journal for the training in a block, unless that raises."""
    started, reports = time.perf_counter(), list[Report]()
    token = closed_reports.set(reports)
    try:
        yield
    finally:
        closed_reports.reset(token)
    if reports:
        seconds = time.perf_counter() - started
        journal.append(journal.JournalEntry(name, reports[0].device, seconds, reports[0].reason))


def _with_fallback(
    library: str, original: Callable[..., Any], ours: Callable[..., Any]
) -> Callable[..., Any]:
    name, signature = f"{library}.{original.__name__}", inspect.signature(original)

    @wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        for key, value in bound.arguments.items():
            if isinstance(value, Iterator):  # A fallback must be able to read the folds again.
                bound.arguments[key] = list(value)
        try:
            with _recording(name):
                return ours(**bound.arguments)
        except _REFUSALS as error:
            reason = str(error).partition("\n")[0]
        started = time.perf_counter()
        result = original(*bound.args, **bound.kwargs)
        journal.append(journal.JournalEntry(name, library, time.perf_counter() - started, reason))
        return result

    return call

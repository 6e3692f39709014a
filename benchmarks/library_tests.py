"""Run LightGBM's or XGBoost's own Python tests, from a checkout, against our module of that name.

Nothing falls back to the library, which need not be installed. The status is 1 if under 80% of the
public tests pass.
"""

import argparse
import importlib
import os
import socket
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

import pytest

from benchmarks.outcomes import OutcomePlugin

MIN_PASS_RATE = 0.8
TEST_FOLDERS = {"lightgbm": "tests/python_package_test", "xgboost": "tests/python"}
# These files test clusters, other programs, or the library's own build.
LEFT_OUT = "dask", "tracker", "collective", "demos", "openmp", "dual", "model_compatibility"
# These modules only help the tests, so they come from the checkout.
HELPERS = "compat", "_typing", "testing"

# These lack an underscore, but are in a module that the API reference leaves out.
INTERNAL = "SingleBatchInternalIter", "pandas_pyarrow_mapper"


class _Absent(type):
    """The type of a name that our module lacks. A test fails if it calls it or a part of it."""

    def __call__(cls, *args, **kwargs):
        if "PYTEST_CURRENT_TEST" not in os.environ:  # It is listing the parameters of a test.
            return ()
        raise AttributeError(f"Our module has no {cls.__name__}.", name=cls.__name__)

    def __iter__(cls):
        return iter(cls())

    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return _Absent(f"{cls.__name__}.{name}", (), {})


class StandIn(MetaPathFinder, Loader):
    """Serves the library's modules with our public names in them."""

    def __init__(self, library, checkout):
        self._library, self._ours = library, importlib.import_module(f"breakeven.{library}")
        self._folder = checkout / "python-package" / library

    def find_spec(self, name, path, target=None):
        package, *inner = name.split(".")
        if package != self._library:
            return None
        if inner and inner[0] in HELPERS:
            return PathFinder.find_spec(name, path)
        if inner and not any(self._folder.glob(f"{inner[0]}*")):
            return None
        spec = ModuleSpec(name, self, origin=str(self._folder / "__init__.py"))
        spec.submodule_search_locations, spec.has_location = [str(self._folder)], True
        return spec

    def exec_module(self, module):
        ours = self._ours
        inner = module.__name__.rpartition(".")[2]
        sources = [ours, getattr(ours, inner)] if inner in ours.__all__ else [ours]
        for source in sources:
            names = getattr(source, "__all__", vars(source))
            vars(module).update({name: getattr(source, name) for name in names if name[0] != "_"})
        if hasattr(ours, "LGBMModel"):  # LightGBM's tests read their own exemptions from this.
            ours.LGBMModel._more_tags = lambda model: {"_xfail_checks": {}}
        module.__version__, module.__getattr__ = ours.__version__, self._find_absent

    def _find_absent(self, name):
        """Give a submodule, or a class that lets a file be imported and fails when it is used."""
        if name.startswith("__") or name in ("pytest_plugins", "pytestmark"):
            raise AttributeError(name)
        if (self._folder / f"{name}.py").exists() or (self._folder / name).is_dir():
            return importlib.import_module(f"{self._library}.{name}")

        if name == "is_pd_cat_dtype":  # XGBoost's generators of test data need this.
            return lambda dtype: str(dtype) == "category"
        if name in INTERNAL:
            name = f"_{name}"
        return _Absent(name, (Warning if name.endswith("Warning") else object,), {})


class LibraryPlugin(OutcomePlugin):
    """Notes which tests call our module, and skips those that would download data."""

    finds_private_at_run_time = True

    def __init__(self, library):
        super().__init__(library, test_tools=(f"{library}.testing", f"{library}._typing"))

    def pytest_configure(self):
        def skip(*args, **kwargs):
            pytest.skip("It needs the network.")

        socket.getaddrinfo = socket.socket.connect = skip

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_pyfunc_call(self):
        def note_first_use(frame, event, argument):
            if frame.f_globals.get("__name__", "").startswith("breakeven."):
                self.is_used = True
                sys.setprofile(None)

        sys.setprofile(note_first_use)
        try:
            return (yield)
        finally:
            sys.setprofile(None)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.library_tests", description=__doc__)
    parser.add_argument("checkout", type=Path)
    options, pytest_args = parser.parse_known_args()
    checkout = options.checkout.resolve()
    found = [name for name in TEST_FOLDERS if (checkout / "python-package" / name).is_dir()]
    if not found:
        parser.error(f"{checkout} is not a checkout of LightGBM or XGBoost.")
    library, plugin = found[0], LibraryPlugin(found[0])
    sys.meta_path.insert(0, StandIn(library, checkout))
    files = sorted((checkout / TEST_FOLDERS[library]).glob("test_*.py"))
    files = [str(file) for file in files if file.stem.removeprefix("test_") not in LEFT_OUT]
    os.chdir(checkout)  # Some tests find their data from there.
    plugin.run("--rootdir", str(checkout), "--continue-on-collection-errors", *pytest_args, *files)
    plugin.print_failures()
    modules = dict.fromkeys(module for module, _ in plugin.outcomes)
    pass_rate = plugin.print_counts({name.rpartition(".")[2]: [name] for name in modules})
    print(f"\n{pass_rate:.1%} of the public tests of {library} pass.")
    return int(pass_rate < MIN_PASS_RATE)


if __name__ == "__main__":
    sys.exit(main())

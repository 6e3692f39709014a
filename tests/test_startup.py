"""What a new process imports and compiles."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.storage.zoo import SAMPLES

CHECKOUT = Path(__file__).parents[1]


def run(script):
    return subprocess.check_output([sys.executable, "-c", script], cwd=CHECKOUT, text=True)


def imported_by(script):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    return set(run(f"{listing}\n{script}").splitlines()[-1].split())


@pytest.mark.parametrize(
    "script", ["import breakeven", "import breakeven.cli; breakeven.cli.main(['--help'])"]
)
def test_no_large_library_is_imported_before_it_is_needed(script):
    modules = imported_by(script)
    assert "breakeven" in modules and not modules & {"numpy", "sklearn", "numba", "pyarrow"}


def test_a_loaded_model_imports_only_its_own_family():
    path = SAMPLES / "3" / "booster-quantiles-numbers.be"
    modules = imported_by(f"import breakeven; breakeven.load(r'{path}').predict([[0, 1, 2, 3]])")
    others = {f"breakeven.{name}" for name in ("svm", "forest", "search", "lightgbm", "auto")}
    assert "breakeven.boosting" in modules and not modules & (others | {"sklearn.metrics", "dask"})


def test_threads_may_use_different_names_first():
    script = """
import breakeven
from concurrent.futures import ThreadPoolExecutor

names = "SVC", "load", "HistGradientBoostingClassifier", "lightgbm"
print(*(found.__name__ for found in ThreadPoolExecutor(4).map(breakeven.__getattr__, names)))
"""
    assert run(script) == "SVC load HistGradientBoostingClassifier breakeven.lightgbm\n"


def test_everyday_work_calls_no_kernel_that_the_small_fits_lack():
    script = """
from benchmarks import everyday
from breakeven.calibration.compilation import run_quietly
from breakeven.calibration.small_fits import FAMILIES
from breakeven.compat import numba_cache

for functions in FAMILIES.values():
    for fits in functions:
        run_quietly(fits, ["cpu"])
numba_cache._FunctionCache.load_overload = lambda self, types, _: print(self._name, types)
print(everyday.run("cpu"))
"""
    assert run(script) == "0\n"

"""Run scikit-learn's own installed tests against our classes, and count those that pass.

Nothing falls back to scikit-learn, except with --patched. Exits with 1 if under 90% of the public
tests pass.
"""

import argparse
import ast
import inspect
import sys
import textwrap
from collections import Counter, defaultdict
from functools import cache

import pytest
import sklearn

from breakeven.base.state import VersionedState
from breakeven.interop.patch.patch import replace
from breakeven.interop.patch.stand_ins import STAND_INS
from breakeven.storage.classes import REPLACEMENTS

BOOSTING = "ensemble._hist_gradient_boosting.tests"
AREAS = {
    "PCA": ["decomposition.tests.test_pca"],
    "forests": ["ensemble.tests.test_forest"],
    "boosting": [
        f"{BOOSTING}.test_{name}"
        for name in ("gradient_boosting", "warm_start", "monotonic_constraints", "compare_lightgbm")
    ],
    "SVMs": ["svm.tests.test_svm", "svm.tests.test_sparse"],
    "search": ["model_selection.tests.test_search"],
}
LEAST_SHARE = 0.9
PASSED, FAILED, PRIVATE, UNRELATED, SKIPPED = "passed", "failed", "private", "unrelated", "skipped"


class Plugin:
    """Sorts each test by what it uses, which is decided apart from whether it passes."""

    def __init__(self, classes):
        self._classes = classes
        self.verdicts, self.errors, self._is_used = {}, {}, False

    def pytest_configure(self):
        replace(self._classes)

        def noting_use(model, name):
            self._is_used = True
            return object.__getattribute__(model, name)

        VersionedState.__getattribute__ = noting_use

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        self._is_used = False
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if report.when == "call" or (report.when == "setup" and not report.passed):
            key = item.module.__name__.removeprefix("sklearn."), item.name
            self.verdicts[key] = self._verdict(item, report)
            if call.excinfo:
                self.errors[key] = " ".join(call.excinfo.exconly().split())[:300]
        return report

    def _verdict(self, item, report):
        if report.skipped:
            return SKIPPED
        if uses_private_names(inspect.unwrap(item.function)):
            return PRIVATE
        return FAILED if report.failed else PASSED if self._is_used else UNRELATED


@cache
def uses_private_names(function):
    """Whether it, or a helper in its file, has a private attribute or import of scikit-learn's."""
    private = _private_imports(inspect.getmodule(function))
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
        if isinstance(node, ast.Attribute) and _is_private(node.attr):
            return True
        if isinstance(node, ast.Name) and node.id != function.__name__:
            helper = function.__globals__.get(node.id)
            is_helper = inspect.isfunction(helper) and helper.__module__ == function.__module__
            if node.id in private or (is_helper and uses_private_names(inspect.unwrap(helper))):
                return True
    return False


@cache
def _private_imports(module):
    """`sklearn.utils` and the `tests` packages hold the tests' own tools."""
    paths = {
        alias.asname or alias.name: f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    return {
        name
        for name, path in paths.items()
        if path.startswith("sklearn.")
        and not (path.startswith("sklearn.utils.") or ".tests." in path)
        and any(map(_is_private, path.split(".")))
    }


def _is_private(name):
    return name.startswith("_") and not name.endswith("__")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.conformance", description=__doc__)
    parser.add_argument("--only", choices=AREAS, nargs="+", default=list(AREAS))
    parser.add_argument("--patched", action="store_true", help="as under `breakeven run`")
    options, for_pytest = parser.parse_known_args()
    modules = [f"sklearn.{module}" for area in options.only for module in AREAS[area]]
    plugin = Plugin(STAND_INS if options.patched else REPLACEMENTS)
    quiet = ["-q", "--tb=no", "-rN", "--disable-warnings"]
    apart = ["-c", "/dev/null", "-p", "no:cacheprovider"]  # from this project's settings
    pytest.main([*quiet, *apart, *for_pytest, "--pyargs", *modules], [plugin])
    show_failures(plugin)
    total = show_counts(plugin.verdicts, options.only)
    share = total[PASSED] / max(total[PASSED] + total[FAILED], 1)
    print(f"\n{share:.1%} of the public tests of scikit-learn {sklearn.__version__} pass.")
    return int(share < LEAST_SHARE)


def show_failures(plugin):
    errors = defaultdict(list)
    for (module, name), verdict in plugin.verdicts.items():
        if verdict == FAILED:
            test = f"{module.rpartition('.')[2]}::{name.partition('[')[0]}"
            errors[test].append(plugin.errors.get((module, name), ""))
    for test, own in errors.items():
        print(f"{test} ({len(own)}): {own[0]}")


def show_counts(verdicts, areas):
    counts = {
        area: Counter(v for (module, _), v in verdicts.items() if module in AREAS[area])
        for area in areas
    }
    counts["all"] = sum(counts.values(), Counter())
    kinds = PASSED, FAILED, PRIVATE, UNRELATED, SKIPPED
    print("\n" + " " * 10 + "".join(f"{kind:>11}" for kind in kinds))
    for area, own in counts.items():
        print(f"{area:<10}" + "".join(f"{own[kind]:>11}" for kind in kinds))
    return counts["all"]


if __name__ == "__main__":
    sys.exit(main())

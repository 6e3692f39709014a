"""Run scikit-learn's own installed tests against our classes, and count those that pass.

Nothing falls back to scikit-learn, except with --patched. The status is 1 if under 90% of the
public tests pass.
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
from breakeven.interop.patch.estimators import PATCHED_CLASSES
from breakeven.interop.patch.patch import replace_classes
from breakeven.utils.class_names import REPLACEMENTS, find_class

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
MIN_PASS_RATE = 0.9
PASSED, FAILED, PRIVATE, UNRELATED, SKIPPED = "passed", "failed", "private", "unrelated", "skipped"


class ConformancePlugin:
    """A pytest plugin that puts our classes in scikit-learn's place, and classifies each test.

    A test is private if it uses scikit-learn's private names, whether or not it passes. It is
    unrelated if it passes without touching any of our estimators.
    """

    def __init__(self, classes):
        self._classes = classes
        self.outcomes, self.errors, self._is_used = {}, {}, False

    def pytest_configure(self):
        replace_classes(self._classes)

        def record_use(model, name):
            self._is_used = True
            return object.__getattribute__(model, name)

        VersionedState.__getattribute__ = record_use

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        self._is_used = False
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if report.when == "call" or (report.when == "setup" and not report.passed):
            key = item.module.__name__.removeprefix("sklearn."), item.name
            self.outcomes[key] = self._outcome(item, report)
            if call.excinfo:
                self.errors[key] = " ".join(call.excinfo.exconly().split())[:300]
        return report

    def _outcome(self, item, report):
        if report.skipped:
            return SKIPPED
        if uses_private_names(inspect.unwrap(item.function)):
            return PRIVATE
        return FAILED if report.failed else PASSED if self._is_used else UNRELATED


@cache
def uses_private_names(function):
    """Whether a test, or a helper in its file, uses a private attribute or import."""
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
    """List a module's private imports, except test tools from `sklearn.utils` and `tests`."""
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
    parser.add_argument("--patched", action="store_true", help="Run as under `breakeven run`.")
    options, pytest_args = parser.parse_known_args()
    modules = [f"sklearn.{module}" for area in options.only for module in AREAS[area]]
    ours = {module: list(map(find_class, names)) for module, names in REPLACEMENTS.items()}
    plugin = ConformancePlugin(PATCHED_CLASSES if options.patched else ours)
    quiet = ["-q", "--tb=no", "-rN", "--disable-warnings"]
    isolated = ["-c", "/dev/null", "-p", "no:cacheprovider"]  # Ignore this project's settings.
    pytest.main([*quiet, *isolated, *pytest_args, "--pyargs", *modules], [plugin])
    print_failures(plugin)
    total = print_counts(plugin.outcomes, options.only)
    pass_rate = total[PASSED] / max(total[PASSED] + total[FAILED], 1)
    print(f"\n{pass_rate:.1%} of the public tests of scikit-learn {sklearn.__version__} pass.")
    return int(pass_rate < MIN_PASS_RATE)


def print_failures(plugin):
    errors = defaultdict(list)
    for (module, name), outcome in plugin.outcomes.items():
        if outcome == FAILED:
            test = f"{module.rpartition('.')[2]}::{name.partition('[')[0]}"
            errors[test].append(plugin.errors.get((module, name), ""))
    for test, messages in errors.items():
        print(f"{test} ({len(messages)}): {messages[0]}")


def print_counts(outcomes, areas):
    counts = {
        area: Counter(o for (module, _), o in outcomes.items() if module in AREAS[area])
        for area in areas
    }
    counts["all"] = sum(counts.values(), Counter())
    columns = PASSED, FAILED, PRIVATE, UNRELATED, SKIPPED
    print("\n" + " " * 10 + "".join(f"{column:>11}" for column in columns))
    for area, count in counts.items():
        print(f"{area:<10}" + "".join(f"{count[column]:>11}" for column in columns))
    return counts["all"]


if __name__ == "__main__":
    sys.exit(main())

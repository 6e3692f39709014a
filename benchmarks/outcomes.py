"""Running another library's tests on our classes, and telling its public tests from the rest."""

import ast
import inspect
import textwrap
from collections import Counter, defaultdict
from functools import cache

import pytest

PASSED, FAILED, PRIVATE, UNRELATED, SKIPPED = "passed", "failed", "private", "unrelated", "skipped"


class OutcomePlugin:
    """A pytest plugin that classifies each test of `library`.

    A test is private if it uses the library's private names, whether or not it passes. It is
    unrelated if it passes without setting `is_used`. Modules whose names have any of `test_tools`
    are not private, whatever they are called.
    """

    # With this, so is a test that fails when a helper in another file asks for a private name.
    finds_private_at_run_time = False

    def __init__(self, library, test_tools):
        self._library, self._test_tools = library, test_tools
        self.outcomes, self.errors, self.is_used = {}, {}, False

    def run(self, *arguments):
        quiet = ["-q", "--tb=no", "-rN", "--disable-warnings"]
        isolated = ["-c", "/dev/null", "-p", "no:cacheprovider"]  # Ignore this project's settings.
        pytest.main([*quiet, *isolated, *arguments], [self])

    def print_failures(self):
        errors = defaultdict(list)
        for (module, name), outcome in self.outcomes.items():
            if outcome == FAILED:
                test = f"{module.rpartition('.')[2]}::{name.partition('[')[0]}"
                errors[test].append(self.errors.get((module, name), ""))
        for test, messages in errors.items():
            print(f"{test} ({len(messages)}): {messages[0]}")

    def print_counts(self, areas):
        """Print the outcomes for each named list of modules, and return the public pass rate."""
        counts = {
            area: Counter(o for (module, _), o in self.outcomes.items() if module in modules)
            for area, modules in areas.items()
        }
        total = counts["all"] = sum(counts.values(), Counter())
        columns, width = (PASSED, FAILED, PRIVATE, UNRELATED, SKIPPED), max(map(len, counts))
        print("\n" + " " * width + "".join(f"{column:>11}" for column in columns))
        for area, count in counts.items():
            print(area.ljust(width) + "".join(f"{count[column]:>11}" for column in columns))
        return total[PASSED] / max(total[PASSED] + total[FAILED], 1)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        self.is_used = False
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if report.when == "call" or (report.when == "setup" and not report.passed):
            owner = f"{item.cls.__name__}." if item.cls else ""
            key = item.module.__name__.removeprefix(f"{self._library}."), owner + item.name
            self.outcomes[key] = self._outcome(item, report, call.excinfo and call.excinfo.value)
            if call.excinfo:
                self.errors[key] = " ".join(call.excinfo.exconly().split())[:300]
        return report

    def _outcome(self, item, report, error):
        if report.skipped:
            return SKIPPED
        if _uses_private_names(inspect.unwrap(item.function), self._library, self._test_tools):
            return PRIVATE
        if (
            self.finds_private_at_run_time
            and isinstance(error, AttributeError)
            and _is_private(error.name or "")
        ):
            return PRIVATE
        return FAILED if report.failed else PASSED if self.is_used else UNRELATED


@cache
def _uses_private_names(function, library, test_tools):
    """Whether a test, or a helper in its file, uses a private attribute or import."""
    private = _private_imports(inspect.getmodule(function), library, test_tools)
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
        if isinstance(node, ast.Attribute) and _is_private(node.attr):
            return True
        if isinstance(node, ast.Name) and node.id != function.__name__:
            helper = function.__globals__.get(node.id)
            is_helper = inspect.isfunction(helper) and helper.__module__ == function.__module__
            if node.id in private or (
                is_helper and _uses_private_names(inspect.unwrap(helper), library, test_tools)
            ):
                return True
    return False


@cache
def _private_imports(module, library, test_tools):
    paths = {
        alias.asname or alias.name: f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    return {
        name
        for name, path in paths.items()
        if path.startswith(f"{library}.")
        and not any(part in path for part in test_tools)
        and any(map(_is_private, path.split(".")))
    }


def _is_private(name):
    return name.startswith("_") and not name.endswith("__")

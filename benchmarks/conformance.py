"""Run scikit-learn's own installed tests against our classes, and count those that pass.

Nothing falls back to scikit-learn, except with --patched. The status is 1 if under 95% of the
public tests pass.
"""

import argparse
import sys

import sklearn

from benchmarks.outcomes import OutcomePlugin
from breakeven.base.state import VersionedState
from breakeven.interop.patch.estimators import PATCHED_CLASSES
from breakeven.interop.patch.patch import replace_classes
from breakeven.utils.class_names import REPLACEMENTS, find_class

BOOSTING = "ensemble._hist_gradient_boosting.tests"
AREAS = {
    "PCA": ["decomposition.tests.test_pca", "decomposition.tests.test_truncated_svd"],
    "forests": ["ensemble.tests.test_forest"],
    "boosting": [
        f"{BOOSTING}.test_{name}"
        for name in ("gradient_boosting", "warm_start", "monotonic_constraints", "compare_lightgbm")
    ],
    "SVMs": ["svm.tests.test_svm", "svm.tests.test_sparse"],
    "search": ["model_selection.tests.test_search"],
}
MIN_PASS_RATE = 0.95


class ConformancePlugin(OutcomePlugin):
    """Puts our classes in scikit-learn's place, and notes which tests touch them."""

    def __init__(self, classes):
        super().__init__("sklearn", test_tools=("sklearn.utils.", ".tests."))
        self._classes = classes

    def pytest_configure(self):
        replace_classes(self._classes)

        def record_use(model, name):
            self.is_used = True
            return object.__getattribute__(model, name)

        VersionedState.__getattribute__ = record_use


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.conformance", description=__doc__)
    parser.add_argument("--only", choices=AREAS, nargs="+", default=list(AREAS))
    parser.add_argument("--patched", action="store_true", help="Run as under `breakeven run`.")
    options, pytest_args = parser.parse_known_args()
    modules = [f"sklearn.{module}" for area in options.only for module in AREAS[area]]
    ours = {module: list(map(find_class, names)) for module, names in REPLACEMENTS.items()}
    plugin = ConformancePlugin(PATCHED_CLASSES if options.patched else ours)
    plugin.run(*pytest_args, "--pyargs", *modules)
    plugin.print_failures()
    pass_rate = plugin.print_counts({area: AREAS[area] for area in options.only})
    print(f"\n{pass_rate:.1%} of the public tests of scikit-learn {sklearn.__version__} pass.")
    return int(pass_rate < MIN_PASS_RATE)


if __name__ == "__main__":
    sys.exit(main())

"""Time breakeven beside each installed peer. The status is 1 if a result of ours is inaccurate."""

import argparse
import importlib
import re
import sys
from pathlib import Path

import breakeven as be
from benchmarks import harness
from benchmarks.results import ResultsFile
from breakeven.planner.choice import history
from breakeven.utils.units import format_seconds

SUITES = "load", "pca", "boosting", "forest", "svm", "search", "interop", "shapes", "growth"
SUITES += "strongest", "strongest_cpu", "categories", "options", "cluster", "planner", "real"
SUITES += "planner_real", "real_speed", "startup", "notebooks", "notebook_seeds", "shap", "auto"
SUITES += "genotypes", "linear", "gpus", "projections", "memory"
# Each of these suites reduces many calls to a few figures.
SUMMARY_SUITES = "planner", "planner_real", "real_speed", "notebook_seeds", "projections"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--only", default="", help="Run only the cases that match this pattern.")
    parser.add_argument("--json", type=Path, help="Save results here, and skip the cases it has.")
    parser.add_argument("--again", action="store_true", help="Repeat those, but not slow peers.")
    options = parser.parse_args()

    be.warm_up()
    results, is_accurate = ResultsFile(options.json), True
    print(*(f"{name}: {value}" for name, value in results.machine.items()), sep="\n")
    history.warned_devices.update({"cpu", "cuda"})  # Cases force their device on purpose.

    def should_run(suite, name):
        return re.search(options.only, name) and (options.again or not results.has(suite, name))

    for suite in options.suites:
        module = importlib.import_module(f"benchmarks.{suite}")
        if suite in SUMMARY_SUITES:
            if should_run(suite, suite):
                results.add(suite, suite, module.run())
        elif suite == "auto":
            for name, compare in module.comparisons().items():
                if should_run(suite, name):
                    results.add(suite, name, compare())
        elif suite == "real":
            for name, result in module.run(options.only):
                results.add(suite, name, result)
                is_accurate &= result["status"] != "WORSE"
        else:
            for case in module.cases():
                if should_run(suite, case.name):
                    results.add(suite, case.name, result := harness.run(case))
                    print_result(case.name, result)
                    is_accurate &= result["accurate"]
    return 0 if is_accurate else 1


def print_result(case, result):
    print(f"\n{case}")
    for name, seconds in result["seconds"].items():
        ratio = seconds / result["seconds"][harness.OURS]
        error = f"  error {result['errors'][name]:.1e}" if name in result["errors"] else ""
        print(f"  {name:<26}{format_seconds(seconds):>10}{ratio:>9.2f}x ours{error}")
    for name, metric in result["metrics"].items():
        print(f"  {name:<26}{metric['value']:>10.3f}   at most {metric['max']}")
    seconds = result["target_seconds"]
    target = "none" if seconds == harness.NO_TARGET else format_seconds(seconds)
    status = "INACCURATE" if not result["accurate"] else "met" if result["met"] else "MISSED"
    print(f"  {'target':<26}{target:>10}   {status}", flush=True)


if __name__ == "__main__":
    sys.exit(main())

"""Time breakeven beside each installed peer. Exits with 1 if a result of ours is inaccurate."""

import argparse
import importlib
import re
import sys
from pathlib import Path

import breakeven as be
from benchmarks import harness, planner
from benchmarks.record import Record
from breakeven.planner.choice import history
from breakeven.utils.units import format_seconds

SUITES = "load", "pca", "boosting", "forest", "svm", "search", "interop", "shapes", "growth"
SUITES += "cluster", "planner", "real"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--only", default="", help="run only cases whose name matches this pattern")
    parser.add_argument("--json", type=Path, help="keep results here, and skip the cases it has")
    parser.add_argument("--again", action="store_true", help="skip only its slow peers")
    options = parser.parse_args()

    be.warm_up()
    record, is_accurate = Record(options.json), True
    print(*(f"{name}: {value}" for name, value in record.machine.items()), sep="\n")
    history.warned_of.update({"cpu", "cuda"})  # Cases force their device on purpose.

    def is_due(suite, name):
        return re.search(options.only, name) and (options.again or not record.has(suite, name))

    for suite in options.suites:
        if suite == "planner":
            if is_due(suite, suite):
                figures, cases = planner.results()
                record.add(suite, suite, {"figures": figures, "cases": cases})
                show_figures(figures)
            continue
        if suite == "real":
            cases = importlib.import_module("benchmarks.real").results(options.only)
            for name, result in cases.items():
                record.add(suite, name, result)
            is_accurate &= all(own["verdict"] != "WORSE" for own in cases.values())
            continue
        for case in importlib.import_module(f"benchmarks.{suite}").cases():
            if is_due(suite, case.name):
                record.add(suite, case.name, result := harness.run(case))
                show(case.name, result)
                is_accurate &= result["accurate"]
    return 0 if is_accurate else 1


def show(case, result):
    verdict = "INACCURATE" if not result["accurate"] else "met" if result["met"] else "MISSED"
    print(f"\n{case}")
    for name, seconds in result["seconds"].items():
        ratio = seconds / result["seconds"][harness.OURS]
        error = f"  error {result['errors'][name]:.1e}" if name in result["errors"] else ""
        print(f"  {name:<26}{format_seconds(seconds):>10}{ratio:>9.2f}x ours{error}")
    for name, bound in result["bounds"].items():
        print(f"  {name:<26}{bound['value']:>10.3f}   at most {bound['most']}")
    print(f"  {'target':<26}{format_seconds(result['target_seconds']):>10}   {verdict}", flush=True)


def show_figures(figures):
    print()
    for figure in figures:
        verdict = "met" if figure["met"] else "MISSED"
        must = "" if figure["most"] is None else f"   at most {figure['most']}   {verdict}"
        print(f"{figure['figure']:<50}{figure['value']:>9.3f}{must}", flush=True)


if __name__ == "__main__":
    sys.exit(main())

"""Time breakeven beside each installed peer. Exits with 1 if a result of ours is inaccurate."""

import argparse
import json
import platform
import sys
from pathlib import Path

import breakeven as be
from benchmarks import boosting, cluster, forest, harness, interop, load, pca, planner, search, svm
from breakeven.cli.doctor import versions
from breakeven.planner.choice import history
from breakeven.runtime.disk import atomic_write
from breakeven.runtime.gpu import gpu_obstacle, start_gpu
from breakeven.runtime.settings import n_threads
from breakeven.runtime.units import format_seconds

SUITES = {
    "load": load.cases,
    "pca": pca.cases,
    "boosting": boosting.cases,
    "forest": forest.cases,
    "svm": svm.cases,
    "search": search.cases,
    "cluster": cluster.cases,
    "interop": interop.cases,
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="+", choices=[*SUITES, "planner"])
    parser.add_argument("--only", default="", help="run only cases whose name contains this")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    options = parser.parse_args()

    be.warm_up()
    machine = describe_machine()
    print(*(f"{name}: {value}" for name, value in machine.items()), sep="\n")
    history.warned_of.update({"cpu", "cuda"})  # Cases force their device on purpose.
    results = []
    record = {"machine": machine, "results": results}
    for suite in options.suites:
        if suite == "planner":
            figures, cases = planner.results()
            record["planner"] = {"figures": figures, "cases": cases}
            show_figures(figures)
            continue
        for case in SUITES[suite]():
            if options.only in case.name:
                results.append(harness.run(case))
                show(results[-1])
    if options.json:
        with atomic_write(options.json) as draft:
            draft.write_text(json.dumps(record, indent=2))
    return 0 if all(result["accurate"] for result in results) else 1


def describe_machine():
    obstacle = gpu_obstacle()
    return {
        "gpu": f"none, so its cases are left out ({obstacle})"
        if obstacle
        else start_gpu().card.name,
        "cpu": f"{n_threads()} threads, {platform.machine()}",
        "versions": versions("torch", "lightgbm", "xgboost", "xgboost-cpu"),
    }


def show(result):
    verdict = "INACCURATE" if not result["accurate"] else "met" if result["met"] else "MISSED"
    print(f"\n{result['case']}")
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

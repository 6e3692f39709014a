"""Each algorithm's default fit on both devices as the rows grow: `python -m benchmarks.crossover`.

It writes the times as JSON, and draws them beside the planner's predictions.
"""

import argparse
import json
import time
from pathlib import Path

from sklearn.base import clone

import breakeven as be
from benchmarks import workloads
from benchmarks.record import describe_machine
from breakeven.planner.choice import history

ROWS = (100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
_MOST_SECONDS, _ENOUGH_SECONDS, _MOST_RUNS = 0.35, 0.2, 5
_LINES = {"GPU": ("cuda", 16), "CPU, 16 threads": ("cpu", 16), "CPU, 2 threads": ("cpu", 2)}
_PANELS = {
    "PCA, 2 components of 200 columns": (be.PCA(2), workloads.genotypes, 200, 4),
    "Boosting, 100 rounds, 28 columns": (
        be.HistGradientBoostingClassifier(early_stopping=False),
        *(workloads.table, 28, 2),
    ),
    "Random forest, 100 trees, 28 columns": (be.RandomForestClassifier(), workloads.table, 28, 2),
    "SVC, 156 columns, 10 classes": (be.SVC(), workloads.clusters, 156, 10),
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.crossover", description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("--plot", type=Path, help="draw the JSON file, and measure nothing")
    options = parser.parse_args()
    if options.plot:
        draw(json.loads(options.json.read_text()), options.plot)
    else:
        be.warm_up("cuda")
        history.warned_of.update({"cpu", "cuda"})
        panels = {title: measure(*panel) for title, panel in _PANELS.items()}
        options.json.write_text(json.dumps({"machine": describe_machine(), "panels": panels}))


def measure(model, make, *sizes):
    """For each line: rows, measured seconds and predicted seconds, until a fit takes too long."""
    lines = {name: [] for name in _LINES}
    for n_rows in ROWS:
        going = [name for name, line in lines.items() if not line or line[-1][1] < _MOST_SECONDS]
        X, y = make(n_rows, *sizes) if going else (None, None)
        for name in going:
            device, threads = _LINES[name]
            with be.config(device=device, n_threads=threads):
                runs = []
                while len(runs) < 2 or (len(runs) < _MOST_RUNS and runs[-1] < _ENOUGH_SECONDS):
                    started = time.perf_counter()
                    report = clone(model).fit(X, y).report_
                    runs.append(time.perf_counter() - started)
            times = min(runs), sum(report.predicted.values())
            lines[name].append([n_rows, *(float(f"{seconds:.3g}") for seconds in times)])
    return lines


def draw(recorded, path):
    import matplotlib as mpl
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6.5), layout="constrained")
    for axes, (title, lines) in zip(
        figure.subplots(2, 2).flat, recorded["panels"].items(), strict=True
    ):
        for color, (name, line) in zip(("C1", "C0", "C9"), lines.items(), strict=True):
            rows, measured, predicted = zip(*line, strict=True)
            axes.loglog(rows, measured, f"{color}o-", markersize=4, label=name)
            axes.loglog(rows, predicted, f"{color}:", label="predicted" * (name == "GPU"))
        axes.set(title=title, xlabel="rows", ylabel="seconds")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.suptitle(f"Whole fits from NumPy, on an {recorded['machine']['gpu']} that has started")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "breakeven"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main()

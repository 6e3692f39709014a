"""Time each algorithm's default fit on both devices as the rows grow.

The times go to a JSON file. With --plot, that file is drawn beside the planner's predictions.
"""

import argparse
import json
from pathlib import Path

from sklearn.base import clone

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import timed
from benchmarks.report import save_figure
from benchmarks.results import describe_machine
from breakeven.planner.choice import history

ROWS = (100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
# A line ends after the first fit that takes this long.
_MAX_SECONDS = 0.35
# A fit is timed twice, or up to five times if it is short.
_SHORT_SECONDS, _MAX_RUNS = 0.2, 5
_LINES = {"GPU": ("cuda", 16), "CPU, 16 threads": ("cpu", 16), "CPU, 2 threads": ("cpu", 2)}
_BOOSTER = be.HistGradientBoostingClassifier(early_stopping=False)
# Each panel has a model, a workload, and its numbers of columns and classes.
_PANELS = {
    "PCA, 2 components of 200 columns": (be.PCA(2), workloads.genotypes, 200, 4),
    "Boosting, 100 rounds, 28 columns": (_BOOSTER, workloads.table, 28, 2),
    "Random forest, 100 trees, 28 columns": (be.RandomForestClassifier(), workloads.table, 28, 2),
    "SVC, 156 columns, 10 classes": (be.SVC(), workloads.clusters, 156, 10),
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.crossover", description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("--plot", type=Path, help="Draw the JSON file here, and measure nothing.")
    options = parser.parse_args()
    if options.plot:
        draw(json.loads(options.json.read_text()), options.plot)
    else:
        be.warm_up("cuda")
        history.warned_devices.update({"cpu", "cuda"})
        panels = {title: measure(*panel) for title, panel in _PANELS.items()}
        options.json.write_text(json.dumps({"machine": describe_machine(), "panels": panels}))


def measure(model, workload, *sizes):
    """Return each line's points, as [rows, measured seconds, predicted seconds]."""
    lines = {name: [] for name in _LINES}
    for n_rows in ROWS:
        active = [name for name, line in lines.items() if not line or line[-1][1] < _MAX_SECONDS]
        X, y = workload(n_rows, *sizes) if active else (None, None)
        for name in active:
            device, threads = _LINES[name]
            with be.config(device=device, n_threads=threads):
                runs = []
                while len(runs) < 2 or (len(runs) < _MAX_RUNS and runs[-1] < _SHORT_SECONDS):
                    fitted, seconds = timed(clone(model).fit, X, y)
                    runs.append(seconds)
            times = min(runs), sum(fitted.report_.predicted.values())
            lines[name].append([n_rows, *(float(f"{seconds:.3g}") for seconds in times)])
    return lines


def draw(recorded, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6.5), layout="constrained")
    panels = recorded["panels"].items()
    for axes, (title, lines) in zip(figure.subplots(2, 2).flat, panels, strict=True):
        for color, (name, line) in zip(("C1", "C0", "C9"), lines.items(), strict=True):
            rows, measured, predicted = zip(*line, strict=True)
            axes.loglog(rows, measured, f"{color}o-", markersize=4, label=name)
            axes.loglog(rows, predicted, f"{color}:", label="predicted" if name == "GPU" else "")
        axes.set(title=title, xlabel="rows", ylabel="seconds")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.suptitle(f"Whole fits from NumPy, on an {recorded['machine']['gpu']} that has started")
    save_figure(figure, path)


if __name__ == "__main__":
    main()

"""Boosting's time on the CPU beside LightGBM's, on the real data sets of 3,000 rows or more.

Both libraries fit 100 rounds at LightGBM's defaults. The `real` suite compares their losses.
"""

import warnings
from functools import partial

import numpy as np

import breakeven as be
from benchmarks import real
from benchmarks.harness import OURS, median_seconds
from benchmarks.planner import figure, print_figures
from benchmarks.real_data import DATA_SETS

MIN_ROWS, LIGHTGBM = 3000, "LightGBM"


def run():
    """Print and return the summary figures with their targets, and each data set's times."""
    cases = {}
    for data in DATA_SETS:
        if len((examples := data.load()).y) >= MIN_ROWS:
            seconds = cases[data.name] = _time_fits(data, examples)
            print(f"{data.name:<20}", *(f"{name} {t:.3f} s" for name, t in seconds.items()))
    ratios = np.array([seconds[OURS] / seconds[LIGHTGBM] for seconds in cases.values()])
    name = "our time over LightGBM's"
    figures = [
        figure(f"{name}, geometric mean of {len(cases)} sets", np.exp(np.log(ratios).mean()), 0.4),
        figure(f"{name}, worst set", ratios.max(), 0.67),
    ]
    print_figures(figures)
    return {"figures": figures, "cases": cases}


def _time_fits(data, examples):
    pair = next(pair for pair in real.boosting_pairs(data, examples) if pair.name == "LGBM")
    calls = {
        name: partial(model.fit, examples.X, examples.y, sample_weight=examples.weights)
        for name, model in {OURS: pair.ours, LIGHTGBM: pair.peer}.items()
    }
    with warnings.catch_warnings(action="ignore"), be.config(device="cpu"):
        calls[OURS]()  # The first call loads kernels.
        return median_seconds(calls)

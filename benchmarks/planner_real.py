"""The planner's estimates and choices on the real data sets, with whichever rates it has.

Each estimator fits each set at its defaults, on each device. A time is the best of a few turns.
"""

import warnings
from functools import partial

import numpy as np

import breakeven as be
from benchmarks import real
from benchmarks.harness import available_devices, timed
from benchmarks.planner import SLACK_SECONDS, figure, print_figures
from benchmarks.real_data import DATA_SETS

_ESTIMATORS = "boosting", "RandomForest", "SVC", "SVR", "PCA"
_MIN_TURNS, _MAX_TURNS, _SECONDS_PER_DEVICE = 2, 5, 0.1


def run():
    """Print and return the summary figures with their targets, and each case's times."""
    pairs = ((data, pair) for data in DATA_SETS for pair in real.pairs(data))
    print(f"{'ms':<40}chose", *(f"{device:>8} predicted" for device in available_devices()))
    with warnings.catch_warnings(action="ignore"):
        cases = [_run_case(data.name, pair) for data, pair in pairs if pair.name in _ESTIMATORS]
    ratios = np.array([_ratio_to_faster(case["seconds"], case["chosen"]) for case in cases])
    errors = [case["predicted"][name] / t for case in cases for name, t in case["seconds"].items()]
    errors = np.exp(abs(np.log(errors)))
    figures = [
        figure(f"fraction of {len(errors)} estimates off by over 2x", np.mean(errors > 2), 0.1),
        figure("median factor by which an estimate is off", np.median(errors)),
        figure("worst factor by which an estimate is off", errors.max()),
        figure(f"fraction of {len(cases)} cases with a ratio over 1.15", np.mean(ratios > 1.15), 0),
        figure("worst ratio to the faster device", ratios.max(), 1.15),
    ]
    print_figures(figures)
    return {"figures": figures, "cases": cases}


def _ratio_to_faster(seconds, chosen):
    return (seconds[chosen] - SLACK_SECONDS) / min(seconds.values())


def _run_case(data_name, pair):
    model, (X, y, weights), seconds = pair.ours, pair.our_examples, {}
    fit = partial(model.fit, X, y, **{} if weights is None else {"sample_weight": weights})
    for device in available_devices():
        turns = []
        with be.config(device=device):
            while len(turns) < (_MAX_TURNS if sum(turns) < _SECONDS_PER_DEVICE else _MIN_TURNS):
                turns.append(timed(fit)[1])
        seconds[device] = min(turns)
    plan, name = be.explain(model, X, y), f"{data_name} {pair.name}"
    columns = (
        f"{1000 * t:8.1f}{1000 * plan.seconds[device]:10.1f}" for device, t in seconds.items()
    )
    print(f"{name:<40}{plan.device:>5}", *columns, flush=True)
    return {"case": name, "chosen": plan.device, "seconds": seconds, "predicted": plan.seconds}

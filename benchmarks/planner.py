"""Whether `device="auto"` picks the faster device, and how long the choice takes.

The rates are first calibrated, on other data and random shapes. Each case is then timed four ways:
under "auto", on each device, and under "auto" with the default rates. Each time is the best of a
few turns.
"""

import compileall
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, lru_cache, partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from sklearn.base import clone, is_classifier

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import available_devices, has_gpu, timed
from breakeven.calibration.compilation import compile_all
from breakeven.planner import profile, rates
from breakeven.planner.choice import choose_device

SLACK_SECONDS = 0.002
_MIN_TURNS, _MAX_TURNS, _SECONDS_PER_CASE = 2, 7, 0.8
# The CPU is interrupted once it has clearly lost: at this multiple of the GPU's time.
_TIMEOUT_RATIO, _MIN_TIMEOUT_SECONDS = 3, 0.1
# Successive calls alternate between these pairs of (threads, whether X is on the GPU).
_SETUPS = ((16, False), (2, True)), ((2, False), (16, True))


class Scenario(NamedTuple):
    """A model and the size of its data."""

    model: object
    n_rows: int
    n_columns: int
    n_classes: int = 2
    # If this is set, the call to time is `predict` or `transform` on that many rows.
    n_predicted: int | None = None


def scenarios():
    booster, regressor = be.HistGradientBoostingClassifier, be.HistGradientBoostingRegressor
    svm_grid = {"C": [0.3, 3, 30], "gamma": [0.003, 0.03]}
    tree_grid = {"max_depth": [2, 3, 4, 5]}
    pca_shapes = (1000, 50), (30_000, 40), (10**7, 24), (1500, 900)
    forest, depths = be.RandomForestClassifier(20), {"max_depth": range(4, 20)}
    return [
        *(Scenario(be.PCA(2), *shape) for shape in pca_shapes),
        Scenario(be.PCA(3), 20_000, 5000),
        Scenario(be.PCA(), 5000, 300),
        Scenario(be.PCA(10, svd_solver="randomized"), 3000, 120),
        Scenario(be.PCA(3), 2000, 60, n_predicted=8000),
        Scenario(be.PCA(3), 2000, 700, n_predicted=150_000),
        Scenario(booster(), 1000, 20),
        Scenario(booster(max_iter=15), 3000, 24),
        Scenario(booster(), 10_000, 20, 3),
        Scenario(booster(max_iter=20), 2000, 800),
        Scenario(booster(early_stopping=False), 10**7, 22),
        Scenario(regressor(max_iter=50, max_depth=3), 1200, 20),
        Scenario(regressor(), 300_000, 90),
        *(Scenario(booster(), 5000, 30, n_predicted=n) for n in (1000, 25_000, 5_000_000)),
        Scenario(be.RandomForestClassifier(), 1000, 20),
        Scenario(be.RandomForestClassifier(10), 2500, 25, 4),
        Scenario(be.RandomForestClassifier(30), 1_000_000, 28),
        Scenario(be.RandomForestRegressor(), 6000, 40),
        Scenario(be.ExtraTreesClassifier(), 1500, 600, 5),
        Scenario(be.ExtraTreesRegressor(12, max_features="sqrt"), 1100, 20),
        *(Scenario(be.RandomForestClassifier(), 20_000, 20, 3, n) for n in (1000, 200_000)),
        Scenario(be.SVC(), 1000, 30),
        Scenario(be.SVC(), 1200, 20, 10),
        Scenario(be.SVC(C=10), 30_000, 156, 10),
        Scenario(be.NuSVC(), 2000, 900, 4),
        Scenario(be.SVR(), 5000, 50),
        Scenario(be.NuSVR(), 1000, 25),
        Scenario(be.OneClassSVM(nu=0.1), 1800, 40),
        *(Scenario(be.SVC(), 1500, 60, 5, n) for n in (1000, 100_000)),
        Scenario(be.GridSearchCV(be.SVC(), svm_grid, cv=3), 1000, 30, 4),
        Scenario(be.GridSearchCV(booster(max_iter=20), tree_grid, cv=4), 1500, 20),
        Scenario(be.RandomizedSearchCV(forest, depths, n_iter=4, random_state=0), 20_000, 30),
    ]


def run():
    """Print and return the summary figures with their targets, and each case's times."""
    compile_all(available_devices())
    calibration_seconds = _python("-m", "breakeven", "calibrate")
    figures = [
        figure("`breakeven calibrate` once compiled, seconds", calibration_seconds, 60),
        figure("new process: seconds behind scikit-learn", _new_process_lag(), 0.5),
    ]
    cases = []
    if has_gpu():
        profile.load_profile.cache_clear()  # The calibration has just replaced the profile.
        rates.rates_for.cache_clear()
        print(f"{'ms':<76}chose     auto     cuda      cpu  default | predicted cuda, cpu")
        for scenario, setups in zip(scenarios(), cycle(_SETUPS)):
            cases += [_run_case(scenario, *setup) for setup in setups]
        figures += summarize(cases)
    print_figures(figures)
    return {"figures": figures, "cases": cases}


def print_figures(figures):
    for name, value, target, is_met in (row.values() for row in figures):
        status = "" if target is None else f"   at most {target}   {'met' if is_met else 'MISSED'}"
        print(f"{name:<70}{value:>9.3f}{status}", flush=True)


def figure(name, value, target=None):
    is_met = target is None or bool(value <= target)
    return {"figure": name, "value": value, "max": target, "met": is_met}


def summarize(cases):
    """Reduce the cases to figures on the choices, the predictions and the time to decide."""
    best = np.array([min(case["seconds"]["cpu"], case["seconds"]["cuda"]) for case in cases])
    auto, default = (
        np.array([case["seconds"][name] - SLACK_SECONDS for case in cases]) / best
        for name in ("auto", "uncalibrated")
    )
    errors = [
        max(predicted / measured, measured / predicted)
        for case in cases
        for device, predicted in case["predicted"].items()
        if (measured := case["seconds"][device]) < np.inf
    ]
    calls = [1e6 * case["deciding"] for case in cases if "Search" not in case["case"]]
    searches = [1e6 * case["deciding"] for case in cases if "Search" in case["case"]]
    n_slow, n_wrong = (auto > 1.15).sum(), sum(error > 2 for error in errors)
    return [
        figure(f"fraction of {len(cases)} cases with a ratio over 1.15", n_slow / len(cases), 0.05),
        figure("worst ratio to the faster device", auto.max(), 1.5),
        figure("worst ratio without calibration", default.max(), 2),
        figure(f"fraction of {len(errors)} estimates off by over 2x", n_wrong / len(errors), 0.1),
        figure("median factor by which an estimate is off", np.median(errors)),
        figure("median microseconds to choose a device", np.median(calls), 200),
        figure("most microseconds to choose a device", max(calls), 200),
        figure("most microseconds to choose for a whole search", max(searches)),
    ]


def _run_case(scenario, threads, is_resident):
    model, (X, y) = clone(scenario.model), _data(scenario, scenario.n_rows)
    method = "fit"
    if scenario.n_predicted:
        model.fit(X, y)
        method = "transform" if hasattr(model, "transform") else "predict"
        X = _data(scenario, scenario.n_predicted)[0]
    X = be.to_device(X) if is_resident else X
    call = partial(getattr(model, method), *([X, y] if method == "fit" else [X]))
    with be.config(n_threads=threads):
        seconds = _time_four_ways(call)
        plan = be.explain(model, X, y, method=method)
        deciding = _deciding_seconds(model, X, y, method)
    setup = f"{'resident' if is_resident else 'host'}, {threads} threads"
    name = f"{type(model).__name__}.{method} {len(X):,} x {X.shape[1]:,}, {setup}"
    measured = "".join(f"{1000 * value:9.1f}" for value in seconds.values())
    predicted = "".join(f"{1000 * plan.seconds[device]:9.1f}" for device in ("cuda", "cpu"))
    print(f"{name:<76}{plan.device:>5}{measured} |{predicted}", flush=True)
    case = {"case": name, "chosen": plan.device, "seconds": seconds, "predicted": plan.seconds}
    return case | {"deciding": deciding}


def _time_four_ways(call):
    """Return the best seconds of each way. The CPU's are infinite if it always timed out."""
    best = dict.fromkeys(["auto", "cuda", "cpu", "uncalibrated"], np.inf)

    def take_turn(name, device, context):
        with suppress(_Timeout), context, be.config(device=device):
            best[name] = min(best[name], timed(call)[1])

    with be.config(device="cuda"):
        timed(call)  # This may load a kernel.
    started = time.perf_counter()
    for turn in range(_MAX_TURNS):
        take_turn("auto", "auto", nullcontext())
        take_turn("cuda", "cuda", nullcontext())
        if turn < _MIN_TURNS or best["cpu"] < np.inf:
            timeout = max(_TIMEOUT_RATIO * best["cuda"], _MIN_TIMEOUT_SECONDS)
            take_turn("cpu", "cpu", _interrupt_after(timeout))
        take_turn("uncalibrated", "auto", patch("breakeven.planner.machine.rates_for", _defaults))
        if turn + 1 >= _MIN_TURNS and time.perf_counter() - started > _SECONDS_PER_CASE:
            break
    return best


class _Timeout(KeyboardInterrupt):
    """Stops a fit in the same way as Ctrl-C."""


@contextmanager
def _interrupt_after(seconds):
    def interrupt(*_):
        raise _Timeout

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@cache
def _defaults(card):
    """Give the rates without any calibration."""
    return rates.Rates(card, {})


def _deciding_seconds(model, X, y, method):
    """Time the planner alone, from the input's sizes to the choice of device."""
    if hasattr(model, "estimator"):
        job = model._explain(X, y, method)[0]
        return _median_seconds(lambda: choose_device(job, "auto"))
    data, n_classes = model._summarize_training_input(X), model._count_classes(y)
    if method == "fit":
        return _median_seconds(lambda: choose_device(model._fit_job(data, n_classes), "auto"))
    return _median_seconds(lambda: choose_device(model._prediction_job(data), "auto"))


def _median_seconds(call):
    """Time a call on the host. Unlike `timed`, this does not wait for the GPU."""
    return statistics.median(timeit.repeat(call, number=1, repeat=50))


def _data(scenario, n_rows):
    model = getattr(scenario.model, "estimator", scenario.model)
    if isinstance(model, be.PCA):
        return _generate(workloads.genotypes, n_rows, scenario.n_columns, 4)
    workload = workloads.clusters if hasattr(model, "kernel") else workloads.table
    X, y = _generate(workload, n_rows, scenario.n_columns, scenario.n_classes)
    return X, y if is_classifier(model) else y + X[:, 0]


@lru_cache(2)
def _generate(workload, *sizes):
    return workload(*sizes)


def _python(*arguments):
    """Time a new Python process."""
    return timed(subprocess.run, [sys.executable, *arguments], check=True)[1]


def _new_process_lag():
    """Measure how much longer a script that imports and fits a booster takes with ours."""
    script = (
        "import sys, numpy; from {} import HistGradientBoostingClassifier as Booster; "
        "Booster().fit(**numpy.load(sys.argv[1]))"
    )
    compileall.compile_dir(Path(be.__file__).parent, quiet=1)  # pip did this for scikit-learn.
    runs = {"breakeven": [], "sklearn.ensemble": []}
    with tempfile.TemporaryDirectory() as folder:
        X, y = workloads.table(10_000, 20, 3)
        np.savez(path := Path(folder, "table.npz"), X=X, y=y)
        for _ in range(4):
            for module, seconds in runs.items():
                seconds.append(_python("-c", script.format(module), path))
    ours, theirs = (statistics.median(seconds[1:]) for seconds in runs.values())
    print(f"new process: breakeven {ours:.2f} s, scikit-learn {theirs:.2f} s")
    return ours - theirs

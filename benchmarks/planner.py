"""Whether `device="auto"` picks the faster device, and what it costs to ask.

The rates are first calibrated, on other data and on shapes drawn at random. Each case is then timed
under "auto", on each device, and under "auto" with the default rates, as the best of a few turns.
"""

import compileall
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from sklearn.base import clone, is_classifier

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import has_gpu, wait_for_gpu
from breakeven.calibration.compilation import compile_all
from breakeven.planner import rates
from breakeven.planner.choice import choose

SLACK_SECONDS = 0.002
_LEAST_TURNS, _MOST_TURNS, _SECONDS_A_CASE = 2, 7, 0.8
_STOP_RATIO, _LEAST_STOPPED_SECONDS = 3, 0.1
_SITUATIONS = ((16, False), (2, True)), ((2, False), (16, True))  # threads, and whether resident


class Shape(NamedTuple):
    model: object
    n_rows: int
    n_columns: int
    n_classes: int = 2
    # If given, the call is `predict` or `transform` on so many rows.
    n_predicted: int | None = None


def shapes():
    boost, boost_real = be.HistGradientBoostingClassifier, be.HistGradientBoostingRegressor
    svm_grid = {"C": [0.3, 3, 30], "gamma": [0.003, 0.03]}
    return [
        *(Shape(be.PCA(2), *size) for size in [(1000, 50), (30_000, 40), (10**7, 24), (1500, 900)]),
        Shape(be.PCA(3), 20_000, 5000),
        Shape(be.PCA(), 5000, 300),
        Shape(be.PCA(10, svd_solver="randomized"), 3000, 120),
        Shape(be.PCA(3), 2000, 60, n_predicted=8000),
        Shape(be.PCA(3), 2000, 700, n_predicted=150_000),
        Shape(boost(), 1000, 20),
        Shape(boost(max_iter=15), 3000, 24),
        Shape(boost(), 10_000, 20, 3),
        Shape(boost(max_iter=20), 2000, 800),
        Shape(boost(early_stopping=False), 10**7, 22),
        Shape(boost_real(max_iter=50, max_depth=3), 1200, 20),
        Shape(boost_real(), 300_000, 90),
        *(Shape(boost(), 5000, 30, n_predicted=n) for n in (1000, 25_000, 5_000_000)),
        Shape(be.RandomForestClassifier(), 1000, 20),
        Shape(be.RandomForestClassifier(10), 2500, 25, 4),
        Shape(be.RandomForestClassifier(30), 1_000_000, 28),
        Shape(be.RandomForestRegressor(), 6000, 40),
        Shape(be.ExtraTreesClassifier(), 1500, 600, 5),
        Shape(be.ExtraTreesRegressor(12, max_features="sqrt"), 1100, 20),
        *(Shape(be.RandomForestClassifier(), 20_000, 20, 3, n) for n in (1000, 200_000)),
        Shape(be.SVC(), 1000, 30),
        Shape(be.SVC(), 1200, 20, 10),
        Shape(be.SVC(C=10), 30_000, 156, 10),
        Shape(be.NuSVC(), 2000, 900, 4),
        Shape(be.SVR(), 5000, 50),
        Shape(be.NuSVR(), 1000, 25),
        Shape(be.OneClassSVM(nu=0.1), 1800, 40),
        *(Shape(be.SVC(), 1500, 60, 5, n) for n in (1000, 100_000)),
        Shape(be.GridSearchCV(be.SVC(), svm_grid, cv=3), 1000, 30, 4),
        Shape(be.GridSearchCV(boost(max_iter=20), {"max_depth": [2, 3, 4, 5]}, cv=4), 1500, 20),
        Shape(
            be.RandomizedSearchCV(
                be.RandomForestClassifier(20), {"max_depth": range(4, 20)}, n_iter=4, random_state=0
            ),
            20_000,
            30,
        ),
    ]


def results():
    """The figures with their musts, and each case's times."""
    compile_all(["cpu", *["cuda"] * has_gpu()])
    calibrate = partial(
        subprocess.run, [sys.executable, "-m", "breakeven", "calibrate"], check=True
    )
    figures = [("`breakeven calibrate` once compiled, seconds", _median(calibrate, 1), 60)]
    figures.append(("new process: seconds behind scikit-learn", _new_process_lag(), 0.5))
    cases = []
    if has_gpu():
        _forget_rates()
        print(
            f"{'milliseconds':<76}chose     auto     cuda      cpu  default | predicted cuda, cpu"
        )
        for shape, situations in zip(shapes(), cycle(_SITUATIONS)):
            for situation in situations:
                cases.append(_run(shape, *situation))
                _show(cases[-1])
        figures += _judge(cases)
    return [
        {"figure": name, "value": value, "most": most, "met": not most or bool(value <= most)}
        for name, value, most in figures
    ], cases


def _judge(cases):
    def lags(name):
        best = (min(case["seconds"]["cpu"], case["seconds"]["cuda"]) for case in cases)
        return np.array([case["seconds"][name] - SLACK_SECONDS for case in cases]) / list(best)

    errors = [
        max(predicted / measured, measured / predicted)
        for case in cases
        for device, predicted in case["predicted"].items()
        if (measured := case["seconds"][device]) < np.inf
    ]
    decisions = [1e6 * case["deciding"] for case in cases if "Search" not in case["case"]]
    searches = [1e6 * case["deciding"] for case in cases if "Search" in case["case"]]
    return [
        (f"share of {len(cases)} cases past 1.15x + 2 ms", np.mean(lags("auto") > 1.15), 0.05),
        ("worst ratio to the faster device, less 2 ms", lags("auto").max(), 1.5),
        ("the same, uncalibrated", lags("uncalibrated").max(), 2),
        (f"share of {len(errors)} predictions off by over 2x", np.mean(np.array(errors) > 2), 0.1),
        ("median factor that a prediction is off by", np.median(errors), None),
        ("deciding, median microseconds", np.median(decisions), 200),
        ("deciding, most microseconds", max(decisions), 200),
        ("deciding for a whole search, most microseconds", max(searches), 200),
    ]


def _run(shape, threads, is_resident):
    model, (X, y) = clone(shape.model), _data(shape, shape.n_rows)
    method = "fit"
    if shape.n_predicted:
        model.fit(X, y)
        method = "transform" if hasattr(model, "transform") else "predict"
        X = _data(shape, shape.n_predicted)[0]
    X = be.to_device(X) if is_resident else X
    call = partial(getattr(model, method), *([X, y] if method == "fit" else [X]))
    with be.config(n_threads=threads):
        seconds = _race(call)
        plan = be.explain(model, X, y, method=method)
        deciding = _deciding_seconds(model, X, y, method)
    place = "resident" if is_resident else "host"
    name = (
        f"{type(model).__name__}.{method} {len(X):,} x {X.shape[1]:,}, {place}, {threads} threads"
    )
    case = {"case": name, "chosen": plan.device, "seconds": seconds, "predicted": plan.seconds}
    return case | {"deciding": deciding}


def _race(call):
    best = dict.fromkeys(["auto", "cuda", "cpu", "uncalibrated"], np.inf)
    _time(call, "cuda")  # It may load a kernel.
    started = time.perf_counter()
    for turn in range(_MOST_TURNS):
        for name in best:
            if name == "cpu" and turn > 1 and best[name] == np.inf:
                continue
            with suppress(_Stopped), _limited(name, best["cuda"]), _default_rates(name):
                best[name] = min(best[name], _time(call, name.replace("uncalibrated", "auto")))
        if turn + 1 >= _LEAST_TURNS and time.perf_counter() - started > _SECONDS_A_CASE:
            break
    return best


def _time(call, device):
    with be.config(device=device):
        started = time.perf_counter()
        call()
        wait_for_gpu()
        return time.perf_counter() - started


class _Stopped(KeyboardInterrupt):
    pass


@contextmanager
def _limited(name, gpu_seconds):
    """The CPU is stopped as by Ctrl-C. Where the GPU is the slower, it is done in milliseconds."""

    def stop(*_):
        raise _Stopped

    signal.signal(signal.SIGALRM, stop)
    limit = max(_STOP_RATIO * gpu_seconds, _LEAST_STOPPED_SECONDS)
    signal.setitimer(signal.ITIMER_REAL, limit if name == "cpu" else 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def _default_rates(name):
    if name != "uncalibrated":
        yield
        return
    with patch("breakeven.planner.machine.rates_for", _uncalibrated):
        yield


@lru_cache
def _uncalibrated(card):
    return rates.Rates(card, {})


def _forget_rates():
    rates.load_profile.cache_clear()
    rates.rates_for.cache_clear()


def _deciding_seconds(model, X, y, method):
    """From the input's sizes to the choice."""
    inner = getattr(model, "estimator", model)
    data, n_classes = inner._fit_profile(X), inner._count_classes(y)
    if inner is not model:
        job = model._explained(X, y, method)[0]
        return _median(lambda: choose(job, "auto"))
    if method == "fit":
        return _median(lambda: choose(model._fit_job(data, n_classes), "auto"))
    return _median(lambda: choose(model._prediction_job(data), "auto"))


def _median(call, n_runs=50):
    runs = []
    for _ in range(n_runs):
        started = time.perf_counter()
        call()
        runs.append(time.perf_counter() - started)
    return statistics.median(runs)


def _data(shape, n_rows):
    model = getattr(shape.model, "estimator", shape.model)
    if isinstance(model, be.PCA):
        return _made(workloads.genotypes, n_rows, shape.n_columns, 4)
    make = workloads.clusters if hasattr(model, "kernel") else workloads.table
    X, y = _made(make, n_rows, shape.n_columns, shape.n_classes)
    return X, y if is_classifier(model) else y + X[:, 0]


@lru_cache(2)
def _made(make, *sizes):
    return make(*sizes)


def _show(case):
    times = "".join(f"{1000 * seconds:9.1f}" for seconds in case["seconds"].values())
    predicted = "".join(f"{1000 * case['predicted'][name]:9.1f}" for name in ("cuda", "cpu"))
    print(f"{case['case']:<76}{case['chosen']:>5}{times} |{predicted}", flush=True)


def _new_process_lag():
    script = (
        "import sys, numpy; from {} import HistGradientBoostingClassifier as Booster; "
        "Booster().fit(**numpy.load(sys.argv[1]))"
    )
    compileall.compile_dir(Path(be.__file__).parent, quiet=1)  # as pip did for scikit-learn
    runs = {"breakeven": [], "sklearn.ensemble": []}
    with tempfile.TemporaryDirectory() as folder:
        X, y = workloads.table(10_000, 20, 3)
        np.savez(path := Path(folder, "table.npz"), X=X, y=y)
        for _ in range(4):
            for module, seconds in runs.items():
                command = [sys.executable, "-c", script.format(module), path]
                seconds.append(_median(partial(subprocess.run, command, check=True), 1))
    ours, theirs = (statistics.median(seconds[1:]) for seconds in runs.values())
    print(f"new process: breakeven {ours:.2f} s, scikit-learn {theirs:.2f} s")
    return ours - theirs

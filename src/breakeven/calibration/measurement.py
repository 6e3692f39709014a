"""Timing probes on each device until the time is up, and saving what that says of the rates."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse

from breakeven.calibration.compilation import FAMILIES, exercise
from breakeven.calibration.probes import Probe, probes
from breakeven.calibration.samples import made_up
from breakeven.cuda.gpu import start_gpu, started_gpu
from breakeven.data.table import read
from breakeven.data.transfer import to_device
from breakeven.planner import traffic
from breakeven.planner.choice import choose
from breakeven.planner.job import START_UP, Forecast
from breakeven.planner.machine import cpu_machine
from breakeven.planner.profile import save_profile, sides_of
from breakeven.planner.rates import Rates, rates_for
from breakeven.planner.regression import Timing, fit_factors
from breakeven.planner.work import DataProfile
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import config, n_threads
from breakeven.utils.progress import progress

LEAST_ROWS, MOST_CELLS = 400, 4e7
LEAST_PROBES = 10  # some of every kind
_MOST_SECONDS_A_CALL = 0.4
_MOST_RUNS, _ENOUGH_SECONDS = 3, 0.05
_SPARSE_SHARE = 0.05


def time_gpu_start() -> list[Timing]:
    """Starts the GPU. Says nothing if that was done before."""
    amounts, started = traffic.waking_the_gpu(started_gpu() is not None), time.perf_counter()
    start_gpu()
    timing = Timing(cpu_machine(), {START_UP: amounts}, time.perf_counter() - started, {})
    return [timing] if amounts else []


def time_probes(devices: list[str], seconds: float) -> list[Timing]:
    deadline, timings = time.monotonic() + seconds, list[Timing]()
    for device in devices:
        for family in FAMILIES:
            exercise(family, device)
    with progress("Measuring", seconds) as advance, warnings.catch_warnings(action="ignore"):
        for number, probe in enumerate(probes(n_threads(), "cuda" in devices)):
            started = time.monotonic()
            with config(n_threads=probe.threads, progress=False):
                # Each device in turn sets the size, so that a GPU is filled too.
                leader = devices[-1] if number % 3 == 2 else "cpu"
                timings += _time_probe(probe, devices, leader)
            advance(time.monotonic() - started)
            if time.monotonic() > deadline and number + 1 >= LEAST_PROBES:
                break
    return timings


def save_rates(timings: list[Timing]) -> list[Path]:
    """Factors are kept against the defaults, whatever profile was in force."""
    plain = [
        timing._replace(machine=timing.machine._replace(rates=Rates(timing.machine.rates.card, {})))
        for timing in timings
    ]
    factors, cards = fit_factors(plain), {timing.machine.rates.card for timing in timings}
    for step in traffic.START_UP_STEPS:  # They wait for the disk and the driver, unlike the others.
        factors["serial"].setdefault(step.name, 1.0)
    names = sorted((card.name if card else None for card in cards), key=bool)
    paths = [save_profile(name, {side: factors[side] for side in sides_of(name)}) for name in names]
    rates_for.cache_clear()
    return paths


def _time_probe(probe: Probe, devices: list[str], leader: str) -> Iterator[Timing]:
    model = probe.model
    methods = ["fit", *(name for name in ("predict", "transform") if hasattr(model, name))]
    for method, seconds in zip(methods, probe.seconds, strict=False):
        n_rows = _rows_for(seconds, probe, method, leader)
        values, y = made_up(n_rows, probe.n_columns, probe.n_classes, probe.dtype)
        with tempfile.TemporaryDirectory() as folder:
            X = _placed(values, probe.place, Path(folder))
            call = partial(getattr(model, method), *([X, y] if method == "fit" else [X]))
            for device in devices:
                expect = partial(_expected, model, X, y, method, device)
                if device == leader or expect().warm_seconds < _MOST_SECONDS_A_CALL:
                    yield _timed(call, expect, device)


def _rows_for(seconds: float, probe: Probe, method: str, device: str) -> int:
    n_rows, labels = LEAST_ROWS, np.arange(probe.n_classes)
    while 1.5 * n_rows * probe.n_columns < MOST_CELLS:
        data = DataProfile.of_shape(int(1.5 * n_rows), probe.n_columns, probe.dtype)
        data = replace(data, is_file=probe.place == "file")
        if _expected(probe.model, data, labels, method, device).warm_seconds > seconds:
            break
        n_rows = data.n_rows
    return n_rows


def _placed(values: HostArray, place: str, folder: Path) -> Any:
    if place == "file":
        columns = {str(position): column for position, column in enumerate(values.T)}
        pq.write_table(pa.table(columns), folder / "probe.parquet")
        return read(folder / "probe.parquet")
    if place == "sparse":
        least = np.quantile(values[:LEAST_ROWS], 1 - _SPARSE_SHARE)
        return scipy.sparse.csr_array(values * (values > least))
    return to_device(values) if place == "gpu" else values


def _expected(model: Any, X: Any, y: Any, method: str, device: str) -> Forecast:
    return choose(model._explained(X, y, method)[0], device).expected


def _timed(call: Callable[[], Any], expect: Callable[[], Forecast], device: str) -> Timing:
    """The quickest of a few runs, since the first may load a kernel or pack a model."""
    runs: list[tuple[float, dict[str, float]]] = []
    while len(runs) < 2 or (len(runs) < _MOST_RUNS and runs[-1][0] < _ENOUGH_SECONDS):
        with config(device=device):
            started = time.perf_counter()
            report = getattr(call(), "report_", None)
            if gpu := started_gpu():
                gpu.cuda.synchronize()
        runs.append((time.perf_counter() - started, report.phases if report else {}))
    expected = expect()
    amounts = {name: own for name, own in expected.amounts.items() if name != START_UP}
    return Timing(expected.machine, amounts, *min(runs, key=lambda context: context[0]))

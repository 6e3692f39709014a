"""Timing the probes on each device, and fitting the planner's rates to those timings."""

import tempfile
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse

from breakeven.calibration.compilation import load_usual_kernels
from breakeven.calibration.probes import Probe, draw_probes
from breakeven.calibration.synthetic import make_dataset
from breakeven.cuda.gpu import start_gpu, started_gpu
from breakeven.data.table import read
from breakeven.data.transfer import to_device
from breakeven.planner import overheads
from breakeven.planner.choice import choose_device
from breakeven.planner.job import START_UP, CostEstimate
from breakeven.planner.machine import cpu_machine
from breakeven.planner.profile import profile_parts, save_profile
from breakeven.planner.rates import Rates, rates_for
from breakeven.planner.regression import TimedCall, fit_factors
from breakeven.planner.work import DataSummary
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import config, n_threads
from breakeven.utils.progress import progress

MIN_ROWS, MAX_CELLS = 400, 4e7
MIN_PROBES = 10  # The first ten probes include every type of model.
_MAX_SECONDS_PER_CALL = 0.4
_SHORT_CALL_SECONDS = 0.05
_SPARSE_DENSITY = 0.05


def time_gpu_start() -> list[TimedCall]:
    """Start the GPU and time that. The list is empty if the GPU had already started."""
    amounts, started = overheads.gpu_start_up(started_gpu() is not None), time.perf_counter()
    start_gpu()
    timing = TimedCall(cpu_machine(), {START_UP: amounts}, time.perf_counter() - started, {})
    return [timing] if amounts else []


def time_probes(devices: list[str], seconds: float) -> list[TimedCall]:
    """Time probes until `seconds` have passed and at least `MIN_PROBES` have run."""
    deadline, timings = time.monotonic() + seconds, list[TimedCall]()
    load_usual_kernels(devices)  # No timing must include that.
    with progress("Measuring", seconds) as advance, warnings.catch_warnings(action="ignore"):
        for count, probe in enumerate(draw_probes(n_threads(), "cuda" in devices), 1):
            started = time.monotonic()
            with config(n_threads=probe.n_threads, progress=False):
                # Every third probe is sized for the GPU, which one sized for the CPU cannot fill.
                timings += _time_probe(probe, devices, devices[-1] if count % 3 == 0 else "cpu")
            advance(time.monotonic() - started)
            if time.monotonic() > deadline and count >= MIN_PROBES:
                break
    return timings


def save_rates(timings: list[TimedCall]) -> list[Path]:
    """Fit a correction factor for each rate, and save one profile for the host and one per GPU.

    The factors are relative to the default rates, whichever profile was in force while timing.
    """
    at_default_rates = [
        timing._replace(machine=timing.machine._replace(rates=Rates(timing.machine.rates.card, {})))
        for timing in timings
    ]
    factors = fit_factors(at_default_rates)
    # Start-up waits for the disk and the driver, so it must not inherit the CPU's factor.
    for step in overheads.START_UP_STEPS:
        factors["serial"].setdefault(step.name, 1.0)
    cards = {timing.machine.rates.card for timing in timings}
    names = sorted((card.name if card else None for card in cards), key=bool)
    paths = [save_profile(name, {p: factors[p] for p in profile_parts(name)}) for name in names]
    rates_for.cache_clear()
    return paths


def error_factors(timings: list[TimedCall], quantiles: list[float]) -> HostArray:
    """Quantiles of the factor by which the rates now in force miss the measured times."""
    ratios = []
    for timing in timings:
        machine = timing.machine._replace(rates=rates_for(timing.machine.rates.card))
        ratios.append(sum(map(machine.seconds, timing.amounts.values())) / timing.seconds)
    return np.exp(np.quantile(np.abs(np.log(ratios)), quantiles))


def _time_probe(probe: Probe, devices: list[str], sized_for: str) -> Iterator[TimedCall]:
    """Time a fit and a prediction on the device `sized_for`, and on any other that is quick."""
    model = probe.model
    methods = ["fit", *(name for name in ("predict", "transform") if hasattr(model, name))]
    for method, seconds in zip(methods, (probe.fit_seconds, probe.predict_seconds), strict=False):
        n_rows = _choose_n_rows(seconds, probe, method, sized_for)
        values, y = make_dataset(n_rows, probe.n_columns, probe.n_classes, probe.dtype)
        with tempfile.TemporaryDirectory() as folder:
            X = _move_to(probe.location, values, Path(folder))
            for device in devices:
                expected_seconds = _estimate(model, X, y, method, device).warm_seconds
                if device == sized_for or expected_seconds < _MAX_SECONDS_PER_CALL:
                    yield _time_call(model, X, y, method, device)


def _choose_n_rows(seconds: float, probe: Probe, method: str, device: str) -> int:
    """Grow the rows by half at a time, while the planner expects the call to fit in `seconds`."""
    n_rows, classes = MIN_ROWS, np.arange(probe.n_classes)
    while 1.5 * n_rows * probe.n_columns < MAX_CELLS:
        data = DataSummary.from_shape(int(1.5 * n_rows), probe.n_columns, probe.dtype)
        data = replace(data, is_file=probe.location == "file")
        if _estimate(probe.model, data, classes, method, device).warm_seconds > seconds:
            break
        n_rows = data.n_rows
    return n_rows


def _move_to(location: str, values: HostArray, folder: Path) -> Any:
    """Turn a matrix into the input that `Probe.location` names."""
    if location == "file":
        columns = {str(index): column for index, column in enumerate(values.T)}
        pq.write_table(pa.table(columns), folder / "probe.parquet")
        return read(folder / "probe.parquet")
    if location == "sparse":
        threshold = np.quantile(values[:MIN_ROWS], 1 - _SPARSE_DENSITY)
        return scipy.sparse.csr_array(values * (values > threshold))
    return to_device(values) if location == "gpu" else values


def _estimate(model: Any, X: Any, y: Any, method: str, device: str) -> CostEstimate:
    return choose_device(model._explain(X, y, method)[0], device).estimate


def _time_call(model: Any, X: Any, y: Any, method: str, device: str) -> TimedCall:
    """Take the fastest of two runs, or of three if they are short.

    One run is not enough, because the first may load a kernel or pack the model.
    """
    runs: list[tuple[float, dict[str, float]]] = []
    while len(runs) < 2 or (len(runs) < 3 and runs[-1][0] < _SHORT_CALL_SECONDS):
        with config(device=device):
            started = time.perf_counter()
            result = model.fit(X, y) if method == "fit" else getattr(model, method)(X)
            if gpu := started_gpu():
                gpu.cuda.synchronize()
        seconds = time.perf_counter() - started
        runs.append((seconds, result.report_.phases if method == "fit" else {}))
    estimate = _estimate(model, X, y, method, device)
    amounts = {phase: work for phase, work in estimate.amounts.items() if phase != START_UP}
    return TimedCall(estimate.machine, amounts, *min(runs, key=lambda run: run[0]))

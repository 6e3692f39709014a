"""`breakeven calibrate`."""

import time
from typing import Annotated

import numpy as np
from typer import Option

from breakeven.calibration.compilation import compile_all
from breakeven.calibration.measurement import save_rates, time_gpu_start, time_probes
from breakeven.cli.terminal import printable, show, show_written
from breakeven.cuda.gpu import GpuUnavailableError
from breakeven.planner.rates import rates_for
from breakeven.planner.regression import Timing
from breakeven.utils.code_cache import cache_root, is_writable
from breakeven.utils.units import format_seconds


def calibrate(
    seconds: Annotated[float, Option(min=1, max=3600, help="How long to measure.")] = 40,
) -> None:
    """Compile every estimator's kernels, and measure this machine for device 'auto'.

    Run it once after installing, while the machine is otherwise idle.
    """
    if not is_writable(cache_root() / "profiles"):
        raise ValueError(
            f"Cannot write to {cache_root()}. Set BREAKEVEN_CACHE_DIR to a writable folder."
        )
    devices, timings = ["cpu"], []
    try:
        timings += time_gpu_start()
        devices.append("cuda")
    except GpuUnavailableError as error:
        print(printable(f"Measuring the CPU alone: {error.cause.partition('. ')[0]}."))
    print("Compiling what has not been compiled yet.", flush=True)
    started = time.perf_counter()
    compile_all(devices)
    print(f"That took {format_seconds(time.perf_counter() - started)}.")
    print(f"Measuring for about {format_seconds(seconds)}.\n", flush=True)
    timings += time_probes(devices, seconds)
    before = _errors(timings)
    paths = save_rates(timings)
    timings = [
        timing._replace(machine=timing.machine._replace(rates=rates_for(timing.machine.rates.card)))
        for timing in timings
    ]
    rows = [["", "median", "9 in 10 within"], ["before", *before], ["now", *_errors(timings)]]
    show(f"Predicted against measured time, on the {len(timings)} calls that were timed", rows)
    show_written(*paths)


def _errors(timings: list[Timing]) -> list[str]:
    ratios = [sum(map(t.machine.seconds, t.amounts.values())) / t.seconds for t in timings]
    return [f"{factor:.2f}x" for factor in np.exp(np.quantile(np.abs(np.log(ratios)), [0.5, 0.9]))]

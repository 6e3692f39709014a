"""The `breakeven calibrate` command."""

import time
from typing import Annotated

from typer import Option

from breakeven.calibration.compilation import compile_all
from breakeven.calibration.measurement import error_factors, save_rates, time_gpu_start, time_probes
from breakeven.cli.terminal import escape, show_table, show_written
from breakeven.cuda.errors import GpuUnavailableError
from breakeven.planner.regression import TimedCall
from breakeven.utils.code_cache import cache_root, is_writable
from breakeven.utils.units import format_seconds

_SECONDS = Option(min=1, max=3600, metavar="N", help="Measure for N seconds.")


def calibrate(seconds: Annotated[float, _SECONDS] = 40) -> None:
    """Compile any missing kernels, and measure this machine's speed.

    Device 'auto' uses the measurements to choose between the CPU and the GPU. Run this once after
    installing, while the machine is otherwise idle.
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
        print(escape(f"Measuring the CPU alone: {error.cause.partition('. ')[0]}."))
    print("Compiling what has not been compiled yet.", flush=True)
    started = time.perf_counter()
    compile_all(devices)
    print(f"That took {format_seconds(time.perf_counter() - started)}.")
    print(f"Measuring for about {format_seconds(seconds)}.\n", flush=True)
    timings += time_probes(devices, seconds)
    rows = [["", "median", "9 in 10 within"], _error_row("before", timings)]
    paths = save_rates(timings)
    rows.append(_error_row("now", timings))
    show_table(f"Predicted against measured time, on {len(timings)} timed calls", rows)
    show_written(*paths)


def _error_row(label: str, timings: list[TimedCall]) -> list[str]:
    return [label, *(f"{factor:.2f}x" for factor in error_factors(timings, [0.5, 0.9]))]

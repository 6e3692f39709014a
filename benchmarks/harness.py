"""Timing whole calls beside their peers, and judging them against their targets."""

import importlib.util
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from breakeven.runtime.gpu import gpu_obstacle, started_gpu

OURS = "breakeven"
_SECONDS_A_CONTENDER = 1.5
_LEAST_RUNS, _MOST_RUNS = 3, 101
_SETTLING_SECONDS = 0.2  # BLAS threads spin for a while after the last contender's call.


@dataclass
class Case:
    name: str
    # Whole calls by name: OURS first, then each installed peer.
    calls: dict[str, Callable]
    # The error of a call's result. Ours must be within `tolerance`.
    error: Callable
    tolerance: float
    # The most seconds that ours may take, given the seconds of the peers and of "limit".
    target: Callable[[dict[str, float]], float]
    # Work that no contender can avoid.
    limit: Callable | None = None
    # Other figures by name: how to measure each, and the most it may be.
    bounds: dict[str, tuple[Callable[[], float], float]] = field(default_factory=dict)


def has_gpu():
    return gpu_obstacle() is None


def is_installed(module):
    return importlib.util.find_spec(module) is not None


def run(case):
    seconds, errors = {}, {}
    for name, call in case.calls.items():
        errors[name] = float(case.error(call()))  # Also the warm-up.
        seconds[name] = _median_seconds(call)
    fastest_peer = min(taken for name, taken in seconds.items() if name != OURS)
    if case.limit:
        case.limit()
        seconds["limit"] = _median_seconds(case.limit)
    target = case.target(seconds)
    bounds = {
        name: {"value": measure(), "most": most} for name, (measure, most) in case.bounds.items()
    }
    return {
        "case": case.name,
        "seconds": seconds,
        "errors": errors,
        "bounds": bounds,
        "target_seconds": target,
        "times_fastest_peer": fastest_peer / seconds[OURS],
        "accurate": errors[OURS] <= case.tolerance,
        "met": seconds[OURS] <= target and all(b["value"] <= b["most"] for b in bounds.values()),
    }


def _median_seconds(call):
    time.sleep(_SETTLING_SECONDS)
    runs = []
    while len(runs) < _LEAST_RUNS or (sum(runs) < _SECONDS_A_CONTENDER and len(runs) < _MOST_RUNS):
        _wait_for_gpu()
        start = time.perf_counter()
        result = call()
        _wait_for_gpu()
        runs.append(time.perf_counter() - start)
        del result  # Freeing it is no part of the call.
        if runs[0] > _SECONDS_A_CONTENDER:
            break
    return statistics.median(runs)


def _wait_for_gpu():
    if gpu := started_gpu():
        gpu.card.xp.cuda.runtime.deviceSynchronize()

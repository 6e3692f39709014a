"""Timing whole calls beside their peers, and judging them against their targets."""

import importlib.util
import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from breakeven.cuda.gpu import started_gpu, why_no_gpu

OURS = "breakeven"
DEVICE_NAMES = {"cpu": "CPU", "cuda": "GPU"}
_TURNS = 4
_SECONDS_A_TURN = 0.25
_MOST_SECONDS_A_CONTENDER = 3
_SETTLING_SECONDS = 0.15  # BLAS threads spin for a while after the last contender's call.

# What each `SlowPeer` took and gave, by label. The runner keeps these from run to run.
slow_outcomes = {}


@dataclass
class SlowPeer:
    """A call that takes too long to repeat."""

    # Without a label it is timed again in every run, as our own code must be.
    label: str | None
    call: Callable
    # What to keep of the call's result, as JSON.
    summarise: Callable
    # A small call that compiles or loads what the large one will need.
    rehearse: Callable = lambda: None

    @cached_property
    def outcome(self):
        if self.label in slow_outcomes:
            return slow_outcomes[self.label]
        self.rehearse()
        wait_for_gpu()
        start = time.perf_counter()
        result = self.call()
        wait_for_gpu()
        outcome = {"seconds": time.perf_counter() - start, "summary": self.summarise(result)}
        return slow_outcomes.setdefault(self.label, outcome) if self.label else outcome

    def summary(self):
        return self.outcome["summary"]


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
    slow: dict[str, SlowPeer] = field(default_factory=dict)
    # The seconds of peers that cannot be installed, from an earlier run on a like machine.
    recorded: dict[str, float] = field(default_factory=dict)


def fastest_peer(seconds):
    return min(value for name, value in seconds.items() if name not in (OURS, "limit"))


def has_gpu():
    return why_no_gpu() is None


def is_installed(module):
    return importlib.util.find_spec(module) is not None


def gpu_gigabytes(call):
    """A new pool never gives memory back, so its final size is the call's peak or more."""
    import cupy

    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        call()
    return pool.total_bytes() / 1e9


def host_gigabytes(call):
    """The peak of NumPy's and Numba's allocations."""
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e9


def run(case):
    results = {name: call() for name, call in case.calls.items()}  # This warms up too.
    # Only now, since one contender may be another's reference.
    errors = {name: float(case.error(it)) for name, it in results.items() if it is not None}
    results.clear()
    seconds = _median_seconds(case.calls | ({"limit": case.limit} if case.limit else {}))
    seconds |= {name: peer.outcome["seconds"] for name, peer in case.slow.items()} | case.recorded
    target = case.target(seconds)
    bounds = {
        name: {"value": float(measure()), "most": most}
        for name, (measure, most) in case.bounds.items()
    }
    return {
        "seconds": seconds,
        "errors": errors,
        "bounds": bounds,
        "target_seconds": target,
        "accurate": errors[OURS] <= case.tolerance,
        "met": seconds[OURS] <= target and all(b["value"] <= b["most"] for b in bounds.values()),
    }


def _median_seconds(calls):
    """Contenders take turns, so that a machine whose speed drifts treats them alike."""
    runs = {name: [] for name in calls}
    for _ in range(_TURNS):
        for name, call in calls.items():
            if sum(runs[name]) < _MOST_SECONDS_A_CONTENDER:
                runs[name] += _take_turn(call)
    return {name: statistics.median(seconds) for name, seconds in runs.items()}


def _take_turn(call):
    time.sleep(_SETTLING_SECONDS)
    runs = []
    while sum(runs) < _SECONDS_A_TURN:
        start = time.perf_counter()
        result = call()
        wait_for_gpu()
        runs.append(time.perf_counter() - start)
        del result  # Freeing it is no part of the call.
    return runs


def wait_for_gpu():
    if gpu := started_gpu():
        gpu.cuda.xp.cuda.runtime.deviceSynchronize()

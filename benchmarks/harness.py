"""The benchmark harness, which times breakeven beside its peers and checks each result.

A peer is another library that does the same job. A suite is a module whose `cases()` yields a
`Case` for each comparison, and `run` measures one.
"""

import importlib.util
import math
import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from breakeven.cuda.gpu import started_gpu, why_no_gpu
from breakeven.utils.config import n_threads

OURS, LOWER_BOUND = "breakeven", "lower bound"
DEVICE_NAMES = {"cpu": "CPU", "cuda": "GPU"}
NO_TARGET = math.inf
_N_TURNS, _SECONDS_PER_TURN, _MAX_SECONDS_PER_CALL = 4, 0.25, 3
_PAUSE_SECONDS = 0.15  # BLAS threads spin for a while after the previous turn.

# The outcome of each `SlowPeer`, by its key. A results file keeps these from run to run.
slow_peer_cache = {}


@dataclass
class SlowPeer:
    """A call that takes too long to repeat, so it is timed once."""

    cache_key: str | None  # With None it is timed in every run, as our own code must be.
    call: Callable
    summarize: Callable  # It reduces the call's result to a JSON value, such as a score.
    warm_up: Callable | None = None  # This small call compiles or loads what the large one needs.

    @cached_property
    def outcome(self):
        if self.cache_key in slow_peer_cache:
            return slow_peer_cache[self.cache_key]
        if self.warm_up:
            self.warm_up()
        wait_for_gpu()
        result, seconds = timed(self.call)
        outcome = {"seconds": seconds, "summary": self.summarize(result)}
        return slow_peer_cache.setdefault(self.cache_key, outcome) if self.cache_key else outcome

    def summary(self):
        return self.outcome["summary"]


class Metric(NamedTuple):
    """A figure other than time, such as peak memory, and the most that it may be."""

    measure: Callable[[], float]
    max_value: float = math.inf


@dataclass
class Case:
    """One comparison between breakeven and its peers.

    Attributes
    ----------
    name
        The case's key in the results file, and its row in the docs.
    calls
        The whole calls to time, by name. `OURS` comes first.
    error, tolerance
        A function that gives the error of a call's result, and the most that ours may be.
    target
        The most seconds that our call may take, or a function that gives them from the measured
        seconds of all calls, by name.
    lower_bound
        A call that does only the work that no library can avoid.
    metrics
        Other figures to record, by name.
    slow_peers
        Peers that run only once, by name.
    recorded
        The seconds of peers that are not run here, from an earlier run on a similar machine.
    """

    name: str
    calls: dict[str, Callable]
    error: Callable
    tolerance: float
    target: float | Callable[[dict[str, float]], float] = NO_TARGET
    lower_bound: Callable | None = None
    metrics: dict[str, Metric] = field(default_factory=dict)
    slow_peers: dict[str, SlowPeer] = field(default_factory=dict)
    recorded: dict[str, float] = field(default_factory=dict)


def speedup(factor, over=None):
    """Make a target: `factor` times as fast as the call named `over`, or as the fastest peer."""

    def target(seconds):
        names = [over] if over else seconds.keys() - {OURS, LOWER_BOUND}
        return min(seconds[name] for name in names) / factor

    return target


def run(case):
    """Measure a case, and return its entry for the results file."""
    results = {name: call() for name, call in case.calls.items()}  # This is also the warm-up.
    # Errors come after all the calls, since one call's result may be another's reference.
    errors = {name: float(case.error(r)) for name, r in results.items() if r is not None}
    results.clear()
    bound = {LOWER_BOUND: case.lower_bound} if case.lower_bound else {}
    repeated = {name: call for name, call in case.calls.items() if name not in case.slow_peers}
    seconds = median_seconds(repeated | bound)
    seconds |= {name: peer.outcome["seconds"] for name, peer in case.slow_peers.items()}
    seconds |= case.recorded
    target = case.target(seconds) if callable(case.target) else case.target
    metrics = {
        name: {"value": float(metric.measure()), "max": metric.max_value}
        for name, metric in case.metrics.items()
    }
    return {
        "seconds": seconds,
        "errors": errors,
        "metrics": metrics,
        "target_seconds": target,
        "accurate": errors[OURS] <= case.tolerance,
        "met": seconds[OURS] <= target and all(m["value"] <= m["max"] for m in metrics.values()),
    }


def median_seconds(calls):
    """Time the calls in turns, so that a drift in the machine's speed affects them alike."""
    runs = {name: [] for name in calls}
    for _ in range(_N_TURNS):
        for name, call in calls.items():
            if sum(runs[name]) < _MAX_SECONDS_PER_CALL:
                runs[name] += _take_turn(call)
    return {name: statistics.median(seconds) for name, seconds in runs.items()}


def _take_turn(call):
    time.sleep(_PAUSE_SECONDS)
    runs = []
    while sum(runs) < _SECONDS_PER_TURN:
        runs.append(timed(call)[1])
    return runs


def timed(call, *args, **kwargs):
    """Return a call's result and its seconds, which include the GPU's work but not freeing it."""
    start = time.perf_counter()
    result = call(*args, **kwargs)
    wait_for_gpu()
    return result, time.perf_counter() - start


def wait_for_gpu():
    if gpu := started_gpu():
        gpu.cuda.xp.cuda.runtime.deviceSynchronize()


def has_gpu():
    return why_no_gpu() is None


def available_devices():
    return ["cuda", "cpu"] if has_gpu() else ["cpu"]


def has_spare_cores():
    """Whether there are over two cores. Targets that rest on parallel speed-up need them."""
    return n_threads() > 2


def is_installed(module):
    return importlib.util.find_spec(module) is not None


def peak_gpu_gigabytes(call):
    """Measure a call's GPU memory. A new pool never shrinks, so its final size bounds the peak."""
    import cupy

    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        call()
    return pool.total_bytes() / 1e9


def peak_host_gigabytes(call):
    """Measure the peak of NumPy's and Numba's allocations during a call."""
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e9

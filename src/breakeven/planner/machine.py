"""A device as the cost model sees it: its rates, its threads and its free memory."""

import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from breakeven.cuda import nvml, rmm_pool
from breakeven.cuda.gpu import start_gpu, started_gpu
from breakeven.cuda.nvml import GpuSpecs
from breakeven.data.memory import HostMemory
from breakeven.distributed.workers import Link
from breakeven.planner.cards import UNKNOWN
from breakeven.planner.rates import Rates, rates_for
from breakeven.planner.work import Amount, DataSummary
from breakeven.utils.config import n_threads, plannable_gpu_bytes

# A CUDA context takes about this much of a GPU's memory when it starts.
_CONTEXT_BYTES = 600e6


class Machine(NamedTuple):
    """The CPU, or a GPU with the CPU that drives it.

    On a cluster it stands for one of `n_workers` workers, which takes `fraction` of the job's rows
    or tasks.
    """

    rates: Rates
    threads: int
    capacity: float  # This is the device's free memory, in bytes.
    n_workers: int = 1
    fraction: float = 1.0
    is_thread: bool = False  # Whether the workers are threads of one process.
    link: Link | None = None
    has_nccl: bool = False  # Whether all the workers have it.

    @property
    def is_gpu(self) -> bool:
        return self.rates.card is not None

    def seconds(self, amounts: Iterable[Amount]) -> float:
        """Predict the time of the amounts, one after another."""
        total = 0.0
        for operation, n_units, max_threads in amounts:
            parallel, fixed = self.rates[operation]
            if parallel and max_threads > 1:
                parallel /= min(self.threads, max_threads)
            total += n_units * (parallel + fixed)
        return total

    def local_part(self, data: DataSummary) -> DataSummary:
        """Describe the rows that this worker holds. Without a cluster, that is all of them."""
        n_rows = max(round(self.fraction * data.n_rows), 1)
        return data if self.fraction == 1 else data.with_rows(n_rows)

    def standalone(self) -> "Machine":
        """Return the same device outside a cluster, for a task that one worker runs alone."""
        return self._replace(n_workers=1, fraction=1.0)

    def team_size(self, max_threads: float) -> int:
        """Count the threads that would run work which can keep `max_threads` busy."""
        return max(int(min(self.threads, max_threads)), 1)

    def mean_busy_threads(self, n_tasks: float) -> float:
        """Count the threads that equal, indivisible tasks keep busy on average.

        For example, 20 tasks on 16 threads take two rounds, which is an average of 10 threads.
        """
        return n_tasks / math.ceil(n_tasks / self.threads)


def cpu_machine() -> Machine:
    return Machine(rates_for(None), n_threads(), HostMemory().capacity)


def gpu_machine(index: int | None) -> Machine:
    """Describe that GPU, or the current one if `index` is None, without starting it."""
    if rmm_pool.active_pool(index or 0):  # CUDA has started, and only it can measure the pool.
        start_gpu(index)
    if gpu := started_gpu(index):
        with gpu.cuda.activate():
            card = card_specs(gpu.cuda.index, gpu.cuda.bus_id)
            return _gpu_with(rates_for(card), gpu.cuda.free_bytes())
    card, reported = card_specs(index or 0), nvml.free_bytes(index or 0)
    free_bytes = 1e9 * card.memory_gb if reported is None else reported
    return _gpu_with(rates_for(card), free_bytes - _CONTEXT_BYTES)


def hypothetical_machine(card: GpuSpecs) -> Machine:
    """Describe this host as if it had that GPU, idle."""
    return _gpu_with(rates_for(card, is_present=False), 1e9 * card.memory_gb - _CONTEXT_BYTES)


@cache
def card_specs(index: int, bus_id: str | None = None) -> GpuSpecs:
    return nvml.read_specs(index, bus_id) or UNKNOWN


def _gpu_with(rates: Rates, free_bytes: float) -> Machine:
    return Machine(rates, n_threads(), plannable_gpu_bytes(free_bytes))

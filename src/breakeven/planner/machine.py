"""A device as the planner sees it: its rates, its threads and its free memory."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from breakeven.cuda import nvml
from breakeven.cuda.gpu import started_gpu
from breakeven.cuda.nvml import Specs
from breakeven.data.memory import HostMemory
from breakeven.planner.cards import UNKNOWN
from breakeven.planner.rates import Rates, rates_for
from breakeven.planner.work import Amount, DataProfile
from breakeven.utils.config import n_threads, settings

_CONTEXT_BYTES = 600e6


class Machine(NamedTuple):
    rates: Rates
    threads: int
    capacity: float  # in bytes
    # As one of a cluster's: how many work on the call, and its share of the rows or tasks.
    n_workers: int = 1
    share: float = 1.0

    @property
    def is_gpu(self) -> bool:
        return self.rates.card is not None

    def seconds(self, amounts: Iterable[Amount]) -> float:
        total, rates, threads = 0.0, self.rates, self.threads
        for operation, count, most_threads in amounts:
            shared, rest = rates[operation]
            if most_threads > 1:  # `min` and `max` would double the time of a decision.
                shared /= threads if most_threads > threads else most_threads
            total += count * (shared + rest)
        return total

    def own(self, data: DataProfile) -> DataProfile:
        """Its share of the rows."""
        return data if self.share == 1 else data.with_rows(max(round(self.share * data.n_rows), 1))

    def alone(self) -> "Machine":
        return self if self.n_workers == 1 else self._replace(n_workers=1, share=1.0)

    def team(self, most_threads: float) -> int:
        return max(int(min(self.threads, most_threads)), 1)

    def by_turns(self, n_tasks: float) -> float:
        """The threads that equal tasks keep busy on average, if none can be divided."""
        return n_tasks / -(-n_tasks // self.threads)


def cpu_machine() -> Machine:
    return Machine(rates_for(None), n_threads(), HostMemory().capacity)


def gpu_machine(index: int | None) -> Machine:
    """That GPU, by default the current one. It is not started for this."""
    if gpu := started_gpu(index):
        with gpu.cuda.activate():
            return _with_free(rates_for(card_specs(gpu.cuda.index)), gpu.cuda.free_bytes())
    card, found = card_specs(index or 0), nvml.free_bytes(index or 0)
    free = 1e9 * card.memory_gb if found is None else found
    return _with_free(rates_for(card), free - _CONTEXT_BYTES)


def imagined_machine(card: Specs) -> Machine:
    """This host, with that GPU."""
    return _with_free(rates_for(card, is_present=False), 1e9 * card.memory_gb - _CONTEXT_BYTES)


@cache
def card_specs(index: int) -> Specs:
    return nvml.read_specs(index) or UNKNOWN


def _with_free(rates: Rates, free: float) -> Machine:
    return Machine(rates, n_threads(), max(min(free, settings().gpu_memory_limit or free), 0))

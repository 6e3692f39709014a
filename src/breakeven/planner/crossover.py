"""How a call's estimates change with the number of rows, and where the GPU overtakes the CPU."""

from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from breakeven.planner.choice import is_gpu_faster
from breakeven.planner.job import START_UP, CostEstimate, Job, estimate_cost
from breakeven.utils.pickling import pickled_by_stable_name

# The grid runs from ten rows to a billion, with eight points for each factor of ten.
_GRID: list[int] = np.geomspace(10, 10**9, 8 * 8 + 1).round().astype(int).tolist()


@pickled_by_stable_name
class Curves(NamedTuple):
    """The predicted seconds of one call on a range of row counts, for each line of the plot."""

    rows: list[int]
    seconds: dict[str, list[float]]


class Crossover:
    """One job, estimated again at other numbers of rows.

    `estimates` holds those for the real input, under "cpu" and, with a usable GPU, "cuda".
    """

    def __init__(self, job: Job, estimates: dict[str, CostEstimate]) -> None:
        self._job, self._estimates = job, estimates
        self._rows = sorted({*_GRID, job.data.n_rows})
        self._cache: dict[tuple[str, int], CostEstimate] = {}

    def curves(self) -> Curves:
        rows, estimates = self._rows, self._estimates
        seconds = {device: [self._at(device, n).seconds for n in rows] for device in estimates}
        start_up = estimates["cpu"].phases[START_UP]
        if "cuda" in estimates and estimates["cuda"].phases[START_UP] > start_up:
            warm = [self._at("cuda", n).warm_seconds + start_up for n in rows]
            seconds["cuda, once started"] = warm
        return Curves(rows, seconds)

    def break_even_rows(self, missed_savings: float) -> int | None:
        """Find the number of rows from which the GPU is faster, or None if it never is.

        The GPU may win on several ranges, since algorithms change their method with the size. The
        answer is the start of the range that holds the real input; failing that, of the next
        range; and failing that, of the last. The grid brackets that start, and bisection finds it.
        """
        if "cuda" not in self._estimates:
            return None

        def gpu_wins(n_rows: int) -> bool:
            return is_gpu_faster(self._at("cpu", n_rows), self._at("cuda", n_rows), missed_savings)

        points = [(0, False), *((n, gpu_wins(n)) for n in self._rows)]
        brackets = [(low, high) for (low, won), (high, wins) in pairwise(points) if wins > won]
        if not brackets:
            return None
        n_rows = self._job.data.n_rows
        n_earlier = sum(high <= n_rows for _, high in brackets)
        takes_next = n_earlier < len(brackets) and not gpu_wins(n_rows)
        low, high = brackets[n_earlier if takes_next else n_earlier - 1]
        return bisect_left(range(high), True, low, key=gpu_wins) if low else 1

    def max_gpu_rows(self) -> int:
        """Find the most rows that fit in the GPU's memory, given that the real input does not."""
        rows = range(1, self._job.data.n_rows)
        return bisect_left(rows, True, key=lambda n: not self._at("cuda", n).fits_in_memory)

    def _at(self, device: str, n_rows: int) -> CostEstimate:
        if (device, n_rows) not in self._cache:
            job = self._job._replace(data=self._job.data.with_rows(n_rows))
            real = self._estimates[device]
            self._cache[device, n_rows] = estimate_cost(job, real.machine, real.start_up)
        return self._cache[device, n_rows]

"""The solver's rounds on the CPU.

Threads are used in one of two ways. With enough problems, parallelism is inter-problem: each thread
takes one problem after another to its end. With a few large ones, it is intra-problem: the threads
divide each round's gradient update among them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from breakeven.cpu import team
from breakeven.cpu.intrinsics import atomic_add
from breakeven.cpu.jit import compiled
from breakeven.svm.cpu.gradient import TILE_ROWS, count_rows, update_gradient
from breakeven.svm.cpu.subproblem import Subproblem, solve_subproblem
from breakeven.svm.cpu.working_set import N_BUCKET_FIELDS, select_working_set
from breakeven.svm.structs import BUCKET_SIZE, DotProducts, SmoBatch, Status
from breakeven.utils.arrays import FLOAT64, DType, HostArray, address_of, aligned_empty
from breakeven.utils.threads import raise_if_cancelled

# The variables that keep one more thread busy, with inter- and with intra-problem parallelism.
MIN_INTER_VARIABLES, MIN_INTRA_VARIABLES = 256, 2048
_RUN_TO_END, _SELECT, _SOLVE_AND_UPDATE = range(3)


class _SmoScratch(NamedTuple):
    """One thread's scratch arrays, for each of the three stages in turn."""

    buckets: HostArray
    subproblem: Subproblem
    kernel_values: HostArray
    sums: HostArray

    @classmethod
    def allocate(cls, set_size: int, dtype: DType) -> "_SmoScratch":
        return cls(
            aligned_empty((N_BUCKET_FIELDS, set_size // BUCKET_SIZE), FLOAT64),
            Subproblem.allocate(set_size, dtype),
            aligned_empty((TILE_ROWS,), dtype),
            aligned_empty((TILE_ROWS,), FLOAT64),
        )


class CpuSvmBackend:
    """The `SvmBackend` for a team of threads."""

    def __init__(self, batch: SmoBatch, dots: DotProducts) -> None:
        self._batch, self._dots = batch, dots
        sizes = batch.problems["n_variables"] * (batch.problems["status"] <= Status.RUNNING)
        self._largest_first = np.argsort(-sizes, kind="stable")
        n_active = int(np.count_nonzero(sizes))
        self._inter_threads = min(team.team_size(sizes.sum(), MIN_INTER_VARIABLES), n_active or 1)
        self._intra_threads = team.team_size(sizes.sum(), MIN_INTRA_VARIABLES)
        self._scratch: dict[int, _SmoScratch] = {}

    def select_working_sets(self) -> None:
        self._dispatch(team.run_team, min(self._inter_threads, self._intra_threads), _SELECT)

    def solve_and_update(self) -> None:
        self._dispatch(team.run_team, self._intra_threads, _SOLVE_AND_UPDATE)

    def run_to_end(self) -> None:
        # Dividing a round costs a dispatch and a barrier, so it must at least double the threads.
        if self._intra_threads < 2 * self._inter_threads:
            self._dispatch(team.run_team_interruptibly, self._inter_threads, _RUN_TO_END)
            return
        self.select_working_sets()
        while (self._batch.problems["status"] <= Status.RUNNING).any():
            self.solve_and_update()
            self.select_working_sets()

    def fetch_problems(self) -> HostArray:
        return self._batch.problems

    def _dispatch(self, run: Callable[..., object], n_threads: int, mode: int) -> None:
        batch, dots, counter = self._batch, self._dots, np.zeros(1, np.int64)

        def task(member: team.Member) -> None:
            if member.rank not in self._scratch:
                self._scratch[member.rank] = _SmoScratch.allocate(batch.set_size, dots.values.dtype)
            scratch, queue = self._scratch[member.rank], self._largest_first
            _run_stages(member, mode, batch, dots, scratch, queue, address_of(counter))

        raise_if_cancelled()
        run(n_threads, task)


@compiled
def _run_stages(
    member: team.Member,
    mode: int,
    batch: SmoBatch,
    dots: DotProducts,
    scratch: _SmoScratch,
    queue: HostArray,
    counter: int,
) -> None:
    """Take problems from the queue, through the shared counter at that address.

    One function serves all three modes, so that the stages are compiled only once.
    """
    buckets, subproblem, kernel_values, sums = scratch
    while True:
        turn = atomic_add(counter, 1)
        if turn >= len(queue):
            break
        index = queue[turn]
        problem = batch.problems[index]
        while not team.is_cancelled(member):
            if mode != _SOLVE_AND_UPDATE:
                select_working_set(batch, index, buckets)
            if mode == _SELECT or problem.status > Status.RUNNING:
                break
            solve_subproblem(batch, dots, index, subproblem)
            if mode == _SOLVE_AND_UPDATE:
                break
            update_gradient(batch, dots, index, 0, count_rows(problem), kernel_values, sums)
    if mode == _SOLVE_AND_UPDATE and team.barrier(member):
        for index in queue:
            if batch.problems[index].status <= Status.RUNNING:
                # Ranges of 16 rows keep the threads off each other's cache lines.
                start, stop = team.static_range(member, count_rows(batch.problems[index]), 16)
                update_gradient(batch, dots, index, start, stop, kernel_values, sums)

"""Rounds on the CPU. A thread takes a problem to its end, or the team shares large ones' rounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from breakeven.cpu.intrinsics import atomic_add
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import (
    Member,
    barrier,
    is_cancelled,
    run_team,
    run_team_interruptibly,
    share,
    team_size,
)
from breakeven.svm.cpu.choice import N_LANE_ROWS, choose
from breakeven.svm.cpu.pulls import TILE_ROWS, count_updated, update
from breakeven.svm.cpu.steps import Bench, solve
from breakeven.svm.layout import LANE_PLACES, RUNNING, Batch, Products
from breakeven.utils.arrays import FLOAT64, DType, HostArray, address_of, aligned_empty
from breakeven.utils.threads import raise_if_cancelled

# Variables that keep one more thread busy: in problems of its own, and in a shared round.
LEAST_OWN_SHARE, LEAST_ROUND_SHARE = 256, 2048
_CONVERGE, _CHOOSE, _IMPROVE = range(3)


class _Desk(NamedTuple):
    """One thread's scratch arrays."""

    lanes: HostArray
    bench: Bench
    values: HostArray
    sums: HostArray

    @classmethod
    def empty(cls, set_size: int, real: DType) -> "_Desk":
        return cls(
            aligned_empty((N_LANE_ROWS, set_size // LANE_PLACES), FLOAT64),
            Bench.empty(set_size, real),
            aligned_empty((TILE_ROWS,), real),
            aligned_empty((TILE_ROWS,), FLOAT64),
        )


class CpuEngine:
    def __init__(self, batch: Batch, products: Products) -> None:
        self._batch, self._products = batch, products
        sizes = batch.problems["n_variables"] * (batch.problems["status"] <= RUNNING)
        self._queue = np.argsort(-sizes, kind="stable")
        self._n_solo = min(
            team_size(sizes.sum(), LEAST_OWN_SHARE), int(np.count_nonzero(sizes)) or 1
        )
        self._n_sharing = team_size(sizes.sum(), LEAST_ROUND_SHARE)
        self._desks: dict[int, _Desk] = {}

    def converge(self) -> None:
        if self._n_sharing >= 2 * self._n_solo:
            self.choose()
            while (self._batch.problems["status"] <= RUNNING).any():
                self.improve()
                self.choose()
        else:
            self._dispatch(run_team_interruptibly, self._n_solo, _CONVERGE)

    def choose(self) -> None:
        self._dispatch(run_team, min(self._n_solo, self._n_sharing), _CHOOSE)

    def improve(self) -> None:
        self._dispatch(run_team, self._n_sharing, _IMPROVE)

    def problems(self) -> HostArray:
        return self._batch.problems

    def _dispatch(self, run: Callable[..., object], size: int, work: int) -> None:
        batch, products, counter = self._batch, self._products, np.zeros(1, np.int64)

        def serve(member: Member) -> None:
            if member.rank not in self._desks:
                self._desks[member.rank] = _Desk.empty(batch.set_size, products.norms.dtype)
            desk = self._desks[member.rank]
            _serve(member, work, batch, products, desk, self._queue, address_of(counter))

        raise_if_cancelled()
        run(size, serve)


@compiled
def _serve(
    member: Member,
    work: int,
    batch: Batch,
    products: Products,
    desk: _Desk,
    queue: HostArray,
    counter: int,
) -> None:
    """One function for all kinds of work, so that the stages are compiled into it once."""
    while True:
        turn = atomic_add(counter, 1)
        if turn >= len(queue):
            break
        index = queue[turn]
        problem = batch.problems[index]
        while not is_cancelled(member):
            if work != _IMPROVE:
                choose(batch, index, desk.lanes)
            if work == _CHOOSE or problem.status > RUNNING:
                break
            solve(batch, products, index, desk.bench)
            if work == _IMPROVE:
                break
            update(
                batch,
                products,
                index,
                np.int64(0),
                count_updated(batch, index),
                desk.values,
                desk.sums,
            )
    if work == _IMPROVE and barrier(member):
        for index in queue:
            if batch.problems[index].status <= RUNNING:
                start, stop = share(member, count_updated(batch, index), 16)
                update(batch, products, index, start, stop, desk.values, desk.sums)

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np
import pytest

from breakeven.comm.communicator import SINGLE_PROCESS, Communicator
from breakeven.data.inputs import as_source
from breakeven.data.memory import HostMemory
from breakeven.distributed.layout import PieceLayout
from breakeven.execution.worker import local_row_numbers, row_numbers
from breakeven.trees.bin_thresholds import find_bin_table


class QueueCommunicator(Communicator):
    def __init__(self, rank, size, queues):
        self.rank, self.size, self.queues, self.n_received = rank, size, queues, 0

    def send(self, rank, message):
        self.queues[self.rank, rank].put(message)

    def recv(self, rank):
        self.n_received += 1
        return self.queues[rank, self.rank].get(timeout=10)


def run_on_ranks(size, program):
    queues = {(a, b): SimpleQueue() for a in range(size) for b in range(size)}
    with ThreadPoolExecutor(size) as pool:
        results = list(
            pool.map(program, [QueueCommunicator(rank, size, queues) for rank in range(size)])
        )
    assert all(queue.empty() for queue in queues.values())
    return results


@pytest.mark.parametrize("size", [*range(1, 10), 13, 16])
def test_collectives_in_few_messages(size):
    def program(comm):
        local = np.array([1 << comm.rank])
        sums = comm.allreduce(local)[0], comm.reduce(local)[0], comm.broadcast(comm.rank + 7)
        n_received = comm.n_received
        cells = np.hstack(comm.allgather(np.arange(5)[comm.slice_of(5, comm.rank)]))
        letters = comm.alltoall([(comm.rank, rank) for rank in range(size)])
        return sums, n_received, cells.tolist(), letters

    for rank, (sums, n_received, cells, letters) in enumerate(run_on_ranks(size, program)):
        assert (sums[0], sums[2]) == (2**size - 1, 7)
        assert rank or sums[1] == 2**size - 1
        assert n_received <= 2 * size.bit_length() + 1
        assert cells == [0, 1, 2, 3, 4]
        assert letters == [(sender, rank) for sender in range(size)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("max_bins", [2, 255, 5000])
@pytest.mark.parametrize("size", [2, 9])
def test_every_rank_finds_the_same_bin_thresholds(size, max_bins, dtype):
    X = np.random.default_rng(0).standard_cauchy((900, 7)) * 1000
    X[:, 1], X[:, 2], X[:, 3] = X[:, 1] > 0, 3, 2**30 + np.arange(900)
    if dtype != np.int32:
        X[:, 4], X[:3, 5] = np.nan, [np.inf, -np.inf, np.nan]
        X[:, 6] = np.arange(-450, 450) * np.finfo(dtype).smallest_subnormal
    X = X.astype(dtype)

    def cuts(comm):
        local = X[comm.slice_of(len(X), comm.rank)]
        rows, limits = np.arange(len(local)), np.full(7, max_bins)
        return find_bin_table(as_source(local), HostMemory(), rows, limits, comm)

    np.testing.assert_equal(run_on_ranks(size, cuts), [cuts(SINGLE_PROCESS)] * size)


@pytest.mark.parametrize("seed", range(30))
def test_assignment_balances_the_workers(seed):
    rng = np.random.default_rng(seed)
    sizes, workers = rng.integers(1, 100, rng.integers(1, 40)), list("abcde"[: rng.integers(1, 6)])
    holders = [[str(rng.choice(["a", "b", "gone"]))] for _ in sizes] if seed % 2 else None
    portions = rng.dirichlet(np.full(len(workers), 20))
    layout = PieceLayout(sizes, holders)
    owners = layout.assign(workers, portions, rebalances=True)
    loads = np.bincount(owners, sizes, len(workers))
    assert (loads <= portions * sizes.sum() + 2 * sizes.max()).all()
    if holders is None:
        assert np.count_nonzero(loads) == min(len(workers), len(sizes))
        assert (np.diff(owners) >= 0).all()
        return
    moved = defaultdict(int)
    for owner, size, (home,) in zip(
        layout.assign(workers, portions, False), sizes, holders, strict=True
    ):
        moved[home] += size * (workers[owner] != home)
    assert not any(moved[worker] for worker in workers)


def test_global_rows_map_to_local_ones():
    runs, rows = np.array([[3, 6], [10, 11], [20, 25]]), np.array([0, 3, 5, 6, 10, 19, 24, 25])
    assert row_numbers(runs)[local_row_numbers(runs, rows)].tolist() == [3, 5, 10, 24]

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np
import pytest

from breakeven.base.shift import places_among, row_numbers
from breakeven.cluster.layout import Layout
from breakeven.cluster.peers import Peers


class Threads(Peers):
    def __init__(self, rank, size, queues):
        self.rank, self.size, self.queues, self.n_received = rank, size, queues, 0

    def send(self, rank, message):
        self.queues[self.rank, rank].put(message)

    def receive(self, rank):
        self.n_received += 1
        return self.queues[rank, self.rank].get(timeout=10)


def together(size, program):
    queues = {(a, b): SimpleQueue() for a in range(size) for b in range(size)}
    with ThreadPoolExecutor(size) as pool:
        results = list(pool.map(program, [Threads(rank, size, queues) for rank in range(size)]))
    assert all(queue.empty() for queue in queues.values())
    return results


@pytest.mark.parametrize("size", [*range(1, 10), 13, 16])
def test_collectives_in_few_messages(size):
    def program(peers):
        own = np.array([1 << peers.rank])
        sums = peers.sum(own)[0], peers.sum_at_first(own)[0], peers.broadcast(peers.rank + 7)
        n_received, cells = peers.n_received, np.zeros(5)
        cells[peers.part(5, peers.rank)] = np.arange(5)[peers.part(5, peers.rank)]
        peers.complete(cells)
        letters = peers.exchange([(peers.rank, rank) for rank in range(size)])
        return sums, n_received, cells.tolist(), letters

    for rank, (sums, n_received, cells, letters) in enumerate(together(size, program)):
        assert (sums[0], sums[2]) == (2**size - 1, 7)
        assert rank or sums[1] == 2**size - 1
        assert n_received <= 2 * size.bit_length() + 1
        assert cells == [0, 1, 2, 3, 4]
        assert letters == [(sender, rank) for sender in range(size)]


@pytest.mark.parametrize("seed", range(30))
def test_dealing_gives_every_worker_a_fair_share(seed):
    rng = np.random.default_rng(seed)
    sizes, workers = rng.integers(1, 100, rng.integers(1, 40)), list("abcde"[: rng.integers(1, 6)])
    homes = [[str(rng.choice(["a", "b", "gone"]))] for _ in sizes] if seed % 2 else None
    portions = rng.dirichlet(np.full(len(workers), 20))
    layout = Layout(sizes, homes)
    owners = layout.deal(workers, portions, rebalances=True)
    loads = np.bincount(owners, sizes, len(workers))
    assert (loads <= portions * sizes.sum() + 2 * sizes.max()).all()
    if homes is None:
        assert np.count_nonzero(loads) == min(len(workers), len(sizes))
        assert (np.diff(owners) >= 0).all()
        return
    moved = defaultdict(int)
    for owner, size, (home,) in zip(
        layout.deal(workers, portions, False), sizes, homes, strict=True
    ):
        moved[home] += size * (workers[owner] != home)
    assert not any(moved[worker] for worker in workers)


def test_a_workers_places_for_rows():
    runs, rows = np.array([[3, 6], [10, 11], [20, 25]]), np.array([0, 3, 5, 6, 10, 19, 24, 25])
    assert row_numbers(runs)[places_among(runs, rows)].tolist() == [3, 5, 10, 24]

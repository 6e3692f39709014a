"""The choice of workers, on made-up clusters."""

import numpy as np

import breakeven as be
from breakeven.distributed.layout import PieceLayout
from breakeven.distributed.workers import Hardware, Link, Worker
from breakeven.planner.placement import choose_placement
from breakeven.planner.work import DataSummary

N_ROWS = 1_000_000


def place_boosting(*memory_limits, link=None):
    """Place a fit on one CPU worker for each limit. The client holds the rows."""
    hardware = Hardware(1, "there is no GPU", None, "0", "build")
    workers = [Worker(f"{i}", f"{i}", 1, n, 0, hardware) for i, n in enumerate(memory_limits)]
    workers = [worker._replace(link=link) for worker in workers]
    job = be.HistGradientBoostingRegressor()._fit_job(DataSummary.from_shape(N_ROWS, 50), 0)
    layout = PieceLayout(np.full(10, N_ROWS // 10), is_sent=True)
    return choose_placement(job, "auto", workers, [layout])


def test_more_workers_are_used_when_one_lacks_memory():
    placement = place_boosting(4e8, 4e8)
    assert len(placement.chosen.workers) == 2
    assert placement.reason.endswith("and one worker would not have enough memory.")


def test_a_worker_that_lacks_memory_is_left_out():
    placement = place_boosting(1e10, 1e6)
    assert [worker.address for worker in placement.chosen.workers] == ["0"]
    assert placement.reason.startswith("one worker should take")
    assert placement.reason.endswith("and 2 workers would not have enough memory.")


def test_a_slow_network_leaves_the_fit_on_one_worker():
    fast, slow = (place_boosting(1e10, 1e10, link=Link(t, 1e-9)) for t in (1e-4, 0.05))
    assert (len(fast.chosen.workers), len(slow.chosen.workers)) == (2, 1)


def test_a_worker_too_slow_to_get_a_tree_is_left_out():
    hardware = Hardware(64, "there is no GPU", None, "0", "build")
    workers = [Worker(f"{i}", f"{i}", n, 1e11, 0, hardware) for i, n in enumerate([64, 64, 64, 1])]
    job = be.RandomForestRegressor(8)._fit_job(DataSummary.from_shape(N_ROWS, 50), 0)
    layout = PieceLayout(np.full(10, N_ROWS // 10), is_sent=True)
    with be.config(n_workers=4):
        placement = choose_placement(job, "auto", workers, [layout])
    assert [worker.threads for worker in placement.chosen.workers] == [64, 64, 64]
    assert placement.reason.endswith("and only 3 workers can have work.")

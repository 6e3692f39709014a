"""Workers that die, input that is lost, and fits that are cancelled."""

import gc
import os
import signal
import threading
import time

import dask.array as da
import numpy as np
import psutil
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import KFold

import breakeven as be
from breakeven.comm import dask
from breakeven.distributed import workers
from breakeven.execution import worker
from breakeven.planner import placement
from tests.distributed.clusters import assert_same_trees, on_all, sample, spread, started

X, Y = sample(3000)
FILLED = np.nan_to_num(X)


@pytest.fixture(scope="module")
def cluster_with_nannies():
    with started("cpu", 2) as client:
        yield client


@pytest.fixture
def client(cluster_with_nannies):
    """A worker that was killed is back, and no earlier test's traceback still holds its input."""
    gc.collect()
    cluster_with_nannies.wait_for_workers(2, 60)
    return cluster_with_nannies


def die_at_message(number):
    """Make this worker kill itself in mid-fit, once it has received so many messages."""
    receive, counter = dask.DaskCommunicator.recv, iter(range(1, 10**9))

    def receive_or_die(comm, rank):
        if next(counter) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return receive(comm, rank)

    dask.DaskCommunicator.recv = receive_or_die


def kill_last_worker_at(client, number):
    address = sorted(client.nthreads())[-1]
    client.run(die_at_message, number, workers=[address])
    return address


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def n_programs():
    return sum(thread.name == "breakeven-program" for thread in threading.enumerate())


@pytest.mark.parametrize(("n_categories", "boosting_type"), [(200, "gbdt"), (300, "dart")])
def test_boosting_goes_on_from_its_last_round(client, n_categories, boosting_type):
    rows = np.c_[X, np.arange(len(X)) % n_categories]

    options = {"max_iter": 12, "subsample": 0.8, "categorical_features": [11], "random_state": 0}
    options |= {"boosting_type": boosting_type, "skip_drop": 0}
    model, rounds = be.HistGradientBoostingRegressor(early_stopping=True, **options), []
    expected = clone(model).fit(rows, Y, callback=lambda progress: None)
    killed = kill_last_worker_at(client, 60)
    with on_all(client):
        model.fit(spread(client, rows, [750] * 4), Y, callback=rounds.append)
    assert killed not in client.nthreads()
    assert "lost with a worker" in model.report_.phases
    assert_same_trees(model, expected)
    assert [progress.n_iter for progress in rounds] == list(range(1, 13))
    np.testing.assert_equal(model.validation_score_, expected.validation_score_)


def test_targets_that_a_lost_worker_held_are_computed_again(client, monkeypatch):
    monkeypatch.setattr("breakeven.distributed.targets.MIN_ROWS", 0)
    model = be.HistGradientBoostingClassifier(max_iter=12, early_stopping=True, random_state=0)
    expected, killed = clone(model).fit(X, Y > 0), kill_last_worker_at(client, 60)
    with on_all(client):
        model.fit(spread(client, X, [750] * 4), spread(client, Y > 0, [1000] * 3))
    assert killed not in client.nthreads() and "lost with a worker" in model.report_.phases
    assert_same_trees(model, expected)


def test_a_search_repeats_the_splits_that_a_lost_worker_held(client, monkeypatch):
    monkeypatch.setattr("breakeven.distributed.targets.MIN_ROWS", 0)
    model = be.HistGradientBoostingRegressor(max_iter=3, random_state=0)
    folds = KFold(3, shuffle=True, random_state=np.random.RandomState(0))
    search = be.GridSearchCV(model, {"max_leaf_nodes": [2, 5, 9]}, cv=folds)
    expected, killed = clone(search).fit(X, Y), kill_last_worker_at(client, 1)
    with on_all(client):
        search.fit(spread(client, X, [750] * 4), spread(client, Y, [3000], -1))
    assert killed not in client.nthreads() and "lost with a worker" in search.report_.phases
    np.testing.assert_equal(*(s.cv_results_["mean_test_score"] for s in (search, expected)))


def test_a_forest_starts_again(client):
    model = be.RandomForestRegressor(6, random_state=0)
    expected, killed = clone(model).fit(X, Y), kill_last_worker_at(client, 4)
    with on_all(client):
        model.fit(X, Y)
    assert killed not in client.nthreads()
    assert_same_trees(model, expected)


def test_pca_starts_again(client, as_parquet):
    table, killed = as_parquet(FILLED), kill_last_worker_at(client, 3)
    with on_all(client):
        model = be.PCA(2).fit(spread(client, FILLED, [1000] * 3))
    assert killed not in client.nthreads()
    expected = be.PCA(2).fit(table)
    np.testing.assert_allclose(model.explained_variance_, expected.explained_variance_, 1e-9)


class Fatal(BaseEstimator):
    """Kills its worker, if it can create that file."""

    def __init__(self, marker=None, level=0):
        self.marker, self.level = marker, level

    def fit(self, X, y):
        if self.level == 3 and not (self.marker and self.marker.exists()):
            if self.marker:
                self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return self

    def score(self, X, y):
        return self.level


def test_a_search_fits_what_was_lost(client, tmp_path):
    with on_all(client):
        search = be.GridSearchCV(Fatal(tmp_path / "killed"), {"level": range(5)}, cv=2).fit(X, Y)
    assert (tmp_path / "killed").exists()
    assert search.cv_results_["mean_test_score"].tolist() == [0, 1, 2, 3, 4]


def test_a_fit_that_kills_every_worker_gives_up(client, monkeypatch):
    monkeypatch.setattr("breakeven.execution.distributed._MAX_ATTEMPTS", 2)
    with on_all(client), pytest.raises(ConnectionError, match=r"lost a worker 2 times.*memory"):
        be.GridSearchCV(Fatal(), {"level": [3]}, cv=2).fit(X, Y)


def test_scattered_input_that_is_lost_says_so(client):
    halves = zip(np.split(X, 2), sorted(client.nthreads()), strict=True)
    parts = [client.scatter(half, workers=[worker], hash=False) for half, worker in halves]
    held = da.concatenate([da.from_delayed(part, (1500, 11), float) for part in parts])
    kill_last_worker_at(client, 20)
    with on_all(client), pytest.raises(ConnectionError, match="Part of the input is lost"):
        be.HistGradientBoostingRegressor().fit(held, Y)


def test_a_failed_gpu_leaves_its_work_to_the_cpu():
    def fail_in_mid_fit():
        from breakeven.boosting.distributed.cuda_rows import CudaLocalRows

        def out_of_memory(*arguments):
            raise MemoryError("no room")

        CudaLocalRows.update_predictions = out_of_memory

    model = be.HistGradientBoostingRegressor(max_iter=2, random_state=0)
    expected = clone(model).fit(X, Y)
    with started("emulated", 2) as client, on_all(client):
        client.run(fail_in_mid_fit)
        assert_same_trees(model.fit(X, Y), expected)
        assert model.report_.device == "cpu"
        assert "lost with a worker" in model.report_.phases


ENDLESS = {
    "boosting": (be.HistGradientBoostingRegressor(max_iter=1), {"max_iter": 10**6}),
    "forest": (be.RandomForestRegressor(2, max_depth=4), {"n_estimators": 10**5}),
    "svm": (be.SVR(max_iter=10**4), {"max_iter": -1, "C": 1e9, "gamma": 1e-3}),
    "search": (
        be.GridSearchCV(be.SVR(), {"gamma": [1, 199]}),
        {"param_grid": {"gamma": range(1, 200)}},
    ),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_frees_the_workers(client, ctrl_c, name):
    def count_contexts():
        return sum(isinstance(found, worker.Context) for found in gc.get_objects())

    with on_all(client):
        data = da.from_array(FILLED, 750) + 1, da.from_array(Y, 900)
        # A worker cannot stop while it compiles, so the first fit takes the same path.
        model = clone(ENDLESS[name][0]).fit(*data).set_params(**ENDLESS[name][1])
        with ctrl_c():
            model.fit(*data)
    wait_until(lambda: not any(client.run(n_programs).values()))
    wait_until(lambda: not any(client.run(count_contexts).values()))
    wait_until(lambda: not any(client.has_what().values()))


def test_workers_stop_when_their_client_is_gone(client):
    from distributed import Client

    def vanish(progress):
        assert all(client.run(n_programs).values())
        other.close()

    other = Client(client.scheduler.address, set_as_default=False)
    with on_all(other), pytest.raises(ConnectionError, match="client is closed"):
        be.HistGradientBoostingRegressor().fit(X, Y, callback=vanish)
    wait_until(lambda: not any(client.run(n_programs).values()))


def test_a_fit_that_lacks_memory_waits_for_a_paused_worker(client, monkeypatch):
    def pause_for_two_seconds(dask_worker):
        manager = dask_worker.memory_manager
        manager.memory_pause_fraction = 1e-6
        threading.Timer(2, setattr, (manager, "memory_pause_fraction", 0.8)).start()

    monkeypatch.setattr(placement, "_fits_on", lambda *arguments: False)
    client.run(pause_for_two_seconds, workers=[min(client.nthreads())])
    wait_until(lambda: len(workers._running(client)) == 1)
    with on_all(client):
        assert be.PCA(2).fit(FILLED).report_.workers == 2


def test_a_fit_that_lacks_memory_waits_for_a_worker_to_restart(client, monkeypatch):
    monkeypatch.setattr(placement, "_fits_on", lambda *arguments: False)
    monkeypatch.setattr("breakeven.execution.distributed._MAX_SECONDS_FOR_ABSENT_WORKERS", 60)
    kill_last_worker_at(client, 1)
    with on_all(client):
        assert be.PCA(2).fit(FILLED).report_.workers == 2


def test_a_cluster_without_workers_and_its_ports(monkeypatch):
    monkeypatch.setattr(workers, "MAX_SECONDS_WITHOUT_WORKERS", 0.2)
    with started("cpu", 1) as client:
        processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
        sockets = [conn for process in processes for conn in process.net_connections()]
        assert {conn.laddr.ip for conn in sockets if conn.status == "LISTEN"} == {"127.0.0.1"}
        client.run(
            lambda dask_worker: setattr(dask_worker.memory_manager, "memory_pause_fraction", 1e-6)
        )
        wait_until(lambda: not workers._running(client))
        with pytest.raises(ConnectionError, match="no worker whose memory is not full"):
            be.PCA().fit(da.ones((9, 2)))
        client.cluster.scale(0)
        wait_until(lambda: not client.nthreads())
        with be.config(client=client), pytest.raises(ConnectionError, match="no worker at all"):
            be.PCA().fit(FILLED)
        with pytest.raises(ConnectionError, match="no worker at all"):
            be.PCA().fit(da.ones((9, 2)))

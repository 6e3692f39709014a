"""How the GPUs of one process sum: without waits for the host, and through NCCL or by copies."""

import gc
import time
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import breakeven as be
from breakeven.boosting.distributed.cuda_shard import CudaShardBackend
from breakeven.comm import local_nccl
from breakeven.comm.peer_copies import PeerCopyReducer
from breakeven.cuda import gpu, nccl
from breakeven.cuda.errors import CudaError
from breakeven.planner import overheads
from tests.distributed.clusters import assert_same_trees, on_cpu, sample

X, Y = sample(400, 6)
BOOSTER = be.HistGradientBoostingRegressor(max_iter=3, max_leaf_nodes=5, random_state=0)


def record_calls(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or real(*given))
    return calls


@pytest.fixture
def starts_at_once(monkeypatch):
    monkeypatch.setattr(local_nccl, "START_UP_BYTES_PER_GPU", 0)


@pytest.fixture
def groups(four_cards, starts_at_once, monkeypatch):
    """Replace NCCL with groups that sum nothing, and return those that are made."""
    made = []

    class Group:
        n_sums = n_aborts = 0

        def __init__(self, indices):
            made.append(self)

        def allreduce(self, like, addresses, streams):
            self.n_sums += 1

        def abort(self):
            self.n_aborts += 1

    monkeypatch.setattr(nccl, "is_installed", lambda: True)
    monkeypatch.setattr(nccl, "LocalNcclGroup", Group)
    with be.config(device="cuda:0,1", n_workers=2):
        yield made


def test_the_host_waits_less_than_once_a_tree(gpus, monkeypatch):
    monkeypatch.setattr("breakeven.boosting.gbdt._SECONDS_PER_BATCH", 1e6)
    waits = record_calls(monkeypatch, CudaShardBackend, "_read_schedule")
    model = clone(BOOSTER).set_params(max_iter=40, max_leaf_nodes=3)
    with gpus(2):
        model.fit(X, Y)
    assert len(waits) / 2 < 10
    assert_same_trees(model, on_cpu(model, X, Y))


@pytest.mark.parametrize("max_padded_bytes", [0, 1 << 30])
def test_the_plan_counts_the_bytes_that_are_summed(gpus, monkeypatch, max_padded_bytes):
    monkeypatch.setattr(PeerCopyReducer, "max_padded_bytes", max_padded_bytes)
    plans = record_calls(monkeypatch, overheads, "gpu_allreduce")
    sums = record_calls(monkeypatch, PeerCopyReducer, "_add_peers")
    with gpus(2):
        clone(BOOSTER).set_params(max_iter=12, max_leaf_nodes=31).fit(*sample(4000, 8))
    _, planned_bytes, _ = plans[-1]
    assert planned_bytes == pytest.approx(sum(array.nbytes for _, array, *_ in sums), rel=0.2)


@pytest.mark.parametrize("max_padded_bytes", [0, 1 << 30])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "log_loss"])
def test_trees_and_losses_are_one_devices(gpus, monkeypatch, loss, max_padded_bytes):
    """The last rank's large losses set the unit in which all sum theirs."""
    monkeypatch.setattr(PeerCopyReducer, "max_padded_bytes", max_padded_bytes)
    model, y = clone(BOOSTER).set_params(loss=loss), Y * np.geomspace(1e-3, 1e3, len(Y))
    if loss == "log_loss":
        model = be.HistGradientBoostingClassifier(max_iter=3, max_depth=2, random_state=0)
        y = np.digitize(Y, [-0.5, 0.5])
    with gpus(2):
        model.set_params(early_stopping=True).fit(X, y)
    assert_same_trees(model, expected := on_cpu(model, X, y))
    assert_array_equal(model.train_score_, expected.train_score_)
    assert_array_equal(model.validation_score_, expected.validation_score_)


@pytest.mark.parametrize("count", [2, 3])
def test_nccl_gives_one_devices_models(real_card, starts_at_once, monkeypatch, count):
    """With this variable, NCCL 2.32 lets ranks share a card.

    Four ranks on one card can hang, unless NCCL_MAX_CTAS=4.
    """
    monkeypatch.setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1")
    sums = record_calls(monkeypatch, nccl.LocalNcclGroup, "allreduce")
    booster, pca = clone(BOOSTER).set_params(early_stopping=True), be.PCA(3)
    with be.config(device="cuda:" + ",".join("0" * count)):
        booster.fit(X, Y), pca.fit(filled := np.nan_to_num(X))
    assert_same_trees(booster, on_cpu(booster, X, Y))
    assert_allclose(pca.components_, on_cpu(pca, filled).components_, atol=1e-8)
    if not sums:
        pytest.skip("NCCL is absent, or refuses ranks that share a card")


def test_copies_go_on_if_nccl_does_not_start(groups, monkeypatch):
    def refuse(indices):
        groups.append(indices)
        raise CudaError("an injected fault")

    monkeypatch.setattr(nccl, "LocalNcclGroup", refuse)
    assert_same_trees(clone(BOOSTER).fit(X, Y), on_cpu(BOOSTER, X, Y))
    assert groups == [[0, 1]]


def test_nccl_ends_with_the_fit_and_is_not_used_under_a_memory_limit(groups):
    be.PCA(2).fit(np.nan_to_num(X))
    with be.config(gpu_memory_limit="1GB"):
        be.PCA(2).fit(np.nan_to_num(X))
    assert [(group.n_sums > 0, group.n_aborts) for group in groups] == [(True, 1)]


def test_a_lost_gpu_ends_nccl_while_the_others_wait_for_it(groups):
    first, second = (gpu.start_gpu(index).cuda for index in range(2))

    def lost():
        if groups:
            raise CudaError("an injected fault")

    def wait_for_the_sum():
        deadline = time.monotonic() + 20
        while groups and not groups[0].n_aborts and time.monotonic() < deadline:
            time.sleep(0.01)
        was_ended.append(not groups or groups[0].n_aborts == 1)

    first.synchronize, second.synchronize, was_ended = wait_for_the_sum, lost, []
    with pytest.raises(RuntimeError, match="GPU 1 failed"):
        clone(BOOSTER).fit(X, Y)
    assert groups and all(was_ended)


def test_a_fit_that_runs_out_of_memory_frees_it_without_the_collector(four_cards, monkeypatch):
    def fail(backend):
        backends.append(weakref.ref(backend))
        raise MemoryError("an injected fault")

    monkeypatch.setattr(CudaShardBackend, "_replay_step", fail)
    backends = []
    gc.disable()
    try:
        with be.config(device="cuda:0,1", n_workers=2), pytest.raises(MemoryError):
            clone(BOOSTER).fit(X, Y)
        assert backends and not any(backend() for backend in backends)
    finally:
        gc.enable()

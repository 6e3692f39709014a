"""Workers that all have GPUs sum on them: through NCCL on a real card, and else by messages."""

import os
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import breakeven as be
from breakeven.comm import nccl
from breakeven.cuda.nccl import NcclGroup, is_installed
from tests.distributed.clusters import assert_same_trees, on_all, sample, spread, started

X, Y = sample(1200)
BOOSTER = be.HistGradientBoostingRegressor(
    max_iter=3, max_leaf_nodes=5, subsample=0.8, early_stopping=True, random_state=0
)
# NCCL refuses two ranks on one card, unless it takes them for two hosts.
AS_TWO_HOSTS = {"NCCL_NET": "Socket", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
AS_TWO_HOSTS |= {"NCCL_P2P_DISABLE": "1", "NCCL_SHM_DISABLE": "1"}


@pytest.fixture(params=["emulated", "cuda"])
def client(request):
    is_pascal = request.config.getoption("pascal")
    with started(request.param, 2, is_pascal, all_have_gpus=True) as client:
        client.has_nccl = request.param == "cuda" and is_installed()
        yield client


def start_nccl_at_once(are_two_hosts, last_call=None):
    """Count this worker's calls of NCCL in `nccl.calls`. The worker is killed at `last_call`."""

    def counted(group, *arguments, real=NcclGroup.allreduce):
        nccl.calls += 1
        if nccl.calls == last_call:
            os.kill(os.getpid(), signal.SIGKILL)
        real(group, *arguments)

    nccl.START_UP_BYTES = nccl.calls = 0
    NcclGroup.allreduce = counted
    if are_two_hosts:
        os.environ.update(AS_TWO_HOSTS, NCCL_HOSTID=str(os.getpid()))


@pytest.mark.parametrize("are_two_hosts", [True, False])
def test_the_models_are_those_of_one_device(client, are_two_hosts):
    """Where NCCL is absent, or refuses to start, the sums travel as messages."""
    client.run(start_nccl_at_once, are_two_hosts)
    booster, pca, filled = clone(BOOSTER), be.PCA(3), np.nan_to_num(X)
    with on_all(client):
        booster.fit(spread(client, X, [500, 700]), Y)
        pca.fit(spread(client, filled, [500, 700]))
    assert (booster.report_.workers, booster.report_.device) == (2, "cuda")
    assert_same_trees(booster, expected := clone(BOOSTER).set_params(device="cpu").fit(X, Y))
    assert (booster.validation_score_ == expected.validation_score_).all()
    assert_allclose(pca.components_, be.PCA(3, device="cpu").fit(filled).components_, atol=1e-8)
    calls = client.run(lambda: nccl.calls).values()
    assert min(calls) > 10 if client.has_nccl and are_two_hosts else not any(calls)


@pytest.mark.parametrize("client", ["cuda"], indirect=True)
def test_a_worker_that_is_killed_in_a_sum_does_not_hang_the_other(client):
    if not client.has_nccl:
        pytest.skip("NCCL is not installed")
    first, last = sorted(client.nthreads())
    client.run(start_nccl_at_once, True, workers=[first])
    client.run(start_nccl_at_once, True, 12, workers=[last])
    with on_all(client):
        model = clone(BOOSTER).fit(X, Y)
    assert last not in client.nthreads() and "lost with a worker" in model.report_.phases
    assert_same_trees(model, clone(BOOSTER).set_params(device="cpu").fit(X, Y))

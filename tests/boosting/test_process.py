"""Fits that are interrupted, repeated, concurrent, forked or short of memory."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from breakeven.boosting.cpu import backend
from breakeven.boosting.cuda.backend import CudaBoostingBackend
from tests.boosting.samples import Classifier, Regressor, assert_same_model, regression_data
from tests.oracles import assert_memory_is_flat


def test_ctrl_c_ends_a_fit_within_a_second(device, ctrl_c):
    X, y = regression_data(200_000 if device == "cpu" else 600, 20)
    model = Regressor(max_iter=1, early_stopping=False, device=device).fit(X, y)
    with ctrl_c():
        model.set_params(max_iter=10**6).fit(X, y)
    assert model.n_iter_ == model.set_params(max_iter=1).fit(X, y).n_iter_ == 1


def test_memory_is_flat_without_the_cycle_collector(device):
    X, y = regression_data(1000)
    model = partial(Regressor, max_iter=1, max_leaf_nodes=2, device=device)
    assert_memory_is_flat(lambda: model().fit(X, y).predict(X), device, 10 * X.nbytes)


def test_a_gpu_model_predicts_where_cupy_is_absent(card, tmp_path):
    X, y = regression_data()
    model = Regressor(max_iter=2, device="cuda").fit(X, y)
    expected = model.predict(X)
    (tmp_path / "model").write_bytes(pickle.dumps((model, X)))
    code = """
import pickle, sys, numpy
sys.modules["cupy"] = None
model, X = pickle.load(open("model", "rb"))
numpy.save("predicted", model.predict(X))
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "predicted.npy"), expected)


def test_fits_from_two_threads(device):
    problems = [regression_data(20_000 if device == "cpu" else 500, seed=seed) for seed in range(4)]

    def fit(problem):
        return Regressor(max_iter=3, random_state=0, device=device).fit(*problem)

    with ThreadPoolExecutor(2) as pool:
        for model, problem in zip(list(pool.map(fit, problems)), problems, strict=True):
            assert_same_model(model, fit(problem))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_fits_on_the_cpu(device):
    X, y = regression_data(20_000 if device == "cpu" else 500)
    parent = Regressor(max_iter=2, random_state=0, device=device).fit(X, y)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        child = pool.apply_async(Regressor(max_iter=2, random_state=0).fit, [X, y]).get(120)
    assert child.report_.device == "cpu"
    assert_same_model(child, parent)


@pytest.mark.usefixtures("auto_picks_the_gpu")
def test_running_out_of_gpu_memory_mid_fit(card, monkeypatch):
    X, y = regression_data()
    expected = Regressor(max_iter=3, device="cpu").fit(X, y)
    boost = CudaBoostingBackend.boost

    def greedy_boost(backend, request):
        card.xp.empty(2 * card.total_bytes * request.first_round, np.uint8)
        return boost(backend, request)

    monkeypatch.setattr(CudaBoostingBackend, "boost", greedy_boost)
    with pytest.raises(MemoryError, match="ran out of memory on 24"):
        Regressor(max_iter=3, device="cuda").fit(X, y)
    model = Regressor(max_iter=3).fit(X, y)
    assert model.report_.device == "cpu" and "ran out of memory" in model.report_.reason
    assert_same_model(model, expected)


def test_threads_that_divide_a_rounds_trees_need_no_other_kernel(monkeypatch):
    X = np.random.default_rng(0).normal(size=(20_000, 4))
    model = Classifier(max_iter=1, device="cpu").fit(X, X[:, 0] > 0)
    signatures, divides = list(backend.run_rounds.signatures), []
    monkeypatch.setattr(backend, "divides_trees", lambda *_: divides.append(True) or True)
    model.fit(X, np.arange(len(X)) % 4)
    assert divides and backend.run_rounds.signatures == signatures

"""Fits that are interrupted, repeated, moved to another machine or run concurrently."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
from tests.oracles import assert_memory_is_flat
from tests.svm.samples import blobs


@pytest.mark.parametrize("searches", [False, True])
def test_ctrl_c_ends_a_fit_within_a_second(device, searches, ctrl_c):
    X, y = blobs(60, 2, 2)
    model = be.SVC(kernel="linear", tol=1e-9, device=device).fit(X, y)  # Compile for float64.
    be.SVC(device=device).fit(X, y)
    endless = model.set_params(C=1e10, max_iter=10**12)
    endless = be.GridSearchCV(endless, {"tol": [1e-3]}) if searches else endless
    with ctrl_c():
        endless.fit(X, y)
    assert model.fit_status_ == 0


def test_memory_is_flat_without_the_cycle_collector(device):
    X, y = blobs(100, 100)
    model = partial(be.SVC, tol=0.5, device=device)
    assert_memory_is_flat(lambda: model().fit(X, y).predict(X), device, 10 * X.nbytes)


def test_a_gpu_model_predicts_where_cupy_is_absent(card, tmp_path):
    X, y = blobs()
    model = be.SVC(device="cuda").fit(X, y)
    (tmp_path / "model").write_bytes(pickle.dumps((model, X)))
    code = """
import pickle, sys, numpy
sys.modules["cupy"] = None
model, X = pickle.load(open("model", "rb"))
numpy.save("values", model.decision_function(X))
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_allclose(np.load(tmp_path / "values.npy"), model.decision_function(X), atol=1e-12)


def test_fits_from_four_threads(device, request):
    n_rows = 200 if "emulated" in request.node.name else 3000
    problems = [blobs(n_rows, 50, seed=seed) for seed in range(12)]

    def fit(problem):
        return be.SVC(device=device).fit(*problem)

    with ThreadPoolExecutor(4) as pool:
        for model, problem in zip(list(pool.map(fit, problems)), problems, strict=True):
            assert_array_equal(model.dual_coef_, fit(problem).dual_coef_)

"""The Gram matrix on tensor cores."""

import numpy as np
import pytest
from sklearn.svm import SVC

import breakeven as be
from breakeven.cuda.gpu import start_gpu
from breakeven.data.memory import GpuMemory
from breakeven.svm.cuda import tensor_cores


@pytest.mark.parametrize("size", [1e-11, 1, 1e11])
@pytest.mark.parametrize("shape", [(101, 3), (64, 170), (50, 512)])
def test_products_are_nearly_as_exact_as_float32(card, shape, size):
    rng = np.random.default_rng(0)
    matrix = (size * rng.normal(size=shape) * rng.lognormal(size=(shape[0], 1))).astype(np.float32)
    exact = matrix.astype(float) @ matrix.astype(float).T
    memory, lengths = GpuMemory(start_gpu()), np.sqrt(exact.diagonal())
    products = tensor_cores.SplitRows(memory.to_device(matrix), exact.max(), memory)
    products.compute(None, out := memory.xp.empty((len(matrix), products.stride), np.float32))
    products.compute(np.array([9, 2, 5]), some := memory.xp.empty_like(out[:3]))
    found = memory.to_host(out)
    assert np.abs(memory.to_host(some) - found[[9, 2, 5]]).max() < 1e-6 * exact.max()
    errors = np.abs(found[:, : len(matrix)] - exact) / np.outer(lengths, lengths)
    assert errors.max() < 3e-6


def test_fits_and_searches_read_the_padded_matrix(card, monkeypatch):
    calls, multiply = [], tensor_cores.SplitRows
    monkeypatch.setattr(tensor_cores, "is_faster", lambda *_: True)
    monkeypatch.setattr(tensor_cores, "SplitRows", lambda *a: calls.append(None) or multiply(*a))
    X = np.random.default_rng(0).normal(size=(203, 7))
    y = np.digitize(X[:, 0] + X[:, 1] ** 2, [0, 1.5])
    ours, theirs = (
        be.GridSearchCV(cls(tol=1e-4), {"C": [1, 3]}, cv=2, device="cuda").fit(X, y)
        for cls in (be.SVC, SVC)
    )
    assert len(calls) >= 2
    assert (ours.cv_results_["mean_test_score"] == theirs.cv_results_["mean_test_score"]).all()
    assert np.abs(ours.decision_function(X) - theirs.decision_function(X)).max() < 1e-3

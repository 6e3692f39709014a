"""A problem that is shrunk, once or several times, ends where LIBSVM's does."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.svm

import breakeven as be
from breakeven.svm import cost, shrinking
from breakeven.svm.cuda import tensor_cores

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(700, 3)).astype(np.float32)
SIGNAL = np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * RANDOM.normal(size=len(X))
SPARSE = scipy.sparse.csr_array(np.pad(X, [(0, 0), (0, 40)]))
CASES = {
    "SVC": ("SVC", {"C": 3}, X, SIGNAL > 0),
    "sparse": ("SVC", {"gamma": 0.3}, SPARSE, SIGNAL > 0),
    "precomputed": ("SVC", {"kernel": "precomputed"}, np.square(X @ X.T / 3 + 1), SIGNAL > 0),
    "NuSVC": ("NuSVC", {"nu": 0.3}, X, SIGNAL > 0),
    "SVR": ("SVR", {"epsilon": 0.3}, X, SIGNAL),
    "NuSVR": ("NuSVR", {"nu": 0.2}, X, SIGNAL),
    "OneClassSVM": ("OneClassSVM", {"nu": 0.2}, X, None),
}


@pytest.fixture
def sizes(monkeypatch):
    """Make small problems shrink, and list the sizes that they shrink to."""
    sizes, solve = [], shrinking.Shrinker.solve

    def noting(shrinker, problems, is_active, run):
        sizes.append(is_active.sum())
        solve(shrinker, problems, is_active, run)

    monkeypatch.setattr(shrinking.Shrinker, "solve", noting)
    monkeypatch.setattr(shrinking, "MIN_VARIABLES", 50)
    monkeypatch.setattr(cost, "full_cache_pays", lambda *_: False)
    monkeypatch.setattr(cost, "MAX_RING_BYTES", 128 * 8 * len(X))
    monkeypatch.setattr(tensor_cores, "_MIN_MULTIPLICATIONS", 0)
    return sizes


@pytest.mark.parametrize("case", CASES)
def test_against_libsvm(device, case, sizes):
    name, parameters, rows, y = CASES[case]
    weights = 1.0 + np.arange(len(X)) % 2 * (name == "SVC")
    ours = getattr(be, name)(**parameters, tol=1e-4, device=device).fit(rows, y, weights)
    theirs = getattr(sklearn.svm, name)(**parameters, tol=1e-7).fit(rows, y, weights)
    method = "predict" if "SVR" in name else "decision_function"
    assert sizes
    assert np.abs(getattr(ours, method)(rows) - getattr(theirs, method)(rows)).max() < 2e-3


def test_a_whole_class_may_be_set_aside(sizes, monkeypatch):
    """At the highest feasible nu, the smaller class is all at its bound. LIBSVM fails there."""
    monkeypatch.setattr(cost, "MAX_RING_BYTES", 20 * 8 * len(X))  # It is then shrunk twice.
    y = SIGNAL.argsort().argsort() < len(X) // 10
    model = be.NuSVC(nu=0.2, tol=1e-4, device="cpu")
    shrunk = model.fit(X, y).decision_function(X)
    assert sizes
    monkeypatch.setattr(shrinking, "MIN_VARIABLES", len(X) + 1)
    assert np.abs(shrunk - model.fit(X, y).decision_function(X)).max() < 2e-3

"""`TruncatedSVD`, compared with NumPy's SVD and with scikit-learn."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.utils.estimator_checks import parametrize_with_checks

import breakeven as be
from breakeven.decomposition import cost

RANDOM = np.random.default_rng(0)
X = RANDOM.poisson(RANDOM.gamma(0.3, size=(150, 4)) @ RANDOM.gamma(0.3, size=(4, 90))) * 1.0


@pytest.mark.parametrize("budget", [0, 1000], ids=["gram", "lanczos"])
@pytest.mark.parametrize("X", [X, scipy.sparse.csr_array(X), X.T], ids=["tall", "sparse", "wide"])
def test_it_equals_scikit_learns_exact_solver(device, X, budget, monkeypatch):
    monkeypatch.setattr(cost, "lanczos_budget", lambda *_: budget)
    model, expected = be.TruncatedSVD(4, device=device), decomposition.TruncatedSVD(4)
    scores = expected.set_params(algorithm="arpack").fit_transform(X)
    assert_allclose(model.fit_transform(X), scores, atol=1e-6)
    assert_allclose(model.transform(X), scores, atol=1e-6)
    assert_allclose(model.inverse_transform(scores), expected.inverse_transform(scores), atol=1e-6)
    for name in ("singular_values_", "explained_variance_", "explained_variance_ratio_"):
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-7)
    assert_allclose(model.to_sklearn().transform(X), scores, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_mean_leaves_the_small_values_exact(dtype):
    shifted = (X + 1e4).astype(dtype)
    left, values, _ = np.linalg.svd(shifted.astype(float), full_matrices=False)
    model = be.TruncatedSVD(4).fit(shifted)
    assert_allclose(model.singular_values_, values[:4], rtol=1e-4)
    assert_allclose(model.explained_variance_, (left * values)[:, :4].var(axis=0), rtol=1e-4)


def test_the_approximation_is_seeded():
    first, second = (be.TruncatedSVD(algorithm="randomized", random_state=1).fit(X) for _ in "ab")
    assert (first.components_ == second.components_).all()
    assert_allclose(first.singular_values_, np.linalg.svdvals(X)[:2], rtol=1e-6)


def test_nan_is_refused_by_column():
    with pytest.raises(ValueError, match=r"NaN.* column 7"):
        be.TruncatedSVD().fit(np.where(np.arange(90) == 7, np.nan, X))


@parametrize_with_checks([be.TruncatedSVD(1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)

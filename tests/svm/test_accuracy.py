"""Our solutions agree with LIBSVM's, as scikit-learn reports them."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel

import breakeven as be
from breakeven.svm import batches
from tests.svm.samples import (
    ESTIMATORS,
    assert_same_solution,
    blobs,
    decision_values,
    dual_objective,
    problem,
    sklearn_counterpart,
    to_dense,
    wide_sparse,
)

TIGHT = 1e-6
KERNELS = {
    "rbf": {},
    "linear": {},
    "poly": {"degree": 3, "coef0": 1.0, "gamma": 0.05},
    "sigmoid": {"gamma": 0.01, "coef0": -0.5},  # Nearly convex, so there is one optimum.
}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("cls", ESTIMATORS)
def test_every_estimator_and_kernel_matches_libsvm(device, cls, kernel):
    (X, y), (new, _) = problem(cls, 150), problem(cls, seed=1)
    X, new = X + 1, new + 1  # A linear one-class SVM needs the origin outside its data.
    model = cls(kernel=kernel, tol=TIGHT, device=device, **KERNELS[kernel]).fit(X, y)
    expected = sklearn_counterpart(model).fit(X, y)
    assert_same_solution(model, expected, new, 1e-3)
    assert_array_equal(model.support_, expected.support_)
    assert_array_equal(model.n_support_, expected.n_support_)
    assert_array_equal(model.support_vectors_, expected.support_vectors_)
    scale = np.abs(expected.dual_coef_).max()
    assert_allclose(model.dual_coef_, expected.dual_coef_, atol=5e-3 * scale)
    if kernel == "linear":
        assert_allclose(model.coef_, expected.coef_, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("cls", "parameters"),
    [
        (be.SVC, {"C": 1}),
        (be.SVC, {"C": 1e3}),
        (be.SVC, {"C": 1e5, "gamma": 0.3}),
        (be.SVC, {"C": 3, "kernel": "linear"}),
        (be.SVC, {"C": 10, "kernel": "poly", "degree": 2, "coef0": 1}),
        (be.SVR, {"C": 1}),
        (be.SVR, {"C": 300, "epsilon": 0.2}),
    ],
)
def test_objective_and_predictions_match_libsvm(device, cls, parameters, dtype):
    X, y = problem(cls, 400 if device == "cuda" else 700, n_classes=2)
    X, new = X.astype(dtype), problem(cls, 5000, 1, n_classes=2)[0].astype(dtype)
    model = cls(**{"gamma": 0.1, "device": device, **parameters}).fit(X, y)
    expected = sklearn_counterpart(model).fit(X, y)
    ours, theirs = (dual_objective(m, X.astype(float), y) for m in (model, expected))
    assert ours == pytest.approx(theirs, rel=1e-4)
    if cls is be.SVC:
        assert (model.predict(new) == expected.predict(new)).mean() >= 0.999
    else:
        assert_allclose(model.predict(new), expected.predict(new), atol=0.02)


def test_optimality_holds_in_float64_at_large_c(device):
    """Rounded kernel values alone would move these margins by far more than the tolerance."""
    X, y = blobs(60, 2, 2)
    model = be.SVC(C=1e6, gamma=0.5, device=device).fit(X, y)
    values = rbf_kernel(X, model.support_vectors_, gamma=0.5) @ model.dual_coef_[0]
    margins, sizes = (2 * y - 1) * (values + model.intercept_), np.zeros(len(y))
    sizes[model.support_] = np.abs(model.dual_coef_[0])
    assert sizes.max() > 1e5 and abs(model.dual_coef_.sum()) < 1e-6
    assert margins[sizes < model.C].min() > 1 - model.tol
    assert margins[sizes > 0].max() < 1 + model.tol


def test_only_pairs_with_large_alpha_start_again_in_float64(device, monkeypatch):
    X, y = blobs(80, 2, 4)
    X[y >= 2] += 4 * y[y >= 2, None]  # Only the first two classes overlap.
    solved, solve = [], batches.solve

    def record(chains, cache, *others):
        solved.append((cache.points.dtype, chains[0].problems.tolist()))
        return solve(chains, cache, *others)

    monkeypatch.setattr(batches, "solve", record)
    model = be.SVC(C=500, gamma=0.1, device=device).fit(X, y)
    assert solved == [(np.float32, [0, 1, 2, 3, 4, 5]), (np.float64, [0])]
    assert_same_solution(model, sklearn_counterpart(model).fit(X, y), X, 0.02)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("cls", [be.SVC, be.NuSVR])
def test_large_offsets(device, cls, kernel, dtype):
    offsets = np.geomspace(1, 1e5 if dtype == np.float32 else 1e8, 6)
    (X, y), (new, _) = problem(cls, 150), problem(cls, seed=1)
    X, new = (X + offsets).astype(dtype), (new + offsets).astype(dtype)
    model = cls(kernel=kernel, gamma=0.1, tol=1e-4, device=device).fit(X, y)
    expected = sklearn_counterpart(model).set_params(tol=TIGHT).fit(X - offsets, y)
    assert_allclose(
        decision_values(model, new), decision_values(expected, new - offsets), atol=3e-3
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_timestamps_beside_sparse_columns(device, kernel):
    X, y = blobs(150, 3)
    one_hot = scipy.sparse.eye_array(100, format="csr")[np.arange(150) % 100]
    near, far = (scipy.sparse.hstack([X + offset, one_hot], format="csr") for offset in (0, 1.7e9))
    model = be.SVC(kernel=kernel, gamma=0.1, tol=1e-4, device=device).fit(far, y)
    expected = sklearn_counterpart(model).set_params(tol=TIGHT).fit(near.toarray(), y)
    assert_allclose(
        decision_values(model, far), decision_values(expected, near.toarray()), atol=3e-3
    )
    assert isinstance(model.dual_coef_, type(sklearn_counterpart(model).fit(near, y).dual_coef_))


def test_one_extreme_cell_does_not_harm_the_other_rows(device):
    X, y = blobs(100)
    X[0, 0], weights = 1e12, np.arange(100) > 0
    model = be.SVC(gamma=0.1, tol=TIGHT, device=device)
    expected = sklearn_counterpart(model).fit(X[1:], y[1:])
    assert_same_solution(model.fit(X, y, weights), expected, X[1:])
    assert (model.fit(X, y).predict(X[1:]) == expected.predict(X[1:])).mean() > 0.97


def test_all_pairs_are_one_batch(monkeypatch):
    sizes, solve = [], batches.solve

    def record(chains, *others):
        sizes.append(len(chains[0].problems))
        return solve(chains, *others)

    monkeypatch.setattr(batches, "solve", record)
    be.SVC(device="cpu").fit(*blobs(200, 6, 10))
    assert sizes == [45]


@pytest.mark.parametrize("scale", [1e-30, 1e25])
def test_extreme_units(device, scale):
    X, y = blobs()
    model = be.SVC(tol=TIGHT, device=device).fit((X * scale).astype(np.float32), y)
    found = decision_values(model, (X * scale).astype(np.float32))
    assert_allclose(found, decision_values(sklearn_counterpart(model).fit(X, y), X), atol=1e-4)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_sample_weights(device, cls):
    X, y = problem(cls)
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 4], len(y))
    model = cls(tol=TIGHT, device=device).fit(X, y, weights)
    assert_same_solution(model, sklearn_counterpart(model).fit(X, y, weights), X)
    assert weights[model.support_].all()
    assert_array_equal(model.support_vectors_, X[model.support_])


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 2: 0.2}])
def test_class_weights(device, class_weight):
    X, y = blobs(n_classes=5)
    y, weights = np.minimum(y, 2), np.linspace(0.5, 2, len(y))
    model = be.SVC(class_weight=class_weight, tol=TIGHT, device=device).fit(X, y, weights)
    expected = sklearn_counterpart(model).fit(X, y, weights)
    assert_allclose(model.class_weight_, expected.class_weight_)
    assert_same_solution(model, expected, X)


def test_nu_svc_honours_class_weights(device):
    X, y = blobs()
    model = be.NuSVC(class_weight={0: 2}, tol=TIGHT, device=device).fit(X, y)
    assert_same_solution(model, sklearn_counterpart(model).fit(X, y, 1.0 + (y == 0)), X)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("cls", [be.SVC, be.SVR])
def test_wide_sparse_input(device, cls, kernel):
    (X, y), (new, _) = wide_sparse(), wide_sparse(50, seed=1)
    model = cls(kernel=kernel, tol=TIGHT, device=device).fit(X, y)
    expected = sklearn_counterpart(model).fit(X, y)
    assert_same_solution(model, expected, new)
    assert_allclose(
        decision_values(model, new[:5].toarray()), decision_values(model, new)[:5], atol=1e-12
    )
    assert (model.support_vectors_ != expected.support_vectors_).nnz == 0
    assert_allclose(model.dual_coef_.toarray(), expected.dual_coef_.toarray(), atol=1e-4)
    if kernel == "linear":
        assert_allclose(model.coef_.toarray(), to_dense(expected.coef_), atol=1e-4)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_precomputed_and_callable_kernels(device, cls):
    (X, y), (new, _) = problem(cls), problem(cls, 50, seed=1)
    model = cls(kernel="precomputed", tol=TIGHT, device=device).fit(rbf_kernel(X), y)
    expected = sklearn_counterpart(model).fit(rbf_kernel(X), y)
    assert_same_solution(model, expected, rbf_kernel(new, X))
    assert model.support_vectors_.shape == expected.support_vectors_.shape
    called = clone(model).set_params(kernel=rbf_kernel).fit(X, y)
    assert_allclose(decision_values(called, new), decision_values(model, rbf_kernel(new, X)))


@pytest.mark.parametrize("break_ties", [False, True])
def test_votes_and_ties(device, break_ties):
    X, y = blobs(200, 2, 6)
    model = be.SVC(gamma=2, C=5, tol=TIGHT, break_ties=break_ties, device=device).fit(X, y)
    expected, new = sklearn_counterpart(model).fit(X, y), blobs(1000, 2, 6, seed=1)[0]
    assert_allclose(model.decision_function(new), expected.decision_function(new), atol=1e-4)
    assert_array_equal(model.predict(new), expected.predict(new))
    assert (expected.predict(new) != expected.decision_function(new).argmax(1)).any() != break_ties


def test_real_digits_at_the_default_tolerance(device):
    X, y = load_digits(return_X_y=True)
    model = be.SVC(C=10, device=device).fit(X[:900].astype(np.int8), y[:900])
    expected = sklearn_counterpart(model).fit(X[:900], y[:900])
    assert (model.predict(X) == expected.predict(X)).mean() >= 0.999
    assert_allclose(decision_values(model, X), decision_values(expected, X), atol=3e-3)


def test_random_problems(device):
    rng = np.random.default_rng(0)
    for seed in range(25):
        cls = ESTIMATORS[seed % len(ESTIMATORS)]
        shape = {"n_columns": int(rng.integers(2, 9)), "n_classes": int(rng.integers(2, 5))}
        X, y = problem(cls, int(rng.integers(12, 150)), seed, **shape)
        X[-3:] = X[:3]  # Duplicates have no curvature between them.
        drawn = {
            "C": 10 ** rng.uniform(-2, 1),
            "nu": rng.uniform(0.4, 0.8),
            "epsilon": rng.random(),
        }
        model = cls(gamma=10 ** rng.uniform(-0.5, 0.5), tol=1e-7, device=device)
        model.set_params(**{name: drawn[name] for name in drawn.keys() & model.get_params()})
        assert_same_solution(model.fit(X, y), sklearn_counterpart(model).fit(X, y), X, 1e-3)

"""The scikit-learn face: its names, its inputs, and its errors."""

import doctest
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import breakeven as be
from breakeven.svm import waves
from tests.svm.samples import KINDS, assert_same_solution, blobs, decisions, libsvm, problem

# scikit-learn's own SVMs fail these too.
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{form}_data": "gamma='scale' counts rows, not weights"
    for form in ("dense", "sparse")
}
NU_FAILURES = {"check_class_weight_classifiers": "weights of 1000 and 0.0001 make nu infeasible"}


@pytest.mark.parametrize("kind", KINDS)
def test_check_estimator(device, kind):
    excused = EXPECTED_FAILURES | (NU_FAILURES if kind is be.NuSVC else {})
    results = check_estimator(
        kind(device=device), expected_failed_checks=excused, on_skip=None, on_fail=None
    )
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("kind", KINDS)
def test_has_scikit_learns_parameters_and_attributes(kind):
    X, y = problem(kind)
    ours, theirs = kind().fit(X, y), getattr(svm, kind.__name__)().fit(X, y)
    defaults = {name: v for name, v in theirs.get_params().items() if v != "deprecated"}
    assert defaults.items() <= ours.get_params().items()
    assert all(name in kind.__doc__ for name in inspect.signature(kind).parameters)
    for name in (name for name in vars(theirs) if name.endswith("_") and name[0] != "_"):
        own, expected = getattr(ours, name), getattr(theirs, name)
        assert type(own) is type(expected), name
        assert (np.ndim(own), np.asarray(own).dtype) == (
            np.ndim(expected),
            np.asarray(expected).dtype,
        )
    assert not doctest.testmod(inspect.getmodule(kind)).failed


def test_outliers(device):
    X, new = blobs()[0], 2 * blobs(seed=1)[0]
    model = be.OneClassSVM(nu=0.2, tol=1e-6, device=device).fit(X)
    expected = libsvm(model).fit(X)
    assert_array_equal(model.predict(new), expected.predict(new))
    assert_allclose(model.score_samples(new), expected.score_samples(new), atol=1e-4)
    assert_allclose(model.offset_, expected.offset_, atol=1e-4)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: np.broadcast_to(X, X.shape),  # read-only
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.int16),
        lambda X: X.astype(np.float16),
        lambda X: X.tolist(),
        lambda X: pd.DataFrame(X).astype("Int64"),
        scipy.sparse.csc_matrix,
        "parquet",
    ],
)
def test_forms_of_input(device, form, as_parquet):
    X, y = blobs()
    X, form = np.round(8 * X), as_parquet if form == "parquet" else form
    model = be.SVC(tol=1e-6, device=device).fit(form(X), y[::-1].copy()[::-1])
    assert_allclose(decisions(model, form(X)), decisions(libsvm(model).fit(X, y), X), atol=1e-4)


def test_gpu_input_gives_gpu_output(card, device):
    X, y = blobs()
    resident = be.to_device(X)
    model = be.SVC(probability=True, random_state=0, device=device).fit(resident, be.to_device(y))
    for method in (model.predict, model.decision_function, model.predict_log_proba):
        assert not isinstance(method(resident), np.ndarray)
        assert_allclose(be.to_host(method(resident)), method(X), atol=1e-9)


@pytest.mark.parametrize("labels", [["pear", "fig", "lime"], [9, 2, 5]])
def test_labels_come_back(device, labels):
    X, y = blobs()
    model = be.SVC(tol=1e-6, device=device).fit(X, np.array(labels)[y])
    assert_array_equal(model.predict(X), libsvm(model).fit(X, np.array(labels)[y]).predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_no_support_vectors(device, kernel):
    X, y = problem(be.SVR)
    model = be.SVR(kernel=kernel, epsilon=100, device=device).fit(X, y)
    assert model.support_vectors_.shape == (0, 6)
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


def test_constant_columns(device):
    model = be.SVC(device=device).fit(np.ones((9, 2)), [0, 0, 0, 0, 0, 0, 1, 1, 1])
    assert_allclose(model.decision_function([[1, 1]]), -1)


def test_a_kernel_on_text(device):
    def shared_letters(left, right):
        return [[len(set(a) & set(b)) for b in right] for a in left]

    model = be.SVC(kernel=shared_letters, device=device).fit(
        ["ab", "abc", "xy", "xyz"], [0, 0, 1, 1]
    )
    assert model.predict(["zx", "cab"]).tolist() == [1, 0]


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_pickles_hold_nothing_private(device, kernel):
    X, y = blobs()
    model = be.SVC(kernel=kernel, probability=True, device=device).fit(X, y)
    chances, stored = model.predict_proba(X), pickle.dumps(model)
    assert stored.count(b"breakeven") == 1
    assert_array_equal(pickle.loads(stored).predict_proba(X), chances)


def test_an_impossible_c_takes_bounded_work(device, monkeypatch):
    monkeypatch.setattr(waves, "MOST_STEPS", 20_000)
    with pytest.warns(ConvergenceWarning, match="limit on steps"):
        model = be.SVC(kernel="linear", C=1e10, device=device).fit(*blobs(60, 2, 2))
    assert (model.fit_status_, model.n_iter_.tolist()) == (1, [20_000])


def test_max_iter(device):
    with pytest.warns(ConvergenceWarning, match="max_iter=7"):
        assert be.NuSVR(max_iter=7, device=device).fit(*problem(be.SVR)).n_iter_ == 7


def test_overflow_is_named_and_harms_nothing(device):
    X, y = blobs()
    model = be.SVC(kernel="poly", tol=1e-6, device=device).fit(X, y)
    with pytest.raises(ValueError, match="degree 40 overflows"):
        model.set_params(degree=40).fit(X + 100, y)
    with pytest.raises(ValueError, match="overflows on these rows"):
        model.set_params(degree=3).predict(X * 1e200)
    with pytest.raises(ValueError, match="rows overflow"):
        be.SVC(device=device).fit(X * 1e200, y)
    assert_same_solution(model, libsvm(model).fit(X, y), X)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_missing_values_are_located(device, form, value, word):
    X, y = blobs(n_columns=12)
    X[:, 2:] = 0
    model = be.SVC(device=device).fit(form(X), y)
    X[17, 1] = value
    for call in (lambda: model.fit(form(X), y), lambda: model.predict(form(X))):
        with pytest.raises(ValueError, match=f"contains {word}, first in row 17 of column 1"):
            call()


@pytest.mark.parametrize(
    ("model", "weights", "message"),
    [
        (be.SVC(), [1, 0, 1], "weights of class 1 sum to zero"),
        (be.SVC(class_weight={2: 0}), [1, 1, 1], "weights of class 2 sum to zero"),
        (be.SVC(class_weight={2: -1}), [1, 1, 1], "class_weight must be"),
        (be.SVC(class_weight={7: 1}), [1, 1, 1], r"class_weight has \[7\]"),
        (be.SVR(), [0, -1, 0], "zero or negative weights"),
        (be.NuSVC(nu=0.9), [1, 3, 1], "infeasible.*at most 0.5"),
        (be.SVC(kernel="precomputed"), [1, 1, 1], "square matrix"),
    ],
)
def test_refusals(model, weights, message):
    X, y = blobs()
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, np.array(weights)[y])


def test_explain_weighs_the_size(emulated_card):
    assert be.explain(be.SVC(), *blobs()).device == "cpu"
    small, large = (be.explain(be.SVR(), (n, 100)).phases["cpu"]["solve"] for n in (10**4, 10**5))
    assert 50 < large / small < 150

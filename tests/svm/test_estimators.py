"""The estimators' interface: their parameters and attributes, their inputs, and their errors."""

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
from breakeven.svm import batches
from breakeven.svm.model import SvmModel
from tests.search.helpers import record_calls
from tests.svm.samples import (
    ESTIMATORS,
    assert_same_solution,
    blobs,
    decision_values,
    problem,
    sklearn_counterpart,
)

# scikit-learn's own SVMs fail these too.
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{layout}_data": "gamma='scale' counts rows, not weights"
    for layout in ("dense", "sparse")
}
NU_FAILURES = {"check_class_weight_classifiers": "weights of 1000 and 0.0001 make nu infeasible"}


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_check_estimator(device, cls):
    expected_failures = EXPECTED_FAILURES | (NU_FAILURES if cls is be.NuSVC else {})
    results = check_estimator(
        cls(device=device), expected_failed_checks=expected_failures, on_skip=None, on_fail=None
    )
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_has_scikit_learns_parameters_and_attributes(cls):
    X, y = problem(cls)
    ours, theirs = cls().fit(X, y), getattr(svm, cls.__name__)().fit(X, y)
    defaults = {name: v for name, v in theirs.get_params().items() if v != "deprecated"}
    assert defaults.items() <= ours.get_params().items()
    assert all(name in cls.__doc__ for name in inspect.signature(cls).parameters)
    for name in (name for name in vars(theirs) if name.endswith("_") and name[0] != "_"):
        actual, expected = getattr(ours, name), getattr(theirs, name)
        assert type(actual) is type(expected), name
        assert np.ndim(actual) == np.ndim(expected), name
        assert np.asarray(actual).dtype == np.asarray(expected).dtype, name
    assert not doctest.testmod(inspect.getmodule(cls)).failed


def test_one_class_methods_match_libsvm(device):
    X, new = blobs()[0], 2 * blobs(seed=1)[0]
    model = be.OneClassSVM(nu=0.2, tol=1e-6, device=device).fit(X)
    expected = sklearn_counterpart(model).fit(X)
    assert_array_equal(model.predict(new), expected.predict(new))
    assert_allclose(model.score_samples(new), expected.score_samples(new), atol=1e-4)
    assert_allclose(model.offset_, expected.offset_, atol=1e-4)


@pytest.mark.parametrize(
    "convert",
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
def test_forms_of_input(device, convert, as_parquet):
    X, y = blobs()
    X, convert = np.round(8 * X), as_parquet if convert == "parquet" else convert
    model = be.SVC(tol=1e-6, device=device).fit(convert(X), y[::-1].copy()[::-1])
    assert_allclose(
        decision_values(model, convert(X)),
        decision_values(sklearn_counterpart(model).fit(X, y), X),
        atol=1e-4,
    )


def test_gpu_input_gives_gpu_output(card, device):
    X, y = blobs()
    resident = be.to_device(X)
    model = be.SVC(probability=True, random_state=0, device=device).fit(resident, be.to_device(y))
    for method in (model.predict, model.decision_function, model.predict_log_proba):
        assert not isinstance(method(resident), np.ndarray)
        assert_allclose(be.to_host(method(resident)), method(X), atol=1e-9)


@pytest.mark.parametrize("labels", [["pear", "fig", "lime"], [9, 2, 5]])
def test_predictions_are_the_original_labels(device, labels):
    X, y = blobs()
    model = be.SVC(tol=1e-6, device=device).fit(X, np.array(labels)[y])
    assert_array_equal(
        model.predict(X), sklearn_counterpart(model).fit(X, np.array(labels)[y]).predict(X)
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_no_support_vectors(device, kernel):
    X, y = problem(be.SVR)
    model = be.SVR(kernel=kernel, epsilon=100, device=device).fit(X, y)
    assert model.support_vectors_.shape == (0, 6)
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


def test_constant_columns(device):
    model = be.SVC(device=device).fit(np.ones((9, 2)), [0, 0, 0, 0, 0, 0, 1, 1, 1])
    assert_allclose(model.decision_function([[1, 1]]), -1)


def test_verbose_prints_a_summary_and_the_report(capsys):
    model = be.SVC(verbose=True, device="cpu").fit(*blobs())
    summary = f"{len(model.support_)} support vectors, {model.n_iter_.sum()} steps."
    assert capsys.readouterr().out == f"{summary}\n{model.report_}\n"


def test_a_kernel_on_text(device):
    def shared_letters(left, right):
        return [[len(set(a) & set(b)) for b in right] for a in left]

    model = be.SVC(kernel=shared_letters, device=device).fit(
        ["ab", "abc", "xy", "xyz"], [0, 0, 1, 1]
    )
    assert model.predict(["zx", "cab"]).tolist() == [1, 0]


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_pickles_name_only_the_estimators_class(device, kernel):
    X, y = blobs()
    model = be.SVC(kernel=kernel, probability=True, device=device).fit(X, y)
    probabilities, stored = model.predict_proba(X), pickle.dumps(model)
    assert stored.count(b"breakeven") == 1
    assert_array_equal(pickle.loads(stored).predict_proba(X), probabilities)


def test_a_huge_c_stops_at_the_default_step_limit(device, monkeypatch):
    monkeypatch.setattr(batches, "MAX_STEPS", 20_000)
    with pytest.warns(ConvergenceWarning, match="limit on steps"):
        model = be.SVC(kernel="linear", C=1e10, device=device).fit(*blobs(60, 2, 2))
    assert (model.fit_status_, model.n_iter_.tolist()) == (1, [20_000])


def test_max_iter(device):
    with pytest.warns(ConvergenceWarning, match="max_iter=7"):
        assert be.NuSVR(max_iter=7, device=device).fit(*problem(be.SVR)).n_iter_ == 7


def test_overflow_is_reported_and_leaves_the_old_model(device):
    X, y = blobs()
    model = be.SVC(kernel="poly", tol=1e-6, device=device).fit(X, y)
    with pytest.raises(ValueError, match="degree 40 overflows"):
        model.set_params(degree=40).fit(X + 100, y)
    with pytest.raises(ValueError, match="overflows on these rows"):
        model.set_params(degree=3).predict(X * 1e200)
    with pytest.raises(ValueError, match="rows overflow"):
        be.SVC(device=device).fit(X * 1e200, y)
    assert_same_solution(model, sklearn_counterpart(model).fit(X, y), X)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_missing_values_are_located(device, convert, value, word):
    X, y = blobs(n_columns=12)
    X[:, 2:] = 0
    model = be.SVC(device=device).fit(convert(X), y)
    X[17, 1] = value
    for call in (lambda: model.fit(convert(X), y), lambda: model.predict(convert(X))):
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
def test_invalid_fits_are_refused(model, weights, message):
    X, y = blobs()
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, np.array(weights)[y])


def test_explain_predicts_quadratic_growth(emulated_card):
    assert be.explain(be.SVC(), *blobs()).device == "cpu"
    small, large = (be.explain(be.SVR(), (n, 100)).phases["cpu"]["solve"] for n in (10**4, 10**5))
    assert 50 < large / small < 150


@pytest.mark.parametrize("model", [be.SVC(C=30), be.SVC(C=3, gamma=2), be.OneClassSVM(gamma=1)])
def test_classes_near_a_boundary_are_those_of_float64(model, monkeypatch):
    """Bisection puts rows far closer to the boundary than float32 can resolve."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    model.set_params(device="cpu").fit(X, X[:, 0] * X[:, 1] + rng.normal(size=len(X)) > 0)
    is_above = model.decision_function(X) > 0
    low, high = X[~is_above][:300], X[is_above][:300]
    for _ in range(30):
        middle = (low + high) / 2
        is_above = model.decision_function(middle)[:, None] > 0
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    rows = np.vstack([low, high, X, np.full((1, 4), 1e30)])
    rough_calls = record_calls(monkeypatch, SvmModel, "_evaluate_signs")
    assert ((model.predict(rows) > 0) == (model.decision_function(rows) > 0)).all()
    assert len(rough_calls) == 1

"""Exported models predict as ours do, in scikit-learn and in LIBSVM itself."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import breakeven as be
from tests.frames import labels

RNG = np.random.default_rng(0)
X, NEW = (RNG.normal(size=(n, 5)) * (RNG.random((n, 5)) < 0.7) for n in (150, 60))
Y = X[:, 0] + np.sin(2 * X[:, 1])
CASES = [
    (be.SVC(probability=True, random_state=0), labels(Y, 2) * 7 - 3),
    (be.SVC(probability=True, kernel="linear", random_state=0), labels(Y, 4)),
    # With more classes, LIBSVM's binding overruns a buffer on any NuSVC.
    (be.NuSVC(kernel="poly", coef0=1, degree=2), labels(Y, 2)),
    (be.SVC(kernel="precomputed"), labels(Y, 3)),
    (be.SVR(kernel="sigmoid", gamma=0.05, coef0=-0.2), Y),
    (be.SVR(epsilon=99), Y),
    (be.NuSVR(), Y),
    (be.OneClassSVM(), None),
]


def fitted(model, y, convert):
    """Return the fitted model, and new rows in the form that it takes."""
    if model.kernel == "precomputed":
        return clone(model).fit(X @ X.T, y), NEW @ X.T
    return clone(model).fit(convert(X), y), convert(NEW)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(("model", "y"), [*CASES, (be.SVC(kernel=np.inner), labels(Y, 2))])
def test_to_sklearn_predicts_alike(model, y, convert):
    model, rows = fitted(model, y, np.asarray if callable(model.kernel) else convert)
    theirs = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert type(theirs).__module__.startswith("sklearn.")
    assert_array_equal(theirs.n_support_, model.n_support_)
    for method in ("predict", "decision_function", "score_samples", "predict_proba"):
        assert hasattr(theirs, method) == hasattr(model, method)
        if hasattr(model, method):  # LIBSVM couples probabilities only roughly.
            error = 5e-3 if method == "predict_proba" else 1e-5 if convert is np.float32 else 1e-11
            assert_allclose(getattr(theirs, method)(rows), getattr(model, method)(rows), 0, error)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(("model", "y"), CASES)
def test_libsvm_loads_the_file_and_predicts_alike(model, y, convert, tmp_path):
    from libsvm.svmutil import svm_load_model, svm_predict

    model, rows = fitted(model, y, convert)
    model.to_libsvm(tmp_path / "model")
    loaded = svm_load_model(str(tmp_path / "model"))
    cells = NEW.tolist()
    if model.kernel == "precomputed":
        cells = [dict(enumerate([0, *row])) for row in rows.tolist()]
    predictions, _, values = svm_predict([], cells, loaded, "-q")
    assert_allclose(predictions, model.predict(rows), rtol=0, atol=1e-12)
    if is_classifier(model):
        ours = model.set_params(decision_function_shape="ovo").decision_function(rows)
        assert_allclose(values, ours if ours.ndim > 1 else -ours[:, None], rtol=0, atol=1e-11)
    if hasattr(model, "predict_proba"):
        probabilities = svm_predict([], cells, loaded, "-q -b 1")[2]
        assert_allclose(probabilities, model.predict_proba(rows), rtol=0, atol=5e-3)


def test_to_libsvm_numbers_text_labels_and_refuses_a_callable_kernel():
    words = np.array(["b", "a", "c"])[labels(Y, 3)]
    assert "\nlabel 0 1 2\n" in be.SVC().fit(X, words).to_libsvm()
    with pytest.raises(ValueError, match="callable kernel"):
        be.SVC(kernel=np.inner).fit(X, words).to_libsvm()

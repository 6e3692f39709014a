"""Platt scaling and pairwise coupling."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

import breakeven as be
from breakeven.svm import platt
from tests.svm.samples import blobs, sklearn_counterpart


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("cls", [be.SVC, be.NuSVC])
def test_platt_scaling_is_fitted_to_held_out_decision_values(device, cls, n_classes):
    X, y = blobs(n_classes=n_classes)
    X, y = X[np.argsort(y, kind="stable")], np.sort(y)  # as the solver orders its samples
    model = cls(gamma=0.1, tol=1e-6, probability=True, random_state=0, device=device).fit(X, y)
    samples, folds = model._make_training_set(np.arange(len(y)), y, None)[0], np.empty(len(y))
    for fold, (_, held_out) in enumerate(platt.draw_folds(samples, np.random.RandomState(0))):
        folds[held_out] = fold
    last_pair = y >= n_classes - 2
    X, y, folds = X[last_pair], y[last_pair], folds[last_pair]
    values, plain = np.empty(len(y)), sklearn_counterpart(cls(gamma=0.1, tol=1e-6))
    for out in (folds == fold for fold in range(5)):
        values[out] = -plain.fit(X[~out], y[~out]).decision_function(X[out])
    count = len(y) / 2
    targets = np.where(y == y.min(), count + 1, 1) / (count + 2)

    def loss(point):
        probabilities = expit(-point[0] * values - point[1])
        return -(targets * np.log(probabilities) + (1 - targets) * np.log1p(-probabilities)).sum()

    assert_allclose([model.probA_[-1], model.probB_[-1]], minimize(loss, [0, 0]).x, atol=1e-3)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 5])
def test_probabilities_match_libsvm(device, n_classes):
    (X, y), (new, truth) = blobs(400, n_classes=n_classes), blobs(500, n_classes=n_classes, seed=1)
    model = be.SVC(probability=True, random_state=0, tol=1e-5, device=device).fit(X, y)
    expected = sklearn_counterpart(be.SVC(tol=1e-5))
    if "probability" not in expected.get_params():
        pytest.skip("this scikit-learn has dropped `probability`")
    theirs = expected.set_params(probability=True, random_state=0).fit(X, y).predict_proba(new)
    assert log_loss(truth, model.predict_proba(new)) < 1.03 * log_loss(truth, theirs)
    model.probA_, model.probB_ = expected.probA_, expected.probB_  # LIBSVM draws other folds.
    assert_allclose(model.predict_proba(new), theirs, atol=5e-3)  # LIBSVM's coupling is rough.
    assert_allclose(np.exp(model.predict_log_proba(new)).sum(axis=1), 1)


@pytest.mark.parametrize("cls", [be.SVC, be.NuSVC])
def test_a_class_of_one_row(device, cls):
    X, y = blobs(40, n_classes=2)
    y[0] = 2
    model = cls(probability=True, random_state=1, device=device)
    model.set_params(**({"nu": 0.05} if cls is be.NuSVC else {}))
    probabilities = model.fit(X, y).predict_proba(X)
    assert probabilities.shape == (40, 3) and (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.fit(X, y).predict_proba(X), probabilities)


def test_predict_proba_needs_a_fit_with_probability():
    model = be.SVC(probability="deprecated").fit(*blobs())
    assert not hasattr(model, "predict_proba") and not model.probA_.size
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(blobs()[0])


def test_calibrated_classifier(device):
    X, y = blobs()
    model = be.SVC(tol=1e-6, device=device)
    ours, theirs = (
        CalibratedClassifierCV(m, cv=3).fit(X, y) for m in (model, sklearn_counterpart(model))
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)

"""Small data sets, and helpers that compare our solutions with LIBSVM's."""

import numpy as np
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics.pairwise import pairwise_kernels

import breakeven as be

ESTIMATORS = [be.SVC, be.NuSVC, be.SVR, be.NuSVR, be.OneClassSVM]


def blobs(n_rows=240, n_columns=6, n_classes=3, seed=0):
    """Make overlapping classes. Their centres do not depend on the seed."""
    centres = np.random.default_rng(7).normal(size=(n_classes, n_columns))
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    return centres[y] + rng.normal(size=(n_rows, n_columns)), y


def problem(cls, n_rows=240, seed=0, **shape):
    """Make X, and labels or numeric targets as the estimator class needs."""
    X, y = blobs(n_rows, seed=seed, **shape)
    return X, y if is_classifier(cls()) else np.sin(X[:, 0]) + 0.5 * X[:, 1] + 0.1 * y


def wide_sparse(n_rows=200, n_columns=50_000, seed=0):
    """Make rows like documents: a few common words that tell the class, and many rare ones."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % 3
    common = rng.integers(12, size=(n_rows, 6)) + 4 * y[:, None]
    columns = np.hstack([common, rng.integers(n_columns, size=(n_rows, 10))]).ravel()
    cells = np.repeat(np.arange(n_rows), 16).astype(np.int32), columns.astype(np.int32)
    return scipy.sparse.csr_array((rng.random(len(columns)), cells), (n_rows, n_columns)), y


def sklearn_counterpart(model):
    """Make scikit-learn's estimator, which wraps LIBSVM, with the same parameters."""
    parameters = model.get_params()
    del parameters["device"]
    if not parameters.get("probability"):
        parameters.pop("probability", None)
    return getattr(svm, type(model).__name__)(**parameters)


def decision_values(model, X):
    """Return each binary problem's decision values, for any of the five estimators."""
    if is_regressor(model):
        return model.predict(X)
    if is_classifier(model):
        model.set_params(decision_function_shape="ovo")
    return model.decision_function(X)


def to_dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def assert_same_solution(model, expected, X, tolerance=2e-4):
    """Compare two fits, whose own `tol` must be well below `tolerance`."""
    assert_allclose(decision_values(model, X), decision_values(expected, X), atol=tolerance, rtol=0)
    assert_allclose(model.intercept_, expected.intercept_, atol=tolerance, rtol=0)
    assert_array_equal(model.predict(X).shape, expected.predict(X).shape)


def dual_objective(model, X, y):
    """LIBSVM's objective in float64, for a binary `SVC` or an `SVR` with a numeric gamma."""
    options = {name: getattr(model, name) for name in ("gamma", "degree", "coef0")}
    K = pairwise_kernels(X[model.support_], metric=model.kernel, filter_params=True, **options)
    (alpha,) = to_dense(model.dual_coef_)
    if is_classifier(model):
        return alpha @ K @ alpha / 2 - np.abs(alpha).sum()
    return alpha @ K @ alpha / 2 - alpha @ y[model.support_] + model.epsilon * np.abs(alpha).sum()

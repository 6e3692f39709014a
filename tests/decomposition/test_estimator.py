"""Tests of PCA's methods and error messages, against scikit-learn's."""

import doctest
import inspect

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.decomposition
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import breakeven as be
from breakeven.decomposition.estimators import pca, truncated_svd
from tests.oracles import assert_close, assert_same_model, exact_pca, with_spectrum


def test_check_estimator(device):
    results = check_estimator(be.PCA(device=device), on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(result["status"] == "passed" for result in results) > 40


def test_has_scikit_learns_parameters_and_defaults():
    assert sklearn.decomposition.PCA().get_params().items() <= be.PCA().get_params().items()


def test_docstring_example():
    assert doctest.testmod(pca) == doctest.testmod(truncated_svd) == (0, 2)
    assert all(name in be.PCA.__doc__ for name in inspect.signature(be.PCA).parameters)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("n_components", [3, 8])
def test_methods(device, n_components, whiten):
    X, new = with_spectrum(200, 8), with_spectrum(30, 8, seed=1)
    model = be.PCA(n_components, whiten=whiten, device=device).fit(X)
    expected = exact_pca(X, n_components, whiten=whiten)
    for method in ("transform", "score_samples", "score"):
        assert_close(getattr(model, method)(new), getattr(expected, method)(new), 1e-9)
    scores = expected.transform(new)
    assert_close(model.inverse_transform(scores), expected.inverse_transform(scores), 1e-9)
    assert_close(model.get_covariance(), expected.get_covariance(), 1e-9)
    assert_close(model.get_precision(), expected.get_precision(), 1e-9)


def test_whitened_round_trip_does_not_change_the_model(device):
    X = with_spectrum(100, 6, dtype=np.float32)
    model = be.PCA(3, whiten=True, device=device).fit(X)
    components, scores = model.components_.copy(), model.transform(X)
    assert_close(model.transform(model.inverse_transform(scores)), scores, 1e-5)
    assert_array_equal(model.transform(X), scores)
    assert_array_equal(model.components_, components)


def test_no_components(device):
    X = with_spectrum(20, 4)
    model = be.PCA(0, device=device)
    assert model.fit_transform(X).shape == model.transform(X).shape == (20, 0)
    assert_allclose(model.noise_variance_, exact_pca(X, 0).noise_variance_)


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"scale": True, "missing": "mean"}])
@pytest.mark.parametrize("shape", [(120, 6), (30, 50)])
def test_partial_fit_equals_one_fit(device, shape, options):
    X = with_spectrum(*shape) + np.linspace(1e4, 1e4 + 9, shape[0])[:, None]
    if "missing" in options:
        X[12:][np.random.default_rng(0).random(X[12:].shape) < 0.1] = np.nan
    model = be.PCA(3, device=device, **options)
    for batch in np.split(X, [10, 11, 25]):
        model.partial_fit(batch)
    assert_same_model(model, be.PCA(3, device="cpu", **options).fit(X))


def test_partial_fit_after_fit_matches_incremental_pca(device):
    first, second = np.split(with_spectrum(100, 6), 2)
    model = be.PCA(3, device=device).fit(first).partial_fit(second)
    expected = sklearn.decomposition.IncrementalPCA(3).partial_fit(first).partial_fit(second)
    assert_allclose(model.explained_variance_, expected.explained_variance_)
    assert_close(model.components_, expected.components_, 1e-9)


def test_a_failed_partial_fit_can_be_followed_by_another():
    first, second = np.split(with_spectrum(100, 6), 2)
    model = be.PCA(3).partial_fit(first)
    with pytest.raises(ValueError, match="n_components=9"):
        model.set_params(n_components=9).partial_fit(second)
    model.set_params(n_components=3).partial_fit(second)
    assert_same_model(model, exact_pca(np.vstack([first, second]), 3))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output(device, library):
    frame = pd.DataFrame(with_spectrum(20, 3), columns=list("abc"), index=range(5, 25))
    model = be.PCA(2, device=device).set_output(transform=library)
    scores = model.fit_transform(frame)
    assert type(scores).__module__.startswith(library)
    assert list(scores.columns) == ["pca0", "pca1"]
    assert_close(scores.to_numpy(), exact_pca(frame, 2).transform(frame.to_numpy()), 1e-9)


def test_set_output_from_a_gpu_array(card):
    X = with_spectrum(20, 3)
    model = be.PCA(2, device="cuda").set_output(transform="pandas")
    expected = exact_pca(X, 2).transform(X)
    assert_close(model.fit_transform(be.to_device(X)).to_numpy(), expected, 1e-9)
    assert_close(model.transform(be.to_device(X)).to_numpy(), expected, 1e-9)


def test_cross_validation_on_a_table(tmp_path):
    X = with_spectrum(90, 5)
    y = X[:, 0] + X[:, 1] > 0
    np.save(tmp_path / "x.npy", X)

    def scores(pca, data):
        return cross_val_score(make_pipeline(pca, LogisticRegression()), data, y, cv=3)

    expected = scores(sklearn.decomposition.PCA(2), X)
    assert_array_equal(scores(be.PCA(2), be.read(tmp_path / "x.npy")), expected)


@pytest.mark.parametrize(
    ("columns", "message"), [("bac", "must be in the same order"), ("ab", "now missing:\n- c")]
)
def test_columns_must_match_at_transform(device, columns, message, tmp_path):
    frame = pd.DataFrame(with_spectrum(20, 3), columns=list("abc"))
    frame.to_parquet(tmp_path / "x.parquet")
    table = be.read(tmp_path / "x.parquet")
    model = be.PCA(2, device=device).fit(table)
    assert list(model.feature_names_in_) == list("abc")
    for wrong in (frame[list(columns)], table.select(list(columns))):
        with pytest.raises(ValueError, match=message):
            model.transform(wrong)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "missing", "word"),
    [(np.nan, "error", "NaN"), (np.inf, "error", "infinity"), (-np.inf, "mean", "infinity")],
)
def test_errors_for_non_finite_values_name_the_column(device, container, value, missing, word):
    X = with_spectrum(50, 4)
    model = be.PCA(2, missing=missing, device=device).fit(X)
    components = model.components_.copy()
    X[33, 2] = value
    for method in (model.fit, model.partial_fit, model.transform, model.score):
        with pytest.raises(ValueError, match=f"{word}.* column 2 of X"):
            method(container(X))
    assert_array_equal(model.components_, components)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_components": 6}, r"n_components=6 must be between 0 and min\(n_samples, n_f.*=5"),
        ({"n_components": "mle"}, "only supported if n_samples >= n_features"),
        ({"n_components": 0.5, "svd_solver": "randomized"}, "n_components=0.5"),
        ({"missing": "median"}, "'missing' parameter"),
        ({"device": "gpu"}, "device must be 'auto', 'cpu', 'cuda', .* or 'cuda:all'; got 'gpu'"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        be.PCA(**parameters).fit(with_spectrum(5, 9))

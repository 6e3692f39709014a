"""One seed gives the same forest on every device, thread count, batch size and input type."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier

import breakeven as be
from breakeven.forest.cpu.backend import CpuForestBackend
from breakeven.forest.cuda import builder
from breakeven.forest.cuda.backend import CudaForestBackend
from tests.boosting.samples import classes_of, signal
from tests.forest.samples import (
    FORESTS,
    Classifier,
    Regressor,
    assert_same_model,
    make_data,
    predictions,
)


def random_case(seed, max_rows):
    """A forest with random parameters, and random X, y and weights for it."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    n_rows, n_columns = int(rng.integers(40, max_rows)), pick(1, 3, 7, 40)
    X = rng.normal(size=(n_rows, n_columns))
    X[:, ::3] = X[:, ::3].round(pick(0, 1))
    X[:, 3 : pick(3, 3, 36)] = 1
    y = signal(X)[:, None] + 0.3 * rng.normal(size=(n_rows, pick(1, 1, 1, 3)))
    categorical = pick(None, None, [0])
    if categorical:
        X[:, 0] = rng.zipf(1.3, n_rows) % pick(4, 400)
    X[rng.random(X.shape) < pick(0, 0, 0.2)] = np.nan
    model = FORESTS[seed % 4](
        pick(1, 2, 3),
        max_depth=pick(None, None, 4),
        min_samples_leaf=pick(1, 1, 5),
        min_weight_fraction_leaf=pick(0.0, 0.0, 0.02),
        max_features=pick(1, "sqrt", min(n_columns, 11)),
        max_leaf_nodes=pick(None, None, 3, 12),
        min_impurity_decrease=pick(0.0, 0.0, 0.002),
        bootstrap=pick(True, False),
        categorical_features=categorical,
        random_state=seed,
    )
    if model.bootstrap:
        model.set_params(max_samples=pick(None, n_rows // 2, 3 * n_rows))
    if is_classifier(model):
        y = np.column_stack([classes_of(column, pick(2, 2, 5, 40)) for column in y.T])
        weight = pick(None, None, "balanced", "balanced_subsample")
        model.set_params(criterion=pick("gini", "gini", "entropy"), class_weight=weight)
    elif pick(False, False, True):
        model.set_params(criterion="poisson")
        y = rng.poisson(np.exp(y / 2))
    weights = pick(None, rng.lognormal(0, 2, n_rows) * (rng.random(n_rows) > 0.1))
    return model, X.astype(pick(np.float32, np.float64)), y.squeeze(), weights


def assert_devices_agree(model, X, y, weights):
    expected = clone(model).set_params(device="cpu").fit(X, y, weights)
    model.set_params(device="cuda").fit(X, y, weights)
    assert_same_model(model, expected)
    assert_array_equal(predictions(model, X), predictions(expected, X))
    assert_array_equal(model.apply(X), expected.apply(X))


@pytest.mark.parametrize("seed", range(48))
def test_devices_agree(card, seed, monkeypatch):
    monkeypatch.setattr(builder, "MAX_WARP_SAMPLES", 150)  # Small data then reaches every tier.
    assert_devices_agree(*random_case(seed, 600))


@pytest.mark.parametrize("seed", range(100, 148))
def test_devices_agree_at_full_size(real_card, seed):
    assert_devices_agree(*random_case(seed, 150_000))


@pytest.mark.parametrize("cls", FORESTS)
def test_threads_and_batches_change_nothing(device, cls, monkeypatch):
    X, y = make_data(cls, 3000 if device == "cpu" else 100)
    expected = cls(5, random_state=0, n_jobs=1, device="cpu").fit(X, y)
    for n_threads, batch_size in [(3, 2), (7, 1)]:
        for backend in (CpuForestBackend, CudaForestBackend):
            monkeypatch.setattr(backend, "batch_size", lambda *_, size=batch_size: size)
        with be.config(n_threads=n_threads):
            assert_same_model(cls(5, random_state=0, device=device).fit(X, y), expected)


def test_the_type_of_input_changes_nothing(device, as_parquet):
    X, y = make_data(Regressor)
    X[np.abs(X) < 1] = 0
    model = Regressor(2, random_state=0, device=device)
    expected = clone(model).fit(X, y)
    forms = [np.asfortranarray(X), X.astype(np.float32), pd.DataFrame(X), as_parquet(X)]
    forms += [scipy.sparse.csr_array(X), scipy.sparse.csc_matrix(X), X.tolist()]
    for form in forms + ([] if device == "cpu" else [be.to_device(X, device)]):
        assert_same_model(model.fit(form, y), expected)
        assert_array_equal(be.to_host(model.predict(form)), expected.predict(X))


@pytest.mark.parametrize("seed", range(24))
def test_sparse_input_gives_the_dense_forest(seed):
    model, X, y, weights = random_case(seed, 6000)
    rng = np.random.default_rng(seed)
    X[rng.random(X.shape) > rng.choice([0.003, 0.1, 0.1, 0.5], X.shape[1])] = 0
    expected = clone(model.set_params(device="cpu")).fit(X, y, weights)
    assert_same_model(model.fit(scipy.sparse.csr_array(X), y, weights), expected)


def test_ties_between_duplicated_columns_are_broken_by_the_seed(device):
    X, y = make_data(Classifier, 100)
    first, *others = (
        Classifier(2, random_state=3, device=device).fit(np.hstack([X, X]), y) for _ in range(5)
    )
    for other in others:
        assert_same_model(other, first)
    assert not np.array_equal(*(Classifier(2).fit(X, y).apply(X) for _ in range(2)))


@pytest.mark.parametrize("cls", [Classifier, Regressor])
def test_a_warm_start_adds_the_trees_of_one_long_fit(device, cls):
    X, y = make_data(cls, 100)
    X[:, 0] = X[:, 0].round()
    model = cls(2, warm_start=True, categorical_features=[0], random_state=0, device=device)
    expected = clone(model).set_params(n_estimators=5).fit(X, y)
    model.fit(X, y).set_params(n_estimators=5).fit(X, y)
    assert_array_equal(predictions(model, X), predictions(expected, X))
    assert_array_equal(model.apply(X), expected.apply(X))

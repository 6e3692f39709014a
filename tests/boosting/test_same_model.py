"""One seed gives the same model, bit for bit, on any device and from any form of input."""

import copy

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

import breakeven as be
from breakeven.boosting import capacity, preparation
from breakeven.boosting.cpu import backend
from breakeven.boosting.cuda.paging import PagedBins
from breakeven.trees import blocks
from tests import emulator
from tests.boosting.samples import (
    REGRESSION_LOSSES,
    Classifier,
    Regressor,
    assert_same_model,
    classes_of,
    raw_predictions,
    regression_data,
    signal,
)
from tests.search.helpers import record_calls


def random_problem(seed):
    """Draw a model with random parameters, and its X, y and weights."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n_rows, n_columns = pick(60, 700, 5000), pick(1, 4, 7, 13, 20, 35, 44)
    X = rng.normal(size=(n_rows, n_columns)).astype(pick(np.float32, np.float64))
    X[:, -1] = rng.zipf(1.3, n_rows) % pick(3, 40, 400)
    X[rng.random(X.shape) < pick(0, 0, 0.2)] = np.nan
    y = signal(X) + np.cos(np.nan_to_num(X[:, -1])) + 0.3 * rng.normal(size=n_rows)
    options = {
        "max_iter": 3,
        "learning_rate": pick(0.1, 0.7),
        "max_leaf_nodes": pick(2, 9, 31, 70),
        "max_depth": pick(None, None, 3),
        "min_samples_leaf": pick(1, 5, 20),
        "max_bins": pick(2, 7, 255, 255),
        "l1_regularization": pick(0, 0, 0.5),
        "l2_regularization": pick(0, 2),
        "min_child_weight": pick(0, 1e-3, 2),
        "min_split_gain": pick(0, 0, 0.1),
        "subsample": pick(1, 1, 0.6),
        "colsample_bytree": pick(1, 1, 0.5),
        "max_features": pick(1.0, 1.0, 0.4),
        "categorical_features": pick(None, [n_columns - 1]),
        "interaction_cst": pick(None, None, "pairwise", [{0, n_columns - 1}, {0, n_columns // 2}]),
        "early_stopping": pick(False, True),
        "random_state": seed,
    }
    losses = [*REGRESSION_LOSSES, 2, 2, 4]
    loss = losses[seed % len(losses)]
    if loss != 4 and pick(False, True):
        options["monotonic_cst"] = [*rng.integers(-1, 2, n_columns - 1), 0]
    if loss in REGRESSION_LOSSES:
        model = Regressor(loss, quantile=0.8, **options)
        y = np.exp(np.clip(y, -4, 4) / 2) if loss in ("poisson", "gamma") else y
    else:
        model, y = Classifier(**options), classes_of(y, loss)
    return model, X, y, pick(None, rng.lognormal(size=n_rows) * (rng.random(n_rows) > 0.1))


def fit_on(device, model, *arguments):
    return clone(model).set_params(device=device).fit(*arguments)


def assert_same_on_gpu(model, X, *arguments):
    on_cpu, on_gpu = (fit_on(device, model, X, *arguments) for device in ("cpu", "cuda"))
    assert on_gpu.report_.device != "cpu"
    assert_same_model(on_cpu, on_gpu)
    np.testing.assert_array_equal(on_cpu.apply(X), on_gpu.apply(X))
    if model.loss not in ("poisson", "gamma"):  # Their link may differ in the last bit.
        np.testing.assert_array_equal(raw_predictions(on_cpu, X), raw_predictions(on_gpu, X))


@pytest.mark.parametrize("seed", range(48))
def test_on_a_gpu(card, seed):
    assert_same_on_gpu(*random_problem(seed))


@pytest.mark.parametrize("seed", range(100, 116))
def test_numeric_splits_survive_rough_scores(card, seed):
    """Equal columns make ties, and a large mean leaves float32 too few digits for the gains."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.choice([200, 3000]), 7)).round(rng.choice([0, 3]))
    y = signal(X) + rng.normal(size=len(X))
    X[rng.random(X.shape) < rng.choice([0, 0.2])] = np.nan
    model = Regressor(
        max_iter=2,
        max_leaf_nodes=[12, 15][seed % 2],
        max_depth=[None, 4][seed % 2],
        min_samples_leaf=rng.choice([1, 9]),
        l2_regularization=rng.choice([0, 3, 1e45]),
        max_delta_step=rng.choice([0, 0.3]),
        max_features=rng.choice([1.0, 0.5]),
        random_state=seed,
    )
    X, y = np.c_[X, -X[:, :2], X[:, :2]], y + rng.choice([0, 1e3]) * (X[:, 0] > 0)
    assert_same_on_gpu(model, X, y.round(seed % 3), None)


@pytest.mark.parametrize("seed", range(48))
def test_at_any_thread_count(seed, monkeypatch):
    monkeypatch.setattr(backend, "MIN_CELLS_PER_THREAD", 1)
    problem, models = random_problem(seed), []
    for n_threads in (1, 2, 3 + seed % 5):
        with be.config(n_threads=n_threads):
            models.append(fit_on("cpu", *problem))
    assert_same_model(models[0], models[1])
    assert_same_model(models[0], models[2])


@pytest.mark.parametrize("seed", range(8))
def test_from_files_and_sparse_matrices(device, seed, as_parquet):
    model, X, *rest = random_problem(seed)
    X[np.abs(X) < 0.5] = 0
    expected = fit_on("cpu", model, X, *rest)
    for form in (as_parquet, scipy.sparse.csr_array, np.asfortranarray):
        fitted = fit_on(device, model, form(X), *rest)
        assert_same_model(fitted, expected)
        np.testing.assert_array_equal(fitted.apply(form(X)), expected.apply(X))


@pytest.mark.parametrize("seed", range(40))
def test_from_sparse_bins(seed, monkeypatch):
    model, X, *rest = random_problem(seed)
    model.set_params(categorical_features=None, warm_start=True, subsample_for_bin=1000)
    random = np.random.default_rng(seed)
    X[random.random(X.shape) < random.choice([0, 0.5, 0.97], X.shape[1])] = 0
    X[7, 0] = -np.inf
    monkeypatch.setattr(preparation, "MAX_DENSITY", 1)
    monkeypatch.setattr(backend, "MIN_CELLS_PER_THREAD", 1)
    monkeypatch.setattr(capacity, "MAX_HISTOGRAM_BYTES", 1 << (18 if seed % 3 else 30))
    expected = fit_on("cpu", model, X, *rest)
    longer = copy.deepcopy(expected).set_params(max_iter=5).fit(X, *rest)
    monkeypatch.delattr(preparation, "empty_binned")
    with be.config(n_threads=1 + seed % 5):
        fitted = fit_on("cpu", model, sparse := scipy.sparse.csr_array(X), *rest)
        assert_same_model(fitted, expected)
        assert_same_model(fitted.set_params(max_iter=5).fit(sparse, *rest), longer)


@pytest.mark.parametrize("n_histograms", [0, 12])
def test_with_little_memory_for_histograms(device, n_histograms, monkeypatch):
    X, y = regression_data(2000)
    model = Regressor(max_iter=2, max_leaf_nodes=50, min_samples_leaf=3)
    expected = fit_on("cpu", model, X, y)
    monkeypatch.setattr(capacity, "MAX_HISTOGRAM_BYTES", n_histograms * 32768)
    assert_same_model(fit_on(device, model, X, y), expected)


@pytest.mark.parametrize("seed", range(200, 211))
def test_with_bins_in_host_memory(card, seed, monkeypatch):
    """Half of the cases have room for some stripes, and the others for none."""
    model, X, *rest = random_problem(seed)
    X, *rest = (part if part is None else part[:700] for part in (X, *rest))
    X = np.c_[np.resize(X[::-1], (len(X), 50)), X]
    categorical = model.categorical_features and [X.shape[1] - 1]
    model.set_params(categorical_features=categorical, monotonic_cst=None, max_iter=2)
    model.set_params(max_bins=600 if seed % 5 == 0 else model.max_bins, max_leaf_nodes=7)
    monkeypatch.setattr(preparation, "bytes_for_bins", lambda *_: seed % 2 * 40 * len(X))
    monkeypatch.setattr(blocks, "MAX_BLOCK_BYTES", X.nbytes // 3)
    made = record_calls(monkeypatch, PagedBins, "__init__")
    assert_same_on_gpu(model, X, *rest)
    assert len(made) == 1


@pytest.mark.parametrize("seed", range(300, 318))
def test_on_several_gpus(card, seed, monkeypatch):
    model, *data = random_problem(seed)
    is_emulated = isinstance(card, emulator.CudaDevice)
    if is_emulated:
        model.set_params(max_leaf_nodes=min(model.max_leaf_nodes, 15), max_iter=2)
    monkeypatch.setattr(emulator.CudaDevice, "count", 3)
    monkeypatch.setattr(capacity, "MAX_HISTOGRAM_BYTES", 1 << (17 if seed % 4 == 0 else 30))
    expected, numbers = fit_on("cpu", model, *data), [0, is_emulated, 2 * is_emulated]
    with be.config(n_workers=2 + seed % 2):
        fitted = fit_on("cuda:" + ",".join(map(str, map(int, numbers))), model, *data)
    assert fitted.report_.workers == 2 + seed % 2
    assert_same_model(fitted, expected)


@pytest.mark.large
@pytest.mark.parametrize("limits", [(900, None), (None, 11), (31, None)])
def test_large_trees_on_several_gpus(real_card, limits):
    """Their nodes take several passes of a block, whose threads run in no fixed order."""
    X, y = regression_data(300_000, 20)
    options = {"max_leaf_nodes": limits[0], "max_depth": limits[1], "min_samples_leaf": 3}
    model = Regressor(max_iter=8, subsample=0.9, early_stopping=True, random_state=0, **options)
    assert_same_model(fit_on("cuda:0,0,0", model, X, y), fit_on("cuda", model, X, y))


def test_sums_that_exceed_32_bits(card):
    X, y = regression_data(150_000, 2)
    assert_same_on_gpu(
        Regressor(max_iter=1, max_bins=2, early_stopping=False),
        X,
        np.sign(X[:, 0]) * 0.99 + y / 1e3,
    )


@pytest.mark.parametrize("n_leaves", [128, 129])
def test_unsampled_rows_at_the_size_limit_of_tiled_trees(card, n_leaves):
    X, y = regression_data(3000)
    X[::7, 0] = np.nan
    options = {"max_leaf_nodes": n_leaves, "min_samples_leaf": 2, "subsample": 0.5}
    assert_same_on_gpu(Regressor(max_iter=2, **options, random_state=0), X, y)


def test_with_no_limit_on_leaves(card):
    X, y = regression_data(900)
    assert_same_on_gpu(Regressor(max_iter=1, max_leaf_nodes=None, min_samples_leaf=1), X, y)


@pytest.mark.parametrize("max_bins", [2, 7, 255])
def test_with_300_categories(card, max_bins):
    rng = np.random.default_rng(0)
    X = rng.integers(300, size=(6000, 1))
    y = rng.normal(size=300)[X[:, 0]]
    assert_same_on_gpu(Regressor(max_iter=2, max_bins=max_bins, categorical_features=[0]), X, y)


def test_duplicated_columns_tie_towards_the_first(device):
    X, y = regression_data(n_columns=3)
    model = Regressor(max_iter=3, subsample=0.8, random_state=0)
    first, *others = (fit_on(device, model, np.tile(X, 12), y) for _ in range(5))
    for other in others:
        assert_same_model(first, other)
    assert first.feature_importances_[:3].sum() == pytest.approx(1)


@pytest.mark.large
@pytest.mark.parametrize(("n_columns", "n_classes", "n_leaves"), [(100, 2, 31), (28, 3, 255)])
def test_at_a_size_that_fills_a_gpu(real_card, n_columns, n_classes, n_leaves):
    X = np.random.default_rng(0).standard_normal((2_000_000, n_columns), np.float32)
    model = Classifier(max_iter=10, max_leaf_nodes=n_leaves, random_state=0)
    assert_same_on_gpu(model, X, classes_of(signal(X) + X[:, -1], n_classes))


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 1},
        {"max_depth": 3, "max_leaf_nodes": 7},
        {"max_depth": 3, "max_leaf_nodes": 7, "grow_policy": "depthwise"},
        {"max_depth": 5, "grow_policy": "depthwise", "max_features": 0.5},
        {"max_depth": 4, "loss": "absolute_error", "monotonic_cst": [1, 0, 0]},
        {"max_depth": 11, "min_samples_leaf": 1, "max_iter": 1},
    ],
    ids=str,
)
def test_trees_that_grow_by_level_are_numbered_as_on_the_cpu(card, options):
    X = np.random.default_rng(0).random((1500, 3))
    model = Regressor(**{"max_iter": 2, "max_leaf_nodes": None, "random_state": 0} | options)
    on_cpu, on_gpu = (clone(model).set_params(device=d).fit(X, X.sum(1)) for d in ("cpu", "cuda"))
    assert_same_model(on_cpu, on_gpu)

"""Tests of every solver on every backend, against a float64 SVD."""

import math

import numpy as np
import pytest
import scipy.sparse
import sklearn.decomposition
from numpy.testing import assert_allclose
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

import breakeven as be
from breakeven.decomposition import cost
from breakeven.decomposition.blocks import BlockBackend
from breakeven.decomposition.solvers import dispatch, gram, lanczos
from tests.oracles import assert_close, assert_same_model, exact_pca, with_spectrum

DTYPES = [np.float32, np.float64]


def check(X, n_components, device, dense=None, **parameters):
    """Fit X, compare the model and its scores with an exact PCA, and return the model."""
    dense = X if dense is None else dense
    model = be.PCA(n_components, device=device, **parameters)
    scores, expected = model.fit_transform(X), exact_pca(dense, n_components)
    assert model.report_.device == device
    assert_same_model(model, expected)
    tolerance = 1e-3 if scores.dtype == np.float32 else 1e-7
    assert_close(scores, expected.transform(np.asarray(dense, np.float64)), tolerance)
    assert_close(model.transform(X), scores, tolerance / 100)
    return model


@pytest.fixture
def solver_calls(monkeypatch):
    """The eigensolvers that were called, in order, each with whether it returned a result."""
    calls = []

    def record(module, name):
        def recorded(*arguments, **options):
            spectrum = original(*arguments, **options)
            calls.append((name, spectrum is not None))
            return spectrum

        original = getattr(module, name)
        monkeypatch.setattr(module, name, recorded)

    record(dispatch, "block_lanczos")
    record(gram, "filtered_iteration")
    record(gram, "eigh")
    return calls


# The function that each choice of solver must call first.
SOLVERS = {
    "lanczos": "block_lanczos",
    "lanczos with its basis on the device": "block_lanczos",
    "gram and chebyshev": "filtered_iteration",
    "gram and eigh": "eigh",
}


@pytest.fixture(params=SOLVERS)
def each_solver(request, monkeypatch, solver_calls):
    """Force each solver in turn. Data this small would otherwise always get the last one."""
    if request.param == "lanczos with its basis on the device":
        monkeypatch.setattr(lanczos, "MAX_HOST_BASIS_WORK", 0)
    lanczos_budget = 500 if request.param.startswith("lanczos") else 0
    chebyshev_budget = 1000 if request.param == "gram and chebyshev" else 0
    monkeypatch.setattr(cost, "lanczos_budget", lambda *_: lanczos_budget)
    monkeypatch.setattr(cost, "chebyshev_budget", lambda *_: chebyshev_budget)
    yield
    if solver_calls:  # A skipped test makes no calls.
        assert solver_calls[0] == (SOLVERS[request.param], True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n_components", [1, 5, None])
@pytest.mark.parametrize("shape", [(300, 7), (41, 41), (9, 150), (6, 5)])
def test_shapes(device, shape, n_components, dtype):
    X = with_spectrum(*shape, dtype=dtype)
    assert check(X, n_components, device).components_.dtype == dtype


@pytest.mark.usefixtures("each_solver")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n_components", [2, 9, 17])
@pytest.mark.parametrize(("shape", "order"), [((261, 150), "C"), ((150, 261), "F")])
def test_solvers(device, shape, order, n_components, dtype):
    X = np.asarray(with_spectrum(*shape, 0.85 ** np.arange(60), dtype), order=order)
    check(X, n_components, device)


@pytest.mark.usefixtures("each_solver")
def test_flat_spectrum(device):
    X = np.random.default_rng(0).normal(size=(400, 130)).astype(np.float32)
    model = be.PCA(4, device=device).fit(X)
    assert_allclose(model.explained_variance_, exact_pca(X, 4).explained_variance_, rtol=1e-5)
    assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-5)


@pytest.mark.usefixtures("each_solver")
def test_a_repeated_eigenvalue_is_found_with_its_multiplicity(device):
    X = with_spectrum(120, 80, [3, 3, 3, 3, 1, 0.5])
    assert_allclose(be.PCA(5, device=device).fit(X).explained_variance_, [9, 9, 9, 9, 1])


@pytest.mark.parametrize("n_copies", [1, 7, 8, 20])
def test_many_components_of_sparse_rows_keep_their_multiplicity(
    monkeypatch, solver_calls, n_copies
):
    monkeypatch.setattr(cost, "lanczos_budget", lambda *_: 500)
    diagonal = np.r_[2.0, np.full(n_copies, 1.5), np.geomspace(1, 0.01, 599 - n_copies)]
    X = scipy.sparse.vstack([scipy.sparse.diags_array(sign * diagonal) for sign in (1, -1)])
    model = be.PCA(30, device="cpu").fit(X)
    assert solver_calls == [("block_lanczos", True)]
    assert_allclose(model.explained_variance_, 2 * diagonal[:30] ** 2 / 1199, rtol=1e-9)
    assert_allclose(model.components_ @ model.components_.T, np.eye(30), atol=1e-12)


@pytest.mark.usefixtures("each_solver")
def test_more_components_than_the_rank(device):
    model = be.PCA(5, device=device).fit(with_spectrum(120, 80, [3, 2]))
    assert_allclose(model.explained_variance_, [9, 4, 0, 0, 0], atol=1e-12)
    assert_allclose(model.components_ @ model.components_.T, np.eye(5), atol=1e-9)


@pytest.mark.usefixtures("each_solver")
def test_one_eigenvalue_slightly_above_many_equal_ones(device):
    diagonal = np.ones(400, np.float32)
    diagonal[7] = 1.00006
    X = scipy.sparse.vstack([scipy.sparse.diags_array(sign * diagonal) for sign in (1, -1)])
    model = be.PCA(1, device=device).fit(X)
    assert_allclose(model.explained_variance_, 2 * float(diagonal[7]) ** 2 / 799, rtol=1e-5)
    assert model.components_[0, 7] > 0.99


@pytest.mark.usefixtures("each_solver")
@pytest.mark.parametrize("shape", [(1100, 130), (130, 1100)])
def test_noise_variance_under_one_huge_column(device, shape):
    X = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    X[:, 0] *= 1e5
    expected = exact_pca(X, 1).noise_variance_
    assert_allclose(be.PCA(1, device=device).fit(X).noise_variance_, expected, rtol=1e-4)


def test_slow_lanczos_falls_back_to_the_gram_solver(device, monkeypatch, solver_calls):
    monkeypatch.setattr(cost, "lanczos_budget", lambda *_: cost.MIN_LANCZOS_BUDGET)
    check(np.random.default_rng(0).normal(size=(300, 100)), 2, device)
    assert (solver_calls[0], solver_calls[-1]) == (("block_lanczos", False), ("eigh", True))


@pytest.mark.usefixtures("each_solver")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(200, 70), (70, 200)])
def test_variances_ten_orders_of_magnitude_apart(device, shape, dtype):
    X = with_spectrum(*shape, np.geomspace(1e3, 1e-2, 6), dtype)
    variances = be.PCA(6, device=device).fit(X).explained_variance_
    assert_allclose(variances, exact_pca(X, 6).explained_variance_, rtol=1e-4)


def test_small_variance_around_a_large_mean(device):
    X = (np.random.default_rng(0).normal(size=(2000, 3)) * [3, 1, 0.3] + 1e5).astype(np.float32)
    check(X, 3, device)


@pytest.mark.parametrize("size", [1e-18, 1e18])
def test_values_whose_squares_are_out_of_float32_range(device, size):
    check(with_spectrum(50, 4, dtype=np.float32) * np.float32(size), 2, device)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_scaling_leaves_out_a_column_of_subnormal_numbers(device, convert):
    X = with_spectrum(200, 7, dtype=np.float32)
    X[:, 4:] = 0
    X[[1, 2, 3], [4, 5, 6]] = 1e-35, 1e-39, 1e-45
    scaled = np.pad(StandardScaler().fit_transform(X[:, :5].astype(float)), [(0, 0), (0, 2)])
    model = be.PCA(3, scale=True, device=device)
    for scores in (model.fit_transform(convert(X)), model.transform(convert(X))):
        assert_close(scores, exact_pca(scaled, 3).transform(scaled), 1e-4)
    assert_close(model.to_sklearn().transform(X), scores, 1e-4)
    assert model.scale_[5:].tolist() == [1, 1]


@pytest.mark.parametrize("svd_solver", ["full", "covariance_eigh", "arpack"])
def test_named_solvers(device, svd_solver):
    check(with_spectrum(100, 12), 3, device, svd_solver=svd_solver)


@pytest.mark.parametrize("n_components", [0.3, 0.9, 0.999, "mle"])
def test_n_components_as_a_fraction_or_mle(device, n_components):
    X = with_spectrum(300, 12, [9, 7, 5, 3, *np.linspace(1.05, 0.95, 8)])
    check(X, n_components, device)


@pytest.mark.parametrize("iterated_power", [0, 2, "auto"])
@pytest.mark.parametrize("shape", [(150, 60), (60, 150)])
def test_randomized_matches_scikit_learn(device, shape, iterated_power):
    X = np.random.default_rng(0).normal(size=shape)
    parameters = {"svd_solver": "randomized", "iterated_power": iterated_power, "random_state": 3}
    expected = sklearn.decomposition.PCA(3, **parameters).fit(X)
    assert_same_model(be.PCA(3, device=device, **parameters).fit(X), expected)


@pytest.mark.usefixtures("each_solver")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(130, 70), (70, 130)])
def test_sparse(device, shape, dtype):
    rng = np.random.default_rng(0)
    dense = (rng.random(shape) < 0.1) * rng.random(shape) * 0.8 ** np.arange(shape[1])
    check(scipy.sparse.csr_array(dense.astype(dtype)), 3, device, dense.astype(dtype))


@pytest.mark.usefixtures("each_solver")
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
def test_scale_and_missing(device, container):
    rng = np.random.default_rng(0)
    X = with_spectrum(150, 70, 0.7 ** np.arange(40)) * np.geomspace(1e-3, 1e3, 70)
    X[rng.random(X.shape) < 0.05] = 0
    X[:, 5] = 0.1
    X[rng.random(X.shape) < 0.05] = np.nan
    X[:, 6] = np.nan
    filled = SimpleImputer(keep_empty_features=True).fit_transform(X)
    scaler = StandardScaler().fit(filled)
    expected = exact_pca(scaler.transform(filled), 3)

    model = be.PCA(3, scale=True, missing="mean", device=device)
    scores = model.fit_transform(container(X))
    assert_allclose(model.scale_, scaler.scale_)
    assert_allclose(model.explained_variance_, expected.explained_variance_)
    assert_close(scores, expected.transform(scaler.transform(filled)), 1e-7)
    assert_close(model.transform(container(X[:9])), scores[:9], 1e-10)
    restored = scaler.inverse_transform(expected.inverse_transform(scores))
    assert_close(model.inverse_transform(scores), restored, 1e-7)


def test_constant_data(device):
    model = be.PCA(2, scale=True, whiten=True, device=device)
    assert not model.fit_transform(np.full((10, 3), 0.1)).any()
    assert not model.explained_variance_ratio_.any()


@pytest.fixture
def grams(monkeypatch):
    """The dtype and the number of strips of each Gram matrix that was summed in strips."""
    calls, original = [], BlockBackend._gram_of_tiles

    def recorded(backend, dim, tiles):
        calls.append((backend.dtype, math.ceil(dim / backend._strip_width(dim))))
        return original(backend, dim, tiles)

    monkeypatch.setattr(BlockBackend, "_gram_of_tiles", recorded)
    return calls


def test_wide_gram_in_strips(device, grams):
    check(with_spectrum(600, 530, 0.9 ** np.arange(40), np.float32), 3, device, svd_solver="full")
    assert len(grams) == 1 and grams[0][1] > 1


def test_float32_gram_on_a_card_with_slow_float64(card, monkeypatch, grams):
    monkeypatch.setattr(card, "float64_slowdown", 64)
    check(with_spectrum(300, 260, 0.9 ** np.arange(40), np.float32), 3, "cuda", svd_solver="full")
    assert [dtype for dtype, _ in grams] == [np.float32]


@pytest.mark.parametrize("n_threads", [1, 3, 16])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.usefixtures("each_solver")
def test_thread_counts(n_threads, order):
    X = np.asarray(with_spectrum(9001, 131, 0.7 ** np.arange(20), np.float32), order=order)
    with be.config(n_threads=n_threads):
        assert check(X, 2, "cpu").report_.threads == n_threads


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes(device, seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(2, 200, size=2)
    X = with_spectrum(n_rows, n_columns, dtype=rng.choice(DTYPES), seed=seed)
    X = np.asarray(X, order=rng.choice(["C", "F"]))
    check(X, int(rng.integers(1, min(n_rows - 1, n_columns, 20) + 1)), device)


@pytest.mark.large
@pytest.mark.parametrize("order", "CF")
def test_more_than_two_billion_values(order):
    n_rows, n_columns = 2**21 + 1000, 1024
    X = np.zeros((n_rows, n_columns), np.int8, order=order)
    X[-500:, -1], X[-1000:-500, -1] = 100, -100
    model = be.PCA(1, device="cuda")
    scores = model.fit_transform(X)
    assert_allclose(model.explained_variance_, 1e7 / (n_rows - 1))
    assert_allclose(scores[:, 0], X[:, -1], atol=1e-6)


@pytest.mark.parametrize("magnitude", [3e7, 3e16, 1e60])
@pytest.mark.parametrize("method", ["auto", "full", "covariance_eigh", "batches"])
@pytest.mark.parametrize("shape", [(3000, 40), (30, 60)])
def test_one_column_far_larger_than_the_others(device, shape, method, magnitude):
    """The later components are those of the other columns, with the large one regressed out."""
    X = np.random.default_rng(0).normal(size=shape)
    large, others = X[:, 7] - X[:, 7].mean(), np.delete(X, 7, axis=1)
    residuals = others - np.outer(large, large @ others / (large @ large))
    expected = exact_pca(residuals, 4)
    X[:, 7] = 57 * magnitude + magnitude * X[:, 7]
    model = be.PCA(5, svd_solver="auto" if method == "batches" else method, device=device)
    for rows in np.array_split(X, 2) if method == "batches" else [X]:
        (model.partial_fit if method == "batches" else model.fit)(rows)
    assert_allclose(model.explained_variance_[1:], expected.explained_variance_, rtol=1e-6)
    assert_allclose(model.transform(X).var(axis=0, ddof=1), model.explained_variance_, rtol=1e-6)
    noise = residuals.var(axis=0, ddof=1).sum() / (min(shape) - 1)
    assert_allclose(be.PCA(1, device=device).fit(X).noise_variance_, noise, rtol=1e-4)

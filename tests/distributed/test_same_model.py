"""However the rows lie, and whatever devices the workers have, the model is one machine's."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import sklearn.decomposition
import sklearn.model_selection
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakeven as be
from tests.boosting.samples import TASKS, random_task
from tests.distributed.clusters import assert_same_trees, mixed_frame, on_all, sample, spread
from tests.genotypes import populations, write_bed
from tests.hard_inputs import rare_values

UNEVEN = 0, 400, 1, 333, 0, 566, 200
X, Y = sample()
FILLED, WEIGHTS = np.nan_to_num(X), np.random.default_rng(2).exponential(size=len(Y))
CLASSES = np.digitize(Y, [-0.5, 0.5])


def here(model, *arguments, **options):
    return clone(model).set_params(device="cpu").fit(*arguments, **options)


def assert_used_all(client, model):
    assert (model.report_.workers, model.report_.device) == (3, client.devices)
    assert model.report_.gpus == {"cpu": 0, "cpu and cuda": None}[client.devices]


def regressor(**parameters):
    return be.HistGradientBoostingRegressor(**{"max_iter": 4, "random_state": 0} | parameters)


def classifier(**parameters):
    return be.HistGradientBoostingClassifier(**{"max_iter": 3, "random_state": 0} | parameters)


BOOSTERS = {
    "squared error": (regressor(), Y, None),
    "median": (regressor(loss="absolute_error", monotonic_cst=[1] + [0] * 10), Y, None),
    "weighted quantile": (regressor(loss="quantile", quantile=0.8, subsample=0.7), Y, WEIGHTS),
    "one huge target": (regressor(early_stopping=True), np.append(Y[1:], 1e9), None),
    "poisson": (regressor(loss="poisson", max_leaf_nodes=None, max_iter=2), np.exp(Y), WEIGHTS),
    "drawn": (regressor(subsample=0.5, max_features=0.4, colsample_bytree=0.8), Y, None),
    "two classes": (classifier(early_stopping=True, class_weight="balanced"), Y > 1, None),
    "three classes": (classifier(early_stopping=True, interaction_cst="pairwise"), CLASSES, None),
    "scorer": (classifier(early_stopping=True, scoring="neg_log_loss"), CLASSES, WEIGHTS),
}


@pytest.mark.parametrize("name", BOOSTERS)
def test_boosting(client, name):
    model, y, weights = BOOSTERS[name]
    with on_all(client):
        model = clone(model).fit(spread(client, X, UNEVEN), spread(client, y, [700, 800]), weights)
    expected = here(model, X, y, weights)
    assert_used_all(client, model)
    assert_same_trees(model, expected)
    np.testing.assert_equal(model.train_score_, expected.train_score_)
    np.testing.assert_equal(model.validation_score_, expected.validation_score_)


@pytest.mark.parametrize("seed", range(len(TASKS)))
def test_every_loss_with_random_options(client, seed):
    """The partitions cut through a ranker's queries."""
    model, arguments = random_task(seed)
    n_rows = len(arguments["X"])
    lazy = {"X": spread(client, arguments["X"], [97, 0, 1, 100, n_rows - 198])}
    with on_all(client):
        model.fit(**arguments | lazy)
    expected = here(model, **arguments)
    assert_used_all(client, model)
    assert_same_trees(model, expected)
    np.testing.assert_equal(model.validation_score_, expected.validation_score_)


def test_lazy_validation_sets_and_offsets(client):
    def fit(convert, **settings):
        parts = (X[:600], Y[:600], WEIGHTS[:600]), (X[600:], Y[600:], WEIGHTS[600:])
        training, held_out = (
            dict(zip(("X", "y", "offset"), map(convert, p), strict=True)) for p in parts
        )
        model = regressor(**settings).fit(**training, eval_set=[held_out, training])
        return model.evals_result_, model.predict(held_out["X"], offset=held_out["offset"])

    with on_all(client):
        found = fit(lambda values: spread(client, values, [200, 300, len(values) - 500]))
    np.testing.assert_equal(found, fit(np.asarray, device="cpu"))


def test_boosting_with_validation_rows_a_callback_and_a_warm_start(client):
    def fit(X, X_val, **settings):
        model, rounds = classifier(warm_start=True, **settings), []
        for max_iter in (2, 4):
            model.set_params(max_iter=max_iter)
            model.fit(X, CLASSES[:1000], X_val=X_val, y_val=CLASSES[1000:], callback=rounds.append)
        return model, rounds

    with on_all(client):
        model, rounds = fit(
            spread(client, X[:1000], [300, 300, 400]), spread(client, X[1000:], [500])
        )
    expected, expected_rounds = fit(X[:1000], X[1000:], device="cpu")
    assert_same_trees(model, expected)
    assert rounds == expected_rounds
    assert len(rounds) == 4


FORESTS = {
    "classes": (be.RandomForestClassifier(7, oob_score=True), CLASSES),
    "two outputs": (be.ExtraTreesClassifier(5, min_samples_leaf=4), np.c_[CLASSES, Y > 0]),
    "options": (
        be.RandomForestRegressor(
            3, criterion="absolute_error", ccp_alpha=1e-3, monotonic_cst=[1] + [0] * 10, max_depth=4
        ),
        Y,
    ),
    "quantity": (be.RandomForestRegressor(5, max_depth=6, oob_score=True), Y),
}


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("name", FORESTS)
def test_forests(client, name):
    model, y = clone(FORESTS[name][0]).set_params(random_state=0), FORESTS[name][1]
    with on_all(client):
        model.fit(spread(client, X, UNEVEN), y, WEIGHTS)
    expected = here(model, X, y, WEIGHTS)
    assert_used_all(client, model)
    assert_same_trees(model, expected)
    assert getattr(model, "oob_score_", None) == getattr(expected, "oob_score_", None)


def test_a_forest_of_several_rounds(client):
    model = be.RandomForestRegressor(23, max_depth=2, random_state=0)
    with on_all(client):
        model.fit(spread(client, X, UNEVEN), Y)
    assert_used_all(client, model)
    assert_same_trees(model, here(model, X, Y))


TREE_MODELS = classifier(min_samples_leaf=5), be.RandomForestClassifier(6, random_state=0)


@pytest.mark.parametrize("model", TREE_MODELS, ids=["boosting", "forest"])
@pytest.mark.parametrize("form", ["dask", "pandas", "parquet", "one row group", "csv"])
def test_partitions_that_lack_classes_and_categories(client, model, form, tmp_path):
    frame, labels = mixed_frame()
    given, y = frame, labels
    if form == "dask":
        given = spread(client, frame, [0, 250, 250, 399, 1])
        y = spread(client, pd.Series(labels), [450, 450])
    elif form == "csv":
        frame.to_csv(tmp_path / "rows.csv", index=False)
        given = frame = be.read(tmp_path / "rows.csv")
    elif form != "pandas":
        group_rows = 130 if form == "parquet" else None
        pq.write_table(pa.Table.from_pandas(frame), tmp_path / "rows.parquet", group_rows)
        given = be.read(tmp_path / "rows.parquet")
    with on_all(client):
        model = clone(model).fit(given, y)
    expected = here(model, frame, labels)
    assert_same_trees(model, expected)
    assert model.feature_names_in_.tolist() == list(frame.columns)
    assert model.classes_.tolist() == ["a", "b", "c", "d"]
    is_indivisible = form == "one row group" and hasattr(model, "n_iter_")
    assert model.report_.workers == (1 if is_indivisible else 3)


def low_rank(n_rows, n_columns):
    rng = np.random.default_rng(3)
    signal = rng.normal(size=(n_rows, 3)) * [9, 6, 3] @ rng.normal(size=(3, n_columns))
    return signal + rng.normal(size=(n_rows, n_columns)) + 100


@pytest.mark.parametrize(
    ("shape", "parameters"),
    [
        ((1500, 12), {"n_components": None}),
        ((1500, 12), {"n_components": 0.9, "whiten": True}),
        ((1500, 900), {"n_components": 2, "svd_solver": "arpack"}),
        ((1500, 60), {"n_components": 3, "svd_solver": "randomized", "random_state": 0}),
        ((60, 300), {"n_components": 5, "svd_solver": "full"}),
        ((60, 300), {"n_components": 3, "svd_solver": "randomized", "random_state": 0}),
    ],
)
def test_pca_is_scikit_learns(client, shape, parameters):
    values = low_rank(*shape)
    with on_all(client):
        model = be.PCA(**parameters)
        held = spread(client, values, UNEVEN if len(values) > 60 else [0, 30, 1, 29])
        scores = model.fit_transform(held).compute()
    expected = sklearn.decomposition.PCA(**parameters).fit(values)
    assert_used_all(client, model)
    np.testing.assert_allclose(model.explained_variance_, expected.explained_variance_, 1e-7)
    np.testing.assert_allclose(model.components_, expected.components_, atol=1e-6)
    np.testing.assert_allclose(scores, expected.transform(values), atol=1e-5)


def test_pca_of_parquet_with_missing_values_returns_its_scores(client, tmp_path):
    for i, rows in enumerate(np.split(X.astype(np.float32), [100, 900])):
        table = pa.table(list(rows.T), list("abcdefghijk"))
        pq.write_table(table, tmp_path / f"{i}.parquet", row_group_size=170)
    model = be.PCA(3, missing="mean", scale=True)
    with on_all(client):
        scores = model.fit_transform(be.read(tmp_path))
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    expected = make_pipeline(StandardScaler(), sklearn.decomposition.PCA(3)).fit_transform(filled)
    assert_used_all(client, model)
    np.testing.assert_allclose(scores, expected, atol=2e-3)


def test_workers_read_their_own_genotypes(client, tmp_path):
    table = be.read(write_bed(tmp_path / "a.bed", populations(101, 60)))
    model = be.PCA(3, scale="allele")
    with on_all(client):
        scores = model.fit_transform(table)
    assert_used_all(client, model)
    np.testing.assert_allclose(scores, here(model, table).transform(table), atol=1e-3)


def test_sparse_partitions(client):
    matrix = scipy.sparse.csr_array(np.where(FILLED > 0.8, FILLED, 0))
    with on_all(client):
        pca = be.PCA(3).fit(spread(client, matrix, UNEVEN))
        booster = regressor().fit(spread(client, matrix, UNEVEN), Y)
    expected = sklearn.decomposition.PCA(3).fit(matrix.toarray())
    np.testing.assert_allclose(pca.explained_variance_, expected.explained_variance_, 1e-7)
    assert_same_trees(booster, here(booster, matrix, Y))


def test_a_forest_on_wide_sparse_partitions(client):
    matrix = scipy.sparse.random_array((1500, 3000), density=0.002, rng=0, format="csr")
    model = be.RandomForestRegressor(3, max_depth=3, max_features=40, random_state=0)
    with on_all(client):
        model.fit(spread(client, matrix, UNEVEN), Y)
    assert_same_trees(model, here(model, matrix, Y))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_truncated_svd_is_scikit_learns(client, form):
    values = low_rank(1500, 12)
    with on_all(client):
        model = be.TruncatedSVD(3).fit(spread(client, form(values), UNEVEN))
    expected = sklearn.decomposition.TruncatedSVD(3, algorithm="arpack").fit(values)
    assert_used_all(client, model)
    for name in ("singular_values_", "explained_variance_", "components_"):
        np.testing.assert_allclose(getattr(model, name), getattr(expected, name), 1e-6, 1e-7)


@pytest.mark.parametrize(
    ("model", "y", "form"),
    [
        (be.LinearSVC(class_weight="balanced", tol=1e-8), CLASSES, np.asarray),
        (be.LinearSVR(loss="squared_epsilon_insensitive", tol=1e-8), Y, scipy.sparse.csr_array),
    ],
    ids=["dense classes", "sparse quantity"],
)
def test_linear_svms(client, model, y, form):
    with on_all(client):
        model = clone(model).fit(spread(client, form(FILLED), UNEVEN), y, WEIGHTS)
    assert_used_all(client, model)
    np.testing.assert_allclose(model.coef_, here(model, FILLED, y, WEIGHTS).coef_, atol=1e-6)


def test_an_svm_divides_its_pairs_of_classes(client):
    with on_all(client):
        model = be.SVC().fit(spread(client, FILLED[:300], [100, 0, 200]), CLASSES[:300])
    expected = sklearn.svm.SVC().fit(FILLED[:300], CLASSES[:300])
    assert_used_all(client, model)
    np.testing.assert_allclose(
        model.set_params(device="cpu").decision_function(FILLED),
        expected.decision_function(FILLED),
        atol=2e-3,
    )


SEARCHES = {
    "svm": (make_pipeline(StandardScaler(), be.SVC()), {"svc__C": [1, 4], "svc__gamma": [0.1, 1]}),
    "boosting": (classifier(), {"max_depth": [1, 3], "max_bins": [1, 20]}),
    "another library": (LogisticRegression(), {"C": [0.01, 1]}),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning", "ignore:One or more")
@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_searches(client, name, is_lazy):
    rows, y, options = FILLED[:240], CLASSES[:240], {"cv": 3, "return_train_score": True}
    with on_all(client):
        given = spread(client, rows, [100, 0, 140]) if is_lazy else rows
        search = be.GridSearchCV(*SEARCHES[name], **options).fit(given, y)
    with be.config(device="cpu"):
        expected = sklearn.model_selection.GridSearchCV(*SEARCHES[name], **options).fit(rows, y)
        np.testing.assert_equal(search.predict(FILLED[:50]), expected.predict(FILLED[:50]))
    assert search.report_.workers == 3
    assert search.best_params_ == expected.best_params_
    for key in ("split0_test_score", "split2_test_score", "mean_train_score"):
        tolerance = 0.013 * (name == "svm")  # one row
        np.testing.assert_allclose(
            search.cv_results_[key], expected.cv_results_[key], atol=tolerance
        )


@pytest.mark.parametrize(
    "model",
    [regressor(min_samples_leaf=1, subsample_for_bin=200), be.RandomForestRegressor(3)],
    ids=type,
)
def test_rare_values_and_long_codes(client, model, monkeypatch):
    monkeypatch.setattr("breakeven.trees.bin_sample.SAMPLE_ROWS", 200)
    rows, y = rare_values(1500)
    rows = np.c_[rows.astype(np.int64), 2**60 + np.arange(1500) // 300]
    model = clone(model).set_params(random_state=0, categorical_features=[20])
    with on_all(client):
        model.fit(spread(client, rows, UNEVEN), y + rows[:, -1] % 2, WEIGHTS**3)
    assert_same_trees(model, here(model, rows, y + rows[:, -1] % 2, WEIGHTS**3))

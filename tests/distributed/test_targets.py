"""Lazy targets and weights stay on the workers, and the model is that of one process."""

import time
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import KFold, LeaveOneGroupOut, ShuffleSplit
from sklearn.pipeline import Pipeline

import breakeven as be
from breakeven.data import sums
from breakeven.data.distributed_array import DistributedArray
from breakeven.distributed import collections, targets, workers
from tests.boosting.samples import TASKS, random_task
from tests.distributed.clusters import assert_same_trees, on_all, sample, spread, started

X, Y = sample(900, 5)
WEIGHTS = np.random.default_rng(2).exponential(size=len(Y)) * (np.arange(len(Y)) % 7 > 0)
CLASSES = np.array(["low", "mid", "top"], object)[np.digitize(np.sort(Y), [-0.5, 0.5])]


def regressor(**parameters):
    return be.HistGradientBoostingRegressor(max_iter=3, random_state=0, **parameters)


def classifier(**parameters):
    return be.HistGradientBoostingClassifier(max_iter=3, random_state=0, **parameters)


MODELS = {
    "squared error": (regressor(early_stopping=True, subsample_for_bin=200), Y),
    "poisson": (regressor(loss="poisson"), np.exp(Y).round().astype(int)),
    "tweedie": (regressor(loss="tweedie"), np.exp(Y)),
    "log error": (regressor(loss="squared_log_error"), np.exp(Y)),
    "rates": (regressor(loss="cross_entropy"), 1 / (1 + np.exp(Y))),
    "two classes": (classifier(early_stopping=True, class_weight="balanced"), Y > 1),
    "sorted text": (classifier(early_stopping=True, class_subsample={"low": 0.5}), CLASSES),
    "one against the rest": (classifier(loss="one_vs_rest"), np.digitize(Y, [0, 1]) * 10.0),
}


@pytest.fixture(scope="module")
def client():
    with started("cpu") as client:
        yield client


@pytest.fixture(autouse=True)
def at_any_length(monkeypatch):
    monkeypatch.setattr(targets, "MIN_ROWS", 0)


@pytest.fixture
def nothing_is_fetched(monkeypatch):
    """Only the sample for the bins, which is of row numbers, may be as long as the targets."""

    def results_of(client, futures):
        results = workers.results_of(client, futures)
        for result in results:
            if isinstance(result, np.ndarray | pd.Series) and result.size > 200:
                assert result.dtype == np.int64 and len(np.unique(result)) > 100, "Fetched."
        return results

    refuse = mock.Mock(side_effect=AssertionError("The client fetched a whole column."))
    monkeypatch.setattr(DistributedArray, "__array__", refuse)
    monkeypatch.setattr(collections, "concatenate_partitions", refuse)
    monkeypatch.setattr(targets, "results_of", results_of)
    monkeypatch.setattr("breakeven.planner.sampling._N_ROWS", 50)


def fit_lazily(client, model, X, y=None, sample_weight=None, **options):
    """X, y and the other values of the training rows are each cut in another way."""
    n_rows = len(X)
    options |= {} if sample_weight is None else {"sample_weight": sample_weight}
    for name in options.keys() & {"sample_weight", "offset", "groups"}:
        if options[name] is not None:
            options[name] = spread(client, options[name], [n_rows], 2)
    lazy_y = None if y is None else spread(client, y, [7, 0, len(y) - 107, 100], 1)
    with on_all(client):
        rows = spread(client, X, [97, 0, 1, 100, n_rows - 198])
        return clone(model).fit(rows, lazy_y, **options)


def assert_same_fit(model, expected):
    assert model.report_.workers == 3
    assert_same_trees(model, expected)
    assert_equal(model.validation_score_, expected.validation_score_)
    assert_equal(model.evals_result_, expected.evals_result_)
    assert_array_equal(*(getattr(own, "classes_", ()) for own in (model, expected)))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("name", MODELS)
def test_boosting(client, nothing_is_fetched, name, weights):
    model, y = MODELS[name]
    assert_same_fit(fit_lazily(client, model, X, y, weights), clone(model).fit(X, y, weights))


@pytest.mark.parametrize("name", MODELS)
def test_a_lazy_offset(client, nothing_is_fetched, name):
    (model, y), offset = MODELS[name], np.cos(np.arange(len(Y)))
    if name == "sorted text":  # One column cannot shift a softmax.
        with pytest.raises(ValueError, match="the same for every class"):
            fit_lazily(client, model, X, y, offset=offset)
        model, y = regressor(loss="quantile", quantile=[0.2, 0.7]), Y
    options = {"offset": offset, "X_val": X[:99], "y_val": y[:99], "offset_val": offset[:99]}
    fitted = fit_lazily(client, model, X, y, WEIGHTS, **options)
    assert_same_fit(fitted, clone(model).fit(X, y, WEIGHTS, **options))


@pytest.mark.parametrize("scoring", ["loss", "ndcg@3"])
def test_a_lazy_validation_set(client, request, scoring):
    if scoring == "loss":
        request.getfixturevalue("nothing_is_fetched")
    model = be.HistGradientBoostingRanker(max_iter=3, early_stopping=True, scoring=scoring)
    grades, groups = np.digitize(Y, [0, 1]), np.arange(len(Y)) // 11
    given = {"X_val": X[::-1], "y_val": grades[::-1], "groups_val": groups}
    given["sample_weight_val"] = 1 + groups % 3
    lazy = {name: spread(client, values, [400, 500]) for name, values in given.items()}
    fitted = fit_lazily(client, model, X, grades, groups=groups, **lazy)
    assert_same_fit(fitted, clone(model).fit(X, grades, groups=groups, **given))


def test_times_and_events_in_one_structured_array(client, nothing_is_fetched):
    y, model = np.rec.fromarrays([Y > 0, np.exp(Y)]).view(np.ndarray), regressor(loss="cox")
    assert_same_fit(fit_lazily(client, model, X, y), clone(model).fit(X, y))


def test_validation_sets_on_the_client(client, nothing_is_fetched):
    options = {"eval_set": [(X[:200], Y[:200] > 0), (X[:50], Y[:50] > 0)], "eval_metric": "roc_auc"}
    model = classifier(early_stopping=True)
    expected = clone(model).fit(X, Y > 0, **options)
    assert_same_fit(fit_lazily(client, model, X, Y > 0, **options), expected)


def test_a_scorer_gets_the_rows_that_it_scores(client, monkeypatch):
    monkeypatch.setattr("breakeven.boosting.scorer._MAX_TRAINING_ROWS", 300)
    model = classifier(early_stopping=True, scoring="neg_log_loss")
    fitted = fit_lazily(client, model, X, CLASSES, WEIGHTS)
    assert_same_fit(fitted, expected := clone(model).fit(X, CLASSES, WEIGHTS))
    assert_equal(fitted.train_score_, expected.train_score_)


@pytest.mark.parametrize("seed", range(len(TASKS)))
def test_every_loss_with_random_options(client, request, seed):
    model, arguments = random_task(seed)
    if model.scoring == "loss" and "eval_metric" not in arguments:
        request.getfixturevalue("nothing_is_fetched")
    assert_same_fit(fit_lazily(client, model, **arguments), clone(model).fit(**arguments))


@pytest.mark.parametrize("dtype", ["category", "string"])
def test_a_series_of_labels(client, nothing_is_fetched, dtype):
    labels = pd.Series(CLASSES, dtype=dtype)
    assert_same_fit(fit_lazily(client, classifier(), X, labels), classifier().fit(X, labels))


@pytest.mark.parametrize(
    ("model", "y"), [(be.LinearSVC(class_weight="balanced"), CLASSES), (be.LinearSVR(), Y)]
)
def test_linear_svms(client, nothing_is_fetched, model, y):
    model, rows = clone(model).set_params(tol=1e-8), np.nan_to_num(X)
    expected = clone(model).fit(rows, y, WEIGHTS).coef_
    assert_allclose(fit_lazily(client, model, rows, y, WEIGHTS).coef_, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "y", "weights"),
    [
        (be.RandomForestClassifier(class_weight="balanced_subsample"), CLASSES, None),
        (be.ExtraTreesClassifier(class_weight="balanced"), CLASSES, WEIGHTS),
        (be.RandomForestClassifier(), pd.DataFrame({"text": CLASSES, "flag": Y > 0}), None),
        (be.RandomForestRegressor(criterion="poisson"), np.exp(Y), None),
        (be.ExtraTreesRegressor(), np.c_[Y + 100, -Y], WEIGHTS),
    ],
)
def test_forests(client, nothing_is_fetched, model, y, weights):
    model = clone(model).set_params(n_estimators=6, random_state=0)
    fitted, expected = fit_lazily(client, model, X, y, weights), clone(model).fit(X, y, weights)
    assert_same_trees(fitted, expected)
    assert_equal(getattr(fitted, "classes_", ()), getattr(expected, "classes_", ()))


def test_a_forest_keeps_its_bootstrap_weights_and_out_of_bag_results(client):
    model = be.RandomForestClassifier(30, oob_score=True, max_samples=0.2, random_state=0)
    fitted = fit_lazily(client, model, X, CLASSES, WEIGHTS)
    expected = clone(model).fit(X, CLASSES, WEIGHTS)
    assert_same_trees(fitted, expected)
    assert_equal(fitted.estimators_samples_, expected.estimators_samples_)
    assert fitted.oob_score_ == expected.oob_score_


@pytest.mark.parametrize(
    ("model", "y"),
    [(be.SVC(class_weight="balanced"), CLASSES), (be.SVR(), Y), (be.OneClassSVM(), None)],
)
def test_kernel_svms(client, nothing_is_fetched, model, y):
    rows, weights = np.nan_to_num(X), WEIGHTS - 0.01  # A negative weight leaves its row out.
    fitted, expected = (
        fit_lazily(client, model, rows, y, weights),
        clone(model).fit(rows, y, weights),
    )
    assert_array_equal(fitted.support_, expected.support_)
    assert_allclose(fitted.dual_coef_, expected.dual_coef_, atol=1e-6)
    assert_array_equal(fitted.predict(rows).astype(str), expected.predict(rows).astype(str))


GRID = {"max_leaf_nodes": [4, 6, 9]}
GROUPS = np.arange(len(Y)) // 11
SEARCHES = {
    "stratified": (be.GridSearchCV(classifier(), GRID, cv=3), pd.Series(CLASSES), {}),
    "grouped": (
        be.GridSearchCV(regressor(), GRID, cv=LeaveOneGroupOut()),
        Y,
        {"groups": GROUPS % 3, "sample_weight": WEIGHTS, "offset": np.cos(Y)},
    ),
    "queries": (
        be.GridSearchCV(be.HistGradientBoostingRanker(max_iter=3), GRID, cv=2),
        np.digitize(Y, [0, 1]),
        {"groups": GROUPS},
    ),
    "halving": (be.HalvingGridSearchCV(classifier(), GRID, random_state=0), CLASSES, {}),
    "unseeded": (
        be.RandomizedSearchCV(regressor(), GRID, n_iter=2, cv=ShuffleSplit(2)),
        np.c_[Y, Y**2],
        {},
    ),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_searches(client, nothing_is_fetched, name):
    search, y, options = SEARCHES[name]
    np.random.seed(0)
    fitted = fit_lazily(client, search, X, y, **options)
    np.random.seed(0)
    expected = clone(search).fit(X, y, **options)
    assert fitted.report_.workers == 3
    for column in ("params", "mean_test_score"):
        assert_equal(fitted.cv_results_[column], expected.cv_results_[column])
    assert_same_trees(fitted.best_estimator_, expected.best_estimator_)


def test_the_warning_of_a_splitter_reaches_the_client(client):
    with pytest.warns(UserWarning, match="least populated class"):
        fit_lazily(client, SEARCHES["stratified"][0], X, np.r_[Y[2:] > 0, 2, 2])


def test_a_splitter_of_the_users_gets_the_targets_on_the_client(client):
    class Halves(KFold):
        def split(self, X, y, groups=None):
            seen.append(y)
            return super().split(X)

    seen = []
    fit_lazily(client, be.GridSearchCV(regressor(), GRID, cv=Halves(2)), X, Y)
    assert_array_equal(seen, [Y])


def test_the_arguments_of_a_pipelines_step_whatever_its_name(client, nothing_is_fetched):
    search = be.GridSearchCV(Pipeline([("house_value", regressor())]), {}, cv=2)
    lazy = spread(client, WEIGHTS, [400, 500])
    fitted = fit_lazily(client, search, X, Y, house_value__sample_weight=lazy)
    assert_same_trees(fitted.best_estimator_[-1], regressor().fit(X, Y, WEIGHTS))


def test_a_search_with_a_lazy_validation_set(client):
    model, given = regressor(early_stopping=True), {"X_val": X[:99], "y_val": Y[:99]}
    lazy = {name: spread(client, values, [50, 49]) for name, values in given.items()}
    fitted = fit_lazily(client, be.GridSearchCV(model, {}, cv=2), X, Y, **lazy)
    assert_same_trees(fitted.best_estimator_, model.fit(X, Y, **given))


def fit_on_partitions(client, model, partitions):
    y = dd.from_delayed(list(map(dask.delayed, partitions)), partitions[-1][:0], verify_meta=False)
    with on_all(client):
        return clone(model).fit(spread(client, X, [400, 500]), y)


def test_the_type_of_an_empty_partition_does_not_count(client, nothing_is_fetched):
    fitted = fit_on_partitions(client, classifier(), [pd.Series([], dtype=str), pd.Series(Y > 0)])
    assert fitted.classes_.dtype == bool
    assert_same_trees(fitted, classifier().fit(X, Y > 0))


def test_partitions_whose_columns_are_in_another_order_are_aligned(client):
    y = pd.DataFrame({"a": Y, "b": Y + 100})
    fitted = fit_on_partitions(client, regressor(), [y[:400], y[400:][["b", "a"]]])
    assert_same_trees(fitted, regressor().fit(X, y))


@pytest.mark.parametrize("model", [regressor(), be.LinearSVR()])
def test_a_column_vector_gets_the_usual_warning(client, nothing_is_fetched, model):
    with pytest.warns(DataConversionWarning):
        fit_lazily(client, model, np.nan_to_num(X), Y[:, None])


def test_explain(client, nothing_is_fetched):
    lazy = spread(client, X, [900]), spread(client, CLASSES, [400, 500])
    for model in (be.RandomForestClassifier(), SEARCHES["stratified"][0]):
        with_three = be.explain(model, *lazy, n_workers=2)
        assert str(with_three) != str(be.explain(model, lazy[0], n_workers=2))


@pytest.mark.parametrize(
    ("model", "y", "weights", "message"),
    [
        (regressor(), np.where(np.arange(900) == 700, np.nan, Y), None, "NaN, first in row 700"),
        (classifier(), np.where(np.arange(900) == 700, np.inf, 1), None, "first in row 700"),
        (classifier(), np.where(np.arange(900) == 700, None, CLASSES), None, "a label is None"),
        (classifier(), Y, None, "Unknown label type"),
        (regressor(), CLASSES, None, "Expected numbers in y"),
        (regressor(loss="poisson"), np.arange(900) - 2.0, None, "runs from -2.0 to 897.0"),
        (regressor(), Y, np.where(np.arange(900) == 800, -3, 1), "it is -3.0 in row 800"),
        (regressor(), Y[1:], None, "X has 900 rows, and y has 899"),
        (regressor(loss="poisson"), np.c_[Y**2, 0 * Y], None, "column 1 is 0"),
        (regressor(loss="cox"), np.c_[Y**2, np.arange(900) // 300], None, "row 600 has 2.0"),
        (regressor(loss="aft"), np.c_[np.arange(900) != 700] * [1, 2], None, "row 700 of y"),
        (be.LinearSVR(), np.c_[Y, Y], None, r"1d array, got an array of shape \(900, 2\)"),
        (be.ExtraTreesClassifier(class_weight={"x": 1}), CLASSES, None, "class_weight has"),
        (be.SVC(), np.zeros(900), None, "got 1 class"),
        (be.GridSearchCV(regressor(), GRID), Y[1:], None, "inconsistent numbers of samples"),
    ],
)
def test_bad_values_are_named_by_their_row_in_the_whole(client, model, y, weights, message):
    with pytest.raises(ValueError, match=message):
        fit_lazily(client, model, X, y, weights)


def test_the_workers_drop_them_though_a_traceback_lives_on(client):
    def n_held():
        return sum(key.startswith("_join") for key in map(str, client.who_has()))

    def fail(progress):
        assert n_held()
        raise KeyError

    with pytest.raises(KeyError) as caught:
        fit_lazily(client, regressor(), X, Y, callback=fail)
    deadline = time.monotonic() + 20
    while n_held():
        assert caught.traceback and time.monotonic() < deadline


@pytest.mark.parametrize("sizes", [[1, 65_535, 0, 134_464], [65_536, 65_536, 68_928], [200_000]])
def test_a_sum_has_the_same_bits_however_it_is_cut(client, sizes):
    values = np.random.default_rng(0).lognormal(0, 5, sum(sizes))
    parts = DistributedArray(
        targets.DaskTasks(client), client.scatter(np.split(values, np.cumsum(sizes)[:-1]))
    )
    assert sums.total(parts) == sums.total(values) == pytest.approx(values.sum(), rel=1e-14)

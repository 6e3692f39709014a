"""Lazy targets and weights stay on the workers, and the model is that of one process."""

import time
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone

import breakeven as be
from breakeven.data import sums
from breakeven.data.distributed_array import DistributedArray
from breakeven.distributed import collections, targets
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
    refuse = mock.Mock(side_effect=AssertionError("The client fetched a whole column."))
    monkeypatch.setattr(DistributedArray, "__array__", refuse)
    monkeypatch.setattr(collections, "concatenate_partitions", refuse)


def fit_lazily(client, model, X, y, sample_weight=None, **options):
    """X, y and the weights are each cut in another way."""
    n_rows = len(X)
    weights = None if sample_weight is None else spread(client, sample_weight, [n_rows], 2)
    lazy_y = spread(client, y, [7, 0, len(y) - 107, 100], 1)
    with on_all(client):
        rows = spread(client, X, [97, 0, 1, 100, n_rows - 198])
        return clone(model).fit(rows, lazy_y, weights, **options)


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
def test_a_lazy_offset(client, request, name):
    (model, y), offset = MODELS[name], np.cos(np.arange(len(Y)))
    if name == "sorted text":  # One column cannot shift a softmax.
        with pytest.raises(ValueError, match="the same for every class"):
            fit_lazily(client, model, X, y, offset=spread(client, offset, [900]))
        model, y = regressor(loss="quantile", quantile=[0.2, 0.7]), Y
    elif "class" not in name and name not in ("rates", "one against the rest"):
        request.getfixturevalue("nothing_is_fetched")
    options = {"X_val": X[:99], "y_val": y[:99], "offset_val": offset[:99]}
    fitted = fit_lazily(
        client, model, X, y, WEIGHTS, offset=spread(client, offset, [900]), **options
    )
    assert_same_fit(fitted, clone(model).fit(X, y, WEIGHTS, offset=offset, **options))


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
def test_every_loss_with_random_options(client, seed):
    model, arguments = random_task(seed)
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

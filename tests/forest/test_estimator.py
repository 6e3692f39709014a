"""The forests' scikit-learn interface, and the input that they refuse."""

import doctest
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, model_selection
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import breakeven as be
from tests.boosting.samples import classes_of, regression_data
from tests.forest.samples import FORESTS, Classifier, Regressor, assert_same_model, make_data

# scikit-learn's own random forests are expected to fail these checks too.
BOOTSTRAP_FAILURES = {
    f"check_sample_weight_equivalence_on_{form}_data": "a weight is a chance of being drawn"
    for form in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", FORESTS)
def test_check_estimator(device, cls):
    model = cls(3, device=device)
    expected = BOOTSTRAP_FAILURES if model.bootstrap else {}
    results = check_estimator(model, expected_failed_checks=expected, on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("cls", FORESTS)
def test_has_scikit_learns_parameters_and_methods(cls):
    theirs = getattr(ensemble, cls.__name__)
    defaults = theirs().get_params() | {"categorical_features": "from_dtype"}
    assert defaults.items() <= cls().get_params().items()
    assert {name for name in dir(theirs) if not name.startswith("_")} <= set(dir(cls))
    assert all(name in cls.__doc__ for name in inspect.signature(cls).parameters)
    assert doctest.testmod(inspect.getmodule(cls)) == (0, 6)


@pytest.mark.parametrize("labels", [["pear", "fig", "lime"], [9, 2, 5]])
def test_predictions_are_the_original_labels(device, labels):
    X, y = regression_data(100)
    y = np.array(labels)[np.r_[2, classes_of(y, 2)[1:]]]  # The last class has one row.
    model = be.ExtraTreesClassifier(2, device=device).fit(X, y)
    assert model.classes_.tolist() == sorted(labels) and model.n_classes_ == 3
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.predict_proba(X), y[:, None] == model.classes_)


def test_several_outputs_have_separate_classes(device):
    X, y = regression_data(100)
    y = pd.DataFrame(
        {"sign": np.where(y > 0, "plus", "minus"), "size": classes_of(abs(y), 3).astype(str)}
    )
    model = be.ExtraTreesClassifier(2, device=device).fit(X, y)
    assert model.n_classes_ == [2, 3] and model.n_outputs_ == 2
    assert_array_equal(model.predict(X), y)
    assert [proba.shape for proba in model.predict_log_proba(X)] == [(100, 2), (100, 3)]


def test_gpu_input_gives_gpu_output(card):
    X, y = make_data(Classifier, 60)
    y = np.column_stack([y, y > 0])
    model = be.ExtraTreesClassifier(2, device="cuda").fit(be.to_device(X), be.to_device(y))
    assert_array_equal(model.predict(be.to_device(X)).get(), y)
    assert_array_equal(model.predict_log_proba(be.to_device(X))[1].get().argmax(1), y[:, 1])


def test_categories_are_matched_by_value(device):
    def frame(values, declared):
        return pd.DataFrame({"c": pd.Categorical(values, declared)})

    X = frame([*"abc", None] * 10, [*"abc"])
    model = Regressor(2, bootstrap=False, device=device).fit(X, [1, 2, 3, 4] * 10)
    assert model.predict(frame([*"cbz", None], [*"cbz"])).tolist() == [3, 2, 4, 4]


def test_outputs_of_different_types():
    X, y = make_data(Classifier, 60)
    model = be.ExtraTreesClassifier(2).fit(X, pd.DataFrame({"flag": y > 0, "count": y + 5}))
    assert [classes.tolist() for classes in model.classes_] == [[False, True], [5, 6, 7]]


def test_infinity_is_refused_outside_the_bin_sample_too(device, monkeypatch):
    monkeypatch.setattr("breakeven.trees.bin_sample.SAMPLE_ROWS", 2)
    X, y = make_data(Regressor, 100)
    model = Regressor(1, device=device).fit(X, y)
    X[77, 3] = -np.inf
    for call in (lambda: model.fit(X, y), lambda: model.predict(X), lambda: model.apply(X)):
        with pytest.raises(ValueError, match="infinity, first in row 77 of column 3"):
            call()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": [1] * 4}, "but the input data X has 5 features"),
        ({"monotonic_cst": [2] * 5}, "-1, 0 or 1"),
        ({"criterion": "poisson"}, "y are negative"),
        ({"bootstrap": False, "oob_score": True}, "only available if bootstrap=True"),
        ({"bootstrap": False, "max_samples": 5}, "max_samples cannot be set"),
        ({"max_samples": 1e12}, "draws, and the most is"),
        ({"warm_start": True, "n_estimators": 1}, "must be larger or equal to the 2 trees"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
    ids=str,
)
def test_a_refused_fit_leaves_the_model_unchanged(options, message):
    X, y = make_data(Regressor)
    model = Regressor(2).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([1, np.nan, 3], None, "y contains NaN, first in row 1"),
        ([[1, 2], [3, 4], [5, np.inf]], None, "y contains infinity, first in row 2"),
        ([1, 2], None, "X has 3 rows, and y has 2"),
        ([-1.7e308, 0, 1.7e308], None, "range of y overflows"),
        ([1, 2, 3], [1, -1, 1], "must not be negative"),
        ([1, 2, 3], [0, 0, 0], "zero in every row"),
    ],
)
def test_bad_targets_and_weights(y, weights, message):
    with pytest.raises(ValueError, match=message):
        Regressor().fit(np.eye(3), y, weights)


def test_warnings():
    X, y = make_data(Regressor)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = Regressor(2, oob_score=True).fit(X, y)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        model.set_params(warm_start=True, oob_score=False).fit(X, y)
    assert not hasattr(model, "oob_score_")
    with pytest.warns(UserWarning, match=r"low number \(2\) of bootstrap samples"):
        Regressor(2, max_samples=0.01).fit(X, y)


def test_a_pickle_holds_no_class_of_ours_but_the_estimator(device):
    X, y = make_data(Regressor, 100)
    model = Regressor(2, device=device).fit(X, y, np.arange(100))
    expected, stored = model.predict(X), pickle.dumps(model)
    assert stored.count(b"breakeven") == 1
    assert_same_model(loaded := pickle.loads(stored), model)
    assert_array_equal(loaded.predict(X), expected)
    assert_array_equal(loaded.estimators_samples_, model.estimators_samples_)


def test_a_search_gives_scikit_learns_scores(device):
    X, y = make_data(Regressor, 90)
    model, grid = Regressor(2, random_state=0, device=device), {"max_depth": [2, None]}
    for target in (y, np.column_stack([y, X[:, 0]])):
        ours, theirs = (
            module.GridSearchCV(clone(model), grid, cv=2).fit(X, target).cv_results_
            for module in (be, model_selection)
        )
        assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], rtol=0, atol=0)


def test_explain_counts_the_trees():
    few, many = (be.explain(Classifier(n), (100_000, 30)).seconds["cpu"] for n in (100, 1000))
    assert 8 * few < many < 10 * few

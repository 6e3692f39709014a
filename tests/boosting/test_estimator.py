"""The estimators' public behaviour: parameters, methods, callbacks and errors."""

import doctest
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

import breakeven as be
from tests.boosting.samples import (
    Classifier,
    Regressor,
    assert_same_model,
    classes_of,
    regression_data,
)

EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{form}_data": "min_samples_leaf counts rows, not weights"
    for form in ("dense", "sparse")
}


@pytest.mark.parametrize("cls", [Classifier, Regressor])
def test_check_estimator(device, cls):
    model = cls(device=device, max_iter=4, learning_rate=0.7, max_leaf_nodes=4, min_samples_leaf=5)
    results = check_estimator(
        model, expected_failed_checks=EXPECTED_FAILURES, on_skip=None, on_fail=None
    )
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("cls", [Classifier, Regressor])
def test_has_scikit_learns_parameters_and_methods(cls):
    theirs = getattr(ensemble, cls.__name__)
    assert theirs().get_params().items() <= cls().get_params().items()
    assert {name for name in dir(theirs) if not name.startswith("_")} <= set(dir(cls))
    assert all(name in cls.__doc__ for name in inspect.signature(cls).parameters)
    assert doctest.testmod(inspect.getmodule(cls)) == (0, 3)


@pytest.mark.parametrize("labels", [["pear", "fig", "lime"], [9, 2, 5], [1.0, -3.0, 1e6]])
def test_predict_returns_the_original_labels(device, labels):
    X, y = regression_data()
    y = np.array(labels)[np.r_[2, classes_of(y, 2)[1:]]]  # The last class has one row.
    model = Classifier(max_iter=5, early_stopping=True, random_state=0, device=device).fit(X, y)
    assert model.classes_.tolist() == sorted(labels)
    assert_array_equal(model.predict(X), model.classes_[model.predict_proba(X).argmax(axis=1)])
    assert model.score(X, y) > 0.75


@pytest.mark.parametrize("n_classes", [2, 3])
def test_staged_predictions_equal_shorter_fits(device, n_classes):
    X, y = regression_data()
    y = classes_of(y, n_classes)
    long, short = (Classifier(max_iter=count, device=device).fit(X, y) for count in (3, 2))
    for method in ("predict", "predict_proba", "decision_function"):
        _, second, third = getattr(long, f"staged_{method}")(X)
        assert_allclose(second, getattr(short, method)(X), rtol=1e-14)
        assert_allclose(third, getattr(long, method)(X), rtol=1e-14)
    assert long.apply(X).shape == ((600, 3) if n_classes == 2 else (600, 3, 3))


def test_rows_in_one_leaf_get_the_same_update(device):
    X, y = regression_data()
    model = Regressor("poisson", max_iter=2, max_leaf_nodes=6, device=device).fit(X, np.exp(y))
    first, second = model.staged_predict(X)
    leaves, steps = model.apply(X)[:, 1], np.log(second / first).round(9)
    assert len(set(leaves)) == len(set(steps)) == len(set(zip(leaves, steps, strict=True))) == 6


def test_a_warm_start_equals_one_longer_fit(device):
    X, y = regression_data()
    options = {"subsample": 0.7, "colsample_bytree": 0.6, "max_features": 0.7, "random_state": 3}
    whole = Classifier(max_iter=4, early_stopping=True, device=device, **options)
    y = classes_of(y, 3)
    parts = clone(whole).set_params(max_iter=2, warm_start=True).fit(X, y)
    parts = pickle.loads(pickle.dumps(parts)).set_params(max_iter=4).fit(X, y)
    assert_same_model(parts, whole.fit(X, y))
    assert_same_model(parts.fit(X, y), whole)


def test_the_callback_sees_each_round_and_may_stop(device):
    (X, y), (X_val, y_val) = regression_data(), regression_data(seed=1)
    rounds = []
    model = Classifier(early_stopping=False, scoring="accuracy", device=device)
    model.fit(
        X, y > 0, X_val=X_val, y_val=y_val > 0, callback=lambda r: rounds.append(r) or r.n_iter == 3
    )
    assert [r.n_iter for r in rounds] == [1, 2, 3] and model.n_iter_ == 3
    expected = [log_loss(y_val > 0, stage) for stage in model.staged_predict_proba(X_val)]
    assert_allclose([r.validation_loss for r in rounds], expected, rtol=1e-9)
    assert rounds[-1].train_loss == pytest.approx(log_loss(y > 0, model.predict_proba(X)), 1e-9)
    assert rounds[-1].validation_score == model.score(X_val, y_val > 0)


def test_early_stopping_ends_a_fit_to_noise(device):
    X, _ = regression_data()
    noise = np.random.default_rng(1).normal(size=len(X))
    model = Regressor(early_stopping=True, n_iter_no_change=3, random_state=0, device=device).fit(
        X, noise
    )
    assert model.n_iter_ < 15 and len(model.validation_score_) == model.n_iter_ + 1
    assert model._ensemble.n_samples[0] == 540


def test_sampling_takes_the_requested_fractions():
    X, y = regression_data(4000, 10)
    model = Regressor(max_iter=20, subsample=0.25, colsample_bytree=0.3, random_state=0).fit(X, y)
    trees = model._ensemble
    sizes = trees.n_samples[trees.roots[:-1]]
    assert sizes.mean() == pytest.approx(1000, abs=25) and len(set(sizes)) > 10
    used = [set(columns) - {-1} for columns in np.split(trees.columns, trees.roots[1:-1])]
    assert max(map(len, used)) == 3 and len(set.union(*used)) == 10
    stumps = Regressor(max_iter=60, max_leaf_nodes=2, max_features=0.1, random_state=0).fit(X, y)
    assert np.count_nonzero(stumps.feature_importances_) == 10


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_predictions_follow_monotonic_constraints(device, loss):
    X, y = regression_data()
    model = Regressor(loss, max_iter=5, monotonic_cst=[1, -1, 0, 0, 0], device=device).fit(X, y)
    for column, direction in ((0, 1), (1, -1)):
        grid = np.repeat(X[:30], 50, axis=0)
        grid[:, column] = np.tile(np.linspace(-2, 2, 50), 30)
        slopes = direction * np.diff(model.predict(grid).reshape(30, 50))
        assert slopes.min() == 0 < slopes.max()


@pytest.mark.parametrize("loss", ["absolute_error", "quantile"])
def test_refitted_leaves_stay_monotonic_on_noise(device, loss):
    X, noise = np.arange(100.0)[:, None], np.random.default_rng(4).normal(size=100)
    model = Regressor(loss, quantile=0.9, max_iter=20, min_samples_leaf=5, monotonic_cst=[1])
    assert np.diff(model.set_params(device=device).fit(X, noise).predict(X)).min() == 0


@pytest.mark.parametrize(("target", "weight", "rate"), [(1e9, 0, 0.1), (1, 1e14, 0.1), (1, 1, 300)])
def test_losses_are_exact_beside_extreme_rows(device, target, weight, rate):
    (X, y), (X_val, y_val), rounds = regression_data(), regression_data(seed=1), []
    y[0], weights = target, np.r_[weight, np.ones(len(y) - 1)]
    model = Regressor(max_iter=4, learning_rate=rate, device=device)
    model.fit(X, y, weights, X_val=X_val, y_val=y_val, callback=rounds.append)
    training = np.average((model.predict(X) - y) ** 2, weights=weights) / 2
    validation = np.mean((model.predict(X_val) - y_val) ** 2) / 2
    assert_allclose([rounds[-1].train_loss, rounds[-1].validation_loss], [training, validation])


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, scipy.sparse.csr_array])
def test_a_scorer_gets_the_users_type_and_may_predict_anything(device, form):
    X, y = regression_data(200)

    def on_a_copy(model, rows, targets):
        assert type(rows) is type(form(X))
        return model.score(rows.copy(), targets)

    plain = Regressor(max_iter=2, early_stopping=True, scoring="r2", random_state=0, device=device)
    custom = clone(plain).set_params(scoring=on_a_copy).fit(form(X), y)
    assert_allclose(custom.validation_score_, plain.fit(X, y).validation_score_, atol=1e-14)


def test_a_warm_start_on_other_data_begins_a_new_history():
    X, y = regression_data()
    model = Regressor(max_iter=20, warm_start=True, early_stopping=True, random_state=0).fit(X, y)
    model.set_params(max_iter=40).fit(X, 10 * y)
    assert (model.n_iter_, model.best_iteration_, len(model.validation_score_)) == (40, 40, 21)


def test_only_true_from_a_callback_ends_the_fit():
    class Log(list):
        def __call__(self, state):
            self.append(state.n_iter)
            return np.True_ if state.n_iter == 3 else 17

    log = Log()
    assert Regressor().fit(*regression_data(), callback=log).n_iter_ == 3 and log == [1, 2, 3]
    with pytest.raises(TypeError, match="one callable"):
        Regressor().fit(*regression_data(), callback=[log])


def test_class_weight_goes_by_label():
    X, y = regression_data()
    by_label = Classifier(max_iter=2, class_weight={"1": 10}).fit(X, np.where(y > 0, "1", "2"))
    by_row = Classifier(max_iter=2).fit(X, y <= 0, np.where(y > 0, 10, 1))
    assert_array_equal(by_label.predict_proba(X), by_row.predict_proba(X))


def test_narrow_integers_as_parameters():
    given = {"max_iter": 3, "max_depth": 7, "min_samples_leaf": 3, "max_leaf_nodes": 100}
    narrow = Regressor(**{name: np.int8(value) for name, value in given.items()})
    assert_same_model(narrow.fit(*regression_data()), Regressor(**given).fit(*regression_data()))


def test_gpu_input_gives_gpu_output(card):
    X, y = regression_data()
    y = 5 * classes_of(y, 3)
    resident = be.to_device(X)
    model = Classifier(max_iter=2).fit(resident, be.to_device(y))
    assert_same_model(model, Classifier(max_iter=2, device="cpu").fit(X, y))
    for method in (model.predict, model.predict_proba, model.apply):
        assert_allclose(method(resident).get(), method(X), rtol=1e-14)
    assert_allclose(list(model.staged_predict_proba(resident))[1].get(), model.predict_proba(X))


def test_verbose_prints_rounds_and_a_summary(capsys):
    Regressor(max_iter=2, verbose=2).fit(*regression_data())
    first, second, summary, *_ = capsys.readouterr().out.splitlines()
    assert first.startswith("n_iter: 1, train_loss") and second.startswith("n_iter: 2")
    assert summary.startswith("Fit 2 trees")


def with_row_7(values, value):
    return np.r_[values[:7], value, values[8:]]


X, y = regression_data(50)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Regressor(), {"y": with_row_7(y, np.nan)}, "y contains NaN, first in row 7"),
        (Regressor(), {"y": with_row_7(y, np.inf)}, "y contains infinity"),
        (Regressor(), {"y": y * 1e35}, "too large"),
        (Regressor(), {"y": y * 1e-30}, "varies by only"),
        (Regressor(), {"y": np.array([1, "NaT"] * 25, "m8[s]")}, "NaT, first in row 1"),
        (Regressor(), {"y": np.ma.masked_equal(y, y[7])}, "masked value, first in row 7"),
        (Classifier(class_weight={"yes": 2}), {"y": y > 0}, r"class_weight has \['yes'\]"),
        (Regressor(), {"y": ["a"] * 50}, "Expected numbers in y"),
        (Classifier(), {"y": np.array(["a", None] * 25)}, "y contains NaN"),
        (Classifier(), {}, "Unknown label type"),
        (Regressor(), {"y": y[1:]}, "X has 50 rows, and y has 49"),
        (Regressor(), {"sample_weight": np.ones(3)}, "sample_weight has 3"),
        (Regressor(), {"sample_weight": with_row_7(abs(y), -1)}, "negative.*row 7"),
        (Regressor(), {"sample_weight": 0 * y}, "zero in every row"),
        (Regressor("poisson"), {}, "non-negative y"),
        (Regressor("gamma"), {"y": with_row_7(abs(y), 0)}, "strictly positive"),
        (Regressor("quantile"), {}, "needs quantile"),
        (Regressor(), {"X_val": X}, "y_val was not provided"),
        (Regressor(), {"X_val": X[:, :2], "y_val": y}, "2 features"),
        (Regressor(early_stopping=False), {"X_val": X, "y_val": y}, "early_stopping is False"),
        (Classifier(), {"y": y > 0, "X_val": X, "y_val": [7] * 50}, r"unseen labels: \[7\]"),
        (Regressor(early_stopping=True, validation_fraction=50), {}, "nothing to train on"),
        (Regressor(monotonic_cst=[1]), {}, "has 5 features"),
        (Regressor(monotonic_cst=[1] * 5, categorical_features=[0]), {}, "Categorical"),
        (Classifier(monotonic_cst=[1] * 5), {"y": classes_of(y, 3)}, "multiclass"),
        (Regressor(interaction_cst=[[5]]), {}, "invalid indices"),
        (Regressor(categorical_features=[5]), {}, "must be in"),
        (Regressor(max_bins=65536), {}, "max_bins"),
    ],
)
def test_bad_input_names_its_cause(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y} | arguments)
    assert not hasattr(model, "n_features_in_")


def test_a_failed_fit_keeps_the_old_model():
    model = Classifier(max_iter=2).fit(X, y > 0)
    before = model.predict_proba(X)
    with pytest.raises(ZeroDivisionError):
        model.fit(X[:, :2], classes_of(y, 3), callback=lambda _: 1 / 0)
    assert_array_equal(model.predict_proba(X), before)


def test_explain_counts_rounds_and_classes():
    def seconds(model, *data):
        return be.explain(model, *data).phases["cpu"]["boost"]

    X, y = regression_data(5000)
    two, five = (seconds(Classifier(), X, classes_of(y, n)) for n in (2, 5))
    longer = seconds(Classifier(max_iter=1000), X, classes_of(y, 2))
    assert 2 * two < five < 6 * two
    assert 9 * two < longer < 12 * two  # The later trees are expected to be a little deeper.


@pytest.mark.parametrize(("is_terminal", "is_wanted"), [(True, True), (True, False), (False, True)])
def test_a_long_fit_shows_a_progress_bar_on_a_terminal(is_terminal, is_wanted, monkeypatch, capsys):
    monkeypatch.setattr("breakeven.utils.progress._BAR_DELAY_SECONDS", 0)
    monkeypatch.setattr("rich.console.Console.is_terminal", is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    with be.config(progress=is_wanted):
        Regressor(max_iter=3, device="cpu").fit(*regression_data())
    out, err = capsys.readouterr()
    assert ("Boosting" in err and "100%" in err) == (is_terminal and is_wanted)
    assert not out

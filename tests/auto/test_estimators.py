"""What the automatic models learn, how they are scored, and what they refuse."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import breakeven as be
from tests.auto.samples import NEW, NEW_Y, TASKS, X, Y


def test_it_beats_a_default_booster_and_ranks_noise_last():
    model = be.AutoRegressor().fit(X, Y)
    plain = be.HistGradientBoostingRegressor().fit(X.drop(columns="placed"), Y)
    errors = [1 - model.score(NEW, NEW_Y), 1 - plain.score(NEW.drop(columns="placed"), NEW_Y)]
    assert errors[0] < 0.8 * errors[1]
    assert model.feature_names_in_[model.feature_importances_.argmin()] == "noise"


def test_shuffled_targets_are_no_better_than_chance_with_10_000_categories():
    rng = np.random.default_rng(0)
    codes = {"wide": rng.integers(10_000, size=40_000), "narrow": rng.integers(9, size=40_000)}
    rows, y = pd.DataFrame(codes).astype("category"), rng.permutation(40_000) % 2
    model = be.AutoClassifier().fit(rows[:30_000], y[:30_000])
    assert abs(metrics.roc_auc_score(y[:30_000], model.oof_predictions_[:, 1]) - 0.5) < 0.012
    assert metrics.log_loss(y[30_000:], model.predict_proba(rows[30_000:])) < np.log(2) + 0.002


def test_early_stopping_does_not_flatter_the_scores_of_small_data():
    samples = np.random.default_rng(0).normal(size=(12, 200, 6))
    areas = [be.AutoClassifier().fit(own[:, 1:], own[:, 0] > 0).scores_["AUC"] for own in samples]
    assert np.mean(areas) < 0.53


def test_no_held_out_target_reaches_its_own_prediction(few_rounds):
    """All rounds help here, so early stopping does not depend on the held-out rows either."""
    changed = np.where(np.arange(len(Y)) == 0, Y + 3, Y)
    models = [be.AutoRegressor().fit(X, y) for y in (Y, changed)]
    assert [row["weight"] for row in models[0].leaderboard_] == [1, 0, 0, 0]
    is_same = models[0].oof_predictions_ == models[1].oof_predictions_
    assert is_same[0] and is_same.sum() == len(Y) // 5


@pytest.mark.parametrize(
    ("metric", "label", "oracle"),
    [
        ("log_loss", "log loss", metrics.log_loss),
        ("auc", "AUC", metrics.roc_auc_score),
        ("average_precision", "average precision", metrics.average_precision_score),
        ("accuracy", "accuracy", metrics.accuracy_score),
        ("balanced_accuracy", "balanced accuracy", metrics.balanced_accuracy_score),
        ("rmse", "root mean squared error", metrics.root_mean_squared_error),
        ("mae", "mean absolute error", metrics.mean_absolute_error),
        ("r2", "R2", metrics.r2_score),
    ],
)
def test_scores_are_scikit_learns_on_the_weighted_out_of_fold_rows(
    metric, label, oracle, few_rounds
):
    cls, y = TASKS["numbers" if metric in ("rmse", "mae", "r2") else "two classes"]
    weights = np.arange(len(y)) % 4
    model, is_used = cls(metric=metric, cv=2).fit(X, y, weights), weights > 0
    predicted = model.oof_predictions_.reshape(len(y), -1)[:, -1]
    assert_array_equal(np.isnan(predicted), ~is_used)
    predicted = predicted > 0.5 if "accuracy" in metric else predicted
    expected = oracle(y[is_used], predicted[is_used], sample_weight=weights[is_used])
    assert_allclose(model.scores_[label], expected)


def test_the_metric_and_the_weights_change_what_is_predicted():
    rows, y = np.zeros((400, 1)), np.where(np.arange(400) % 4, 0.0, 100.0)
    assert_allclose(be.AutoRegressor().fit(rows, y).predict(rows[:1]), 25, atol=1)
    assert_allclose(be.AutoRegressor(metric="mae").fit(rows, y).predict(rows[:1]), 0, atol=1)
    assert_allclose(be.AutoRegressor().fit(rows, y, 1 + y / 50).predict(rows[:1]), 50, atol=2)
    balanced = be.AutoClassifier(metric="balanced_accuracy").fit(rows, y)
    assert_allclose(balanced.predict_proba(rows[:1]), 0.5, atol=0.02)


def test_groups_stay_whole():
    rng = np.random.default_rng(0)
    person = np.arange(600) // 10
    rows = pd.DataFrame({"height": rng.normal(size=60)[person], "person": person})
    y = rng.normal(size=60)[person]
    assert be.AutoRegressor().fit(rows, y).scores_["R2"] > 0.7
    for groups in "person", person.astype(str):
        model = be.AutoRegressor().fit(rows, y, groups=groups)
        assert model.scores_["R2"] < 0.2
        assert ("person" in model.feature_names_in_) != isinstance(groups, str)


def test_time_ordered_folds_score_later_rows_and_the_model_learns_the_latest():
    rng = np.random.default_rng(0)
    day, size = rng.permutation(600), rng.normal(size=600)
    rows = pd.DataFrame({"day": np.datetime64("2024-01-01") + day.astype("m8[D]"), "size": size})
    model = be.AutoRegressor().fit(rows, y := size + 5 * (day >= 520), times="day")
    assert_array_equal(np.isnan(model.oof_predictions_), day < 100)
    assert abs(model.oof_predictions_ - y)[day >= 520].mean() > 4
    assert abs(model.predict(rows) - y)[day >= 520].mean() < 0.5


def test_a_last_fold_that_stops_at_once_does_not_cut_the_final_model_short():
    day, size = np.arange(600), np.random.default_rng(0).normal(size=600)
    rows, y = pd.DataFrame({"day": day, "size": size}), size + 5 * ((day > 400) & (day < 500))
    assert be.AutoRegressor().fit(rows, y, times=day).score(rows, y) > 0.9


def test_infinity_and_rows_without_weight_harm_no_recipe(every_recipe):
    rows, weights = X[:200].assign(noise=X.noise.mask(X.index == 5, np.inf)), np.arange(200) > 3
    models = [
        be.AutoRegressor("best", cv=2).fit(rows, np.where(weights, Y[:200], ignored), weights)
        for ignored in (0, 1e6)
    ]
    assert_array_equal(*(model.predict(rows) for model in models))


def test_a_class_of_one_row_keeps_its_column(every_recipe):
    y = np.append(TASKS["two classes"][1][:199].astype(str), "rare")
    model = be.AutoClassifier("best", cv=2).fit(X[:200], y)
    assert model.classes_.tolist() == ["False", "True", "rare"]
    assert 0 < model.predict_proba(NEW)[:, 2].mean() < 0.05


def test_a_frame_a_file_and_named_columns_give_one_model(few_rounds, tmp_path):
    frame = X.assign(amount=Y, weight=1 + np.arange(len(Y)) % 3)
    frame.to_csv(tmp_path / "orders.csv", index=False)
    expected = be.AutoRegressor().fit(X, Y, frame.weight).predict(NEW)
    for table in frame, pl.from_pandas(frame), be.read(tmp_path / "orders.csv"):
        model = be.AutoRegressor().fit(table, "amount", "weight")
        assert_array_equal(model.predict(NEW[NEW.columns[::-1]]), expected)
        assert model.score(table, "amount") == model.score(X, Y)
    assert "amount" not in be.AutoRegressor().fit(frame, frame.amount).feature_names_in_
    with pytest.raises(ValueError, match="finds its columns by name"):
        model.predict(np.zeros((2, 5)))


def test_text_is_read_as_the_options_say(few_rounds):
    rows = pd.DataFrame({"price": [f"${n % 50}" for n in range(99)] + ["ask"], "id": range(100)})
    options = {"strip_units": "price", "na_values": "ask"}
    with pytest.warns(UserWarning, match="keep='id'"):
        model = be.AutoRegressor(**options).fit(rows, Y[:100])
    assert [(own.name, own.type) for own in model._encoder.columns] == [("price", "number")]
    assert len(be.AutoRegressor(keep="id", **options).fit(rows, Y[:100]).feature_names_in_) == 2


def test_it_works_in_scikit_learns_tools():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    assert cross_val_score(be.AutoClassifier(), rows, rows[:, 0] > 0, cv=2).min() > 0.9


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"effort": "most"}, {}, "'effort' parameter"),
        ({"metric": "rmse"}, {}, "'metric' parameter"),
        ({"time_limit": 0}, {}, "'time_limit' parameter"),
        ({}, {"y": None}, "requires y"),
        ({}, {"y": Y[1:] > 100}, "900 rows, and y has 899"),
        ({}, {"y": Y}, "Unknown label type: continuous"),
        ({}, {"y": Y > 0}, "only one class"),
        ({}, {"y": np.arange(900)}, "Is it an ID"),
        ({}, {"groups": "shop", "times": "placed"}, "not both"),
        ({}, {"groups": np.arange(900) % 3}, "3 different values"),
        ({}, {"times": "shop"}, "must be dates or numbers"),
        ({}, {"sample_weight": Y > 100}, "only one class with any weight"),
        ({}, {"groups": "shop", "sample_weight": X.shop == "shop 1"}, "No fold has both"),
    ],
)
def test_mistakes_are_named(parameters, arguments, message):
    model = be.AutoClassifier(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, **{"y": Y > 100} | arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_an_array_must_keep_its_width(few_rounds):
    model = be.AutoRegressor().fit(Y.reshape(-1, 3), Y[:300])
    with pytest.raises(ValueError, match="4 features, but AutoRegressor is expecting 3"):
        model.predict(Y.reshape(-1, 4))


def checks_that_pass_splits(model):
    names = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    return dict.fromkeys(names, "cv is a number of folds.")


@parametrize_with_checks(
    [be.AutoClassifier(cv=2), be.AutoRegressor(cv=2)],
    expected_failed_checks=checks_that_pass_splits,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)

"""Finishing an untidy file: its errors, its IDs, its metric, and how its rows are held out."""

import shlex

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import breakeven as be
from breakeven.auto.metrics import Metric, TargetSummary
from breakeven.auto.splits import OrderedSplitter
from tests.cli.samples import GRADES, OLD, PRICES

QUICK = "--set max_iter=9 -o m.be"


def untidy(frame):
    age = (frame["price"] // 2000).astype(int).astype(str)
    return pd.DataFrame(
        {
            "age": age.where(frame["noise"] != "p", "not asked"),
            "pay": [f"${value:,.2f}" for value in frame["price"]],
            "debt": frame["amount"].fillna(-999),
            "region": frame["region"].where(frame["insured"], "not asked"),
            "grade": frame["grade"],
        }
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_one_run_gives_the_options_and_the_model_remembers_them(run_json, breakeven, suffix):
    frame, file = untidy(OLD), f"x.{suffix}"
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(file, index=False)
    age, pay = breakeven(f"train {file} --target grade {QUICK}").err.splitlines()
    assert "--na-values 'not asked'" in age and "--strip-units 'pay'" in pay
    fixes = shlex.split("--na-values 'not asked' --strip-units pay --na-values -999")
    assert breakeven(f"train {file} --target grade {QUICK}", *fixes).status == 0

    status, _, err = breakeven(f"predict m.be {file} -o out.csv --proba --keep region")
    assert (status, err) == (0, "")
    out, model = pd.read_csv("out.csv"), be.load("m.be")
    clean = frame.replace(["not asked", -999], np.nan).assign(pay=OLD["price"])
    expected = model.predict_proba(clean.astype({"age": float}))
    assert_allclose(out.filter(like="probability"), expected)
    assert_array_equal(model.predict_proba(frame), expected)
    assert_array_equal(out["region"], frame["region"])

    inputs = clean.assign(debt=frame["debt"], region=frame["region"]).astype({"age": float})
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    feed = {name: inputs[name].to_numpy() for name in model.feature_names_in_}
    assert_allclose(session.run(["predict_proba"], feed)[0], expected, 0, 1e-6)

    frame.assign(pay=frame["pay"].str.replace("$", "€")).to_csv("euros.csv", index=False)
    assert "have the unit '$'" in breakeven("predict m.be euros.csv -o out.csv").err


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(("trained", "new"), [("shares", "fractions"), ("fractions", "shares")])
def test_percentages_are_not_mixed_with_bare_numbers(run_json, breakeven, suffix, trained, new):
    percent = pd.Series(np.arange(len(OLD)) % 90)
    for name, x in [("shares", percent.map("{}%".format)), ("fractions", percent / 100)]:
        frame = OLD[["grade"]].assign(x=x.astype("category") if name == "shares" else x)
        getattr(frame, f"to_{suffix}")(f"{name}.{suffix}", index=False)
    strip = "--strip-units x"
    run_json(f"train {trained}.{suffix} --target grade {QUICK} {strip * (trained == 'shares')}")
    assert breakeven(f"predict m.be {trained}.{suffix} -o out.csv").status == 0
    error = breakeven(f"predict m.be {new}.{suffix} -o out.csv {strip}").err
    assert ("have the unit '%'" if trained == "shares" else "have no unit") in error


def test_rows_that_cannot_give_a_score_are_explained(run_json, breakeven):
    x = np.arange(200) / 7
    pd.DataFrame({"x": x, "early": x < 9, "late": x > 25}).to_csv("x.csv", index=False)
    line = f"train x.csv --time x {QUICK} --target"
    assert "--metric auc cannot be measured" in breakeven(f"{line} early --metric auc").err
    assert "only one class to fit on" in breakeven(f"{line} late").err


def test_the_targets_mistake_comes_with_the_features(run_json, breakeven):
    untidy(OLD).to_csv("x.csv", index=False)
    lines = breakeven(f"train x.csv --target pay {QUICK}").err.splitlines()
    assert [line.split()[2] for line in lines] == ["'pay'", "'age'"]
    summary = run_json(f"train x.csv --target pay --strip-units pay --drop age {QUICK}")
    assert summary["task"] == "regression"


@pytest.mark.parametrize(
    ("name", "values", "is_left_out"),
    [
        ("n", np.arange(400), True),
        ("n", np.random.default_rng(0).permutation(400) + 1.0, True),
        ("customer_id", 7 * np.arange(400) + 1000, True),
        ("PassengerId", np.arange(400) + 892, True),
        ("shop_id", np.arange(400) % 50, False),
        ("year", np.arange(400) + 1600, False),
        ("day_of_year", np.arange(400) + 1, False),
        ("paid", 7 * np.arange(400) + 1000, False),
        ("price_index", 7 * np.arange(400) + 1000, False),
        ("No.", np.arange(400) + 892, True),
        ("index", np.arange(400) + 0.5, False),
    ],
)
def test_a_numeric_id_is_left_out_unless_it_is_kept(run_json, breakeven, name, values, is_left_out):
    OLD.assign(**{name: values}).to_csv("x.csv", index=False)
    warnings = breakeven(f"train x.csv {GRADES} {QUICK}").err
    assert (f"--keep '{name}'" in warnings) == is_left_out
    assert (name in be.load("m.be").feature_names_in_) != is_left_out
    assert not breakeven(f"train x.csv {GRADES} --keep {name} {QUICK}").err
    assert name in be.load("m.be").feature_names_in_


@pytest.mark.parametrize("family", ["boosting", "forest", "svm"])
def test_tune_needs_no_grid_and_every_classifier_has_auc_and_log_loss(run_json, family):
    fixed = {"boosting": "--set max_iter=5", "forest": "--set n_estimators=3", "svm": ""}[family]
    common = f"old.csv {GRADES} --model {family} {fixed} -o m.be"
    trained, tuned = run_json(f"train {common}"), run_json(f"tune {common} --folds 2")
    assert trained["scores"].keys() == tuned["scores"].keys() >= {"accuracy", "AUC", "log loss"}
    search, scores = tuned["search"], [trial["score"] for trial in tuned["search"]["trials"]]
    assert search["metric"] == ("AUC" if family == "svm" else "log loss") and len(scores) >= 9
    assert scores == sorted(scores, reverse=family == "svm")
    assert scores[0] == pytest.approx(tuned["scores"][search["metric"]], rel=2e-3)


def test_an_svms_error_is_in_the_targets_unit(run_json):
    summary = run_json(f"tune old.csv {PRICES} --model svm --metric mae --grid C=1,9 -o m.be")
    best = summary["search"]["trials"][0]["score"]
    assert 1000 < best == pytest.approx(summary["scores"]["mean absolute error"], rel=2e-3)


@pytest.mark.parametrize("metric", ["log-loss", "auc", "average-precision", "balanced-accuracy"])
@pytest.mark.filterwarnings("ignore:The least populated")
def test_a_class_of_one_row_does_not_stop_a_search(run_json, metric):
    OLD.assign(grade=["odd", *OLD["grade"][1:]]).to_csv("x.csv", index=False)
    summary = run_json(f"tune x.csv {GRADES} --metric {metric} --grid max_leaf_nodes=2,9 {QUICK}")
    assert all(trial["score"] > 0 for trial in summary["search"]["trials"])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_metrics_equal_scikit_learns(n_classes):
    X = np.random.default_rng(0).normal(size=(500, 2))
    y = np.digitize(X[:, 0] + X[:, 1], [-1.5, 0][: n_classes - 1])
    model = be.HistGradientBoostingClassifier(max_iter=9).fit(X := X[:, :1], y)
    labels, chances = model.predict(X), model.predict_proba(X)
    one_hot = np.eye(n_classes)[y]
    rare = slice(1 if n_classes == 2 else None)
    expected = {
        Metric.balanced_accuracy: metrics.balanced_accuracy_score(y, labels),
        Metric.log_loss: metrics.log_loss(y, chances),
        Metric.auc: metrics.roc_auc_score(one_hot, chances),
        Metric.average_precision: metrics.average_precision_score(
            one_hot[:, rare], chances[:, rare]
        ),
    }
    target = TargetSummary(np.bincount(y))
    assert {own: own.measure(model, X, y, target) for own in expected} == pytest.approx(expected)
    if n_classes == 2:  # The rarer class is that of the whole target, and not of the scored rows.
        found = Metric.average_precision.measure(model, X, y, TargetSummary(np.array([9, 1])))
        assert found == pytest.approx(metrics.average_precision_score(y, chances[:, 1]))


@pytest.mark.parametrize("command", ["train", "tune --grid max_leaf_nodes=31"])
@pytest.mark.parametrize("option", ["--group patient", "--time day"])
def test_rows_that_give_each_other_away_are_held_out_together(run_json, command, option):
    """The target is noise, but a patient's rows are copies of each other."""
    rng, patient = np.random.default_rng(0), np.arange(1200) // 12
    columns = {"x": rng.normal(size=100)[patient], "y": rng.normal(size=100)[patient]}
    days = np.datetime64("2024-01-01") + patient.astype("m8[D]")
    frame = pd.DataFrame(columns | {"patient": patient, "day": days}).sample(frac=1, random_state=0)
    frame.to_csv("x.csv", index=False)
    line = f"{command} x.csv --target y --set min_samples_leaf=2 -o m.be"
    assert run_json(line)["scores"]["R2"] > 0.9
    summary = run_json(f"{line} {option}")
    assert summary["scores"]["R2"] < 0
    assert ("patient" in be.load("m.be").feature_names_in_) == ("time" in option)


@pytest.mark.parametrize("seed", range(20))
def test_splits_keep_equal_values_together_and_time_in_order(seed):
    rng = np.random.default_rng(seed)
    values = np.r_[np.arange(7), rng.zipf(1.5, rng.integers(200))]
    for make in (OrderedSplitter.by_group, OrderedSplitter.by_time):
        splitter = make("x", pa.chunked_array([values]))
        folds = splitter.folds(rng.integers(2, 7))
        for training, held_out in [*folds, splitter.holdout(rng.uniform(0.01, 0.9))]:
            assert len(training) and len(held_out) and not {*values[training]} & {*values[held_out]}
            assert not splitter.is_time or values[training].max() < values[held_out].min()
        scored = np.sort(np.concatenate([fold.held_out for fold in folds]))
        first = folds[0].training if splitter.is_time else []
        assert_array_equal(scored, np.setdiff1d(np.arange(len(values)), first))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--metric rmse", "not for classification. Choose from accuracy"),
        ("--group region --time opened", "not both"),
        ("--group regoin", "Did you mean 'region'?"),
        ("--group region --folds 4", "has 3 different values"),
        ("--time region", "must be dates or numbers"),
        ("--time amount", "Every row needs a time"),
        ("--set learning_rate=1 --set max_leaf_nodes=2", "fixed all of the default grid"),
        ("--strip-units amuont", "Did you mean 'amount'?"),
    ],
)
def test_refusals(run_json, breakeven, options, message):
    assert message in breakeven(f"tune old.csv {GRADES} {options} {QUICK}").err

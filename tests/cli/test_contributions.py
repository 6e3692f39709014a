"""SHAP values at the command line: `predict --contributions`, `inspect --data` and the ranking."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import breakeven as be
import breakeven.xgboost as xgb
from breakeven.auto import model as table_model
from tests.cli.samples import GRADES, NEW, NUMBERS, OLD, PRICES, SMALL_MODELS, make_loans

COLUMNS = ["amount", "region", "opened", "noise", "insured"]


def contributions(run_json, options=""):
    run_json(f"predict m.be new.csv -o out.parquet --contributions {options}")
    out = pd.read_parquet("out.parquet")
    return out, out.filter(like="contribution_"), out.filter(regex="^(base|contr)").sum(axis=1)


@pytest.mark.parametrize("family", ["boosting", "forest"])
def test_a_value_for_each_original_column_adds_up_to_the_prediction(run_json, family, monkeypatch):
    run_json(f"train old.csv {PRICES} --model {family} {SMALL_MODELS[family]} -o m.be")
    monkeypatch.setattr(table_model, "_BATCH_CELLS", 2000)
    out, values, total = contributions(run_json, "--keep id")
    assert list(values) == [f"contribution_{name}" for name in COLUMNS]
    assert_allclose(total, out["prediction"])

    explainer = be.TreeExplainer(be.load("m.be"))
    explanation = explainer(NEW[NEW.columns[::-1]])
    assert_allclose(explanation.values, values, 0, 1e-8)
    assert explanation.feature_names == COLUMNS and explanation.data[0, 1] == NEW["region"][0]
    assert_allclose(explainer.shap_interaction_values(NEW).sum(axis=2), values, 0, 1e-8)
    against = be.TreeExplainer(explainer.model, OLD[:20])
    assert_allclose(against.shap_values(NEW).sum(1) + against.expected_value, out["prediction"])


def test_two_classes_explain_the_second_and_more_the_predicted_one(run_json):
    run_json("train old.csv --target insured --drop id --set max_iter=5 -o m.be")
    out, _, total = contributions(run_json, "--proba")
    assert_allclose(total, logit(out.filter(like="probability_").iloc[:, 1]))
    run_json(f"train old.csv {GRADES} --model forest --set n_estimators=9 -o m.be")
    out, _, total = contributions(run_json, "--proba")
    assert_allclose(total, out.filter(like="probability_").max(axis=1))


def test_a_model_from_python_is_explained(run_json):
    model = be.RandomForestRegressor(3).fit(NUMBERS[["amount", "insured"]], OLD["price"])
    be.save(model, "m.be")
    out, values, total = contributions(run_json)
    assert list(values) == ["contribution_amount", "contribution_insured"]
    assert_allclose(total, out["prediction"])


@pytest.mark.parametrize(("target", "unit"), [(PRICES, "(price)"), (GRADES, "Mean absolute")])
def test_inspect_ranks_and_plots(run_json, target, unit):
    run_json(f"train old.csv {target} --set max_iter=40 -o m.be")
    make_loans(5000).replace("east", "$a$").to_csv("x.csv", index=False)
    summary = run_json("inspect m.be --data x.csv --plot why.svg")
    assert summary["explained_rows"] == 2000
    assert {column["name"] for column in summary["columns"][:3]} == {"amount", "region", "opened"}
    assert sum(column["importance"] for column in summary["columns"]) == pytest.approx(1)
    drawn = Path("why.svg").read_text()
    assert all(text in drawn for text in [unit, *COLUMNS])


@pytest.mark.parametrize("family", ["boosting", "forest"])
def test_noise_ranks_below_every_real_column(run_json, family):
    """By gain, the noise comes first: a model that overfits splits on it the most."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(4000, 3)), columns=list("abc"))
    y = frame.sum(axis=1) + rng.normal(0, 1, 4000) > 1.5
    frame.assign(noise=rng.random(4000), y=y).to_parquet("x.parquet")
    leaves = "--set min_samples_leaf=5"
    summary = run_json(f"train x.parquet --target y --model {family} {leaves} -o m.be")
    assert summary["columns"][-1]["name"] == "noise"
    assert be.load("m.be").estimator_.feature_importances_.argmax() == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict m.be new.csv -o out.csv --contributions", "need a booster or a forest"),
        ("inspect m.be --data new.csv", "need a booster or a forest"),
        ("inspect m.be --plot why.png", "--data"),
        ("inspect m.be --data new.csv --plot why.gif", "must end in"),
    ],
)
def test_refusals(run_json, breakeven, line, message):
    run_json(f"train old.csv {PRICES} --model svm -o m.be")
    status, _, err = breakeven(line)
    assert status and message in err
    assert not list(Path().glob("out.*")) and not list(Path().glob("why.*"))


def test_an_xgboost_estimator_gets_its_categories(run_json):
    def features(frame):
        kinds = frame[["region"]].assign(bin=frame["price"].astype(int) % 3 + 5).astype("category")
        return kinds.assign(amount=frame["amount"])

    model = xgb.XGBRegressor(n_estimators=5, enable_categorical=True)
    be.save(model.fit(features(OLD), OLD["price"]), "m.be")
    features(NEW)[::-1].to_csv("new.csv", index=False)
    out, _, total = contributions(run_json)
    assert_allclose([out["prediction"], total], [model.predict(features(NEW))[::-1]] * 2, 1e-6)


@pytest.mark.parametrize("line", ["predict m.be old.csv -o x.csv", "inspect m.be --data old.csv"])
def test_several_labels_are_refused(run_json, breakeven, line):
    be.save(
        be.HistGradientBoostingClassifier(max_iter=1).fit(NUMBERS, NUMBERS.iloc[:, :2] > 0), "m.be"
    )
    assert "does not predict one column" in breakeven(line).err

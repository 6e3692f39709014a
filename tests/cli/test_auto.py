"""`breakeven train --model auto`, and the other commands on its model."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import breakeven as be
from tests.cli.samples import GRADES, NEW, OLD, PRICES


def test_the_command_gives_the_model_that_python_does(run_json, breakeven):
    summary = run_json(f"train old.csv {GRADES} --model auto --metric auc -o m.be")
    model = be.AutoClassifier(metric="auc").fit(OLD.drop(columns=["id", "price"]), "grade")
    assert summary["scores"] == model.scores_ and summary["scores"]["AUC"] > 0.95
    assert [row["name"] for row in summary["leaderboard"]] == [
        row["name"] for row in model.leaderboard_
    ]
    run_json("predict m.be new.csv -o out.csv --proba --contributions")
    out = pd.read_csv("out.csv")
    assert_allclose(out.filter(like="probability_"), model.predict_proba(NEW))
    assert out.filter(like="contribution_").shape[1] == len(model.feature_names_in_)
    text = breakeven("inspect m.be --data new.csv").out
    assert all(word in text for word in ("AutoClassifier", "random leaves", "Out of fold"))
    assert breakeven("export m.be -o m.onnx").status == 0


def test_the_best_effort_with_a_limit_and_times(run_json, breakeven):
    options = "--effort best --time-limit 2m --time opened --set cv=2"
    status, out, _ = breakeven(f"train old.csv {PRICES} --model auto {options} -o m.be")
    assert status == 0 and "extra trees" in out
    model = be.load("m.be")
    assert model.time_limit == 120 and model.score(NEW, NEW.price) > 0.85
    assert run_json("inspect m.be")["model"] == "AutoRegressor"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--effort best", "need --model auto"),
        ("--model auto --time-limit soon", "such as 30s"),
        ("--model auto --time-limit 0s", "such as 30s"),
        ("--model auto --holdout 0.3", "drop --holdout"),
        ("--model auto --set max_iter=5", "and not max_iter"),
        ("--model auto --metric rmse", "not for classification"),
    ],
)
def test_mistakes_are_named(options, message, run_json, breakeven):
    status, _, err = breakeven(f"train old.csv {GRADES} {options} -o m.be")
    assert status == 1 and message in err

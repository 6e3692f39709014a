"""`train` and `tune` on a text column with more categories than an SVM gets indicators for."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import breakeven as be


def towns(effect, n_rows=3000, seed=0):
    """The town and x each explain 4/9 of the variance of y, with an `effect` of 1."""
    rng = np.random.default_rng(seed)
    codes, x = rng.integers(600, size=n_rows), rng.normal(size=n_rows)
    y = effect * np.random.default_rng(1).normal(size=600)[codes] + x + rng.normal(size=n_rows) / 2
    return pd.DataFrame({"town": [f"t{code}" for code in codes], "x": x, "y": y})


@pytest.mark.parametrize("model", ["svm", "forest --set n_estimators=30"])
def test_every_category_counts_and_the_score_is_honest(run_json, model):
    towns(1).to_csv("towns.csv", index=False)
    reported = run_json(f"train towns.csv --target y --model {model} -o m.be")["scores"]["R2"]
    new = towns(1, seed=2)
    score = r2_score(new["y"], be.load("m.be").predict(new))
    assert score > 0.78 and score - 0.08 < reported < score + 0.02


def test_noise_costs_an_svm_nothing(run_json):
    towns(0, 1500).to_csv("towns.csv", index=False)
    line = "train towns.csv --target y --model svm -o m.be"
    expected = run_json(f"{line} --drop town")["scores"]
    assert run_json(line)["scores"] == pytest.approx(expected, rel=0.005)


@pytest.mark.filterwarnings("ignore:.*a category that the model does not know")
def test_tune_learns_statistics_within_each_fold(run_json):
    old, new = (
        frame.assign(y=pd.cut(frame["y"], [-99, -1, 1, 99], labels=list("abc")))
        for frame in (towns(1, 1500), towns(1, seed=2))
    )
    old.loc[:9, "y"] = None
    old.to_csv("towns.csv", index=False)
    line = "tune towns.csv --target y --model svm --grid C=0.001,1 --metric accuracy -o m.be"
    trials = run_json(line)["search"]["trials"]
    assert [(trial["rank"], trial["parameters"]["C"]) for trial in trials] == [(1, 1), (2, 0.001)]
    accuracy = np.mean(be.load("m.be").predict(new) == new["y"])
    assert accuracy > 0.64 and accuracy - 0.06 < trials[0]["score"] < accuracy + 0.02


def test_too_many_categories_are_refused_by_name(breakeven):
    rows = np.arange(200_002)
    frame = pd.DataFrame({"user": np.char.add("u", (rows // 2).astype(str)), "y": rows / 7})
    frame.to_parquet("users.parquet")
    status, _, err = breakeven("train users.parquet --target y -o m.be")
    assert status == 1 and "'user' has 100,001 categories" in err and "100,000" in err

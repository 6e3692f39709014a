"""`breakeven tune`."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler

import breakeven as be
from tests.cli.samples import NUMBERS, OLD, PRICES


def test_the_ranking_matches_scikit_learn(run_json, breakeven):
    NUMBERS.assign(grade=OLD["grade"]).to_csv("x.csv", index=False)
    line = "tune x.csv --target grade --model svm --grid C=0.01,1,100 --grid gamma=0.01,3 -o m.be"
    line += " --metric accuracy"
    trials = run_json(line)["search"]["trials"]
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    oracle = GridSearchCV(svm.SVC(), {"C": [0.01, 1, 100], "gamma": [0.01, 3]}, cv=folds)
    oracle.fit(StandardScaler().fit_transform(NUMBERS), OLD["grade"])
    expected = np.sort(oracle.cv_results_["mean_test_score"])[::-1]
    assert_allclose([trial["score"] for trial in trials], expected, atol=0.003)
    assert trials[0]["parameters"] == oracle.best_params_
    assert oracle.best_params_.items() <= be.load("m.be").estimator_.get_params().items()

    status, out, _ = breakeven(line, "--grid", "shrinking=true,false", "--plot", "grid.svg")
    assert status == 0 and "Ranked: 12 tried" in out and "at the best shrinking" in out
    assert all(f">{trial['score']:.4f}<" in Path("grid.svg").read_text() for trial in trials)


def test_a_grid_of_one_parameter_is_searched_and_plotted(run_json):
    summary = run_json(
        f"tune old.csv {PRICES} --grid max_iter=1,30 --folds 2 -o m.be --plot grid.png"
    )
    assert summary["size"]["trees"] == 30 and Path("grid.png").read_bytes().startswith(b"\x89PNG")

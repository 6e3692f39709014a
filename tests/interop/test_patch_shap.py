"""Scripts that use the shap package get the same numbers under the patch."""

import pickle
import subprocess
import sys

import lightgbm
import numpy as np
import pytest
import shap
import sklearn.ensemble
import xgboost
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

import breakeven as be
from tests.shap.samples import X, Y

ROWS = np.nan_to_num(X).astype(np.float32)
FOREST = sklearn.ensemble.RandomForestRegressor(3, random_state=0).fit(ROWS, Y)
BOOSTER = lightgbm.LGBMRegressor(n_estimators=4, verbose=-1).fit(ROWS, Y)


def stopped_early():
    training, held_out = xgboost.DMatrix(ROWS[:99], Y[:99]), xgboost.DMatrix(ROWS[99:], Y[99:])
    options = {"evals": [(held_out, "x")], "early_stopping_rounds": 3, "verbose_eval": False}
    return xgboost.train({"eta": 1}, training, 50, **options)


LIGHTGBM_FOREST = lightgbm.train(
    {"boosting": "rf", "feature_fraction": 0.5, "verbose": -1}, lightgbm.Dataset(ROWS, Y), 3
)
STOPPED = stopped_early()
# Each has its arguments for the explainer and for `shap_values`, and who should compute the values.
CASES = {
    "a forest": ((FOREST,), {}, "cpu"),
    "a sampled background": ((BOOSTER, ROWS), {}, "cpu"),
    "a Booster that stopped early": ((STOPPED,), {}, "cpu"),
    "a single tree": ((DecisionTreeRegressor(max_depth=3).fit(ROWS, Y),), {}, "shap"),
    "a LightGBM forest": ((LIGHTGBM_FOREST,), {}, "shap"),
    "labels, which have no effect": ((BOOSTER,), {"y": Y}, "cpu"),
    "an option of shap's": ((BOOSTER,), {"tree_limit": 2}, "shap"),
}


@pytest.mark.parametrize("case", CASES)
def test_values_are_unchanged(case):
    def script():
        explainer = shap.TreeExplainer(*arguments)
        return explainer.shap_values(ROWS, **options), explainer.expected_value

    arguments, options, runs_on = CASES[case]
    expected = script()
    with be.patch_sklearn() as patch:
        found = script()
        assert f"shap.TreeExplainer on {runs_on}" in str(patch.summary())
    for ours, theirs in zip(found, expected, strict=True):
        assert np.shape(ours) == np.shape(theirs)
        assert_allclose(ours, theirs, 0, 3e-6)
    assert shap.TreeExplainer.__module__.startswith("shap.")


def test_shaps_general_explainer_takes_a_patched_booster():
    with be.patch_sklearn():
        model = sklearn.ensemble.HistGradientBoostingRegressor(max_iter=3).fit(X, Y)
        explainers = [shap.Explainer(model), shap.Explainer(model, X)]
        stored = pickle.dumps(explainers)
        explanations = [explainer(X[:9]) for explainer in explainers]
    for explanation, loaded in zip(explanations, pickle.loads(stored), strict=True):
        assert_allclose(explanation.values.sum(1) + explanation.base_values, model.predict(X[:9]))
        assert_allclose(loaded.shap_values(X[:9]), explanation.values)


def test_shap_is_patched_when_a_script_imports_it(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from shap import TreeExplainer\nprint(TreeExplainer.__module__)"
    )
    command = [sys.executable, "-m", "breakeven", "run", script]
    assert subprocess.check_output(command, text=True).startswith("breakeven.")

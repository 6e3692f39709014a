"""The patch of LightGBM and XGBoost, with and without the libraries installed."""

import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import breakeven as be
from tests.xgboost.samples import BINARY, CLASSES, WEIGHTS, X_VAL, Y_VAL, X, Y

QUIET = {"num_leaves": 4, "verbose": -1, "learning_rate": 0.9}


def with_kinds(rows):
    frame = pd.DataFrame(rows, columns=list("abcde"))
    return frame.assign(e=pd.Categorical(np.where(frame.a > 0, "up", "down"), ["up", "down"]))


def lightgbm_estimator():
    model = lightgbm.LGBMRegressor(n_estimators=200, **QUIET)
    model.fit(
        *(with_kinds(X), Y, WEIGHTS),
        eval_X=with_kinds(X_VAL),
        eval_y=Y_VAL,
        callbacks=[lightgbm.early_stopping(2, verbose=False)],
    )
    assert list(model.feature_names_in_) == list("abcde") and model.best_iteration_ < 100
    return np.append(model.predict(with_kinds(X_VAL)), model.evals_result_["valid_0"]["l2"])


def lightgbm_callbacks():
    def stop(env):
        if env.iteration == 4:
            raise lightgbm.callback.EarlyStopException(2, env.evaluation_result_list)

    data, rates = lightgbm.Dataset(X, Y), lightgbm.reset_parameter(learning_rate=lambda i: 0.5**i)
    booster = lightgbm.train(QUIET, data, 9, [data], callbacks=[stop, rates])
    assert type(booster) is lightgbm.Booster and booster.best_iteration == 3
    return np.append(booster.predict(X_VAL), booster.best_score["training"]["l2"])


def lightgbm_cv():
    params = QUIET | {"objective": "binary"}
    results = lightgbm.cv(params, lightgbm.Dataset(X, BINARY), 3, nfold=2, return_cvbooster=True)
    return np.append(results["cvbooster"].predict(X_VAL), results["valid binary_logloss-mean"])


def xgboost_estimator():
    stopping = xgboost.callback.EarlyStopping(rounds=2, save_best=True)
    model = xgboost.XGBClassifier(
        max_depth=2, learning_rate=1, callbacks=[stopping], enable_categorical=True
    )
    model.fit(with_kinds(X), CLASSES, eval_set=[(with_kinds(X[:99]), CLASSES[:99])], verbose=False)
    new = with_kinds(X_VAL)
    return model.predict_proba(new.assign(e=new.e.cat.reorder_categories(["down", "up"])))


def xgboost_objective():
    rows = scipy.sparse.csr_matrix(np.nan_to_num(X) * (X > 3))
    (data := xgboost.QuantileDMatrix(rows, Y, base_margin=WEIGHTS)).factor = 2

    def objective(raw, matrix):
        return matrix.factor * (raw - matrix.get_label()), np.ones(len(raw))

    booster = xgboost.train({"max_depth": 2}, data, 3, obj=objective)
    assert type(booster) is xgboost.Booster
    return booster.inplace_predict(rows)


def lightgbm_fields_and_refit():
    data = lightgbm.Dataset(X, Y, params=QUIET, free_raw_data=False).construct()
    data.set_field("weight", WEIGHTS).unit = 3

    def metric(predicted, own):
        return "scaled", own.unit * predicted.mean(), False

    booster = lightgbm.train(QUIET, data, 3, [data], feval=metric)
    refitted = booster.refit(X_VAL, Y_VAL, decay_rate=0)
    return np.append(refitted.predict(X), booster.best_score["training"]["scaled"])


EARLIER = xgboost.train({"eta": 0.02, "max_depth": 2}, xgboost.DMatrix(X, Y), 2)


def xgboost_continued():
    data = xgboost.DMatrix(X, Y)
    (booster := xgboost.train({}, data, 2, xgb_model=EARLIER)).update(data, 4)
    return booster.predict(data)


def xgboost_cv():
    return xgboost.cv({"max_depth": 2}, xgboost.DMatrix(X[:, 2:], Y, weight=WEIGHTS), 3).to_numpy()


@pytest.mark.parametrize(
    "script",
    [
        lightgbm_estimator,
        lightgbm_callbacks,
        lightgbm_cv,
        xgboost_estimator,
        xgboost_objective,
        xgboost_cv,
        xgboost_continued,
        lightgbm_fields_and_refit,
    ],
)
def test_a_script_gives_the_librarys_results_without_its_training(script):
    expected, originals = script(), (lightgbm.train, xgboost.sklearn.QuantileDMatrix)
    with be.patch_sklearn() as patch, be.config(device="cpu"):
        assert_allclose(script(), expected, 1e-5, 1e-5)
    assert [entry.ran_on for entry in patch._read_journal()] == ["cpu"]
    assert (lightgbm.train, xgboost.sklearn.QuantileDMatrix) == originals


def test_an_unsupported_option_goes_to_the_library_and_the_summary_says_so():
    with be.patch_sklearn() as patch:
        assert lightgbm.LGBMRegressor(linear_tree=True, **QUIET).fit(X, Y).booster_.params
        assert xgboost.XGBRegressor(booster="gblinear").fit(X, Y).coef_.shape == (5,)
        folds = KFold(2).split(X)
        assert lightgbm.cv(QUIET | {"linear_tree": True}, lightgbm.Dataset(X, Y), 2, folds)
    summary = " ".join(str(patch.summary()).split())
    assert "on lightgbm: breakeven.lightgbm does not support linear_tree=True" in summary
    assert "on xgboost: breakeven.xgboost does not support booster='gblinear'" in summary


SCRIPT = """
import lightgbm as lgb, numpy as np, xgboost
from lightgbm.callback import log_evaluation
from xgboost.sklearn import XGBRegressor
X = np.arange(200.0).reshape(100, 2)
lgb.train({"verbose": -1}, lgb.Dataset(X, X[:, 0]), 2, callbacks=[log_evaluation()])
print(type(XGBRegressor(n_estimators=2).fit(X, X[:, 0])).__module__)
"""
HIDE_LIBRARIES = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
hidden = "lightgbm", "xgboost"
PathFinder.find_spec = lambda name, *rest: None if name in hidden else find(name, *rest)
"""


@pytest.mark.parametrize(
    ("start", "package"),
    [("", "xgboost"), (HIDE_LIBRARIES, "breakeven")],
    ids=["installed", "absent"],
)
def test_run_patches_a_library_as_the_script_imports_it(start, package, tmp_path):
    (path := tmp_path / "script.py").write_text(start + SCRIPT)
    command = [sys.executable, "-m", "breakeven", "run", "--device", "cpu", path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.startswith(f"{package}."), result.stderr
    assert "lightgbm.train on cpu" in result.stderr and "xgboost.train on cpu" in result.stderr

"""A small fitted model of every class, and the stored samples of each format.

`python -m tests.storage.zoo` writes any sample that the current format lacks.
"""

import json
import pickle
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
import scipy.stats
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import KFold, RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)

import breakeven as be
import breakeven.lightgbm as lgb
import breakeven.xgboost as xgb
from breakeven.auto.automl import portfolio, recipes
from breakeven.auto.families import ModelFamily
from breakeven.auto.reading import FeatureTable
from breakeven.auto.target import read_target
from breakeven.auto.training import Evaluation, TrainingTable
from breakeven.base.migrations import STATE_FORMAT
from tests.genotypes import write_bed

SAMPLES = Path(__file__).with_name("samples")
# These come from no random generator, so they are the same under every NumPy.
NUMBERS = np.arange(160).reshape(40, 4) ** 2 * 37 % 101 / 16 - 3
Y = NUMBERS[:, 0] + abs(NUMBERS[:, 1])
LABELS = np.array(["low", "mid", "töp"], object)[np.digitize(Y, [1, 2.5])]
MIXED = pd.DataFrame(
    {
        "size": np.where(NUMBERS[:, 2] > 2, np.nan, NUMBERS[:, 0]),
        "kind": pd.Categorical(np.array(["a", "b", "c", "d"])[np.digitize(Y, [0, 1, 3])]),
        "code": pd.Categorical(np.arange(40) % 3 * 10),
    }
)
DAYS = np.datetime64("2024-01-01") + 11 * np.arange(40).astype("m8[D]")
INPUTS = {
    "dated": MIXED.assign(day=DAYS),
    "numbers": NUMBERS,
    "mixed": MIXED,
    "shops": pd.DataFrame(
        {"shop": pd.Categorical(NUMBERS.ravel() // 1), "size": np.arange(160) % 7}
    ),
    "sparse": scipy.sparse.csr_matrix(NUMBERS * (NUMBERS > 0)),
    "calls": pd.DataFrame(NUMBERS // 1 % 3).add_prefix("rs"),
    "kernel": NUMBERS @ NUMBERS.T,
}
BOOSTING = {"max_iter": 3, "min_samples_leaf": 4, "random_state": 0}
FOREST = {"n_estimators": 2, "max_depth": 3, "random_state": 0}
LIGHTGBM = {"n_estimators": 3, "min_child_samples": 4, "verbose": -1}


def _imported(class_name, y, **options):
    import lightgbm

    model = getattr(lightgbm, class_name)(**LIGHTGBM, min_data_per_group=2, cat_smooth=1)
    return lambda X: be.import_model(model.fit(X, y, **options))


def _trained(family, y, **parameters):
    def train(X):
        target = read_target(pa.chunked_array([y]), "y", None, False)
        return TrainingTable.from_table(
            FeatureTable(pa.table(X), {}), target, family, ["code"]
        ).fit(parameters, Evaluation({"R2": 0.5}))

    return train


def _blended(cls, y):
    """Blend a little of every recipe, so that the model has target statistics and SVMs."""

    def train(X):
        with (
            mock.patch.multiple(recipes, _MAX_ROUNDS=2, _N_FOREST_TREES=1),
            mock.patch.object(portfolio.PortfolioSearch, "_promising", lambda _, own, folds: own),
            mock.patch.object(portfolio, "select_weights", lambda own, _: np.full(len(own), 0.1)),
        ):
            return cls("best", cv=2).fit(X, y)

    return train


def _from_bed(model):
    def train(X):
        with TemporaryDirectory() as folder:
            return model.fit(be.read(write_bed(Path(folder, "calls.bed"), X.to_numpy())))

    return train


def _column_steps():
    return ColumnTransformer(
        [
            (
                "gaps",
                SimpleImputer(add_indicator=True),
                make_column_selector(dtype_include=np.number),
            ),
            ("near", KNNImputer(), slice(0, 1)),
            ("indicators", OneHotEncoder(drop="first", max_categories=3), ["kind"]),
            ("logs", make_pipeline(OrdinalEncoder(), FunctionTransformer(np.log1p)), ["kind"]),
            ("means", TargetEncoder(cv=KFold(2)), ["kind"]),
        ],
        remainder="passthrough",
    )


def _fit(model, y=None, **options):
    return lambda X: model.fit(X, y, **options)


@cache
def models():
    """Return the fitted models by name. A name ends with its input's key in INPUTS."""
    folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=1, random_state=0)
    scaled = make_pipeline(StandardScaler(), be.SVC())
    grid = [{"svc__C": [1, 9.0]}, {"svc__kernel": ["linear"]}]
    draws = {"C": scipy.stats.loguniform(0.1, 10), "degree": range(2, 4)}
    scoring = {"scoring": ["r2", "neg_max_error"], "refit": "r2", "cv": 2, "random_state": 0}
    makers = {
        "pca-numbers": _fit(be.PCA(2, scale=True, random_state=np.random.RandomState(0))),
        "pca-batches-numbers": lambda X: be.PCA(2).partial_fit(X[:20]).partial_fit(X[20:]),
        "pca-genotypes-calls": _from_bed(be.PCA(2, scale="allele")),
        "svd-sparse": _fit(be.TruncatedSVD()),
        "linear-svc-sparse": _fit(be.LinearSVC(penalty="l1"), LABELS),
        "linear-svr-numbers": _fit(be.LinearSVR(), Y),
        "booster-classifier-mixed": _fit(be.HistGradientBoostingClassifier(**BOOSTING), LABELS),
        "booster-regressor-mixed": _fit(
            be.HistGradientBoostingRegressor("gamma", **BOOSTING, interaction_cst=[{0, 1}]), Y + 9
        ),
        "booster-labels-mixed": _fit(
            be.HistGradientBoostingClassifier(**BOOSTING, multi_strategy="multi_output_tree"),
            np.c_[Y > 1, Y > 2],
        ),
        "booster-quantiles-numbers": _fit(
            be.HistGradientBoostingRegressor("quantile", quantile=[0.2, 0.8], **BOOSTING), Y
        ),
        "booster-ranker-mixed": _fit(
            be.HistGradientBoostingRanker(**BOOSTING), Y > 1, groups=np.arange(40) // 8
        ),
        "forest-classifier-mixed": _fit(
            be.RandomForestClassifier(**FOREST), LABELS, sample_weight=Y + 9
        ),
        "forest-regressor-numbers": _fit(be.RandomForestRegressor(**FOREST), Y),
        "extra-classifier-numbers": _fit(be.ExtraTreesClassifier(**FOREST), np.c_[Y > 1, Y > 2]),
        "extra-regressor-mixed": _fit(be.ExtraTreesRegressor(**FOREST), np.c_[Y, -Y]),
        "svc-numbers": _fit(be.SVC(probability=True, random_state=0), LABELS),
        "svc-kernel": _fit(be.SVC(kernel="precomputed", class_weight={0: 2, 1: 1}), 1 * (Y > 1)),
        "nu-svc-sparse": _fit(be.NuSVC(nu=0.3), LABELS),
        "svr-sparse": _fit(be.SVR(kernel="linear"), Y),
        "nu-svr-numbers": _fit(be.NuSVR(kernel="poly"), Y),
        "one-class-numbers": _fit(be.OneClassSVM()),
        "grid-numbers": _fit(be.GridSearchCV(scaled, grid, cv=folds), LABELS),
        "randomized-numbers": _fit(be.RandomizedSearchCV(be.SVR(), draws, n_iter=2, **scoring), Y),
        "halving-grid-numbers": _fit(
            be.HalvingGridSearchCV(scaled, grid, cv=2, random_state=0), LABELS
        ),
        "halving-random-numbers": _fit(
            be.HalvingRandomSearchCV(be.SVR(), draws, n_candidates=4, cv=2, random_state=0), Y
        ),
        "imported-classifier-mixed": _imported("LGBMClassifier", LABELS),
        "imported-regressor-numbers": lambda X: _imported(
            "LGBMRegressor", Y, categorical_feature=[0]
        )(np.c_[X[:, 0] + 3, X[:, 1:]]),
        "lgbm-classifier-mixed": _fit(lgb.LGBMClassifier(**LIGHTGBM), LABELS),
        "lgbm-regressor-numbers": _fit(
            lgb.LGBMRegressor(**LIGHTGBM), Y, eval_set=[(NUMBERS[:9], Y[:9])]
        ),
        "xgb-classifier-mixed": _fit(xgb.XGBClassifier(n_estimators=3), 1 * (Y > 1)),
        "xgb-regressor-numbers": _fit(xgb.XGBRegressor(n_estimators=3), Y),
        "xgb-forest-classifier-numbers": _fit(xgb.XGBRFClassifier(n_estimators=2), 1 * (Y > 1)),
        "xgb-forest-regressor-numbers": _fit(xgb.XGBRFRegressor(n_estimators=2), Y),
        "xgb-ranker-numbers": _fit(xgb.XGBRanker(n_estimators=2), Y > 1, group=[8] * 5),
        "lgbm-ranker-numbers": _fit(lgb.LGBMRanker(**LIGHTGBM), Y > 1, group=[8] * 5),
        "pipeline-mixed": _fit(make_pipeline(_column_steps(), be.SVR()), Y),
        "table-booster-dated": _trained(ModelFamily.boosting, LABELS, **BOOSTING),
        "auto-classifier-shops": _blended(be.AutoClassifier, NUMBERS.ravel() > 0),
        "auto-regressor-shops": _blended(be.AutoRegressor, NUMBERS.ravel()),
        "table-svm-dated": _trained(ModelFamily.svm, Y),
    }
    with be.config(device="cpu"):
        return {name: make(input_for(name)) for name, make in makers.items()}


@cache
def pickle_only_models():
    """Return the models that only a pickle restores as the same class."""
    params = {"objective": "gamma", "min_data_in_leaf": 4, "verbose": -1}
    with be.config(device="cpu"), be.patch_sklearn():
        from sklearn.ensemble import HistGradientBoostingRegressor
        from sklearn.svm import SVC

        return {
            "lgb-booster-mixed": lgb.train(params, lgb.Dataset(MIXED, Y + 9), 3),
            "patched-booster-mixed": HistGradientBoostingRegressor(**BOOSTING).fit(MIXED, Y),
            "patched-svc-numbers": SVC().fit(NUMBERS, LABELS),
        }


def load_pickles(folder):
    """Return the models in all of a format's pickles, by name."""
    parts = (pickle.loads(path.read_bytes()) for path in sorted(folder.glob("*.pickle")))
    return {name: model for part in parts for name, model in part.items()}


def input_for(name):
    return INPUTS[name.rpartition("-")[2]]


def predictions(model, name):
    """Return each prediction method's results for a few rows, as lists."""
    methods = "predict", "predict_proba", "decision_function", "transform"
    rows = input_for(name)[:8]
    return {
        method: np.asarray(getattr(model, method)(rows)).tolist()
        for method in methods
        if hasattr(model, method)
    }


if __name__ == "__main__":
    (folder := SAMPLES / str(STATE_FORMAT)).mkdir(parents=True, exist_ok=True)
    listed = folder / "answers.json"
    known = json.loads(listed.read_text()) if listed.exists() else {}
    everything, frozen = models() | pickle_only_models(), load_pickles(folder)
    for name, model in everything.items():
        if name not in known:  # A sample never changes.
            known[name] = predictions(model, name)
            if name in models():
                be.save(model, folder / f"{name}.be")
    listed.write_text(json.dumps(known))
    if new := {name: model for name, model in everything.items() if name not in frozen}:
        (folder / f"models-{len(frozen)}.pickle").write_bytes(pickle.dumps(new))

"""`import_model`: an imported model predicts as in its library, or is refused."""

import json
import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version
from sklearn import ensemble
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Ridge

import breakeven as be
from tests.frames import around, frame, labels, matrix

X, Y = matrix()
FRAME = frame()[0]
NEW, NEW_FRAME = matrix(300, seed=1)[0], frame(300, seed=1)[0]
LIGHTGBM_PARAMS = {"n_estimators": 8, "verbose": -1, "min_data_per_group": 5, "n_jobs": 1}
XGBOOST_PARAMS = {"n_estimators": 8, "max_depth": 4, "n_jobs": 1}


def assert_same_predictions(source, rows, device="cpu", imported=None):
    imported = imported or be.import_model(source, device=device)
    tolerance = 2e-6 if isinstance(source, xgboost.XGBModel) else 1e-12
    if not hasattr(source, "classes_"):
        return assert_allclose(imported.predict(rows), source.predict(rows), tolerance, tolerance)
    assert_array_equal(imported.predict(rows), source.predict(rows))
    probabilities = (model.predict_proba(rows) for model in (imported, source))
    probabilities = (np.hstack(p) if isinstance(p, list) else p for p in probabilities)
    return assert_allclose(*probabilities, rtol=0, atol=tolerance)


def rows_on_thresholds(source):
    """Rows whose values lie on the model's thresholds, or right beside them."""
    if isinstance(source, lightgbm.LGBMModel):
        nodes = source.booster_.trees_to_dataframe().dropna(subset="split_feature")
        columns, thresholds = nodes["split_feature"].str[-1].astype(int), nodes["threshold"]
    elif isinstance(source, xgboost.XGBModel):
        learner = json.loads(source.get_booster().save_raw("json"))["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]
        columns, thresholds = (
            np.hstack([tree[name] for tree in trees])
            for name in ("split_indices", "split_conditions")
        )
    elif hasattr(source, "_predictors"):
        nodes = np.hstack([tree.nodes for iteration in source._predictors for tree in iteration])
        columns, thresholds = nodes["feature_idx"], nodes["num_threshold"]
    else:
        trees = [estimator.tree_ for estimator in source.estimators_]
        columns = np.hstack([tree.feature for tree in trees]).clip(0)
        thresholds = np.hstack([tree.threshold for tree in trees])
    return around(X, columns, thresholds)


REGRESSORS = {
    "LightGBM": lambda: lightgbm.LGBMRegressor(**LIGHTGBM_PARAMS),
    "XGBoost": lambda: xgboost.XGBRegressor(**XGBOOST_PARAMS),
    "forest": lambda: ensemble.RandomForestRegressor(4, max_depth=5, random_state=0),
    "histograms": lambda: ensemble.HistGradientBoostingRegressor(max_iter=8),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("library", REGRESSORS)
def test_values_on_and_beside_thresholds_go_the_same_way(library, dtype, device):
    source = REGRESSORS[library]().fit(X, Y)
    assert_same_predictions(
        source, np.vstack([rows_on_thresholds(source), NEW]).astype(dtype), device
    )


@pytest.mark.parametrize(
    "source",
    [
        lightgbm.LGBMRegressor(**LIGHTGBM_PARAMS),
        lightgbm.LGBMClassifier(**LIGHTGBM_PARAMS),
        xgboost.XGBRegressor(**XGBOOST_PARAMS, enable_categorical=True),
        xgboost.XGBClassifier(**XGBOOST_PARAMS, enable_categorical=True, max_cat_to_onehot=5),
        ensemble.HistGradientBoostingRegressor(max_iter=8),
        ensemble.HistGradientBoostingClassifier(max_iter=8),
    ],
    ids=lambda source: type(source).__name__,
)
def test_categories_are_matched_by_name(source, device, tmp_path):
    source.fit(FRAME, labels(Y, 3))
    assert_same_predictions(source, NEW_FRAME, device)
    imported = be.import_model(source, device=device)
    plain = NEW_FRAME.astype({"city": object, "grade": float})
    plain.to_parquet(tmp_path / "new.parquet")
    for rows in (plain, be.read(tmp_path / "new.parquet")):
        assert_array_equal(imported.predict(rows), imported.predict(NEW_FRAME))


@pytest.mark.parametrize("library", ["LightGBM", "XGBoost", "histograms"])
def test_codes_that_no_split_lists_go_where_the_library_sends_them(library, device):
    source, options = REGRESSORS[library](), {}
    if library == "XGBoost":
        source.set_params(feature_types=list("qcqcq"), enable_categorical=True)
    elif library == "LightGBM":
        options["categorical_feature"] = [1, 3]
    else:
        source.set_params(categorical_features=[1, 3])
    source.fit(X, Y, **options)
    unlisted = NEW.copy()
    unlisted[:, [1, 3]] = np.random.default_rng(0).choice(
        [0, 1.5, 2, 5, 7, 40, -1, np.nan], (300, 2)
    )
    assert_same_predictions(source, np.vstack([NEW, unlisted]), device)


@pytest.mark.parametrize("library", ["LightGBM", "XGBoost"])
def test_an_absent_cell_means_what_it_does_to_the_library(library, device):
    sparse = scipy.sparse.csr_matrix(np.nan_to_num(X))
    sparse.data[::9] = 0
    assert_same_predictions(REGRESSORS[library]().fit(sparse, Y), sparse, device)


def lightgbm_model(task, y, **options):
    return lambda: getattr(lightgbm, f"LGBM{task}")(**LIGHTGBM_PARAMS | options).fit(X, y)


def xgboost_model(task, y, **options):
    return lambda: getattr(xgboost, f"XGB{task}")(**XGBOOST_PARAMS | options).fit(X, y)


def sklearn_model(name, y, **options):
    return lambda: getattr(ensemble, name)(random_state=0, **options).fit(np.nan_to_num(X), y)


TWO, THREE, POSITIVE = labels(Y, 2), labels(Y, 3), np.exp(Y / 3)
WORDS, BOTH = np.array(["low", "mid", "top"])[THREE], np.column_stack([Y, POSITIVE])
MODELS = {
    "binary": lightgbm_model("Classifier", TWO, sigmoid=0.7),
    "entropy": lightgbm_model("Classifier", TWO, objective="xentropy"),
    "xgb as regression": xgboost_model("Classifier", TWO, objective="reg:logistic"),
    "words": lightgbm_model("Classifier", WORDS),
    "ova": lightgbm_model("Classifier", THREE, objective="multiclassova"),
    "tweedie": lightgbm_model("Regressor", POSITIVE, objective="tweedie"),
    "sqrt": lightgbm_model("Regressor", Y, reg_sqrt=True),
    "softplus": lightgbm_model("Regressor", TWO, objective="cross_entropy_lambda"),
    "rf": lightgbm_model("Classifier", THREE, boosting_type="rf", subsample=0.5, subsample_freq=1),
    "dart": lightgbm_model("Regressor", Y, boosting_type="dart"),
    "stump": lightgbm_model("Regressor", Y, min_child_samples=1000),
    "xgb binary": xgboost_model("Classifier", TWO),
    "xgb classes": xgboost_model("Classifier", THREE, num_parallel_tree=2),
    "xgb poisson": xgboost_model("Regressor", POSITIVE, objective="count:poisson"),
    "xgb logistic": xgboost_model("Regressor", TWO, objective="reg:logistic"),
    "xgb dart": xgboost_model("Regressor", Y, booster="dart", rate_drop=0.5),
    "xgb pruned": xgboost_model("Regressor", Y, tree_method="exact", gamma=30),
    "xgb targets": xgboost_model("Regressor", BOTH),
    "xgb vectors": xgboost_model("Regressor", BOTH, multi_strategy="multi_output_tree"),
    "forest": sklearn_model("RandomForestClassifier", WORDS, n_estimators=6),
    "forest of two": sklearn_model("RandomForestClassifier", TWO, n_estimators=6, max_depth=3),
    "forest targets": sklearn_model("ExtraTreesClassifier", np.c_[TWO, THREE], n_estimators=6),
    "forest outputs": sklearn_model("ExtraTreesRegressor", BOTH, n_estimators=6),
    "exponential": sklearn_model(
        "GradientBoostingClassifier", TWO, n_estimators=6, loss="exponential"
    ),
    "from zero": sklearn_model("GradientBoostingClassifier", TWO, n_estimators=6, init="zero"),
    "boosted classes": sklearn_model("GradientBoostingClassifier", WORDS, n_estimators=6),
    "stopped": sklearn_model("GradientBoostingRegressor", Y, n_iter_no_change=1, tol=0.3),
    "gamma": sklearn_model("HistGradientBoostingRegressor", POSITIVE, max_iter=6, loss="gamma"),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_predicts_as_in_its_library(name, device, tmp_path):
    source = MODELS[name]()
    rows = np.nan_to_num(NEW) if type(source).__name__.startswith("Gradient") else NEW
    be.save(be.import_model(source, device=device), tmp_path / "model")
    assert_same_predictions(source, rows, imported=be.load(tmp_path / "model"))
    assert_allclose(
        *(be.import_model(source, device=where).apply(rows) for where in ("cpu", device)), rtol=0
    )


def test_gpu_input_gives_gpu_output(card):
    for name in ("binary", "softplus", "sqrt", "forest of two", "xgb classes"):
        model = be.import_model(MODELS[name](), device="cuda")
        for method in {"predict", "predict_proba"} & set(dir(model)):
            result = getattr(model, method)(be.to_device(NEW, "cuda"))
            assert not isinstance(result, np.ndarray)
            assert_allclose(be.to_host(result), getattr(model, method)(NEW), rtol=1e-14)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_xgboost_files_keep_names_and_the_best_round(name, tmp_path):
    options = {"n_estimators": 200, "early_stopping_rounds": 5, "enable_categorical": True}
    source = xgboost.XGBClassifier(**XGBOOST_PARAMS | options)
    source.fit(FRAME, THREE, eval_set=[(NEW_FRAME, labels(frame(300, 1)[1], 3))], verbose=0)
    assert source.best_iteration + 1 < source.get_booster().num_boosted_rounds()
    source.save_model(tmp_path / name)
    assert_same_predictions(source, NEW_FRAME)
    assert_same_predictions(source, NEW_FRAME, imported=be.import_model(tmp_path / name))
    whole = source.get_booster().inplace_predict(NEW_FRAME)
    assert_allclose(be.import_model(source.get_booster()).predict_proba(NEW_FRAME), whole, 1e-5)


def test_a_lightgbm_file_may_have_a_byte_order_mark_and_windows_line_ends(tmp_path):
    source = lightgbm.LGBMClassifier(**LIGHTGBM_PARAMS).fit(FRAME, THREE)
    text = source.booster_.model_to_string()
    (tmp_path / "model").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    imported = be.import_model(str(tmp_path / "model"))
    assert_same_predictions(source, NEW_FRAME, imported=imported)
    assert_allclose(imported.decision_function(NEW_FRAME), source.predict(NEW_FRAME, True), 1e-12)
    gains = source.booster_.feature_importance("gain")
    assert_allclose(imported.feature_importances_, gains / gains.sum(), rtol=1e-5)
    with pytest.raises(ValueError, match="feature names should match"):
        imported.predict(NEW_FRAME.iloc[:, ::-1])


def test_ordered_categories_need_their_columns_named():
    ordered, new = (df.assign(grade=df["grade"].cat.as_ordered()) for df in (FRAME, NEW_FRAME))
    source = lightgbm.LGBMRegressor(**LIGHTGBM_PARAMS).fit(ordered, Y)
    with pytest.raises(ValueError, match="category_columns"):
        be.import_model(source)
    assert_same_predictions(
        source, new, imported=be.import_model(source, category_columns=["grade", 1])
    )
    with pytest.raises(ValueError, match="category_columns"):
        be.import_model(source, category_columns=["net size", "city", "grade"])


def with_non_ascii_labels():
    rows = pd.DataFrame({"city": pd.Categorical(["Köln", "Zürich"] * 20)})
    return xgboost.XGBRegressor(**XGBOOST_PARAMS, enable_categorical=True).fit(rows, np.arange(40))


def test_xgboost_3_5_keeps_its_labels_whole_under_another_key(tmp_path):
    cities = pd.Categorical(["Köln", "Zürich"] * 20)
    rows = pd.DataFrame({"size": np.ones(40), "city": cities})
    model = xgboost.XGBRegressor(**XGBOOST_PARAMS, enable_categorical=True).fit(rows, cities.codes)
    document = json.loads(model.get_booster().save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["cats"]["enc"] = [
        {"offsets": [], "utf8_bytes": []},
        {"offsets": [0, 5, 12], "utf8_bytes": list("KölnZürich".encode())},
    ]
    (tmp_path / "model.json").write_text(json.dumps(document))
    reordered = rows.assign(city=cities.reorder_categories(["Zürich", "Köln"]))
    found = be.import_model(tmp_path / "model.json").predict(reordered)
    np.testing.assert_allclose(found, model.predict(rows), atol=1e-6)


def with_categorical_trees():
    forest = MODELS["forest"]()
    forest.is_categorical_ = np.arange(5) == 1  # as scikit-learn 1.10 marks them
    return forest


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lightgbm_model("Regressor", Y, zero_as_missing=True), "zero_as_missing"),
        (lightgbm_model("Regressor", Y, linear_tree=True), "linear_tree"),
        (xgboost_model("Regressor", Y, booster="gblinear", max_depth=None), "gblinear"),
        (xgboost_model("Regressor", Y, missing=0), "missing=0"),
        (xgboost_model("Classifier", TWO, objective="binary:logitraw"), "no probabilities"),
        *[(with_non_ascii_labels, "non-ASCII")] * (Version(xgboost.__version__) < Version("3.5")),
        (with_categorical_trees, "categorical_features"),
        (sklearn_model("GradientBoostingRegressor", Y, n_estimators=2, init=Ridge()), "init"),
        (sklearn_model("RandomForestClassifier", 0 * TWO, n_estimators=2), "one class"),
        (sklearn_model("IsolationForest", None, n_estimators=2), "got sklearn.*IsolationForest"),
        (ensemble.RandomForestRegressor, "not fitted"),
    ],
)
def test_a_model_that_would_predict_differently_is_refused_with_the_reason(make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        be.import_model(make())


def test_a_file_that_is_not_a_model_is_refused_with_the_reason(tmp_path):
    booster = MODELS["binary"]().booster_
    text, xgboost_json = (
        booster.model_to_string(),
        MODELS["xgb binary"]().get_booster().save_raw("json"),
    )
    cases = {
        b"": "neither",
        b"\x80\x04pickle": "For a pickle",
        text[:2000].encode(): "cut short",
        bytes(xgboost_json[:2000]): "damaged",
        json.dumps(booster.dump_model()).encode(): "not written by save_model",
        text.replace("max_feature_idx=4", "max_feature_idx=1").encode(): "not valid|Treelite",
    }
    for content, cause in cases.items():
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            be.import_model(tmp_path / "model")


def test_an_imported_model_is_planned_and_inspected_but_never_fitted():
    imported = be.import_model(REGRESSORS["LightGBM"]().fit(FRAME, Y))
    assert be.explain(imported, FRAME, method="predict").seconds["cpu"] > 0
    assert (permutation_importance(imported, FRAME, Y, n_repeats=2).importances_mean > 0).all()
    for call in (imported.fit, lambda *data: be.explain(imported, *data)):
        with pytest.raises(ValueError, match="only predicts"):
            call(FRAME, Y)


def test_codes_are_never_taken_for_labels_nor_labels_for_codes():
    rows = FRAME[["grade", "steps"]].assign(code=np.nan_to_num(X[:, 1]) % 4)
    for regressor in (
        lightgbm.LGBMRegressor(**LIGHTGBM_PARAMS),
        xgboost.XGBRegressor(enable_categorical=True),
    ):
        with (
            pytest.raises(ValueError, match="not an array of codes"),
            warnings.catch_warnings(action="ignore"),
        ):
            be.import_model(regressor.fit(rows, Y)).predict(X[:, :3])
    # The one list of labels seems to belong to the one categorical column.
    source = lightgbm.LGBMRegressor(**LIGHTGBM_PARAMS).fit(rows, Y, categorical_feature=["code"])
    with pytest.raises(ValueError, match=r"'grade'.*category_columns"):
        be.import_model(source).predict(rows)
    assert_same_predictions(
        source, rows, imported=be.import_model(source, category_columns=["grade"])
    )


def test_integers_are_rounded_as_lightgbm_rounds_them(device):
    times = 1_700_000_000 + np.arange(600)[:, None] * 7
    assert_same_predictions(
        REGRESSORS["LightGBM"]().fit(times.astype(float), np.sin(times[:, 0] / 200)), times, device
    )


def test_an_xgboost_estimator_and_its_booster_differ_in_rounds_and_task(tmp_path):
    options = {"early_stopping_rounds": 2, "objective": "binary:logistic", "n_estimators": 99}
    source = xgboost.XGBRegressor(**XGBOOST_PARAMS | options)
    source.fit(X, TWO, eval_set=[(NEW, TWO[:300])], verbose=0).save_model(tmp_path / "model.json")
    assert_same_predictions(source, NEW, imported=be.import_model(tmp_path / "model.json"))
    bare = xgboost.Booster(model_file=tmp_path / "model.json")
    assert_allclose(be.import_model(bare).predict_proba(NEW)[:, 1], bare.inplace_predict(NEW), 1e-5)

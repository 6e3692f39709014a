import json
import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Ridge

import breakeven as be
from tests.frames import around, frame, labels, matrix

X, Y = matrix()
FRAME = frame()[0]
NEW, NEW_FRAME = matrix(300, seed=1)[0], frame(300, seed=1)[0]
LIGHT = {"n_estimators": 8, "verbose": -1, "min_data_per_group": 5, "n_jobs": 1}
EXTREME = {"n_estimators": 8, "max_depth": 4, "n_jobs": 1}


def assert_alike(source, rows, device="cpu", imported=None):
    imported = imported or be.import_model(source, device=device)
    tolerance = 2e-6 if isinstance(source, xgboost.XGBModel) else 1e-12
    if not hasattr(source, "classes_"):
        return assert_allclose(imported.predict(rows), source.predict(rows), tolerance, tolerance)
    assert_array_equal(imported.predict(rows), source.predict(rows))
    shares = (model.predict_proba(rows) for model in (imported, source))
    shares = (np.hstack(own) if isinstance(own, list) else own for own in shares)
    return assert_allclose(*shares, rtol=0, atol=tolerance)


def on_thresholds(source):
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
        nodes = np.hstack([own.nodes for a_round in source._predictors for own in a_round])
        columns, thresholds = nodes["feature_idx"], nodes["num_threshold"]
    else:
        trees = [own.tree_ for own in source.estimators_]
        columns = np.hstack([own.feature for own in trees]).clip(0)
        thresholds = np.hstack([own.threshold for own in trees])
    return around(X, columns, thresholds)


SOURCES = {
    "LightGBM": lambda: lightgbm.LGBMRegressor(**LIGHT),
    "XGBoost": lambda: xgboost.XGBRegressor(**EXTREME),
    "forest": lambda: ensemble.RandomForestRegressor(4, max_depth=5, random_state=0),
    "histograms": lambda: ensemble.HistGradientBoostingRegressor(max_iter=8),
}


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("library", SOURCES)
def test_values_on_and_beside_thresholds_go_the_same_way(library, real, device):
    source = SOURCES[library]().fit(X, Y)
    assert_alike(source, np.vstack([on_thresholds(source), NEW]).astype(real), device)


@pytest.mark.parametrize(
    "source",
    [
        lightgbm.LGBMRegressor(**LIGHT),
        lightgbm.LGBMClassifier(**LIGHT),
        xgboost.XGBRegressor(**EXTREME, enable_categorical=True),
        xgboost.XGBClassifier(**EXTREME, enable_categorical=True, max_cat_to_onehot=5),
        ensemble.HistGradientBoostingRegressor(max_iter=8),
        ensemble.HistGradientBoostingClassifier(max_iter=8),
    ],
    ids=lambda source: type(source).__name__,
)
def test_categories_are_matched_by_name(source, device, tmp_path):
    source.fit(FRAME, labels(Y, 3))
    assert_alike(source, NEW_FRAME, device)
    imported = be.import_model(source, device=device)
    plain = NEW_FRAME.astype({"city": object, "grade": float})
    plain.to_parquet(tmp_path / "new.parquet")
    for rows in (plain, be.read(tmp_path / "new.parquet")):
        assert_array_equal(imported.predict(rows), imported.predict(NEW_FRAME))


@pytest.mark.parametrize("library", ["LightGBM", "XGBoost", "histograms"])
def test_codes_that_no_split_lists_go_where_the_library_sends_them(library, device):
    source, options = SOURCES[library](), {}
    if library == "XGBoost":
        source.set_params(feature_types=list("qcqcq"), enable_categorical=True)
    elif library == "LightGBM":
        options["categorical_feature"] = [1, 3]
    else:
        source.set_params(categorical_features=[1, 3])
    source.fit(X, Y, **options)
    odd = NEW.copy()
    odd[:, [1, 3]] = np.random.default_rng(0).choice([0, 1.5, 2, 5, 7, 40, -1, np.nan], (300, 2))
    assert_alike(source, np.vstack([NEW, odd]), device)


@pytest.mark.parametrize("library", ["LightGBM", "XGBoost"])
def test_an_absent_cell_means_what_it_does_to_the_library(library, device):
    sparse = scipy.sparse.csr_matrix(np.nan_to_num(X))
    sparse.data[::9] = 0
    assert_alike(SOURCES[library]().fit(sparse, Y), sparse, device)


def light(kind, y, **options):
    return lambda: getattr(lightgbm, f"LGBM{kind}")(**LIGHT | options).fit(X, y)


def extreme(kind, y, **options):
    return lambda: getattr(xgboost, f"XGB{kind}")(**EXTREME | options).fit(X, y)


def scikit(name, y, **options):
    return lambda: getattr(ensemble, name)(random_state=0, **options).fit(np.nan_to_num(X), y)


TWO, THREE, POSITIVE = labels(Y, 2), labels(Y, 3), np.exp(Y / 3)
WORDS, BOTH = np.array(["low", "mid", "top"])[THREE], np.column_stack([Y, POSITIVE])
KINDS = {
    "binary": light("Classifier", TWO, sigmoid=0.7),
    "entropy": light("Classifier", TWO, objective="xentropy"),
    "xgb as regression": extreme("Classifier", TWO, objective="reg:logistic"),
    "words": light("Classifier", WORDS),
    "ova": light("Classifier", THREE, objective="multiclassova"),
    "tweedie": light("Regressor", POSITIVE, objective="tweedie"),
    "sqrt": light("Regressor", Y, reg_sqrt=True),
    "softplus": light("Regressor", TWO, objective="cross_entropy_lambda"),
    "rf": light("Classifier", THREE, boosting_type="rf", subsample=0.5, subsample_freq=1),
    "dart": light("Regressor", Y, boosting_type="dart"),
    "stump": light("Regressor", Y, min_child_samples=1000),
    "xgb binary": extreme("Classifier", TWO),
    "xgb classes": extreme("Classifier", THREE, num_parallel_tree=2),
    "xgb poisson": extreme("Regressor", POSITIVE, objective="count:poisson"),
    "xgb logistic": extreme("Regressor", TWO, objective="reg:logistic"),
    "xgb dart": extreme("Regressor", Y, booster="dart", rate_drop=0.5),
    "xgb pruned": extreme("Regressor", Y, tree_method="exact", gamma=30),
    "xgb targets": extreme("Regressor", BOTH),
    "xgb vectors": extreme("Regressor", BOTH, multi_strategy="multi_output_tree"),
    "forest": scikit("RandomForestClassifier", WORDS, n_estimators=6),
    "forest of two": scikit("RandomForestClassifier", TWO, n_estimators=6, max_depth=3),
    "forest targets": scikit("ExtraTreesClassifier", np.c_[TWO, THREE], n_estimators=6),
    "forest outputs": scikit("ExtraTreesRegressor", BOTH, n_estimators=6),
    "exponential": scikit("GradientBoostingClassifier", TWO, n_estimators=6, loss="exponential"),
    "from zero": scikit("GradientBoostingClassifier", TWO, n_estimators=6, init="zero"),
    "boosted classes": scikit("GradientBoostingClassifier", WORDS, n_estimators=6),
    "stopped": scikit("GradientBoostingRegressor", Y, n_iter_no_change=1, tol=0.3),
    "gamma": scikit("HistGradientBoostingRegressor", POSITIVE, max_iter=6, loss="gamma"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_predicts_as_in_its_library(kind, device, tmp_path):
    source = KINDS[kind]()
    rows = np.nan_to_num(NEW) if type(source).__name__.startswith("Gradient") else NEW
    be.save(be.import_model(source, device=device), tmp_path / "model")
    assert_alike(source, rows, imported=be.load(tmp_path / "model"))
    assert_allclose(
        *(be.import_model(source, device=own).apply(rows) for own in ("cpu", device)), rtol=0
    )


def test_gpu_input_gives_gpu_output(card):
    for kind in ("binary", "softplus", "sqrt", "forest of two", "xgb classes"):
        model = be.import_model(KINDS[kind](), device="cuda")
        for method in {"predict", "predict_proba"} & set(dir(model)):
            result = getattr(model, method)(be.to_device(NEW, "cuda"))
            assert not isinstance(result, np.ndarray)
            assert_allclose(be.to_host(result), getattr(model, method)(NEW), rtol=1e-14)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_xgboost_files_keep_names_and_the_best_round(name, tmp_path):
    options = {"n_estimators": 200, "early_stopping_rounds": 5, "enable_categorical": True}
    source = xgboost.XGBClassifier(**EXTREME | options)
    source.fit(FRAME, THREE, eval_set=[(NEW_FRAME, labels(frame(300, 1)[1], 3))], verbose=0)
    assert source.best_iteration + 1 < source.get_booster().num_boosted_rounds()
    source.save_model(tmp_path / name)
    assert_alike(source, NEW_FRAME)
    assert_alike(source, NEW_FRAME, imported=be.import_model(tmp_path / name))
    whole = source.get_booster().inplace_predict(NEW_FRAME)
    assert_allclose(be.import_model(source.get_booster()).predict_proba(NEW_FRAME), whole, 1e-5)


def test_a_lightgbm_file_reads_alike_with_a_mark_and_windows_line_ends(tmp_path):
    source = lightgbm.LGBMClassifier(**LIGHT).fit(FRAME, THREE)
    text = source.booster_.model_to_string()
    (tmp_path / "model").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    imported = be.import_model(str(tmp_path / "model"))
    assert_alike(source, NEW_FRAME, imported=imported)
    assert_allclose(imported.decision_function(NEW_FRAME), source.predict(NEW_FRAME, True), 1e-12)
    gains = source.booster_.feature_importance("gain")
    assert_allclose(imported.feature_importances_, gains / gains.sum(), rtol=1e-5)
    with pytest.raises(ValueError, match="feature names should match"):
        imported.predict(NEW_FRAME.iloc[:, ::-1])


def test_ordered_categories_need_their_columns_named():
    ordered, new = (own.assign(grade=own["grade"].cat.as_ordered()) for own in (FRAME, NEW_FRAME))
    source = lightgbm.LGBMRegressor(**LIGHT).fit(ordered, Y)
    with pytest.raises(ValueError, match="category_columns"):
        be.import_model(source)
    assert_alike(source, new, imported=be.import_model(source, category_columns=["grade", 1]))
    with pytest.raises(ValueError, match="category_columns"):
        be.import_model(source, category_columns=["net size", "city", "grade"])


def with_foreign_labels():
    rows = pd.DataFrame({"city": pd.Categorical(["Köln", "Zürich"] * 20)})
    return xgboost.XGBRegressor(**EXTREME, enable_categorical=True).fit(rows, np.arange(40))


def with_categorical_trees():
    forest = KINDS["forest"]()
    forest.is_categorical_ = np.arange(5) == 1  # as scikit-learn 1.10 marks them
    return forest


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (light("Regressor", Y, zero_as_missing=True), "zero_as_missing"),
        (light("Regressor", Y, linear_tree=True), "linear_tree"),
        (extreme("Regressor", Y, booster="gblinear", max_depth=None), "gblinear"),
        (extreme("Regressor", Y, missing=0), "missing=0"),
        (extreme("Classifier", TWO, objective="binary:logitraw"), "no probabilities"),
        (with_foreign_labels, "non-ASCII"),
        (with_categorical_trees, "categorical_features"),
        (scikit("GradientBoostingRegressor", Y, n_estimators=2, init=Ridge()), "init"),
        (scikit("RandomForestClassifier", 0 * TWO, n_estimators=2), "one class"),
        (scikit("IsolationForest", None, n_estimators=2), "got sklearn.*IsolationForest"),
        (ensemble.RandomForestRegressor, "not fitted"),
    ],
)
def test_what_would_be_lost_is_refused_by_name(make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        be.import_model(make())


def test_a_file_that_is_no_model_says_so(tmp_path):
    booster = KINDS["binary"]().booster_
    text, extreme_text = (
        booster.model_to_string(),
        KINDS["xgb binary"]().get_booster().save_raw("json"),
    )
    cases = {
        b"": "neither",
        b"\x80\x04pickle": "For a pickle",
        text[:2000].encode(): "cut short",
        bytes(extreme_text[:2000]): "damaged",
        json.dumps(booster.dump_model()).encode(): "not written by save_model",
        text.replace("max_feature_idx=4", "max_feature_idx=1").encode(): "not sound|Treelite",
    }
    for content, cause in cases.items():
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            be.import_model(tmp_path / "model")


def test_an_imported_model_is_planned_and_inspected_but_never_fitted():
    imported = be.import_model(SOURCES["LightGBM"]().fit(FRAME, Y))
    assert be.explain(imported, FRAME, method="predict").seconds["cpu"] > 0
    assert (permutation_importance(imported, FRAME, Y, n_repeats=2).importances_mean > 0).all()
    for call in (imported.fit, lambda *data: be.explain(imported, *data)):
        with pytest.raises(ValueError, match="only predicts"):
            call(FRAME, Y)


def test_codes_are_never_taken_for_labels_nor_labels_for_codes():
    rows = FRAME[["grade", "steps"]].assign(code=np.nan_to_num(X[:, 1]) % 4)
    for kind in (lightgbm.LGBMRegressor(**LIGHT), xgboost.XGBRegressor(enable_categorical=True)):
        with (
            pytest.raises(ValueError, match="not an array of codes"),
            warnings.catch_warnings(action="ignore"),
        ):
            be.import_model(kind.fit(rows, Y)).predict(X[:, :3])
    # The one list of labels seems to belong to the one categorical column.
    source = lightgbm.LGBMRegressor(**LIGHT).fit(rows, Y, categorical_feature=["code"])
    with pytest.raises(ValueError, match=r"'grade'.*category_columns"):
        be.import_model(source).predict(rows)
    assert_alike(source, rows, imported=be.import_model(source, category_columns=["grade"]))


def test_integers_are_rounded_as_lightgbm_rounds_them(device):
    times = 1_700_000_000 + np.arange(600)[:, None] * 7
    assert_alike(
        SOURCES["LightGBM"]().fit(times.astype(float), np.sin(times[:, 0] / 200)), times, device
    )


def test_the_kind_of_object_decides_rounds_and_task(tmp_path):
    options = {"early_stopping_rounds": 2, "objective": "binary:logistic", "n_estimators": 99}
    source = xgboost.XGBRegressor(**EXTREME | options)
    source.fit(X, TWO, eval_set=[(NEW, TWO[:300])], verbose=0).save_model(tmp_path / "model.json")
    assert_alike(source, NEW, imported=be.import_model(tmp_path / "model.json"))
    bare = xgboost.Booster(model_file=tmp_path / "model.json")
    assert_allclose(be.import_model(bare).predict_proba(NEW)[:, 1], bare.inplace_predict(NEW), 1e-5)

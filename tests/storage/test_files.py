"""`save` and `load` keep the whole state, and read every earlier format."""

import copy
import errno
import json
import os
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.pipeline import make_pipeline

import breakeven as be
from breakeven.base.migrations import STATE_FORMAT
from breakeven.storage.foreign_classes import splitters, step_class
from breakeven.utils.class_names import ESTIMATOR_MODULES
from tests.storage.zoo import LABELS, MIXED, NUMBERS, SAMPLES, Y, load_pickles, models, predictions

FORMATS = range(1, STATE_FORMAT + 1)


@pytest.fixture
def round_trip(tmp_path):
    def save_and_load(model):
        be.save(model, tmp_path / "model")
        return be.load(tmp_path / "model")

    return save_and_load


def assert_same(value, other):
    """Compare two values deeply, types included."""
    assert type(value) is type(other)
    if hasattr(value, "toarray"):
        assert_same(value.toarray(), other.toarray())
    elif isinstance(value, np.ndarray | np.generic | float):
        assert_array_equal(value, other, strict=True)
        assert_array_equal(np.ma.getmaskarray(value), np.ma.getmaskarray(other))
    elif isinstance(value, dict):
        assert value.keys() == other.keys()
        assert_same(list(value.values()), [other[key] for key in value])
    elif isinstance(value, list | tuple):
        for pair in zip(value, other, strict=True):
            assert_same(*pair)
    elif hasattr(value, "dist"):
        assert_same(*((item.dist.name, item.args, item.kwds) for item in (value, other)))
    elif isinstance(value, type):
        assert value is other
    elif hasattr(value, "__dict__") or isinstance(value, np.random.RandomState):
        assert_same(value.__getstate__(), other.__getstate__())
    else:
        assert value == other


def test_every_way_of_storing_keeps_the_whole_state(round_trip, tmp_path):
    def through_joblib(model):
        return joblib.load(*joblib.dump(model, tmp_path / "model.joblib"), mmap_mode=None)

    for name, model in models().items():
        last = model[-1] if "pipeline" in name else model
        assert last.__getstate__()["_state_format"] == STATE_FORMAT
        for restore in (round_trip, through_joblib, copy.deepcopy):
            restored = restore(model)
            assert_same(model, restored)
            assert predictions(restored, name) == predictions(model, name)


@pytest.mark.parametrize("number", FORMATS)
def test_what_each_format_stored_still_predicts_the_same(number, device):
    folder = SAMPLES / str(number)
    known = json.loads((folder / "answers.json").read_text())
    stored = [(name, be.load(folder / f"{name}.be")) for name in known if name in models()]
    pickles = load_pickles(folder)
    assert pickles.keys() == known.keys()
    if number == STATE_FORMAT:
        names = {cls.__name__ for _, model in stored for cls in type(model).__mro__}
        assert names | {"LGBMTrees", "SvmBlend"} >= set(ESTIMATOR_MODULES)
    for name, model in [*stored, *pickles.items()]:
        with be.config(device=device):
            found = predictions(model, name)
        assert found.keys() >= known[name].keys()
        for method, expected in known[name].items():
            if isinstance(expected[0], str):
                assert found[method] == expected
            else:
                assert_allclose(np.array(found[method], float), expected, rtol=1e-9, atol=1e-12)


def test_every_public_estimator_can_be_saved():
    assert {name for name in be.__all__ if hasattr(getattr(be, name), "fit")} <= set(
        ESTIMATOR_MODULES
    )


def test_a_loaded_model_can_continue_training(round_trip):
    for model, more in (
        (be.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3), {"max_iter": 6}),
        (be.RandomForestRegressor(3), {"n_estimators": 6}),
    ):
        model.set_params(warm_start=True).fit(MIXED, Y)
        pair = [m.set_params(**more).fit(MIXED, Y) for m in (round_trip(model), model)]
        assert_array_equal(*(m.predict(MIXED) for m in pair))
    pca = be.PCA(2).partial_fit(NUMBERS[:9])
    assert_array_equal(*(m.partial_fit(NUMBERS[9:]).components_ for m in (round_trip(pca), pca)))
    search = round_trip(models()["randomized-numbers"])
    assert search.score(NUMBERS, Y) == r2_score(Y, search.predict(NUMBERS))
    assert search.fit(NUMBERS, Y).best_params_ == models()["randomized-numbers"].best_params_


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["a\n", "é\ud800"]),
        np.array([True, False]),
        np.array([2**62, -5], ">i8"),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    ],
)
def test_labels_come_back_as_they_were(classes, round_trip):
    y = classes[1 * (Y > 1)]
    model = be.SVC().fit(NUMBERS, y)
    assert_array_equal(round_trip(model).predict(NUMBERS), model.predict(NUMBERS))


def test_settings_and_unfitted_models_are_kept(round_trip):
    with sklearn.config_context(enable_metadata_routing=True):
        model = round_trip(be.SVC(C=np.inf).set_fit_request(sample_weight="alias"))
        assert model.get_metadata_routing().fit.requests == {"sample_weight": "alias"}
    assert np.inf == model.C
    assert not hasattr(model, "classes_")
    scores = round_trip(be.PCA(1).set_output(transform="pandas").fit(NUMBERS)).transform(NUMBERS)
    assert list(scores.columns) == ["pca0"]
    for listed in (MIXED.columns[1:], MIXED.dtypes == "category"):
        forest = round_trip(be.RandomForestRegressor(2, categorical_features=listed)).fit(MIXED, Y)
        assert forest.is_categorical_.tolist() == [False, True, True]


SCALERS = "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "Normalizer"


@pytest.mark.parametrize("name", [*splitters(), "Pipeline", *SCALERS])
def test_every_listed_splitter_and_step_is_kept(name, round_trip):
    needs = {"LeavePOut": [2], "LeavePGroupsOut": [2], "PredefinedSplit": [np.arange(40) % 2]}
    if name in splitters():
        model = be.GridSearchCV(
            be.SVR(), {}, cv=getattr(model_selection, name)(*needs.get(name, []))
        )
    else:
        step = make_pipeline("passthrough") if name == "Pipeline" else step_class(name)()
        model = make_pipeline(step, be.SVR()).fit(pd.DataFrame(NUMBERS, columns=list("abcd")), Y)
    assert_same(model, round_trip(model))


class Subclass(be.SVC):
    pass


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (be.SVC(kernel=lambda a, b: a @ b.T), r"SVC\.kernel is a builtins.function"),
        (be.GridSearchCV(be.SVC(), {}, scoring=make_scorer(r2_score)), r"GridSearchCV\.scoring"),
        (be.GridSearchCV(Ridge(), {}), r"\.estimator is a sklearn.*Ridge"),
        (Subclass(), "Subclass"),
        ("model.be", "an estimator and then a path"),
    ],
)
def test_a_part_that_holds_code_is_refused_by_name_and_the_old_file_stays(model, cause, tmp_path):
    (path := tmp_path / "model").write_text("old")
    if isinstance(model, be.SVC):
        model.fit(NUMBERS, LABELS)
    with pytest.raises(TypeError, match=cause):
        be.save(model, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (path := tmp_path / "model").write_text("old")
    monkeypatch.setattr(zipfile.ZipFile, "writestr", fail)
    with pytest.raises(OSError, match=r"No space.*model'"):
        be.save(models()["svc-numbers"], path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")

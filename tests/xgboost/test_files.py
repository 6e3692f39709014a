"""Model files go both ways between XGBoost and breakeven, and describe the same trees."""

import copy
import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
import breakeven.xgboost as xgb
from tests.xgboost.samples import BINARY, CLASSES, POSITIVE, X_VAL, X, Y, predict, train_both

MODELS = {
    "regression": ({}, Y),
    "binary": ({"objective": "binary:logistic"}, BINARY),
    "hinge": ({"objective": "binary:hinge"}, BINARY),
    "poisson": ({"objective": "count:poisson"}, POSITIVE),
    "classes": ({"objective": "multi:softmax", "num_class": 3, "num_parallel_tree": 2}, CLASSES),
    "quantiles": ({"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.9]}, Y),
    "targets": ({}, np.c_[Y, POSITIVE]),
    "vector leaves": ({"multi_strategy": "multi_output_tree"}, np.c_[Y, POSITIVE]),
    "dart": ({"booster": "dart", "rate_drop": 0.5}, Y),
    "pruned": ({"tree_method": "exact", "gamma": 30, "max_depth": 5}, Y),
    "ranking": ({"objective": "rank:ndcg"}, CLASSES),
}


def with_categories(rows, seed=0):
    """Make a frame with text and integer categories, each in its own order and with gaps."""
    rng, frame = np.random.default_rng(seed), pd.DataFrame(rows, columns=list("abcde"))
    text = pd.Categorical(
        frame.a.map("kind {:g}".format), [f"kind {i}" for i in rng.permutation(10) - 4]
    )
    numbers = pd.Categorical(frame.b.astype("Int64"), rng.permutation(9) - 4)
    return frame.assign(a=text, b=numbers, e=frame.e + rng.random(len(frame)))


@pytest.mark.parametrize("suffix", ["json", "ubj"])
@pytest.mark.parametrize("name", MODELS)
def test_each_library_loads_the_others_file(name, suffix, tmp_path):
    path = tmp_path / f"model.{suffix}"
    for booster, other in zip(train_both(*MODELS[name]), (xgboost, xgb), strict=True):
        booster.save_model(path)
        loaded = other.Booster(model_file=path)
        for options in ({}, {"output_margin": True}, {"iteration_range": (1, 3)}):
            assert_allclose(*(predict(b, X_VAL, **options) for b in (loaded, booster)), 1e-5, 1e-6)
        if name != "pruned":
            assert_array_equal(*(predict(b, pred_leaf=True) for b in (loaded, booster)))


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_categories_are_matched_by_label_in_both_libraries(suffix, tmp_path):
    path, rows, new = tmp_path / f"model.{suffix}", with_categories(X), with_categories(X_VAL, 1)
    new.loc[:20, "a"] = "kind 5"  # This category has no training rows.
    ours, theirs = train_both({"max_depth": 5}, Y, rows, 8, enable_categorical=True)
    for booster, other in ((ours, xgboost), (theirs, xgb)):
        booster.save_model(path)
        loaded = other.Booster(model_file=path)
        assert_allclose(predict(loaded, new), predict(booster, new), atol=1e-5)
        assert loaded.feature_types == ["c", "c", "float", "float", "float"]
    ours.save_model(path)
    assert_allclose(be.import_model(path).predict(new), predict(ours, new), atol=1e-6)


def test_values_beside_a_threshold_take_the_same_side_in_xgboost():
    rows = np.random.default_rng(0).normal(size=(300, 1))
    ours = xgb.train({"max_depth": 6}, xgb.DMatrix(rows, np.sin(9 * rows[:, 0])), 3)
    splits = ours.trees_to_dataframe().Split.dropna().to_numpy(np.float32)
    beside = np.r_[splits, np.nextafter(splits, -np.inf), splits * (1 - 1e-9)][:, None]
    assert_allclose(
        predict(xgboost.Booster(model_file=ours.save_raw()), beside),
        predict(ours, beside),
        atol=1e-6,
    )


@pytest.mark.parametrize("name", ["classes", "vector leaves", "poisson"])
def test_a_copy_predicts_exactly_the_same(name, tmp_path):
    params, y = MODELS[name]
    booster = xgb.train(params, xgb.DMatrix(with_categories(X), y), 3)
    booster.set_attr(note="é")
    be.save(booster, tmp_path / "model.be")
    from_json = xgb.Booster(model_file=booster.save_raw("json"))
    copies = (
        pickle.loads(pickle.dumps(booster)),
        copy.deepcopy(booster),
        be.load(tmp_path / "model.be"),
    )
    for other in (*copies, from_json):
        assert_array_equal(
            predict(other, with_categories(X_VAL, 1)), predict(booster, with_categories(X_VAL, 1))
        )
        assert other.attributes() == {"note": "é"}


def test_slices_match_xgboost():
    ours, theirs = train_both(*MODELS["classes"], n_rounds=6)
    for rounds in (2, slice(1, 4), slice(0, 6, 2), slice(None, 2)):
        assert_allclose(
            *(predict(b[rounds], output_margin=True) for b in (ours, theirs)), atol=1e-4
        )
    assert len(list(ours)) == 6
    with pytest.raises(IndexError):
        ours[2:9]


def test_dumps_are_those_of_xgboost():
    theirs = train_both({}, Y, with_categories(X), enable_categorical=True)[1]
    ours = xgb.Booster(model_file=theirs.save_raw())
    figures = ["ID", "Feature", "Split", "Yes", "No", "Missing", "Gain", "Cover"]
    pd.testing.assert_frame_equal(
        *(
            pd.read_csv(io.StringIO(b.trees_to_dataframe()[figures].to_csv()))
            for b in (ours, theirs)
        ),
        check_dtype=False,
        rtol=1e-5,
    )

    def rounded(text):
        return json.loads(text, parse_float=lambda number: round(float(number), 2))

    for with_stats in (False, True):
        found, expected = (
            list(map(rounded, b.get_dump("", with_stats, "json"))) for b in (ours, theirs)
        )
        assert found == expected
    lines = (
        pd.Series(b.get_dump()).str.replace(r"(<|leaf=)[-\d.e]+", r"\1", regex=True)
        for b in (ours, theirs)
    )
    pd.testing.assert_series_equal(*lines)


@pytest.mark.parametrize("raw_format", ["json", "ubj"])
def test_a_damaged_file_gives_an_error_or_a_valid_model(raw_format):
    rows, rng = with_categories(X[:200]), np.random.default_rng(0)
    content, n_refused = (
        xgb.train({"max_depth": 2}, xgb.DMatrix(rows, Y[:200]), 2).save_raw(raw_format),
        0,
    )
    for _ in range(400):
        damaged = content.copy()
        damaged[rng.integers(len(content))] = rng.choice([*b"0129-[", rng.integers(256)])
        try:
            booster = xgb.Booster(
                model_file=damaged[
                    : rng.choice([len(content), rng.integers(len(content))], p=[0.9, 0.1])
                ]
            )
            assert len(booster.inplace_predict(X[:5])) == 5
        except ValueError:
            n_refused += 1
    assert n_refused > 100


@pytest.mark.parametrize("suffix", ["json", "ubj"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint16"])
def test_integer_categories_keep_their_type(dtype, suffix, tmp_path):
    if (dtype, suffix) == ("uint16", "ubj") and xgboost.__version__ < "3.4":
        pytest.skip("XGBoost cannot yet read this type from UBJSON.")
    labels = np.iinfo(dtype).max - 3 * CLASSES
    rows, path = (
        pd.DataFrame({"a": labels.astype(dtype)}, dtype="category"),
        tmp_path / f"m.{suffix}",
    )
    ours = xgb.train({}, xgb.DMatrix(rows, Y), 2)
    xgb.Booster(model_file=ours.save_raw()).save_model(path)
    theirs = xgboost.Booster(model_file=path)
    assert_allclose(predict(theirs, rows), predict(ours, rows), 1e-6)
    theirs.save_model(path)
    assert_array_equal(predict(xgb.Booster(model_file=path), rows), predict(ours, rows))

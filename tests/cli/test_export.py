"""`breakeven export`."""

import pickle
from pathlib import Path

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import treelite
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
import breakeven.xgboost as xgb
from tests.cli.samples import GRADES, NEW, NUMBERS, OLD, PRICES


def with_times(frame, seed):
    """Spread the dates over four centuries and all hours, and leave some out."""
    rng = np.random.default_rng(seed)
    hours = rng.integers(-200 * 8766, 200 * 8766, len(frame)).astype("m8[h]")
    opened = pd.Series(np.datetime64("2000-01-01", "s") + hours).mask(rng.random(len(frame)) < 0.1)
    return frame.assign(opened=opened, price=frame.price + 999 * opened.dt.month.fillna(0))


@pytest.mark.parametrize("family", ["boosting", "forest", "svm"])
@pytest.mark.parametrize("task", [GRADES, PRICES], ids=["classes", "numbers"])
def test_onnx_takes_the_tables_own_columns(task, family, run_json, breakeven):
    with_times(OLD, 0).to_parquet("times.parquet")
    run_json(f"train times.parquet {task} --model {family} -o m.be")
    assert breakeven("export m.be -o m.onnx").status == 0
    model, session = be.load("m.be"), onnxruntime.InferenceSession("m.onnx")
    assert [own.name for own in session.get_inputs()] == list(model.feature_names_in_)
    rows = with_times(NEW, 1).assign(region=NEW.region.mask(NEW.index < 3, "south"))
    feed = {name: rows[name].to_numpy(object) for name in ("region", "noise")}
    feed |= {name: rows[name].to_numpy(float) for name in ("amount", "insured")}
    feed["opened"] = (
        (rows.opened - pd.Timestamp(0, unit="s").as_unit("s")).dt.total_seconds().to_numpy()
    )
    for output, found in zip(session.get_outputs(), session.run(None, feed), strict=True):
        if hasattr(model, output.name):
            same = assert_allclose if found.dtype.kind == "f" else assert_array_equal
            same(found, getattr(model, output.name)(rows))


def test_lightgbm_gets_the_real_names_and_labels(run_json, breakeven):
    run_json(f"train old.parquet {PRICES} -o m.be")
    assert breakeven("export m.be -o m.txt").status == 0
    booster, dates = lightgbm.Booster(model_file="m.txt"), NEW.opened.dt
    parts = {"opened_days": (NEW.opened - pd.Timestamp(0)).dt.days, "opened_month": dates.month}
    rows = NEW.assign(**parts, opened_weekday=dates.weekday)[booster.feature_name()]
    rows = rows.astype({"region": "category", "noise": "category"})
    assert_allclose(booster.predict(rows), be.load("m.be").predict(NEW), 1e-12)


def test_the_other_forms(breakeven):
    X, y = NUMBERS.to_numpy()[:, :2], NUMBERS.price
    be.save(forest := be.RandomForestRegressor(2).fit(X, y), "forest.be")
    be.save(svm := be.SVR().fit(X, y), "svm.be")
    be.save(booster := xgb.train({}, xgb.DMatrix(X, y), 2), "booster.be")
    for line in ("forest.be -o f.pkl", "forest.be -o f.treelite", "svm.be -o s.libsvm"):
        assert breakeven(f"export {line}").status == 0
    assert breakeven("export booster.be -o b.ubj").status == 0
    assert_allclose(pickle.loads(Path("f.pkl").read_bytes()).predict(X), forest.predict(X))
    predicted = treelite.gtil.predict(treelite.Model.deserialize("f.treelite"), X)
    assert_allclose(predicted.ravel(), forest.predict(X))
    assert Path("s.libsvm").read_text() == svm.to_libsvm()
    loaded = xgboost.Booster(model_file="b.ubj")
    assert_allclose(loaded.inplace_predict(X), booster.inplace_predict(X), 1e-6)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("p.txt", "no LightGBM form. It can be .onnx, .pkl."), ("p.pmml", "must end in .onnx")],
)
def test_a_form_that_the_model_lacks_is_refused(name, cause, breakeven):
    be.save(be.PCA(1).fit(NUMBERS), "p.be")
    status, _, error = breakeven(f"export p.be -o {name}")
    assert status and cause in " ".join(error.split()) and not Path(name).exists()

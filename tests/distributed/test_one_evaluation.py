"""A call's lazy arguments keep their rows matched, with a client and without."""

from contextlib import nullcontext

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import breakeven as be
import breakeven.lightgbm as lgb
from breakeven.distributed.collections import compute_together, materialized
from tests.distributed.clusters import started

KEYS = np.random.default_rng(0).permutation(4000)
FEATURES = pd.DataFrame({"key": KEYS, "x": np.sin(KEYS), "other": 1.0})
TARGETS = pd.DataFrame({"key": np.arange(4000), "y": np.sin(np.arange(4000)), "weight": 2.0})


@pytest.fixture(scope="module", params=[False, True], ids=["alone", "client"])
def scheduler(request):
    with started("cpu", 2) if request.param else nullcontext():
        yield


def merged():
    return dd.from_pandas(FEATURES, 8).merge(dd.from_pandas(TARGETS, 8), on="key")


@pytest.mark.parametrize("arrays", ["", "X", "y", "Xy"])
def test_a_merged_frame(scheduler, arrays):
    frame = merged()
    X = frame[["x"]].to_dask_array() if "X" in arrays else frame[["x"]]
    y = frame["y"].to_dask_array() if "y" in arrays else frame["y"]
    model = be.HistGradientBoostingRegressor(max_iter=5, learning_rate=0.7).fit(
        X, y, frame["weight"]
    )
    assert model.score(X, y, frame["weight"]) > 0.99


def test_a_random_step_that_x_and_y_share(scheduler):
    whole = dd.from_pandas(FEATURES.assign(y=FEATURES["x"]), 4)
    frame = whole.map_partitions(lambda part: part.sample(frac=1), meta=whole._meta)
    X, y = frame[["x"]], frame["y"]
    search = be.GridSearchCV(be.RandomForestRegressor(2, max_depth=6), {}, cv=2)
    for model in (
        be.HistGradientBoostingRegressor(max_iter=5, learning_rate=0.7),
        search,
        lgb.LGBMRegressor(),
    ):
        assert model.fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("scheduler", [True], indirect=True, ids=["client"])
@pytest.mark.parametrize("is_merged", [False, True])
def test_a_call_shares_no_partition_with_one_that_is_still_running(scheduler, is_merged):
    whole = merged() if is_merged else dd.from_pandas(FEATURES.assign(y=FEATURES["x"]), 4).persist()
    frame = whole.map_partitions(lambda part: part.sample(frac=1), meta=whole._meta)
    with materialized({"X": frame[["x"]], "y": frame["key"]}):
        X, y = compute_together(frame[["x"]], frame["y"])
    assert_array_equal(np.ravel(X), y)

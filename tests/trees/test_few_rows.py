"""One row of a frame, or a dictionary, is predicted as it would be among many rows."""

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
from breakeven.trees import model as tree_model

RANDOM, N_ROWS = np.random.default_rng(0), 300
FRAME = pd.DataFrame(
    {
        "size": np.where(RANDOM.random(N_ROWS) < 0.2, np.nan, RANDOM.normal(size=N_ROWS)),
        "narrow": RANDOM.normal(size=N_ROWS).astype(np.float32),
        "count": RANDOM.integers(9, size=N_ROWS),
        "flag": RANDOM.random(N_ROWS) < 0.5,
        "kind": pd.Categorical(RANDOM.choice(["a", "b", "", "7", None], N_ROWS)),
        "name": RANDOM.choice(["x", "y", "z"], N_ROWS),
        "code": pd.Categorical(RANDOM.integers(4, size=N_ROWS) * 10),
    }
)
RARER = FRAME.assign(
    day=pd.Categorical(pd.to_datetime(FRAME["count"], unit="D")),
    big=pd.Categorical(2**60 + FRAME["count"] % 2),
    nullable=FRAME["count"].astype("Int64").where(FRAME["flag"]),
)
Y = sum(pd.factorize(FRAME[name])[0] % 3 for name in FRAME)
NUMBERS = FRAME[["size", "narrow", "count", "flag"]].fillna(0)
TREES = be.HistGradientBoostingRegressor(max_iter=9), be.RandomForestRegressor(3, random_state=0)


@pytest.mark.parametrize("model", TREES, ids=["boosting", "forest"])
@pytest.mark.parametrize("frame", [FRAME, RARER, NUMBERS], ids=["plain", "rarer", "numbers"])
def test_a_row_is_predicted_as_in_a_table(model, frame, monkeypatch):
    model.fit(frame, Y)
    new = frame[:40].replace({"name": {"z": "unseen"}})
    expected = model.predict(pa.table(new))
    if frame is not RARER:
        monkeypatch.delattr(tree_model, "predict")  # The general path would now fail.
    records = [dict(reversed(record.items())) for record in new.to_dict("records")]
    assert_array_equal(model.predict(records), expected)
    for row, record in enumerate(records):
        assert model.predict(record) == model.predict(new[row : row + 1]) == expected[row]


@pytest.mark.parametrize("name", ["svm", "pca", "imported"])
def test_every_model_takes_dictionaries(name):
    if name == "imported":
        model = be.import_model(lightgbm.LGBMRegressor(verbose=-1).fit(NUMBERS, Y))
    else:
        model = (be.SVR() if name == "svm" else be.PCA(2)).fit(NUMBERS, Y)
    apply = model.transform if name == "pca" else model.predict
    assert_allclose(apply(NUMBERS[:3].to_dict("records")), apply(NUMBERS[:3]))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"size": 1.0}, r"Row 0 of X lacks \['count'\]"),
        ([{"size": 1, "count": 1}, {"size": 1, "count": 1, "id": 1}], r"Row 1 of X has \['id'\]"),
        ([{"size": 1, "count": 1}, [1, 1]], "Row 1 of X is a list"),
        ({"size": [1.0, 2.0], "count": [1, 2]}, "A dict is one row"),
        ({"size": "large", "count": 1}, "'size'"),
        ({"size": 10**400, "count": 1}, "'size' of X has no single type"),
        (FRAME[["count", "size"]][:1], "same order"),
    ],
)
def test_a_bad_row_is_named(X, message):
    model = be.HistGradientBoostingRegressor(max_iter=1).fit(FRAME[["size", "count"]], Y)
    with pytest.raises(ValueError, match=message):
        model.predict(X)


def test_many_rows_may_mix_types_as_a_few_may():
    model = be.HistGradientBoostingRegressor(max_iter=9).fit(FRAME[["flag", "name"]], Y)
    rows = [{"flag": True, "name": np.float32("nan")}, {"flag": 0.0, "name": "x"}]
    assert_array_equal(model.predict(rows * 2000), np.tile(model.predict(rows), 2000))


def test_a_dictionary_needs_a_model_with_names():
    with pytest.raises(ValueError, match="without column names"):
        be.PCA(1).fit(np.eye(2)).transform({"a": 1, "b": 2})

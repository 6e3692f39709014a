"""Hard inputs for both boosting and forests: uneven weights, rare values and unusual categories."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.metrics import r2_score

import breakeven as be
from breakeven.trees import bin_sample
from tests.hard_inputs import rare_values

MODELS = {
    "boosting": be.HistGradientBoostingRegressor(
        learning_rate=1,
        max_iter=2,
        min_samples_leaf=1,
        max_leaf_nodes=64,
        early_stopping=False,
        subsample_for_bin=200,
    ),
    "forest": be.RandomForestRegressor(1, bootstrap=False),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param]).set_params(random_state=0)


@pytest.fixture
def small_sample(monkeypatch):
    """Make a forest's sample as small as the booster's."""
    monkeypatch.setattr(bin_sample, "SAMPLE_ROWS", 200)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_bins_follow_the_weights(container):
    x = np.random.default_rng(0).random((20_000, 1))
    is_heavy = x[:, 0] < 0.01
    y, weights = np.sin(2000 * x[:, 0]) * is_heavy, np.where(is_heavy, 10_000, 1)
    model = be.HistGradientBoostingRegressor(min_samples_leaf=2, early_stopping=False)
    assert r2_score(y, model.fit(container(x), y, weights).predict(x), sample_weight=weights) > 0.99


def test_a_forests_bins_follow_the_weights(small_sample):
    x = np.random.default_rng(0).random((20_000, 1))
    is_heavy = x[:, 0] < 0.01
    y, weights = np.sin(2000 * x[:, 0]) * is_heavy, np.where(is_heavy, 10_000, 1)
    model = be.RandomForestRegressor(5, random_state=0).fit(x, y, weights)
    assert r2_score(y, model.predict(x), sample_weight=weights) > 0.98


def test_values_that_the_sample_missed_get_their_own_bins(model, device, small_sample, as_parquet):
    X, y = rare_values(1500)
    X[::97, 1] = np.nan
    expected = clone(model).set_params(device="cpu").fit(X, y)
    assert_array_equal(expected.predict(X).round(), y)
    forms = [X, scipy.sparse.csr_array(X), as_parquet(X)]
    for form in forms + ([be.to_device(X)] if device == "cuda" else []):
        found = model.set_params(device=device).fit(form, y)
        assert_equal(found._ensemble.state(), expected._ensemble.state())


def test_an_absent_zero_that_the_sample_missed_gets_a_bin(model, small_sample):
    X, y = np.ones((3000, 1), np.int8), np.zeros(3000)
    X[1234], y[1234] = 0, 1
    for form in (X, scipy.sparse.csr_array(X)):
        assert_array_equal(model.fit(form, y).predict(X).round(), y)


def test_missed_values_share_bins_when_bins_run_out():
    X, y = np.zeros((40_000, 1)), np.zeros(40_000)
    X[7::4000, 0], y[7::4000] = np.arange(1, 11), 1
    model = clone(MODELS["boosting"]).set_params(max_bins=4, random_state=0).fit(X, y)
    assert_array_equal(model.predict(X).round(), y)


LONG_CODES = {
    "array": lambda codes: codes[:, None],
    "unsigned": lambda codes: codes[:, None].astype(np.uint64) + np.uint64(2**63),
    "frame": lambda codes: pd.DataFrame({"id": codes, "other": 0.5}),
    "category": lambda codes: pd.DataFrame({"id": pd.Categorical(codes)}),
    "decimal": lambda codes: pd.DataFrame({"id": list(map(Decimal, codes.tolist()))}),
}


@pytest.mark.parametrize("form", LONG_CODES)
def test_long_integers_are_distinct_categories(model, form, device, tmp_path):
    y = np.arange(400) % 20 % 2
    X = LONG_CODES[form](1_500_000_000_000_000_000 + np.arange(400) % 20)
    be.save(model.set_params(categorical_features=[0], device=device).fit(X, y), tmp_path / "m.be")
    assert_array_equal(be.load(tmp_path / "m.be").predict(X).round(), y)
    assert be.GridSearchCV(model, {}, cv=2).fit(X, y).best_score_ > 0.99


def test_long_integers_are_refused_where_they_cannot_be_kept(model):
    X = scipy.sparse.csr_array(2**60 + np.arange(40)[:, None] % 2)
    with pytest.raises(ValueError, match=r"column 0 of X .* 2\*\*53"):
        model.set_params(categorical_features=[0]).fit(X, np.arange(40))


@pytest.mark.parametrize("n_old", [6, 40])
@pytest.mark.parametrize("to_label", [float, "c{:03}".format], ids=["numbers", "text"])
def test_a_warm_start_learns_new_categories(model, to_label, n_old, device):
    def examples(codes):
        return pd.DataFrame({"c": list(map(to_label, codes))}), 1.0 * (codes % 3 == 0)

    old, everything = (examples(np.arange(0, 2 * n_old, step).repeat(12)) for step in (2, 1))
    count = "max_iter" if hasattr(model, "max_iter") else "n_estimators"
    model.set_params(warm_start=True, categorical_features=[0], device=device, **{count: 1})
    first_leaves = model.fit(*old).apply(everything[0])
    model.set_params(**{count: 9}).fit(*everything)
    assert_array_equal(model.apply(everything[0])[:, :1], first_leaves)
    assert_array_equal(model.predict(everything[0]).round(), everything[1])


def test_a_warm_forest_keeps_its_splits_among_hundreds_of_categories():
    old, new = (np.arange(0, 600, step)[:, None] for step in (2, 1))
    model = be.RandomForestRegressor(2, warm_start=True, categorical_features=[0], random_state=0)
    leaves = model.fit(old, np.sin(old[:, 0])).apply(old)
    model.set_params(n_estimators=3).fit(new, np.sin(new[:, 0]))
    assert_array_equal(model.apply(old)[:, :2], leaves)


def test_categories_of_times_need_their_zone(model):
    naive = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=4, freq="h").repeat(20)})
    zoned = naive.assign(at=naive["at"].dt.tz_localize("Europe/Paris"))
    for fitted, given in ((naive, zoned), (zoned, naive)):
        model.set_params(categorical_features=["at"]).fit(fitted, np.arange(80) // 20)
        with pytest.raises(ValueError, match=r"times in column 'at'.*time zone"):
            model.predict(given)


@pytest.mark.parametrize("seed", range(3))
def test_a_frame_its_files_and_its_dask_frame_give_one_model(model, seed, tmp_path):
    rng, n_rows = np.random.default_rng(seed), 500
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.2, np.nan, rng.lognormal(0, 5, n_rows)),
            "count": pd.array(rng.poisson(0.3, n_rows), "Int64"),
            "town": rng.choice(["Oslo", "São Paulo", "a, b", 'q"q'], n_rows),
            "side": np.sort(rng.choice(["east", "west"], n_rows)),
        },
        index=pd.Index(rng.permutation(n_rows), name="id" if seed % 2 else None),
    )
    frame.iloc[rng.random(n_rows) < 0.1, 1:3] = None
    y = frame["size"].isna() + (frame["town"] == "Oslo") + rng.normal(size=n_rows)
    y = (y + (frame["side"] == "east")).to_numpy(float)
    lazy = dd.from_pandas(frame, 3, sort=False)
    frame.to_parquet(tmp_path / "one.parquet")
    frame.to_parquet(tmp_path / "hive", partition_cols=["side"])
    frame.to_csv(tmp_path / "one.csv", index=frame.index.name is None)
    lazy.to_parquet(tmp_path / "dask")
    expected = clone(model).fit(frame, y)._ensemble.state()
    for X in (lazy, *map(be.read, tmp_path.iterdir())):
        assert_equal(model.fit(X, y)._ensemble.state(), expected)

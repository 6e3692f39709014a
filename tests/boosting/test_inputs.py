"""The same data gives the same model, in whatever form it comes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
from tests.boosting.samples import Classifier, Regressor, assert_same_model, regression_data


def test_strided_and_mapped_arrays(device, tmp_path):
    X, y = regression_data()
    arrays = X, y, np.abs(y)
    model = Regressor(max_iter=2, device=device)
    expected = Regressor(max_iter=2, device="cpu").fit(*arrays)

    def mapped(array):
        np.save(path := tmp_path / f"{id(array)}.npy", array)
        return np.load(path, mmap_mode="r")

    for form in (mapped, lambda a: a[::-1].copy()[::-1], lambda a: a.repeat(2, axis=-1)[..., ::2]):
        assert_same_model(model.fit(*map(form, arrays)), expected)
        assert_array_equal(model.predict(form(X)), expected.predict(X))


def test_nullable_columns(device):
    X, y = regression_data(n_columns=3)
    X = np.c_[X[:, 0] * 32, X[:, 1], X[:, 2] > 0]
    X[np.random.default_rng(1).random(X.shape) < 0.2] = np.nan
    frame = pd.DataFrame(X, columns=list("abc")).astype(
        {"a": "Int64", "b": "Float64", "c": "boolean"}
    )
    model = Regressor(max_iter=2, device=device).fit(frame, y)
    assert_same_model(model, Regressor(max_iter=2).fit(X, y))
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[["b", "a", "c"]])


def test_categories_match_by_value_and_not_by_code(device):
    letters = list("abc") * 40 + [None] * 40
    y = [1.0, 2.0, 3.0] * 40 + [7.0] * 40
    model = Regressor(max_iter=1, learning_rate=1, device=device)
    model.fit(pd.DataFrame({"kind": pd.Categorical(letters)}), y)
    asked = pd.Categorical(["c", "b", "z", None], categories=["c", "b", "z"])
    for column in (asked, asked.astype(object)):
        assert_allclose(model.predict(pd.DataFrame({"kind": column})), [3, 2, 7, 7], rtol=1e-6)
    with pytest.raises(ValueError, match="fitted with text"):
        model.predict(pd.DataFrame({"kind": [0, 1]}))


def fit_levels(levels):
    """Fit a model that predicts each category's position in `levels`."""
    X, y = pd.DataFrame({"x": 0.5, "level": levels.repeat(30)}), np.arange(len(levels)).repeat(30)
    return Regressor(max_iter=1, learning_rate=1, categorical_features=["level"]).fit(X, y)


DAYS = pd.to_datetime(["2020-01-01 00:00:00.0", "2020-01-02 03:04:05.5"])


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (pd.Index(["01", "02", "X"]), [1, 2]),
        (pd.Index(["1.50", "2", "X"]), [1.5, 2.0]),
        (pd.Index(["True", "False", "maybe"]), [True, False]),
        (DAYS.as_unit("ns"), DAYS.as_unit("ms")),
        (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        ((DAYS - DAYS[0]).as_unit("ns"), (DAYS - DAYS[0]).as_unit("ms")),
        (pd.cut([1, 15], [0, 10, 20]), pd.cut([1, 15], [0, 10, 20.0])),
    ],
)
def test_categories_match_across_dtypes(trained, later):
    predicted = fit_levels(trained).predict(pd.DataFrame({"x": 0.5, "level": later}))
    assert_allclose(predicted, [0, 1], atol=1e-4)


@pytest.mark.parametrize("levels", [["a", "b"], ["1", "01"]])
def test_numbers_that_match_no_single_text_category_are_refused(levels):
    model = fit_levels(pd.Index(levels))
    with pytest.raises(ValueError, match=r"'level'.*now holds numbers"):
        model.predict(pd.DataFrame({"x": [0.5], "level": [1]}))
    missing, unseen = (pd.DataFrame({"x": [0.5], "level": [value]}) for value in (np.nan, "z"))
    assert model.predict(missing) == model.predict(unseen)


@pytest.mark.parametrize("levels", [[b"\xff", b"a"], [(1, 2), (3, 4)]])
def test_values_that_cannot_be_categories_name_their_column(levels):
    with pytest.raises(ValueError, match=r"'level'.*cannot be categories"):
        fit_levels(pd.Series(levels))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_text_columns_in_files(device, suffix, tmp_path):
    X, y = regression_data()
    frame = pd.DataFrame(
        {"x": X[:, 0], "town": np.array(["Ås", "Bø", "Oslo"])[(y > 0) + (y > 1) * 1]}
    )
    getattr(frame, f"to_{suffix}")(tmp_path / f"rows.{suffix}", index=False)
    table = be.read(tmp_path / f"rows.{suffix}")
    model = Regressor(max_iter=2, device=device).fit(table, y)
    assert model.is_categorical_.tolist() == [False, True]
    assert_same_model(model, Regressor(max_iter=2).fit(frame, y))
    assert_array_equal(model.predict(table), model.predict(frame))


def test_max_bins_does_not_merge_categories(device):
    X = np.repeat([[50], [-4], [7], [8], [1000]], [30, 90, 30, 80, 70], axis=0)
    model = Regressor(
        max_iter=1, learning_rate=1, max_bins=4, categorical_features=[0], device=device
    )
    assert_allclose(model.fit(X, X[:, 0]).predict(X), X[:, 0], atol=1e-4)


@pytest.mark.parametrize("n_sampled", [100, 600])
def test_infinities_take_the_end_bins(device, n_sampled):
    X, y = regression_data(n_columns=1)
    X[:2, 0] = np.inf, -np.inf
    model = Regressor(max_iter=2, subsample_for_bin=n_sampled, random_state=0, device=device).fit(
        X, y
    )
    assert_array_equal(model.predict(X[:2]), model.predict([[2.0], [-2.0]]))


def test_neighbouring_float64_values_stay_apart(device):
    X = np.repeat([[1.0], [np.nextafter(1, 2)]], 30, axis=0)
    model = Classifier(max_iter=1, device=device).fit(X, X[:, 0] > 1)
    assert_array_equal(model.predict(X), X[:, 0] > 1)
    assert not model.predict(X.astype(np.float32)).any()


def test_only_the_bin_indices_need_to_fit_on_the_gpu(card):
    X = np.random.default_rng(0).normal(size=(40_000, 32))
    model = Regressor(max_iter=1, max_leaf_nodes=3, random_state=0, device="cuda")
    reserved = (
        card.xp.empty(card.free_bytes() - (8 << 20), np.uint8) if hasattr(card, "heap") else None
    )
    with be.config(gpu_memory_limit="8MB"):
        model.fit(X, X[:, 0])
    del reserved
    assert_same_model(model, Regressor(**model.get_params() | {"device": "cpu"}).fit(X, X[:, 0]))


@pytest.mark.large
def test_more_than_two_billion_cells(real_card):
    if real_card.free_bytes() < 16e9:
        pytest.skip("needs 16 GB of free GPU memory")
    X = real_card.xp.zeros((68_000_000, 32), np.float32)
    X[-1000:, -1] = 1
    X[-400_000:-1000, -1] = 0.5
    y = X[:, -1].get()
    model = Regressor(max_iter=1, learning_rate=1, early_stopping=False, random_state=0).fit(X, y)
    predicted = model.predict(X)
    assert float(predicted[-1]) > 0.49 and abs(float(predicted[0])) < 1e-3

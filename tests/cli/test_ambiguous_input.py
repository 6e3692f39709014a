"""`train` and `predict` on input that is ambiguous, or unlike what the model learnt from."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import breakeven as be

RNG = np.random.default_rng(0)
SIDES = RNG.choice(["north", "south"], 300)
ROWS = pd.DataFrame({"side": SIDES, "size": RNG.normal(size=300), "spare": 1.0})
Y = 2 * (SIDES == "north") + ROWS["size"]


@pytest.fixture
def run_ok(breakeven):
    """A function that runs a command that must succeed, and returns its standard error."""

    def run(line):
        status, _, err = breakeven(line)
        assert status == 0, err
        return err

    return run


@pytest.fixture(params=["train", "save"])
def model_file(run_ok, request):
    """Write m.be, with `breakeven train` or with `be.save`."""
    ROWS.assign(y=Y).to_csv("old.csv", index=False)
    if request.param == "train":
        run_ok("train old.csv --target y --holdout 0 -o m.be")
    else:
        be.save(be.HistGradientBoostingRegressor().fit(ROWS, Y), "m.be")


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({}, ""),
        ({"spare": np.nan}, ""),
        ({"side": [*SIDES[:-3], "west", "west", None]}, ""),
        ({"side": [*SIDES[:200], *["West"] * 100]}, "In 33% of the rows, column 'side' has a cat"),
        ({"size": np.nan}, "Column 'size', which has .* is empty in 100% of the rows"),
        ({"side": None}, "Column 'side', which has .* is empty in 100% of the rows"),
    ],
)
def test_predict_warns_of_unknown_categories_and_empty_columns(
    run_ok, model_file, changes, warning
):
    ROWS.assign(**changes).to_csv("new.csv", index=False)
    err = run_ok("predict m.be new.csv -o out.csv")
    assert re.fullmatch(f"Warning: {warning}.*\n" if warning else "", err)


def test_rare_categories_get_no_warning_if_training_had_as_many(run_ok):
    names = [f"shop {number}" if number % 2 else "mall" for number in range(300)]
    ROWS.assign(shop=names, y=Y).to_csv("old.csv", index=False)
    run_ok("train old.csv --target y -o m.be")
    assert run_ok("predict m.be old.csv -o out.csv") == ""


def test_a_file_without_a_header_is_read_in_the_models_order(run_ok, breakeven, model_file):
    ROWS.to_csv("new.csv", index=False, header=False)
    assert "--no-header" in breakeven("predict m.be new.csv -o out.csv").err
    run_ok("predict m.be new.csv --no-header -o out.csv")
    assert_allclose(pd.read_csv("out.csv")["prediction"], be.load("m.be").predict(ROWS))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("is_zoned", [True, False])
def test_times_need_a_zone_if_and_only_if_they_had_one(run_ok, breakeven, is_zoned, suffix):
    naive = pd.Series(pd.date_range("2024-01-01", periods=300, freq="h"))
    zoned = naive.dt.tz_localize("Asia/Tokyo")
    for name, times in zip(("old", "new"), (zoned, naive)[:: 1 if is_zoned else -1], strict=True):
        frame = pd.DataFrame({"at": times, "y": naive.dt.hour < 12})
        getattr(frame, f"to_{suffix}")(f"{name}.{suffix}", index=False)
    run_ok(f"train old.{suffix} --target y -o m.be")
    run_ok(f"predict m.be old.{suffix} -o out.csv")
    status, _, err = breakeven(f"predict m.be new.{suffix} -o out.csv")
    assert status == 1 and "a time zone in column 'at'" in err


@pytest.mark.parametrize(
    ("y", "is_ambiguous"),
    [
        (RNG.poisson(0.3, 300), True),
        (RNG.poisson(3, 300), True),
        (RNG.poisson(6, 300) * (RNG.random(300) < 0.5), True),
        (np.repeat([0, 1, 2, 3, 4, 5, 6, 7], [190, 25, 14, 9, 5, 4, 3, 50]), True),
        (RNG.integers(10, size=300), False),
        (RNG.choice([1, 2, 3, 4], 300, p=[0.6, 0.02, 0.3, 0.08]), False),
    ],
)
def test_whole_numbers_that_are_spread_like_counts_need_a_task(breakeven, y, is_ambiguous):
    ROWS.assign(y=y).to_csv("x.csv", index=False)
    status, _, err = breakeven(line := "train x.csv --target y --set max_iter=2 -o m.be")
    assert (status, "--task regression" in err) == (is_ambiguous, is_ambiguous)
    assert ("--classes 0" in breakeven("explain x.csv --target y").err) == is_ambiguous
    assert breakeven(f"{line} --task regression").status == 0
    assert be.load("m.be").predict(ROWS).sum() == pytest.approx(y.sum(), rel=0.01)


def test_a_parquet_files_row_of_totals_is_not_trained_on(breakeven):
    shops = pd.DataFrame({"size": np.arange(300.0), "price": np.arange(300) * 1.5})
    pd.concat([shops, shops.sum().to_frame("Total").T]).reset_index(drop=True).to_parquet("x.pq")
    status, _, err = breakeven("train x.pq --target price -o m.be")
    assert status == 0 and "Left out the last row of x.pq" in err
    assert abs(be.load("m.be").predict(shops) - shops["price"]).mean() < 5


def test_labels_that_differ_only_by_case_are_refused(run_ok, breakeven):
    ROWS.assign(y=["Yes", "yes", "No", "no"] * 75).to_csv("x.csv", index=False)
    status, _, err = breakeven(line := "train x.csv --target y --set max_iter=2 -o m.be")
    assert status == 1 and "'No' and 'no'" in err and "--text 'y'" in err
    run_ok(f"{line} --text y")
    assert len(be.load("m.be").classes_) == 4


def test_a_pandas_index_is_not_a_feature_but_can_be_kept(run_ok):
    ROWS.assign(y=Y).rename_axis("id").sort_values("y").to_parquet("x.parquet")
    run_ok("train x.parquet --target y -o m.be")
    assert be.load("m.be").feature_names_in_.tolist() == list(ROWS)
    run_ok("predict m.be x.parquet --keep id -o out.csv")
    assert pd.read_csv("out.csv")["id"].tolist() == Y.sort_values().index.tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_partition_column_is_learnt_from_and_kept(run_ok, suffix):
    for side, part in ROWS.assign(y=Y).groupby("side"):
        (folder := Path("parts", f"side={side}")).mkdir(parents=True)
        getattr(part.drop(columns="side"), f"to_{suffix}")(folder / f"0.{suffix}", index=False)
    run_ok("train parts --target y -o m.be")
    assert be.load("m.be").scores_["R2"] > 0.9
    run_ok("predict m.be parts --keep side -o out.csv")
    assert pd.read_csv("out.csv")["side"].tolist() == sorted(SIDES)


@pytest.mark.parametrize("has_names", [True, False])
def test_a_libsvm_file_may_have_fewer_or_more_features(run_ok, has_names):
    Path("old.svm").write_text("".join(f"{i % 2} 1:{i % 2} 3:{i % 5}\n" for i in range(90)))
    run_ok("train old.svm --target label -o m.be")
    if not has_names:
        table = be.read("old.svm")
        be.save(be.SVC().fit(table.drop("label").to_numpy(), table["label"]), "m.be")
    for content in ("0\n0 1:1\n", "0 7:1\n0 1:1\n"):
        Path("new.svm").write_text(content)
        run_ok("predict m.be new.svm -o out.csv")
        assert pd.read_csv("out.csv")["prediction"].tolist() == [0, 1]

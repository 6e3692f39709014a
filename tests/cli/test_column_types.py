"""A column is read alike in every format, and alike in `train` and in `predict`."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import breakeven as be
from tests.cli.samples import GRADES, OLD, SMALL_MODELS


@pytest.mark.parametrize("family", SMALL_MODELS)
def test_a_single_row_is_read_with_the_column_types_of_training(run_json, family):
    codes = np.array(["01", "NA", "XY"])[OLD["grade"].factorize()[0]]
    OLD.assign(code=pd.Categorical(codes)).to_parquet("x.parquet")
    run_json(f"train x.parquet {GRADES} --model {family} {SMALL_MODELS[family]} -o m.be")
    for code in ("01", "NA", "unseen"):
        Path("one.csv").write_text(f"code,amount,region,opened,noise,insured\n{code},,,,7,NA\n")
        run_json("predict m.be one.csv -o out.csv --proba")
        row = dict.fromkeys(OLD, pa.nulls(1)) | {"code": [code]}
        assert_allclose(
            pd.read_csv("out.csv").iloc[:, 1:], be.load("m.be").predict_proba(pa.table(row))
        )


@pytest.mark.parametrize(
    "values",
    [
        np.float32([0.1, 0.2]),
        [Decimal("0.35"), Decimal("0.70")],
        ["N/A", "?"],
        [7, 8],
        [2**60, 2**60 + 1],
    ],
    ids=str,
)
def test_any_column_can_be_read_as_text(run_json, values):
    pq.write_table(
        pa.table({"x": pa.array(values), "y": ["05", "12"]}).take([0, 1] * 20), "x.parquet"
    )
    summary = run_json("train x.parquet --target y --text x --model forest -o m.be")
    assert summary["scores"]["accuracy"] == 1 and summary["columns"][0]["kind"] == "text"
    assert be.load("m.be").predict(be.read("x.parquet")).tolist() == ["05", "12"] * 20


@pytest.mark.parametrize("cells", [[1.0, 2.0], [True, False]], ids=str)
def test_a_category_from_parquet_matches_its_spelling_in_csv(run_json, cells):
    frame = pd.DataFrame({"x": cells * 20, "y": ["a", "b"] * 20})
    frame.to_parquet("x.parquet")
    frame.to_csv("x.csv", index=False)
    run_json("train x.parquet --target y --text x --model forest -o m.be")
    run_json("predict m.be x.csv -o out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == frame["y"].tolist()


def test_text_in_parquet_is_read_as_in_csv(run_json, breakeven):
    frame = OLD.assign(amount=OLD["amount"].astype(str), opened=OLD["opened"].astype(str))
    frame.to_parquet("x.parquet")
    summary = [run_json(f"train {name} {GRADES} -o m.be") for name in ("old.csv", "x.parquet")]
    assert summary[0]["columns"] == summary[1]["columns"]
    assert "SVC on 400 x 11," in breakeven(f"explain x.parquet {GRADES} --model svm").out
    frame.assign(amount=frame["amount"] + " kg").to_parquet("x.parquet")
    assert "among numbers" in breakeven(f"train x.parquet {GRADES} -o m.be").err


def write_cells(path, delimiter, **columns):
    frame = pd.DataFrame(columns)
    if path.endswith(".csv"):
        frame.to_csv(path, sep=delimiter, index=False)
    else:
        frame.to_parquet(path)


def train_on_three_cells(run_json, path, delimiter, cells, option=""):
    write_cells(path, delimiter, x=cells * 20, y=["first", "second", "third"] * 20)
    run_json(f"train {path} --target y --model forest {option} -o m.be")


@pytest.mark.parametrize("path", ["x.csv", "x.parquet"])
@pytest.mark.parametrize(
    ("delimiter", "cells", "option"),
    [
        ("\t", ["1.234", "1,5", "500"], ""),
        ("\t", ["1.234", "2", "500"], "--decimal ,"),
        ("\t", ["1,234", "0,5", "2.000"], ""),
        (";", ["1,234", "1.5", "500"], ""),
        (",", ["03/04/2024", "04/03/2024", "25/12/2024"], ""),
        (",", ["03/04/2024", "04/03/2024", "12/25/2024"], ""),
        (",", ["20240304", "20240403", "20241225"], "--date-format %Y%m%d"),
        (",", ["2024-03-04", "2024-04-03", "2024-25-12"], "--date-format %Y-%d-%m"),
    ],
    ids=str,
)
def test_an_ambiguous_cell_is_read_as_in_training(run_json, path, delimiter, cells, option):
    train_on_three_cells(run_json, path, delimiter, cells, option)
    write_cells(path, delimiter, x=cells[:1], y=["unknown"])
    run_json(f"predict m.be {path} -o out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == ["first"]
    assert be.load("m.be").predict(be.read(path)).tolist() == ["first"]


@pytest.mark.parametrize(
    ("cells", "new", "option"),
    [
        (["1,25", "1.234", "500"], ["1.234", "1.25"], ""),
        (["1,25", "1.234", "500"], ["1.234"], "--decimal ."),
        (["04/03/2024", "03/04/2024", "25/12/2024"], ["03/04/2024", "12/25/2024"], ""),
        (["04/03/2024", "03/04/2024", "25/12/2024"], ["2024-03-04"], ""),
        (["04/03/2024", "03/04/2024", "25/12/2024"], ["03/04/2024"], "--date-format %m/%d/%Y"),
    ],
    ids=str,
)
def test_the_file_or_an_option_overrides_the_format_from_training(run_json, cells, new, option):
    train_on_three_cells(run_json, "x.csv", "\t", cells)
    write_cells("x.csv", "\t", x=new, y="unknown")
    run_json(f"predict m.be x.csv {option} -o out.csv")
    assert pd.read_csv("out.csv")["prediction"][0] == "first"


def test_a_comma_delimiter_makes_a_learnt_decimal_comma_ambiguous(run_json, breakeven):
    train_on_three_cells(run_json, "x.csv", ";", ["1,25", "1.234", "500"])
    write_cells("x.csv", ",", x=["1.234"], y="unknown")
    assert "may mark decimals or thousands" in breakeven("predict m.be x.csv -o out.csv").err

"""`breakeven predict` and `breakeven inspect`."""

import csv
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakeven as be
from breakeven.auto import model as table_model
from breakeven.auto import prediction
from breakeven.data.files.csv import parser
from tests.cli.samples import GRADES, NEW, NUMBERS, OLD, PRICES, make_loans

# `iterdir` raises if the folder has moved, where `glob` would silently leave no cases.
SAMPLES = sorted((Path(__file__).parents[1] / "storage/samples/2").iterdir())
SAVED_MODELS = [path for path in SAMPLES if path.suffix == ".be"]


def test_control_characters_and_formulas_are_escaped(run_json, breakeven):
    special = {"low": "=1+1", "mid": "\x1b[2J[bold]$x$", "top": "@a"}
    frame = OLD.rename(columns={"id": "+id", "amount": "\x1b]0;x\x07"})
    frame.assign(grade=OLD["grade"].map(special), signed=-OLD.index).to_parquet("x.parquet")
    shown = breakeven("train x.parquet --target grade --set max_iter=9 -o m.be").out
    shown += breakeven("inspect m.be").out
    assert "\x1b" not in shown and shown.count(r"\x1b[2J[bold]$x$") == 2
    run_json("predict m.be x.parquet -o out.csv --keep +id --keep signed --proba")
    with Path("out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:3] == ["'+id", "signed", "prediction"] and rows[1][:2] == ["00001", "-1"]
    assert {row[2] for row in rows} == {"'=1+1", special["mid"], "'@a"}


def test_kept_columns_keep_their_values_and_types(run_json):
    run_json(f"train old.csv {GRADES} --set max_iter=2 -o m.be")
    NEW.assign(number=NEW.index, version="1.10").to_csv("x.csv", index=False)
    run_json(
        "predict m.be x.csv -o out.parquet --keep number --keep version --keep amount --keep id"
    )
    out = pd.read_parquet("out.parquet")
    assert_array_equal(out["number"], np.arange(200), strict=True)
    assert_array_equal(out["amount"], NEW["amount"])
    assert set(out["version"]) == {"1.10"} and out["id"].tolist() == NEW["id"].tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predict_streams_in_bounded_memory(run_json, monkeypatch, suffix):
    run_json(f"train old.csv {PRICES} --set max_iter=2 -o m.be")
    monkeypatch.setattr(parser, "MAX_LINE_BYTES", 1 << 16)
    monkeypatch.setattr(table_model, "_BATCH_CELLS", 1 << 14)
    predict, allocated = prediction.TablePredictor.predict, []

    def measured_predict(*arguments):
        allocated.append(pa.total_allocated_bytes() + tracemalloc.get_traced_memory()[0])
        return predict(*arguments)

    monkeypatch.setattr(prediction.TablePredictor, "predict", measured_predict)
    frame = make_loans(150_000).drop(columns="id")
    getattr(frame, f"to_{suffix}")(f"x.{suffix}", index=False)
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    run_json(f"predict m.be x.{suffix} -o out.parquet")
    tracemalloc.stop()
    assert len(allocated) > 50 and max(allocated) - before < 0.7 * 8 * frame.size
    assert_array_equal(pd.read_parquet("out.parquet")["prediction"], be.load("m.be").predict(frame))


def test_models_saved_from_python_are_accepted(run_json):
    X, y = OLD[["region", "amount"]], OLD["grade"]
    numbers, filled = NUMBERS.to_numpy(), OLD.assign(**NUMBERS)
    cases = [  # Each has a model, its input, and the table that the command reads.
        (be.RandomForestClassifier(3).fit(X, y), X, OLD),
        (make_pipeline(StandardScaler(), be.SVC()).fit(NUMBERS, y), NUMBERS, filled),
        (be.GridSearchCV(be.SVC(), {"C": [1, 2]}).fit(NUMBERS, y), NUMBERS, filled),
        (be.SVR().fit(numbers, OLD["price"]), numbers, NUMBERS),
    ]
    for model, rows, table in cases:
        be.save(model, "m.be")
        table.iloc[:9].to_csv("x.csv", index=False)
        run_json("predict m.be x.csv -o out.parquet")
        assert_array_equal(pd.read_parquet("out.parquet")["prediction"], model.predict(rows[:9]))
        assert len(run_json("inspect m.be")["columns"]) == rows.shape[1]


@pytest.mark.parametrize("path", SAVED_MODELS, ids=lambda path: path.stem)
def test_inspect_describes_any_model(run_json, breakeven, path):
    summary = run_json(f"inspect {path}")
    assert summary["size"] and breakeven(f"inspect {path}").out.startswith(summary["model"])

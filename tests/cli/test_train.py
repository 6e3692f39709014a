"""`breakeven train`: the models that it fits, and the task that it infers from the target."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

import breakeven as be
from tests.cli.samples import GRADES, NEW, NUMBERS, OLD, PRICES, SMALL_MODELS


@pytest.mark.parametrize("family", SMALL_MODELS)
@pytest.mark.parametrize("task", [GRADES, PRICES])
def test_every_model_learns_from_every_column_type_in_any_format(run_json, family, task):
    for name, frame in (("old", OLD), ("new", NEW.iloc[:, ::-1])):
        options = {"sep": ";", "decimal": ",", "na_rep": "N/A", "date_format": "%d.%m.%Y"}
        frame.to_csv(f"{name}.txt", index=False, encoding="utf-8-sig", **options)
    model, written, reports = f"--model {family} {SMALL_MODELS[family]}", set(), []
    for train_suffix, predict_suffix in (("parquet", "txt"), ("csv", "parquet"), ("txt", "csv")):
        summary = run_json(f"train old.{train_suffix} {task} {model} -o m.be")
        reports.append([summary[name] for name in ("task", "scores", "columns", "rows", "size")])
        run_json(
            f"predict m.be new.{predict_suffix} -o out.csv --keep id"
            + " --proba" * (task == GRADES)
        )
        written.add(Path("out.csv").read_text())
    assert len(written) == 1 and reports[0] == reports[1] == reports[2]

    out = pd.read_csv("out.csv", dtype={"id": str})
    assert out["id"].tolist() == NEW["id"].tolist()
    assert {column["name"] for column in summary["columns"][:3]} == {"amount", "region", "opened"}
    if task == GRADES:
        accuracy = np.mean(out["prediction"] == NEW["grade"])
        assert accuracy > 0.75 and abs(accuracy - summary["scores"]["accuracy"]) < 0.12
        assert list(out)[2:] == ["probability_low", "probability_mid", "probability_top"]
        assert_allclose(out.iloc[:, 2:], be.load("m.be").predict_proba(NEW), atol=1e-12)
    else:
        assert r2_score(NEW["price"], out["prediction"]) > 0.8
        error = np.abs(out["prediction"] - NEW["price"]).mean()
        assert 0.6 < error / summary["scores"]["mean absolute error"] < 1.5


def test_the_device_neither_changes_the_model_nor_is_saved_in_it(run_json, device):
    for name in ("cpu", device):
        summary = run_json(f"train old.csv {GRADES} --set max_iter=2 --device {name} -o {name}.be")
        run_json(f"predict {name}.be new.csv --device {name} -o {name}.csv")
    assert summary["device"] == device and be.load(f"{device}.be").estimator_.device == "auto"
    assert Path("cpu.csv").read_text() == Path(f"{device}.csv").read_text()


def test_an_svm_matches_scikit_learn_on_standardised_columns(run_json):
    NUMBERS.to_csv("x.csv", index=False)
    run_json("train x.csv --target price --model svm --set C=3 --set tol=1e-6 -o m.be")
    X, y = StandardScaler().fit_transform(NUMBERS.iloc[:, :2]), NUMBERS["price"].to_numpy()
    oracle = svm.SVR(C=3, tol=1e-6).fit(X, (y - y.mean()) / y.std())
    expected = oracle.predict(X) * y.std() + y.mean()
    assert_allclose(be.load("m.be").predict(be.read("x.csv")), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("cells", "option", "classes"),
    [
        (["0", "1"], "", [0, 1]),
        (["2.0", "5.0", "9.0"], "", [2, 5, 9]),
        (["2", "5", "9"], "--task regression", None),
        (["0.5", "1.5", "2"], "", None),
        (list(map(str, range(25))), "", None),
        (list(map(str, range(25))), "--task classification", list(range(25))),
        (["01", "02", "10"], "", ["01", "02", "10"]),
        (["1", "2", "3+"], "--task classification", ["1", "2", "3+"]),
        (["None", "Mild"], "", ["Mild", "None"]),
        (["N/A", "yes"], "--text y", ["N/A", "yes"]),
        (["True", "False"], "", [False, True]),
    ],
)
def test_the_task_and_the_classes_follow_from_the_target(run_json, cells, option, classes):
    Path("x.csv").write_text("x,y\n" + "".join(f"{i},{y}\n" for i, y in enumerate(cells)) * 30)
    summary = run_json(
        f"train x.csv --target y --model forest --set n_estimators=3 {option} -o m.be"
    )
    assert summary.get("classes") == classes
    assert summary["task"] == ("classification" if classes else "regression")
    if classes:
        run_json("predict m.be x.csv -o out.parquet")
        assert sorted(set(pd.read_parquet("out.parquet")["prediction"])) == classes


def test_a_zero_padded_target_can_be_used_for_regression(run_json):
    Path("x.csv").write_text("x,y\n" + "1,05\n2,12\n" * 20)
    summary = run_json("train x.csv --target y --task regression --model forest -o m.be")
    assert summary["scores"]["R2"] == 1


def test_dropped_rows_and_columns_are_reported(run_json, breakeven):
    grades = OLD["grade"].mask(OLD.index.isin([4, 9])).mask(OLD.index == 0, "rare")
    OLD.assign(grade=grades, id="n" + OLD["id"]).to_csv("x.csv", index=False)
    status, out, err = breakeven("train x.csv --target grade --set max_iter=3 -o m.be")
    assert status == 0 and "rare" in out and "held-out rows" in out and "Ran on cpu" in out
    assert "Left out 2 of 400 rows, which have no 'grade'; the first is row 5" in err
    assert "Left out column 'id'" in err and "\x1b" not in out + err
    summary = run_json("inspect m.be")
    assert summary["rows"] == 398 and "id" not in [column["name"] for column in summary["columns"]]


def test_libsvm_and_npy_files_are_read(run_json):
    X, y = NUMBERS.to_numpy(), OLD["grade"].factorize()[0]
    dump_svmlight_file(X, y, "x.svm", zero_based=False)
    np.save("x.npy", np.c_[y, X])
    for name, target in (("x.svm", "label"), ("x.npy", "x0")):
        run_json(f"train {name} --target {target} --model forest --set n_estimators=9 -o m.be")
        run_json(f"predict m.be {name} -o out.csv --keep {target}")
        out = pd.read_csv("out.csv")
        assert np.mean(out[target] == out["prediction"]) > 0.97


def test_explain_counts_the_columns_that_train_would_encode(run_json, breakeven):
    assert "SVC on 400 x 11, 3 classes" in breakeven(f"explain old.csv {GRADES} --model svm").out

import csv
import json
import os
import resource
import signal
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakeven as be
from breakeven.auto import model as table_model
from breakeven.auto import prediction
from breakeven.data.files.csv import parser
from tests.cli.samples import loans

OLD, NEW = loans(), loans(200, seed=1)
GRADES = "--target grade --drop id --drop price"
PRICES = "--target price --drop id --drop grade"
SMALL = {"boosting": "--set max_iter=40", "forest": "--set n_estimators=20", "svm": ""}
NUMBERS = OLD[["amount", "insured", "price"]].fillna(0).astype(float)


@pytest.fixture
def ok(breakeven):
    """Runs a command that must succeed, and returns its JSON."""
    for name, frame in (("old", OLD), ("new", NEW)):
        frame.to_parquet(f"{name}.parquet")
        frame.to_csv(f"{name}.csv", index=False)

    def run(line, *more):
        status, out, err = breakeven(line, *more, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


@pytest.mark.parametrize("family", SMALL)
@pytest.mark.parametrize("task", [GRADES, PRICES])
def test_every_model_learns_from_every_kind_of_column_in_any_format(ok, family, task):
    for name, frame in (("old", OLD), ("new", NEW.iloc[:, ::-1])):
        options = {"sep": ";", "decimal": ",", "na_rep": "N/A", "date_format": "%d.%m.%Y"}
        frame.to_csv(f"{name}.txt", index=False, encoding="utf-8-sig", **options)
    written, reports = set(), []
    for trained, given in (("parquet", "txt"), ("csv", "parquet"), ("txt", "csv")):
        facts = ok(f"train old.{trained} {task} --model {family} {SMALL[family]} -o m.be")
        reports.append([facts[name] for name in ("task", "scores", "columns", "rows", "size")])
        ok(f"predict m.be new.{given} -o out.csv --keep id" + " --proba" * (task == GRADES))
        written.add(Path("out.csv").read_text())
    assert len(written) == 1 and reports[0] == reports[1] == reports[2]

    out = pd.read_csv("out.csv", dtype={"id": str})
    assert out["id"].tolist() == NEW["id"].tolist()
    assert {own["name"] for own in facts["columns"][:3]} == {"amount", "region", "opened"}
    if task == GRADES:
        accuracy = np.mean(out["prediction"] == NEW["grade"])
        assert accuracy > 0.75 and abs(accuracy - facts["scores"]["accuracy"]) < 0.12
        assert list(out)[2:] == ["probability_low", "probability_mid", "probability_top"]
        assert_allclose(out.iloc[:, 2:], be.load("m.be").predict_proba(NEW), atol=1e-12)
    else:
        assert r2_score(NEW["price"], out["prediction"]) > 0.8
        error = np.abs(out["prediction"] - NEW["price"]).mean()
        assert 0.6 < error / facts["scores"]["mean absolute error"] < 1.5


def test_the_device_does_not_change_the_model_or_stay_in_it(ok, device):
    for name in ("cpu", device):
        facts = ok(f"train old.csv {GRADES} --set max_iter=2 --device {name} -o {name}.be")
        ok(f"predict {name}.be new.csv --device {name} -o {name}.csv")
    assert facts["device"] == device and be.load(f"{device}.be").estimator_.device == "auto"
    assert Path("cpu.csv").read_text() == Path(f"{device}.csv").read_text()


def test_an_svm_is_scikit_learns_on_standardised_columns(ok):
    NUMBERS.to_csv("x.csv", index=False)
    ok("train x.csv --target price --model svm --set C=3 --set tol=1e-6 -o m.be")
    X, y = StandardScaler().fit_transform(NUMBERS.iloc[:, :2]), NUMBERS["price"].to_numpy()
    oracle = svm.SVR(C=3, tol=1e-6).fit(X, (y - y.mean()) / y.std())
    expected = oracle.predict(X) * y.std() + y.mean()
    assert_allclose(be.load("m.be").predict(be.read("x.csv")), expected, rtol=1e-5)


def test_tune_ranks_as_scikit_learn_does(ok, breakeven):
    NUMBERS.assign(grade=OLD["grade"]).to_csv("x.csv", index=False)
    line = "tune x.csv --target grade --model svm --grid C=0.01,1,100 --grid gamma=0.01,3 -o m.be"
    trials = ok(line)["search"]["trials"]
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    oracle = GridSearchCV(svm.SVC(), {"C": [0.01, 1, 100], "gamma": [0.01, 3]}, cv=folds)
    oracle.fit(StandardScaler().fit_transform(NUMBERS), OLD["grade"])
    expected = np.sort(oracle.cv_results_["mean_test_score"])[::-1]
    assert_allclose([trial["score"] for trial in trials], expected, atol=0.003)
    assert trials[0]["parameters"] == oracle.best_params_
    assert oracle.best_params_.items() <= be.load("m.be").estimator_.get_params().items()

    status, out, _ = breakeven(line, "--grid", "shrinking=true,false", "--plot", "grid.svg")
    assert status == 0 and "Ranked: 12 tried" in out and "at the best shrinking" in out
    assert all(f">{trial['score']:.4f}<" in Path("grid.svg").read_text() for trial in trials)


def test_a_grid_of_one_parameter(ok):
    facts = ok(f"tune old.csv {PRICES} --grid max_iter=1,30 --folds 2 -o m.be --plot grid.png")
    assert facts["size"]["trees"] == 30 and Path("grid.png").read_bytes().startswith(b"\x89PNG")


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
def test_the_task_and_the_labels(ok, cells, option, classes):
    Path("x.csv").write_text("x,y\n" + "".join(f"{i},{y}\n" for i, y in enumerate(cells)) * 30)
    facts = ok(f"train x.csv --target y --model forest --set n_estimators=3 {option} -o m.be")
    assert facts.get("classes") == classes
    assert facts["task"] == ("classification" if classes else "regression")
    if classes:
        ok("predict m.be x.csv -o out.parquet")
        assert sorted(set(pd.read_parquet("out.parquet")["prediction"])) == classes


def test_what_is_left_out_is_said(ok, breakeven):
    grades = OLD["grade"].mask(OLD.index.isin([4, 9])).mask(OLD.index == 0, "rare")
    OLD.assign(grade=grades, id="n" + OLD["id"]).to_csv("x.csv", index=False)
    status, out, err = breakeven("train x.csv --target grade --set max_iter=3 -o m.be")
    assert status == 0 and "rare" in out and "held-out rows" in out and "Ran on cpu" in out
    assert "Left out 2 of 400 rows, which have no 'grade'; the first is row 5" in err
    assert "Left out column 'id'" in err and "\x1b" not in out + err
    facts = ok("inspect m.be")
    assert facts["rows"] == 398 and "id" not in [own["name"] for own in facts["columns"]]


@pytest.mark.parametrize("family", SMALL)
def test_one_odd_row_is_read_as_in_training(ok, family):
    codes = np.array(["01", "NA", "XY"])[OLD["grade"].factorize()[0]]
    OLD.assign(code=pd.Categorical(codes)).to_parquet("x.parquet")
    ok(f"train x.parquet {GRADES} --model {family} {SMALL[family]} -o m.be")
    for code in ("01", "NA", "unseen"):
        Path("one.csv").write_text(f"code,amount,region,opened,noise,insured\n{code},,,,7,NA\n")
        ok("predict m.be one.csv -o out.csv --proba")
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
def test_any_column_can_be_taken_as_text(ok, values):
    pq.write_table(
        pa.table({"x": pa.array(values), "y": ["05", "12"]}).take([0, 1] * 20), "x.parquet"
    )
    facts = ok("train x.parquet --target y --text x --model forest -o m.be")
    assert facts["scores"]["accuracy"] == 1 and facts["columns"][0]["kind"] == "text"
    assert be.load("m.be").predict(be.read("x.parquet")).tolist() == ["05", "12"] * 20


@pytest.mark.parametrize("cells", [[1.0, 2.0], [True, False]], ids=str)
def test_a_category_may_be_spelt_as_another_program_does(ok, cells):
    frame = pd.DataFrame({"x": cells * 20, "y": ["a", "b"] * 20})
    frame.to_parquet("x.parquet")
    frame.to_csv("x.csv", index=False)
    ok("train x.parquet --target y --text x --model forest -o m.be")
    ok("predict m.be x.csv -o out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == frame["y"].tolist()


def test_text_in_parquet_is_read_as_in_csv(ok, breakeven):
    frame = OLD.assign(amount=OLD["amount"].astype(str), opened=OLD["opened"].astype(str))
    frame.to_parquet("x.parquet")
    facts = [ok(f"train {name} {GRADES} -o m.be") for name in ("old.csv", "x.parquet")]
    assert facts[0]["columns"] == facts[1]["columns"]
    assert "SVC on 400 x 11," in breakeven(f"explain x.parquet {GRADES} --model svm").out
    frame.assign(amount=frame["amount"] + " kg").to_parquet("x.parquet")
    assert "among numbers" in breakeven(f"train x.parquet {GRADES} -o m.be").err


def _as_text(path, delimiter, **columns):
    frame = pd.DataFrame(columns)
    if path.endswith(".csv"):
        frame.to_csv(path, sep=delimiter, index=False)
    else:
        frame.to_parquet(path)


def _train_on_three_cells(ok, path, delimiter, cells, option=""):
    _as_text(path, delimiter, x=cells * 20, y=["first", "second", "third"] * 20)
    ok(f"train {path} --target y --model forest {option} -o m.be")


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
def test_a_doubtful_cell_is_read_as_in_training(ok, path, delimiter, cells, option):
    _train_on_three_cells(ok, path, delimiter, cells, option)
    _as_text(path, delimiter, x=cells[:1], y=["unknown"])
    ok(f"predict m.be {path} -o out.csv")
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
def test_a_file_or_an_option_overrules_the_habits_of_training(ok, cells, new, option):
    _train_on_three_cells(ok, "x.csv", "\t", cells)
    _as_text("x.csv", "\t", x=new, y="unknown")
    ok(f"predict m.be x.csv {option} -o out.csv")
    assert pd.read_csv("out.csv")["prediction"][0] == "first"


def test_a_file_with_commas_between_cells_puts_a_decimal_comma_in_doubt(ok, breakeven):
    _train_on_three_cells(ok, "x.csv", ";", ["1,25", "1.234", "500"])
    _as_text("x.csv", ",", x=["1.234"], y="unknown")
    assert "may mark decimals or thousands" in breakeven("predict m.be x.csv -o out.csv").err


def test_a_padded_target_can_be_a_quantity(ok):
    Path("x.csv").write_text("x,y\n" + "1,05\n2,12\n" * 20)
    assert (
        ok("train x.csv --target y --task regression --model forest -o m.be")["scores"]["R2"] == 1
    )


def test_explain_takes_what_train_does(ok, breakeven):
    assert "SVC on 400 x 11, 3 classes" in breakeven(f"explain old.csv {GRADES} --model svm").out


def test_text_stays_text(ok, breakeven):
    evil = {"low": "=1+1", "mid": "\x1b[2J[bold]$x$", "top": "@a"}
    frame = OLD.rename(columns={"id": "+id", "amount": "\x1b]0;x\x07"})
    frame.assign(grade=OLD["grade"].map(evil), signed=-OLD.index).to_parquet("x.parquet")
    shown = breakeven("train x.parquet --target grade --set max_iter=9 -o m.be").out
    shown += breakeven("inspect m.be").out
    assert "\x1b" not in shown and shown.count(r"\x1b[2J[bold]$x$") == 2
    ok("predict m.be x.parquet -o out.csv --keep +id --keep signed --proba")
    with Path("out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:3] == ["'+id", "signed", "prediction"] and rows[1][:2] == ["00001", "-1"]
    assert {row[2] for row in rows} == {"'=1+1", evil["mid"], "'@a"}


def test_kept_columns_keep_their_values_and_types(ok):
    ok(f"train old.csv {GRADES} --set max_iter=2 -o m.be")
    NEW.assign(number=NEW.index, version="1.10").to_csv("x.csv", index=False)
    ok("predict m.be x.csv -o out.parquet --keep number --keep version --keep amount --keep id")
    out = pd.read_parquet("out.parquet")
    assert_array_equal(out["number"], np.arange(200), strict=True)
    assert_array_equal(out["amount"], NEW["amount"])
    assert set(out["version"]) == {"1.10"} and out["id"].tolist() == NEW["id"].tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predict_streams(ok, monkeypatch, suffix):
    ok(f"train old.csv {PRICES} --set max_iter=2 -o m.be")
    monkeypatch.setattr(parser, "LONGEST_LINE", 1 << 16)
    monkeypatch.setattr(table_model, "_PART_CELLS", 1 << 14)
    predict, held = prediction.Predictor.predict, []

    def watched(*arguments):
        held.append(pa.total_allocated_bytes() + tracemalloc.get_traced_memory()[0])
        return predict(*arguments)

    monkeypatch.setattr(prediction.Predictor, "predict", watched)
    frame = loans(150_000).drop(columns="id")
    getattr(frame, f"to_{suffix}")(f"x.{suffix}", index=False)
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    ok(f"predict m.be x.{suffix} -o out.parquet")
    tracemalloc.stop()
    assert len(held) > 50 and max(held) - before < 0.7 * 8 * frame.size
    assert_array_equal(pd.read_parquet("out.parquet")["prediction"], be.load("m.be").predict(frame))


def test_models_saved_from_python(ok):
    X, y = OLD[["region", "amount"]], OLD["grade"]
    models = {
        "named": (be.RandomForestClassifier(3).fit(X, y), X),
        "scaled": (make_pipeline(StandardScaler(), be.SVC()).fit(NUMBERS, y), NUMBERS),
        "search": (be.GridSearchCV(be.SVC(), {"C": [1, 2]}).fit(NUMBERS, y), NUMBERS),
        "unnamed": (be.SVR().fit(NUMBERS.to_numpy(), OLD["price"]), NUMBERS.to_numpy()),
    }
    for name, (model, rows) in models.items():
        be.save(model, "m.be")
        (NUMBERS if name == "unnamed" else OLD.assign(**NUMBERS).assign(**X)).iloc[:9].fillna(
            {"amount": 0} if name != "named" else {}
        ).to_csv("x.csv", index=False)
        ok("predict m.be x.csv -o out.parquet")
        assert_array_equal(pd.read_parquet("out.parquet")["prediction"], model.predict(rows[:9]))
        assert len(ok("inspect m.be")["columns"]) == rows.shape[1]


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("formats/samples/*/*.be")))
def test_inspect_describes_any_model(ok, breakeven, path):
    facts = ok(f"inspect {path}")
    assert facts["size"] and breakeven(f"inspect {path}").out.startswith(facts["model"])


def test_libsvm_and_npy(ok):
    X, y = NUMBERS.to_numpy(), OLD["grade"].factorize()[0]
    dump_svmlight_file(X, y, "x.svm", zero_based=False)
    np.save("x.npy", np.c_[y, X])
    for name, target in (("x.svm", "label"), ("x.npy", "x0")):
        ok(f"train {name} --target {target} --model forest --set n_estimators=9 -o m.be")
        ok(f"predict m.be {name} -o out.csv --keep {target}")
        out = pd.read_csv("out.csv")
        assert np.mean(out[target] == out["prediction"]) > 0.97


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train old.csv --target garde", "no column 'garde'. Did you mean 'grade'?"),
        ("train old.csv --target GRADE", "Did you mean 'grade'?"),
        ("train old.csv --target outcome", "It has 'id', "),
        ("train old.csv --target grade --holdout 1", "less than or equal to 0.9"),
        ("train absent.csv --target y", "absent.csv matches no file"),
        ("train old.csv", "Missing option '--target'"),
        ("train old.csv --target grade --model tree", "'tree' is not one of"),
        ("train old.csv --target grade --set max_itr=3", "Did you mean max_iter?"),
        ("train old.csv --target grade --set max_iter=-3", "'max_iter' parameter"),
        ("train old.csv --target grade --set max_iter", "--set takes NAME=VALUE"),
        ("train old.csv --target grade --set device=cpu", "Use --device"),
        ("train old.csv --target grade --device gpu0", "gpu0"),
        ("train old.csv --target grade --device cuda", "--device cuda is not usable"),
        ("train old.csv --target grade --task regression", "Regression needs numbers"),
        ("train old.csv --target grade --text regoin", "Did you mean 'region'?"),
        ("train old.csv --target grade --encoding klingon", "--encoding 'klingon' is unknown"),
        ("train old.csv --target id", "400 different labels in 400 rows"),
        ("train odd.csv --target same", "only the value 1"),
        ("train odd.csv --target y", "'4 kg' in row 2, among numbers. Correct it, or pass --text"),
        ("train odd.csv --target y --text mass", "decimals or thousands. Pass --decimal ','"),
        ("train odd.csv --target y --drop mass --drop pay --model svm", "infinity in row 2"),
        ("train old.csv --target grade -o old.csv", "it is an input file"),
        ("train old.csv --target grade -o .", "it is a folder"),
        ("tune old.csv --target grade --grid max_iter=1,x", "Got 'x'"),
        ("tune old.csv --target grade --grid max_iter=", "--grid takes NAME=VALUE,"),
        ("tune old.csv --target grade --grid max_iter=1 --set max_iter=1", "in both"),
        ("tune old.csv --target grade --grid max_iter=1 --folds 999", "n_splits=999"),
        ("tune old.csv --target grade --grid max_iter=1 --plot a.gif", "must end in .png"),
        ("predict m.be odd.csv -o out.csv", "odd.csv lacks the model's 'amount', 'region'"),
        ("predict m.be new.csv -o out.csv --delimiter :", "try --delimiter ','"),
        ("predict m.be new.csv -o out.csv --proba", "has no classes"),
        ("predict m.be new.csv -o out.csv --keep ID", "no column 'ID'"),
        ("predict m.be late.csv -o out.csv", "'lots' in row 200, among numbers"),
        ("predict m.be late.csv -o out.csv --keep prediction", "would clash"),
        ("predict m.be dated.parquet -o out.csv", "trained with numbers in column 'amount'"),
        ("predict m.be header.csv -o out.csv", "has no rows"),
        ("predict new.csv m.be -o out.csv", "Cannot load new.csv"),
        ("inspect absent.be", "absent.be: No such file"),
    ],
)
def test_a_mistake_gives_a_line_or_two_and_harms_nothing(ok, breakeven, no_gpu, line, message):
    ok(f"train old.csv {PRICES} --set max_iter=1 -o m.be")
    Path("odd.csv").write_text("y;same;mass;pay;x\n0;1;3;1,200;1\n1;1;4 kg;900;inf\n")
    late = NEW.assign(amount=[*range(199), "lots"], prediction=0)
    late.to_csv("late.csv", index=False)
    late[:0].to_csv("header.csv", index=False)
    NEW.assign(amount=NEW["opened"]).to_parquet("dated.parquet")
    Path("out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    is_fit = line.startswith("t") and " -o " not in line
    status, out, err = breakeven(line + " -o m.be" * is_fit)
    assert status and not out and message in err and len(err.splitlines()) <= 2
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_too_many_classes(breakeven):
    Path("x.csv").write_text("x,y\n" + "".join(f"1,c{i}\n" for i in range(2001)) * 3)
    assert "the limit is 2,000" in breakeven("train x.csv --target y -o m.be").err


@pytest.mark.parametrize(
    "line", [f"train old.csv {PRICES} -o m.be", "predict m.be old.csv -o out.csv"]
)
def test_a_full_disk_leaves_the_earlier_output(ok, line):
    ok(f"train old.csv {PRICES} -o m.be")
    ok("predict m.be new.csv -o out.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    done = subprocess.run(
        [sys.executable, "-m", "breakeven", *line.split(), "--device", "cpu"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert done.returncode == 1
    assert done.stderr == f"Error: Cannot write {line.split()[-1]}: File too large.\n"
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_leaves_the_earlier_output(ok, breakeven, monkeypatch, request, number):
    # The command leaves alone a signal that is ignored, as this one is under nohup.
    request.addfinalizer(partial(signal.signal, signal.SIGHUP, signal.getsignal(signal.SIGHUP)))
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ok(f"train old.csv {PRICES} --set max_iter=1 -o m.be")
    monkeypatch.setattr(table_model, "_PART_CELLS", 100)
    predict = prediction.Predictor.predict

    def interrupted(predictor, part, first_row):
        if first_row > 50:
            os.kill(os.getpid(), number)
        return predict(predictor, part, first_row)

    monkeypatch.setattr(prediction.Predictor, "predict", interrupted)
    Path("out.csv").write_text("earlier")
    assert breakeven("predict m.be new.csv -o out.csv").status == 128 + number
    assert [path.read_text() for path in Path().glob("*.csv") if path.stem not in "old new"] == [
        "earlier"
    ]


@pytest.mark.parametrize("command", ["train", "tune", "predict", "inspect"])
def test_help_has_an_example(breakeven, command):
    status, out, _ = breakeven(f"{command} --help")
    assert status == 0 and f"  breakeven {command} loans." in out

"""`breakeven explain` and `breakeven calibrate`."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import breakeven as be
from breakeven.calibration import measurement
from breakeven.utils.units import format_seconds

pytestmark = pytest.mark.usefixtures("no_gpu")


@pytest.fixture
def loans(tmp_path):
    rows = np.arange(300)
    columns = {"a": rows / 7, "b": rows % 5, "grade": np.array(list("ABC"))[rows % 3]}
    pq.write_table(pa.table(columns), tmp_path / "loans.parquet")
    return tmp_path / "loans.parquet"


def test_explain_gives_the_librarys_plan_for_a_shape(breakeven, tmp_path):
    options = "--classes 5 --set max_iter=7 --dtype float32 --threads 4 --gpu t4"
    status, out, _ = breakeven(f"explain 2Mx1,000 {options} --plot curves.svg")
    model = be.HistGradientBoostingClassifier(max_iter=7)
    with be.config(n_threads=4):
        plan = be.explain(model, (2_000_000, 1000), range(5), dtype="float32", gpu="T4")
    assert status == 0
    totals = [format_seconds(plan.seconds[device]) for device in ("cpu", "cuda")]
    assert " ".join(["total", *totals]) in " ".join(out.split())
    assert "This is an estimate from the T4's data sheet" in out
    assert "break-even" in (tmp_path / "curves.svg").read_text()


@pytest.mark.parametrize("shape", ["1.5Mx100", "15e5X0.1k", "1_500_000x100"])
def test_a_shape_has_many_spellings(breakeven, shape):
    assert " on 1,500,000 x 100," in breakeven(f"explain {shape}").out


@pytest.mark.parametrize(
    ("options", "caption"),
    [
        ("--target grade --model svm", "SVC on 300 x 2, 3 classes"),
        ("--target b --model forest --drop grade", "RandomForestClassifier on 300 x 1, 5 classes"),
        ("--target a --drop grade", "HistGradientBoostingRegressor on 300 x 1\n"),
        ("--target b --classes 0 --model svm --drop grade", "SVR on 300 x 1\n"),
        ("--model pca --drop grade --set n_components=1", "PCA on 300 x 2\n"),
    ],
)
def test_explain_reads_the_task_from_a_file(breakeven, loans, options, caption):
    status, out, _ = breakeven(f"explain {loans.name} {options}")
    assert (status, out[: len(caption)]) == (0, caption)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("10x3 --gpu Z9", "no estimate for a GPU named 'Z9'"),
        ("10x3 --set depth", "--set takes NAME=VALUE"),
        ("10x3 --set depth=3", "no parameter 'depth'. Did you mean max_depth?"),
        ("10x3 --set max_iter=many", "'max_iter' parameter"),
        ("10x3 --target y", "10x3 is a shape"),
        ("0x3", "0 sample"),
        ("10x3 --model pca --set n_components=4", "n_components=4 must"),
        ("10x3 --plot curves.txt", "must end in"),
        ("absent.csv", "absent.csv"),
    ],
)
def test_explain_names_a_mistake(breakeven, arguments, message):
    status, _, err = breakeven(f"explain {arguments}")
    assert (status, err.count("\n")) == (1, 1)
    assert message in err


def test_calibrate_saves_a_profile(breakeven, monkeypatch):
    monkeypatch.setattr(measurement, "load_usual_kernels", lambda devices: None)
    monkeypatch.setattr("breakeven.cli.commands.calibrate.compile_all", lambda devices: None)
    with be.config(n_threads=1):
        status, out, _ = breakeven("calibrate --seconds 1")
    assert status == 0 and out.startswith("Measuring the CPU alone: no NVIDIA driver was found.\n")
    assert re.search(r"before +[\d.]+x +[\d.]+x\n +now +[\d.]+x +[\d.]+x", out)
    assert "The rates were measured on this machine." in breakeven("explain 10x3").out


def test_calibrate_refuses_at_once_where_it_cannot_write(breakeven, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BREAKEVEN_CACHE_DIR", str(tmp_path / "file"))
    status, out, err = breakeven("calibrate")
    assert (status, out) == (1, "")
    assert "Set BREAKEVEN_CACHE_DIR" in err

"""Mistakes, full disks and signals give a short message, and leave existing files as they were."""

import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from breakeven.auto import model as table_model
from breakeven.auto import prediction
from tests.cli.samples import NEW, PRICES


def read_files():
    return {path: path.read_bytes() for path in Path().glob("*.*")}


@contextmanager
def file_size_limit(n_bytes):
    """Make writes fail beyond a size, as they would on a full disk."""
    old_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (old_limit, hard_limit))


@pytest.fixture
def default_sighup():
    """Stop ignoring SIGHUP under nohup, since the command would go on ignoring it."""
    old_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, old_handler)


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
        ("train odd.csv --target same --drop mass", "only the value 1"),
        ("train odd.csv --target y", "'4 kg' in row 2, among numbers. Correct it, or pass --"),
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
def test_a_mistake_gives_a_short_message_and_changes_no_file(
    run_json, breakeven, no_gpu, line, message
):
    Path("m.be").write_text("earlier")
    if line.startswith("predict"):
        run_json(f"train old.csv {PRICES} --set max_iter=1 -o m.be")
    Path("odd.csv").write_text("y;same;mass;pay;x\n0;1;3;1,200;1\n1;1;4 kg;900;inf\n")
    late = NEW.assign(amount=[*range(199), "lots"], prediction=0)
    late.to_csv("late.csv", index=False)
    late[:0].to_csv("header.csv", index=False)
    NEW.assign(amount=NEW["opened"]).to_parquet("dated.parquet")
    Path("out.csv").write_text("earlier")
    before = read_files()
    needs_output = line.startswith(("train", "tune")) and " -o " not in line
    status, out, err = breakeven(line + " -o m.be" * needs_output)
    assert status and not out and message in err and len(err.splitlines()) <= 2
    assert read_files() == before


def test_too_many_classes_are_refused(breakeven):
    Path("x.csv").write_text("x,y\n" + "".join(f"1,c{i}\n" for i in range(2001)) * 3)
    assert "the limit is 2,000" in breakeven("train x.csv --target y -o m.be").err


@pytest.mark.parametrize(
    "line", [f"train old.csv {PRICES} -o m.be", "predict m.be old.csv -o out.csv"]
)
def test_a_full_disk_leaves_the_earlier_output(run_json, breakeven, line):
    # These runs also compile the kernels, which could not be cached under the limit.
    run_json(f"train old.csv {PRICES} --device cpu -o m.be")
    run_json("predict m.be old.csv --device cpu -o out.csv")
    before = read_files()
    with file_size_limit(1000):
        status, _, err = breakeven(f"{line} --device cpu")
    assert (status, err) == (1, f"Error: Cannot write {line.split()[-1]}: File too large.\n")
    assert read_files() == before


@pytest.mark.usefixtures("default_sighup")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_leaves_the_earlier_output(run_json, breakeven, monkeypatch, number):
    run_json(f"train old.csv {PRICES} --set max_iter=1 -o m.be")
    monkeypatch.setattr(table_model, "_BATCH_CELLS", 100)
    predict = prediction.TablePredictor.predict

    def interrupted(predictor, batch, first_row):
        if first_row > 50:
            os.kill(os.getpid(), number)
        return predict(predictor, batch, first_row)

    monkeypatch.setattr(prediction.TablePredictor, "predict", interrupted)
    Path("out.csv").write_text("earlier")
    before = read_files()
    assert breakeven("predict m.be new.csv -o out.csv").status == 128 + number
    assert read_files() == before

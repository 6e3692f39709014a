"""The scripts in examples/ run, on small inputs."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import notebooks

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(capsys, monkeypatch):
    def run(name, size):
        monkeypatch.setattr(sys, "argv", [name, str(size)])
        runpy.run_path(EXAMPLES / name)
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", ["boosting.py", "svm_grid.py", "deep_forest.py"])
def test_a_classifier_example_reports_its_device_and_accuracy(run_example, name):
    out = run_example(name, 1000)
    assert min(map(float, re.findall(r"accuracy: (\d\.\d+)", out))) > 0.75
    assert out.count("Ran on") == out.count("accuracy") == 1 + (name == "boosting.py")
    assert re.findall(r"unchanged: (\w+)", out) == ["True"] * (name == "deep_forest.py")


def test_integers_go_to_the_gpu_and_back(run_example, card):
    out = run_example("load_integers.py", 100_000)
    assert "ending in 99,999" in out and "unchanged: True" in out


def test_the_transfer_example_says_that_it_needs_a_gpu(run_example, no_gpu):
    with pytest.raises(SystemExit, match=r"needs a GPU.*no NVIDIA driver"):
        run_example("load_integers.py", 10)


def test_pca_is_the_same_on_one_and_two_workers():
    # The workers import the main module, so this example needs a process of its own.
    out = subprocess.check_output([sys.executable, EXAMPLES / "genotype_pca.py", "800"], text=True)
    one, two = re.findall(r"workers: (\d), .* s, variances (.*)", out)
    assert (one[0], two[0], one[1]) == ("1", "2", two[1])


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_notebook_scores_as_it_does_with_the_library(library):
    source = (EXAMPLES / f"{library}_notebook.py").read_text()
    if library == "xgboost":  # Its versions differ in this default.
        source = source.replace("FIXED = {", 'FIXED = {"max_cat_to_onehot": 999, ')
    theirs = source.replace("import breakeven.", "import ")
    found, expected = (notebooks.run(text, "cpu", 4000, 1)["auc"] for text in (source, theirs))
    assert found == pytest.approx(expected, abs=0.02) and found > 0.7


def test_optuna_asks_and_tells_in_batches():
    source = (EXAMPLES / "optuna_in_batches.py").read_text().replace("max_iter=500", "max_iter=20")
    assert notebooks.run(source, "cpu", 2000, 2)["auc"] > 0.7


def test_five_cell_types_give_four_components(run_example):
    pytest.importorskip("anndata", reason="It would hold pandas below the version under test.")
    out = run_example("single_cell_pca.py", 1000)
    variances = list(map(float, re.search(r"variances: \[(.*)\]", out)[1].split()))
    assert variances[3] > 2 * variances[4] and "X_pca" in out

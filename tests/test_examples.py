"""Each script in examples/, small."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def printed(capsys, monkeypatch):
    def run(name, size):
        monkeypatch.setattr(sys, "argv", [name, str(size)])
        runpy.run_path(EXAMPLES / name)
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", ["boosting.py", "svm_grid.py", "deep_forest.py"])
def test_classifiers(printed, name):
    out = printed(name, 1000)
    assert min(map(float, re.findall(r"accuracy: (\d\.\d+)", out))) > 0.75
    assert out.count("Ran on") == out.count("accuracy") == 1 + (name == "boosting.py")
    assert re.findall(r"unchanged: (\w+)", out) == ["True"] * (name == "deep_forest.py")


def test_loading(printed, card):
    out = printed("load_integers.py", 100_000)
    assert "ending in 99,999" in out and "unchanged: True" in out


def test_loading_without_a_gpu(printed, no_gpu):
    with pytest.raises(SystemExit, match=r"needs a GPU.*no NVIDIA driver"):
        printed("load_integers.py", 10)


def test_pca_on_one_and_two_workers():
    out = subprocess.check_output([sys.executable, EXAMPLES / "genotype_pca.py", "800"], text=True)
    one, two = re.findall(r"workers: (\d), .* s, variances (.*)", out)
    assert (one[0], two[0], one[1]) == ("1", "2", two[1])

"""The recipes in docs/deploying.md run as they are written."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
import breakeven.lightgbm as lgb
import breakeven.xgboost as xgb
from tests.cli.samples import NEW, OLD

PAGE = (Path(__file__).parents[2] / "docs/deploying.md").read_text()
ONNX, MLFLOW = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
X, Y = OLD[["amount", "region"]].astype({"region": "category"}), 1 * (OLD.grade == "top")


@pytest.mark.parametrize(
    "model", [be.HistGradientBoostingClassifier(), lgb.LGBMClassifier(), xgb.XGBClassifier()]
)
def test_onnx_and_mlflow(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    exec(ONNX + MLFLOW, names := {"model": model.fit(X, Y), "X": X})
    assert_allclose(names["probabilities"], model.predict_proba(X), 0, 1e-6)
    assert_array_equal(names["reloaded"].predict(X), model.predict(X))


def test_the_containers_entry_point_scores_a_file(tmp_path):
    be.save(model := be.HistGradientBoostingClassifier().fit(X, Y), tmp_path / "loans.be")
    NEW.to_csv(tmp_path / "new.csv", index=False)
    entry_point = json.loads(re.search(r"ENTRYPOINT (.*)", PAGE)[1])
    arguments = shlex.split(re.search(r"docker run .* loans (.*)", PAGE)[1].replace("/data/", ""))
    subprocess.run([sys.executable, "-m", *entry_point, *arguments], cwd=tmp_path, check=True)
    scored = pd.read_csv(tmp_path / "scored.csv")
    assert_allclose(scored.iloc[:, -1], model.predict_proba(NEW[list(X)])[:, 1])

"""`CrossValidator` gives scikit-learn's scores, and prepares each fold only once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakeven as be
from breakeven.data.memory import HostMemory
from breakeven.trees.binning import BinMapper
from tests.frames import frame, matrix

X, Y = matrix(300)
BOOSTER = be.HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=4, random_state=0)
FOREST = be.RandomForestRegressor(2, max_depth=3, random_state=0)
CASES = {
    "booster": (BOOSTER, X, [{"learning_rate": 0.5}, {"max_bins": 8}, {}]),
    "frame": (BOOSTER, frame(300)[0], [{"learning_rate": 0.5}, {"max_leaf_nodes": 2}]),
    "forest": (FOREST, X, [{"categorical_features": [1]}, {"max_depth": 1}, {}]),
    "SVM": (be.SVR(tol=1e-7), np.nan_to_num(X), [{"C": 0.1}, {"C": 3}]),
    "pipeline": (make_pipeline(StandardScaler(), BOOSTER), X, [{}, {"standardscaler": None}]),
    "another library's": (Ridge(), np.nan_to_num(X), [{"alpha": 1}, {"alpha": 100}]),
}


@pytest.mark.parametrize("case", CASES)
def test_each_call_gives_scikit_learns_scores(case, device):
    model, rows, candidates = CASES[case]
    options = {"cv": GroupKFold(2), "groups": np.arange(300) // 7, "scoring": "r2"}
    with be.config(device="cpu"):
        models = (clone(model).set_params(**candidate) for candidate in candidates)
        expected = np.array([cross_val_score(own, rows, Y, **options) for own in models])
    with be.CrossValidator(model, rows, Y, device=device, **options) as folds:
        for part in (slice(1), slice(1, None), slice(None)):
            assert_allclose(folds.evaluate(candidates[part]), expected[part].mean(axis=1), 1e-6)
            assert_allclose(folds.fold_scores_, expected[part], 1e-6)


@pytest.mark.parametrize("model", [BOOSTER, FOREST], ids=["booster", "forest"])
def test_later_calls_neither_bin_nor_upload_the_data(model, device, monkeypatch):
    calls, find = [], BinMapper.find
    monkeypatch.setattr(BinMapper, "find", lambda *given: calls.append(1) or find(*given))
    wide, model = np.tile(X, 40), clone(model).set_params(random_state=None, max_depth=1)
    with be.CrossValidator(model, wide, Y, cv=2, device=device) as folds:
        first, n_bytes = folds.evaluate([{}]), folds.report_.bytes_moved
        assert_array_equal(folds.evaluate([{}]), first)
        assert len(calls) == 2
        assert device == "cpu" or folds.report_.bytes_moved <= n_bytes - wide.nbytes
    with pytest.raises(ValueError, match="closed"):
        folds.evaluate([{}])


def test_folds_that_would_fill_the_memory_are_not_kept(monkeypatch):
    folds = be.CrossValidator(BOOSTER, X, Y, cv=50, device="cpu")
    monkeypatch.setattr(HostMemory, "capacity", 100 * X.nbytes)
    assert np.isfinite(folds.evaluate([{}])).all()
    assert not folds._kept.by_form


def test_a_bad_candidate_does_not_end_the_study():
    with be.CrossValidator(BOOSTER, X, Y, cv=2) as folds:
        with pytest.warns(FitFailedWarning, match="'max_iter' parameter"):
            assert np.isnan(folds.evaluate([{"max_iter": -1}])).all()
        assert folds.evaluate([]).shape == (0,)
        with pytest.raises(TypeError, match=r"\[candidate\]"):
            folds.evaluate({"max_iter": 1})
        assert folds.evaluate([{}]) > 0
    with pytest.raises(ValueError, match="one metric"):
        be.CrossValidator(BOOSTER, X, Y, scoring=["r2", "max_error"])

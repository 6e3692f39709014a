"""Properties that hold for every loss and option, on seeded random combinations of them."""

import lightgbm
import numpy as np
import pytest
import scipy.sparse
import treelite
from numpy.testing import assert_allclose
from sklearn.base import clone

import breakeven as be
from breakeven.boosting import preparation, row_kernels
from breakeven.boosting.cpu import backend
from breakeven.boosting.runner import LocalRunner
from breakeven.boosting.stepwise import sampling, sums
from tests.boosting.samples import TASKS, assert_same_model, random_task

SEEDS = range(2 * len(TASKS))


def fit_on(device, model, arguments):
    return clone(model).set_params(device=device).fit(**arguments)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_model_on_a_gpu(card, seed):
    task = random_task(seed)
    assert_same_model(fit_on("cuda", *task), fit_on("cpu", *task))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_model_at_any_thread_count(seed, monkeypatch):
    task = random_task(seed + len(SEEDS))
    with be.config(n_threads=1):
        expected = fit_on("cpu", *task)
    monkeypatch.setattr(backend, "MIN_CELLS_PER_THREAD", 1)
    for module in (row_kernels, sampling, sums):
        monkeypatch.setattr(module, "MIN_ROWS_PER_THREAD", 1)
    with be.config(n_threads=3):
        assert_same_model(fit_on("cpu", *task), expected)


@pytest.mark.parametrize("seed", range(len(TASKS)))
def test_the_same_model_from_sparse_bins(seed, monkeypatch):
    model, arguments = random_task(seed)
    model.set_params(categorical_features=None)
    X = arguments["X"] = arguments["X"] * (abs(arguments["X"]) > 0.5)
    monkeypatch.setattr(preparation, "MAX_DENSITY", 1)
    sparse = fit_on("cpu", model, arguments | {"X": scipy.sparse.csr_array(X)})
    assert_same_model(sparse, fit_on("cpu", model, arguments))


@pytest.mark.filterwarnings("ignore:The exported model")
@pytest.mark.parametrize("seed", SEEDS)
def test_every_route_predicts_what_the_fit_did(seed, monkeypatch, tmp_path):
    """The fit's own predictions come from bins, and so check the conversion of the trees."""
    runners, boost = [], LocalRunner.boost
    monkeypatch.setattr(LocalRunner, "boost", lambda *call: runners.append(call[0]) or boost(*call))
    model, arguments = random_task(seed)
    model, X, offset = fit_on("cpu", model, arguments), arguments["X"], arguments.get("offset")
    raw = model._sum_trees(X)
    in_fit = runners[0].reader(np.arange(len(X)))()[-1].T
    assert_allclose(raw if offset is None else raw + offset, in_fit, atol=1e-12)

    predicted = model.predict(X, offset=offset)
    stages = list(model.staged_predict(X, offset=offset))
    assert len(stages) == model.n_iter_ == model.apply(X).shape[1] == 3
    assert_allclose(stages[-1], predicted, atol=1e-12)
    be.save(model, tmp_path / "model.be")
    np.testing.assert_array_equal(
        be.load(tmp_path / "model.be").predict(X, offset=offset), predicted
    )

    exported = lightgbm.Booster(model_str=model.to_lightgbm()).predict(X, raw_score=True)
    assert_allclose(exported.reshape(raw.shape), raw, atol=1e-12)
    exported = treelite.gtil.predict(model.to_treelite(), X, pred_margin=True)
    assert_allclose(exported.reshape(raw.shape), raw, atol=1e-12)

"""Fits that are interrupted, repeated, concurrent or short of memory."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations
from unittest import mock

import numpy as np
import pytest
from sklearn.base import clone

import breakeven as be
from breakeven.forest import assembler
from breakeven.forest.cpu.backend import CpuForestBackend
from breakeven.forest.cuda.backend import CudaForestBackend
from breakeven.forest.params import ForestProblem
from tests.forest.samples import Classifier, Regressor, assert_same_model, make_data
from tests.oracles import assert_memory_is_flat


def test_ctrl_c_ends_a_fit_within_a_second(device, ctrl_c, request):
    is_emulated = "emulated" in request.node.name
    X, y = make_data(Regressor, 60 if is_emulated else 1_000_000, 20)
    model = Regressor(1, max_depth=6, device=device).fit(X, y)
    with be.config(gpu_memory_limit="1MB" if is_emulated else "4GB"), ctrl_c():
        model.set_params(n_estimators=1000, max_depth=12).fit(X, y)
    assert model._ensemble.n_trees == 1


def test_ctrl_c_ends_the_drawing_of_a_bootstrap_sample(ctrl_c):
    X, y = make_data(Regressor)
    model = Regressor(1, device="cpu").fit(X, y, np.ones(len(y)))
    with ctrl_c():
        model.set_params(max_samples=2 * 10**9).fit(X, y, np.ones(len(y)))


def test_memory_is_flat_without_the_cycle_collector(device):
    X, y = make_data(Regressor, 1000)
    model = partial(Regressor, 1, max_depth=1, device=device)
    assert_memory_is_flat(lambda: model().fit(X, y).predict(X), device, 10 * X.nbytes)


def test_fits_from_two_threads(device):
    problems = [make_data(Classifier, 20_000 if device == "cpu" else 100, seed=i) for i in range(4)]

    def fit(problem):
        return Classifier(3, random_state=0, device=device).fit(*problem)

    with ThreadPoolExecutor(2) as pool:
        for model, problem in zip(list(pool.map(fit, problems)), problems, strict=True):
            assert_same_model(model, fit(problem))


def test_batches_keep_within_the_gpu_memory_limit(emulated_card, monkeypatch):
    X, y = make_data(Regressor, 300, 2)
    sizes, grow = [], CudaForestBackend.grow
    monkeypatch.setattr(CudaForestBackend, "grow", lambda *a: sizes.append(len(a[1])) or grow(*a))
    with be.config(gpu_memory_limit=250_000):
        model = Regressor(12, random_state=0, device="cuda").fit(X, y)
    assert emulated_card.heap.peak <= 250_000
    assert len(sizes) > 2 and max(sizes) > 1
    assert_same_model(model, Regressor(12, random_state=0, device="cpu").fit(X, y))


@pytest.mark.usefixtures("auto_picks_the_gpu")
def test_a_tree_too_large_for_the_gpu(card):
    X, y = make_data(Regressor, 600, 1)
    with be.config(gpu_memory_limit=45_000):
        with pytest.raises(MemoryError, match=r"One tree needs over .*max_depth"):
            Regressor(1, device="cuda").fit(X, y)
        assert "One tree needs" in Regressor(1).fit(X, y).report_.reason


def test_a_forest_too_large_for_the_host_is_refused_early(device):
    X, y = make_data(Regressor, 60)
    message = r"would take about [\d.]+ [GT]B, for [\d,]+ nodes.*Lower n_estimators, max_depth"
    with be.config(gpu_memory_limit="200kB"), pytest.raises(MemoryError, match=message):
        Regressor(10**9, device=device).fit(X, y)


def test_the_assembler_reallocates_when_later_trees_are_larger(monkeypatch):
    X, y = make_data(Regressor, 40_000)
    X[:, 0] = np.round(X[:, 0])
    model = Regressor(9, categorical_features=[0], random_state=0, device="cpu")
    expected = Regressor(**model.get_params()).fit(X, y)
    monkeypatch.setattr(assembler, "_GROWTH_MARGIN", 0)
    monkeypatch.setattr(CpuForestBackend, "batch_size", lambda *_: 2)
    assert_same_model(model.fit(X, y), expected)


def test_threads_that_share_one_batch_assemble_the_same_forest(monkeypatch):
    X, y = make_data(Classifier, 300)
    X[:, 0] = np.round(X[:, 0])
    model = Classifier(7, min_samples_leaf=3, categorical_features=[0], random_state=0)
    whole = model.fit(X, y)._ensemble
    joined = assembler.ForestAssembler(model._validate(X, y, None), 7)
    monkeypatch.setattr(assembler, "team_size", lambda *_: 2)
    joined.append_ready({0: whole})
    np.testing.assert_equal(joined.to_ensemble(whole.categories).state(), whole.state())


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_batches_that_arrive_in_any_order_are_joined_and_freed(order):
    X, y = make_data(Classifier, 300)
    X[:, 0] = np.round(X[:, 0])
    model = Classifier(6, min_samples_leaf=3, categorical_features=[0], random_state=0)
    whole, bounds, pending = model.fit(X, y)._ensemble, [0, 1, 4, 6], {}
    joined = assembler.ForestAssembler(model._validate(X, y, None), 6)
    for first, stop in ((bounds[i], bounds[i + 1]) for i in order):
        with mock.patch.object(ForestProblem, "new_trees", range(first, stop)):
            pending[first] = clone(model).fit(X, y)._ensemble
        joined.append_ready(pending)
        assert 0 not in pending
    assert not pending
    np.testing.assert_equal(joined.to_ensemble(whole.categories).state(), whole.state())


def test_a_model_is_copied_to_the_gpu_once(card):
    X, y = make_data(Regressor, 100)
    model = Regressor(2, device="cuda").fit(X, y)
    model.predict(X)
    (kept,) = model._ensemble.packed.values()
    model.predict(X)
    assert all(packed is kept for packed in model._ensemble.packed.values())

"""`gpu_memory_limit` is a cap: every estimator runs within it, or refuses before it starts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import breakeven as be
import breakeven.lightgbm as lgb
from benchmarks import workloads
from breakeven.cuda import gpu, memory_cap
from breakeven.data.matrix import MatrixSource
from breakeven.execution.local import execute
from breakeven.planner.job import Job
from breakeven.planner.work import DataSummary, Work

LIMIT = 1 << 20


@pytest.fixture
def limit(card, monkeypatch):
    monkeypatch.setattr(memory_cap, "MIN_CAP_BYTES", 0)
    with be.config(device="cuda", gpu_memory_limit=LIMIT):
        yield


def run(task):
    source = MatrixSource(np.zeros((1, 1)))
    job = Job(DataSummary.from_source(source), lambda data, machine: Work({"run": []}, 0, 0))
    return execute(task, source, job, "cuda", 0.0)[0]


def allocate(fraction):
    return lambda context: context.memory.xp.empty(int(fraction * LIMIT), np.uint8)


def test_an_allocation_that_was_not_planned_is_refused(limit):
    kept = [run(allocate(0.6)) for _ in range(2)]  # Each call has its own limit.
    assert sum(map(len, kept)) > LIMIT
    with pytest.raises(MemoryError, match=r"Raise gpu_memory_limit from 1\.05 MB"):
        run(allocate(1.1))


def test_a_call_within_another_shares_its_limit(limit):
    with pytest.raises(MemoryError):
        run(lambda context: (allocate(0.6)(context), run(allocate(0.6))))


def test_the_rounds_of_a_script_stay_under_the_limit(limit):
    X, y = workloads.table(300, 20)
    booster = lgb.Booster({"num_leaves": 2, "verbose": -1}, lgb.Dataset(X[:, :2], y))
    booster.update()
    with booster._session._step(), pytest.raises(MemoryError):
        gpu.start_gpu().xp.empty(LIMIT, np.uint8)


@pytest.mark.parametrize(
    "model", [be.RandomForestClassifier(), be.SVC(), be.HistGradientBoostingClassifier()]
)
def test_a_fit_that_cannot_keep_to_the_limit_is_refused_before_it_starts(limit, model):
    with pytest.raises(MemoryError, match="the call needs about"):
        model.fit(*workloads.table(40_000, 40))


LARGE = {
    "boosting": (be.HistGradientBoostingClassifier(max_iter=2, random_state=0), 1_000_000),
    "forest": (be.RandomForestClassifier(40, random_state=0), 150_000),
    "PCA": (be.PCA(3), 1_000_000),
    "TruncatedSVD": (be.TruncatedSVD(3), 1_000_000),
    "LinearSVC": (be.LinearSVC(), 1_000_000),
    "SVC": (be.SVC(), 30_000),
    "search": (
        be.GridSearchCV(
            be.HistGradientBoostingClassifier(random_state=0), {"max_iter": [2, 3]}, cv=2
        ),
        200_000,
    ),
}


@pytest.mark.large
@pytest.mark.parametrize("name", LARGE)
def test_a_large_call_gives_the_same_result_within_the_limit(real_card, name):
    def output(model):
        method = "transform" if hasattr(model, "transform") else "decision_function"
        return getattr(model, method if name != "forest" else "predict_proba")(X)

    model, n_rows = LARGE[name]
    X, y = workloads.decaying(n_rows, 30 if name == "forest" else 200)
    with be.config(device="cuda"):
        expected = output(clone(model).fit(X, y))
        with be.config(gpu_memory_limit="200MB"):
            found = output(clone(model).fit(X, y))
    assert_allclose(found, expected, rtol=0, atol=0 if name in ("boosting", "forest") else 0.01)


@pytest.mark.large
@pytest.mark.parametrize("limit", ["300MB", "1GB", "4GB"])
def test_a_forest_of_shallow_trees_fills_the_limit_with_samples(real_card, limit):
    X, y = workloads.table(1_000_000, 28)
    model = be.RandomForestClassifier(500, max_depth=3, random_state=0, device="cuda")
    expected = clone(model).fit(X, y).predict_proba(X[:1000])
    with be.config(gpu_memory_limit=limit):
        assert_allclose(model.fit(X, y).predict_proba(X[:1000]), expected, rtol=0, atol=0)

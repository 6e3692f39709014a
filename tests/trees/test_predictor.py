"""The predictor, on random ensembles with deep trees, vector leaves and large category sets."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import breakeven as be
from breakeven.cuda.gpu import start_gpu
from breakeven.data.memory import GpuMemory, HostMemory
from breakeven.trees.complete_trees import pack_complete
from breakeven.trees.cuda import predictor
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.trees.predictor import add_leaf_values, predict_directly

N_CATEGORIES, N_OUTPUTS = 1024, 3


def random_tree(rng, n_splits, n_columns, categories):
    n_nodes = 2 * n_splits + 1
    columns, links, leaves = np.full(n_nodes, LEAF, np.int32), np.zeros(n_nodes, np.int32), [0]
    for left in range(1, n_nodes, 2):
        parent = leaves.pop(rng.integers(len(leaves)))
        columns[parent], links[parent] = rng.integers(n_columns), left
        leaves += [left, left + 1]
    links[leaves] = N_OUTPUTS * np.arange(len(leaves))
    return Ensemble(
        baseline=np.zeros(N_OUTPUTS),
        categories=categories,
        roots=np.array([0, n_nodes]),
        columns=columns,
        links=links,
        thresholds=rng.integers(-9, 9, n_nodes) / 10,
        missing_left=rng.random(n_nodes) < 0.5,
        set_starts=np.where(
            np.isin(columns, list(categories)), rng.integers(50, size=n_nodes), NUMERIC
        ).astype(np.int32),
        n_samples=np.ones(n_nodes, np.int32),
        gains=np.ones(n_nodes),
        set_words=rng.integers(2**32, size=50 + N_CATEGORIES // 32, dtype=np.uint32),
        values=rng.normal(size=len(leaves) * N_OUTPUTS),
        outputs=np.tile(np.arange(N_OUTPUTS, dtype=np.int32), len(leaves)),
        is_last=np.tile(np.arange(N_OUTPUTS) == N_OUTPUTS - 1, len(leaves)),
    )


def reference_predict(tree, row):
    node = 0
    while (column := tree.columns[node]) != LEAF:
        value, labels = float(row[column]), tree.categories.get(column)
        if np.isnan(value) or (labels is not None and value not in labels):
            goes_left = tree.missing_left[node]
        elif labels is None:
            goes_left = value <= tree.thresholds[node]
        else:
            word, bit = divmod(labels.tolist().index(value), 32)
            goes_left = tree.set_words[tree.set_starts[node] + word] >> bit & 1
        node = tree.links[node] + (not goes_left)
    return tree.values[tree.links[node] :][:N_OUTPUTS]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n_splits", "n_columns", "has_sets"),
    [(20, 4, False), (20, 4, True), (3000, 6, True), (17_000, 300, False), (70_000, 5000, False)],
)
def test_predictions_equal_those_of_a_plain_python_traversal(
    device, dtype, n_splits, n_columns, has_sets
):
    rng = np.random.default_rng(0)
    categories = {0: 2.0 * np.arange(N_CATEGORIES)} if has_sets else {}
    trees = [random_tree(rng, count, n_columns, categories) for count in (n_splits, 0, 5, 9, 1)]
    X = (rng.integers(-10, 10, (150, n_columns)) / 10).astype(dtype)
    if has_sets:
        X[:, 0] = rng.integers(2 * N_CATEGORIES, size=len(X))
    X[rng.random(X.shape) < 0.1] = np.nan

    ensemble = reduce(Ensemble.concatenate, trees)
    memory = HostMemory() if device == "cpu" else GpuMemory(start_gpu())
    expected = np.array([sum(reference_predict(tree, row) for tree in trees) for row in X])
    if device != "cpu" and has_sets:  # enough rows for the largest blocks
        rows = np.arange(1024 * memory.gpu.cuda.multiprocessors + 7) % len(X)
        X, expected = X[rows], expected[rows]
    sums = memory.xp.zeros((len(X), N_OUTPUTS))
    add_leaf_values(ensemble, memory.to_device(X), memory, sums, ensemble.used_columns)
    assert_array_equal(memory.to_host(sums), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(0,), (1, 0), (5, 3, 5, 4, 0, 5, 5, 4, 5), (3, 2, 3, 3)])
@pytest.mark.parametrize("n_outputs", [1, 2, N_OUTPUTS])
def test_complete_trees_predict_as_a_plain_traversal(card, dtype, sizes, n_outputs, monkeypatch):
    monkeypatch.setattr(predictor, "MIN_COMPLETE_ROWS", 1)
    monkeypatch.delattr(predictor, "pack")
    rng, memory = np.random.default_rng(len(sizes)), GpuMemory(start_gpu())
    trees = [random_tree(rng, count, 30, {}) for count in sizes]
    ensemble = reduce(Ensemble.concatenate, trees)
    is_last = ensemble.outputs >= n_outputs - 1
    ensemble = replace(ensemble, baseline=np.zeros(n_outputs), is_last=is_last)
    X = (rng.integers(-10, 10, (300, 30)) / 10).astype(dtype)
    X[:100][rng.random((100, 30)) < 0.2], X[-1], X[-2] = np.nan, np.inf, -np.inf
    expected = [sum(reference_predict(tree, row)[:n_outputs] for tree in trees) for row in X]
    sums = memory.xp.zeros((len(X), n_outputs))
    add_leaf_values(ensemble, memory.to_device(X), memory, sums, ensemble.used_columns)
    assert_array_equal(memory.to_host(sums), expected)


def test_complete_trees_take_a_tree_for_each_class_and_pure_leaves(card, monkeypatch):
    monkeypatch.setattr(predictor, "MIN_COMPLETE_ROWS", 1)
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = (X[:, 0] > 0) + 2 * (X[:, 1] > 0)
    for model in (
        be.HistGradientBoostingClassifier(max_iter=3, max_depth=2, device="cpu"),
        be.RandomForestClassifier(5, max_depth=3, max_features=None, random_state=0, device="cpu"),
    ):
        trees, memory = model.fit(X, y)._ensemble, GpuMemory(start_gpu())
        sums = memory.to_device(np.tile(trees.baseline, (len(X), 1)))
        add_leaf_values(trees, memory.to_device(X), memory, sums, trees.used_columns)
        assert pack_complete(trees, X.dtype, memory)
        assert_array_equal(memory.to_host(sums), predict_directly(trees, X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_trees_predict_tiles_with_and_without_missing_values(dtype):
    rng = np.random.default_rng(0)
    tree, X = random_tree(rng, 500, 5, {}), (rng.integers(-10, 10, (300, 5)) / 10).astype(dtype)
    X[100, 2], X[200], X[201] = np.nan, np.inf, -np.inf
    assert_array_equal(predict_directly(tree, X), [reference_predict(tree, row) for row in X])


@pytest.mark.parametrize("n_splits", [60, 900])
def test_deep_trees_are_not_made_complete(n_splits):
    tree = replace(random_tree(np.random.default_rng(0), n_splits, 3, {}), baseline=np.zeros(1))
    assert pack_complete(tree, np.dtype(float), HostMemory()) is None

"""The GPU's own array functions against NumPy's, and the calls that must need no others."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import everyday
from breakeven.cuda.gpu import start_gpu
from breakeven.data.memory import GpuMemory, HostMemory

TYPES = "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"
VALUES = np.random.default_rng(0).uniform(0, 120, (701, 13))
VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "strided": lambda a: a[::-3, 1::2],
    "column": lambda a: a[:, 4],
    "empty": lambda a: a[:0],
}


@pytest.fixture
def memory(card):
    return GpuMemory(start_gpu())


def assert_same(memory, found, expected):
    assert_array_equal(memory.to_host(found), expected, strict=True)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_every_conversion(memory, view):
    for source, target in product(TYPES, repeat=2):
        values = (VALUES[:40] * (VALUES[:40] > 30) / 40).astype(source)
        found = memory.xp.astype(view(memory.to_device(values)), target)
        assert_same(memory, found, view(values).astype(target))


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_large_integers_keep_every_bit(memory, dtype):
    values = np.iinfo(dtype).max - np.arange(9, dtype=dtype)
    for target in dtype, "f8", "f4":
        assert_same(
            memory, memory.xp.astype(memory.to_device(values), target), values.astype(target)
        )


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "greater", "equal"])
@pytest.mark.parametrize("types", [("f4", "f4"), ("i1", "f4"), ("i8", "f4"), ("i4", "i4")])
def test_arithmetic_broadcasts_and_rounds_as_numpy_does(memory, name, types):
    first, second = VALUES.astype(types[0], order="F"), (VALUES + 1).astype(types[1])
    for other in second, second[7], second[:, :1], 3, 0.1:
        on_gpu = memory.to_device(other) if np.ndim(other) else other
        found = getattr(memory.xp, name)(memory.to_device(first), on_gpu)
        assert_same(memory, found, getattr(np, name)(first, other))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_that_are_not_finite(memory, dtype):
    values = np.array(
        [[0, np.inf, 1], [-np.inf, 2, np.nan], [np.nan, np.nan, 3], [4, 4, -1]], dtype
    )
    xp, on_gpu = memory.xp, memory.to_device(values)
    assert_same(memory, xp.isinf(on_gpu), np.isinf(values))
    assert_same(memory, xp.isfinite(on_gpu), np.isfinite(values))
    assert_allclose(memory.to_host(xp.exp(on_gpu)), np.exp(values), rtol=2 * np.finfo(dtype).eps)
    for axis in 0, 1:
        assert_same(memory, xp.argmax(on_gpu, axis), values.argmax(axis))
    assert [xp.any(xp.isinf(part)) for part in (on_gpu.T, on_gpu[2:], on_gpu[:0])] == [1, 0, 0]
    assert [xp.all(xp.isfinite(part)) for part in (on_gpu.T, on_gpu[3:], on_gpu[:0])] == [0, 1, 1]


@pytest.mark.parametrize("axis", [0, 1])
def test_take_and_sum(memory, axis):
    values, indices = VALUES.astype(np.int64, order="F"), np.array([12, 0, 0, 5], np.int32)
    found = memory.xp.take(memory.to_device(values), memory.to_device(indices), axis)
    assert_same(memory, found, values.take(indices, axis))
    assert_same(memory, memory.xp.sum(memory.to_device(values), axis), values.sum(axis))


def test_densify(memory):
    matrix = scipy.sparse.csr_array(np.tile(VALUES, 9).astype(np.int16) * (np.tile(VALUES, 9) > 60))
    expected = np.where(matrix.toarray(), matrix.toarray(), np.nan).astype(np.float32)[5:600]
    for place in memory, HostMemory():
        csr = place.load_block(matrix, matrix.dtype)
        assert_same(place, place.densify(csr, slice(5, 600), np.nan, np.dtype("f4")), expected)


def test_ordinary_calls_leave_cupy_nothing_to_compile(emulated_card, tmp_path, monkeypatch):
    monkeypatch.setattr(everyday, "N_ROWS", 270)
    numeric, mixed = list(everyday.numeric_inputs(tmp_path)), next(everyday.mixed_inputs(tmp_path))
    cases = [(model, mixed) for model in everyday.tree_models()]
    for X in numeric[2], numeric[5], numeric[10]:
        cases += [(model, X) for model in (*everyday.tree_models(), *everyday.other_models())]
    for model, X in cases:
        everyday.fit_and_predict(getattr(model, "estimator", model).set_params(device="cuda"), X)
        if hasattr(model, "predict_proba"):
            model.predict_proba(X)
        assert not emulated_card.heap.compiled, model

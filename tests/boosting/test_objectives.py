"""Every objective is complete and consistent, and an unknown one fails loudly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from breakeven.boosting import structs
from breakeven.boosting.cpu.objectives import TILE_ROWS, evaluate_tile
from breakeven.boosting.objectives import OBJECTIVES, make_objective
from breakeven.boosting.structs import ObjectiveId
from breakeven.cpu.jit import compiled
from breakeven.cuda.errors import CudaError
from breakeven.cuda.program import PACKAGE, Program, compile_cubin


@compiled
def evaluate(objective, y, raw):
    loss, derivatives = np.full(TILE_ROWS, np.nan), np.full(2 * TILE_ROWS, np.nan)
    for out in (loss, derivatives):
        evaluate_tile(objective, np.array([y]), np.array([raw]), 1.3, out)
    return loss[0], derivatives[0], derivatives[TILE_ROWS]


def test_every_id_has_a_class_and_no_number_is_skipped():
    assert sorted(OBJECTIVES) == list(range(structs.N_OBJECTIVES))


def test_an_unknown_id_is_refused():
    with pytest.raises(ValueError, match="not a valid ObjectiveId"):
        make_objective(structs.N_OBJECTIVES)
    assert np.isnan(evaluate(structs.N_OBJECTIVES, 1.0, 0.5)).all()


def test_an_id_without_a_cuda_function_does_not_compile(monkeypatch):
    monkeypatch.setattr(structs, "N_OBJECTIVES", structs.N_OBJECTIVES + 1)
    with pytest.raises(CudaError, match=r"objectives\.cuh.*deleted function"):
        compile_cubin(Program(PACKAGE / "boosting/cuda/gradients.cu", ()), 75)


# Softmax is left out, since its `evaluate` takes a log-probability in place of a raw prediction.
@pytest.mark.parametrize(
    "objective",
    sorted(set(ObjectiveId) - {ObjectiveId.MULTINOMIAL, ObjectiveId.EXTERNAL}),
    ids=repr,
)
@pytest.mark.parametrize("raw", [-0.7, 1.6, 3.5])
def test_derivatives_match_finite_differences(objective, raw):
    below, at, above = (evaluate(int(objective), 1.0, raw + step) for step in (-1e-6, 0, 1e-6))
    gradient, hessian, _ = np.subtract(above, below) / 2e-6
    assert_allclose(at[1], gradient, rtol=1e-6)
    assert at[2] > 0
    if OBJECTIVES[objective].has_exact_hessian:
        assert_allclose(at[2], hessian, rtol=1e-6)


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        (ObjectiveId.SQUARED_ERROR, {}),
        (ObjectiveId.ABSOLUTE_ERROR, {"objective": "regression_l1"}),
        (ObjectiveId.QUANTILE, {"objective": "quantile", "alpha": "0.5"}),
        (ObjectiveId.POISSON, {}),
        (ObjectiveId.GAMMA, {"objective": "gamma"}),
        (ObjectiveId.BINOMIAL, {}),
        (ObjectiveId.MULTINOMIAL, {}),
    ],
)
def test_the_lightgbm_parameters_that_models_store(objective, expected):
    assert make_objective(objective).lightgbm_parameters == expected

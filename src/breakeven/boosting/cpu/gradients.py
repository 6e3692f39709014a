"""Computing each row's gradient and hessian."""

import numpy as np

from breakeven.boosting.cpu.objectives import evaluate_objective
from breakeven.boosting.cpu.structs import CpuFit
from breakeven.boosting.structs import MAX_GRADIENT, N_EXPONENTS, ObjectiveId
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.team import Member, static_range
from breakeven.trees.arithmetic import exp, log
from breakeven.utils.arrays import HostArray

TILE_ROWS = 1024


@compiled_helper
def compute_log_sum_exp(member: Member, fit: CpuFit) -> None:
    """Compute the log of each row's softmax denominator. For other objectives, do nothing."""
    state, sums = fit.state, fit.workspace.floats[member.rank]
    start, stop = static_range(member, len(state.log_sum_exp), 1)
    for first in range(start, stop, TILE_ROWS):
        out = state.log_sum_exp[first : min(first + TILE_ROWS, stop)]
        for row in range(len(out)):
            out[row], sums[row] = -np.inf, 0.0
        # Subtracting each row's maximum keeps the exponentials finite.
        for output in range(len(state.raw)):
            raw = state.raw[output][first:]
            for row in range(len(out)):
                out[row] = max(out[row], raw[row])
        for output in range(len(state.raw)):
            raw = state.raw[output][first:]
            for row in range(len(out)):
                sums[row] += exp(raw[row] - out[row])
        for row in range(len(out)):
            out[row] += log(sums[row])


@compiled_helper
def compute_gradients(member: Member, fit: CpuFit, output: int, counts: HostArray) -> None:
    """Compute one output's gradients and hessians, and count their exponents for quantization.

    Even and odd rows have separate counts, so that neighbours do not wait on one counter.
    """
    params, gradients = fit.params, fit.state.gradients[output]
    start, stop = static_range(member, params.n_rows, 1)
    counts[:] = 0
    for first in range(start, stop, TILE_ROWS):
        out = gradients[first : min(first + TILE_ROWS, stop)]
        # The commonest objectives get loops of their own, which have no branch and so vectorise.
        if params.objective == ObjectiveId.BINOMIAL:
            _fill_tile(ObjectiveId.BINOMIAL.value, fit, output, first, out)
        elif params.objective == ObjectiveId.MULTINOMIAL:
            _fill_tile(ObjectiveId.MULTINOMIAL.value, fit, output, first, out)
        elif params.objective == ObjectiveId.SQUARED_ERROR:
            _fill_tile(ObjectiveId.SQUARED_ERROR.value, fit, output, first, out)
        else:
            _fill_tile(params.objective, fit, output, first, out)
        for row in range(len(out)):
            for is_hessian in range(2):
                exponent = np.float32(out[row, is_hessian]).view(np.uint32) >> 23 & 255
                counts[row & 1, is_hessian * N_EXPONENTS + exponent] += 1


@compiled_inline
def _fill_tile(objective: int, fit: CpuFit, output: int, first: int, out: HostArray) -> None:
    """Write weighted gradients and hessians for the rows from `first` on. Held-out rows get 0."""
    params, _, data, state, _ = fit
    targets, weights = data.targets[first:], data.weights[first:]
    is_held_out = data.is_held_out[first:]
    predictions, log_sum_exp = state.raw[output][first:], state.log_sum_exp[first:]
    for row in range(len(out)):
        y, raw = targets[row], predictions[row]
        if objective == ObjectiveId.MULTINOMIAL:
            y, raw = np.float64(y == output), raw - log_sum_exp[row]
        _, gradient, hessian = evaluate_objective(objective, y, raw, params.alpha)
        weight = (weights[row] if params.is_weighted else 1.0) * (not is_held_out[row])
        # Flat indices tell the compiler that rows are two apart, which it needs to vectorise.
        out.flat[2 * row] = clip(weight * clip(gradient, MAX_GRADIENT), MAX_GRADIENT)
        out.flat[2 * row + 1] = clip(weight * clip(hessian, MAX_GRADIENT), MAX_GRADIENT)


@compiled_inline
def clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)

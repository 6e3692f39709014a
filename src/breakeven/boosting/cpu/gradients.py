"""Computing each row's gradient and hessian."""

import numpy as np

from breakeven.boosting.cpu.objectives import TILE_ROWS, evaluate_tile
from breakeven.boosting.cpu.structs import CpuFit
from breakeven.boosting.structs import MAX_GRADIENT, N_EXPONENTS, ObjectiveId
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.team import Member, static_range
from breakeven.trees.arithmetic import exp, log
from breakeven.utils.arrays import HostArray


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
    """Compute one output's gradients and hessians, and add their exponents to `counts`.

    Even and odd rows have separate counts, so that neighbours do not wait on one counter.
    """
    start, stop = static_range(member, fit.params.n_rows, 1)
    for first in range(start, stop, TILE_ROWS):
        out = fit.state.gradients[output][first : min(first + TILE_ROWS, stop)]
        if not fit.params.is_stepwise:
            fill_tile(fit, output, first, out, fit.workspace.floats[member.rank])
        for row in range(len(out)):
            for is_hessian in range(2):
                exponent = np.float32(out[row, is_hessian]).view(np.uint32) >> 23 & 255
                counts[row & 1, is_hessian * N_EXPONENTS + exponent] += 1


@compiled_helper
def fill_tile(fit: CpuFit, output: int, first: int, out: HostArray, scratch: HostArray) -> None:
    """Write weighted gradients and hessians for the rows from `first` on. Held-out rows get 0."""
    params, _, data, state, _ = fit
    y = data.targets[min(output, params.n_targets - 1)][first:]
    raw, results = state.raw[output][first : first + len(out)], scratch[: 2 * TILE_ROWS]
    if params.objective == ObjectiveId.MULTINOMIAL:
        is_class, log_probability = scratch[2 * TILE_ROWS :], scratch[3 * TILE_ROWS :][: len(out)]
        log_sum_exp = state.log_sum_exp[first:]
        for row in range(len(out)):
            is_class[row], log_probability[row] = y[row] == output, raw[row] - log_sum_exp[row]
        y, raw = is_class, log_probability
    if params.objective == ObjectiveId.EXTERNAL:  # Its values are in place, but not yet weighted.
        for row in range(len(out)):
            results[row], results[TILE_ROWS + row] = out.flat[2 * row], out.flat[2 * row + 1]
    else:
        evaluate_tile(params.objective, y, raw, data.alphas[output], results)

    weights, is_held_out = data.weights[first:], data.is_held_out[first:]
    for row in range(len(out)):
        gradient, hessian = results[row], results[TILE_ROWS + row]
        weight = (weights[row] if params.is_weighted else 1.0) * (not is_held_out[row])
        # Flat indices tell the compiler that rows are two apart, which it needs to vectorise.
        out.flat[2 * row] = clip(weight * clip(gradient, MAX_GRADIENT), MAX_GRADIENT)
        out.flat[2 * row + 1] = clip(weight * clip(hessian, MAX_GRADIENT), MAX_GRADIENT)


@compiled_inline
def clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)

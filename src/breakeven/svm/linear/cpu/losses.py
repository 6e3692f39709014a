"""The CPU kernel for each row's loss. newton.py says how it is smoothed."""

import numpy as np

from breakeven.cpu.jit import compiled_inline, compiled_reordering
from breakeven.cpu.team import Member, static_range
from breakeven.svm.linear.structs import RowPass, RowState
from breakeven.utils.arrays import HostArray


@compiled_reordering
def evaluate_rows(
    member: Member,
    state: RowState,
    row_pass: int,
    live: HostArray,
    lengths: HostArray,
    widths: HostArray,
    sums: HostArray,
) -> None:
    """Write the `RowSums` of this thread's rows to sums[rank]."""
    start, stop = static_range(member, state.n_rows, 64)
    min_width, limit = (0.5, np.inf) if state.is_squared else (0.0, 1.0)
    for position, problem in enumerate(live):
        length, width = lengths[position], widths[position]
        signed_weights, scores = state.signed_weights[problem], state.scores[problem]
        changes, derivatives = state.changes[problem], state.derivatives[problem]
        multipliers = state.multipliers[problem]
        slope = curvature = total_loss = total_smoothed = total_proximal = 0.0
        for row in range(np.uint64(start), np.uint64(stop)):
            weight, change = abs(signed_weights[row]), changes[row]
            score = scores[row] + length * change
            low, high = interval(state, row, signed_weights[row])
            residual = score - min(max(score, low), high)
            multiplier = multipliers[row]
            shifted = score + width * multiplier
            excess = shifted - min(max(shifted, low), high)
            derivative = min(max(excess / (width + min_width), -limit), limit)
            is_active = ((shifted <= low) | (shifted >= high)) & (abs(derivative) < limit)
            loss = residual * residual if state.is_squared else abs(residual)
            proximal = width / 2 * (derivative - multiplier) ** 2
            smoothed = derivative * (excess - width * multiplier - min_width / 2 * derivative)
            if row_pass == RowPass.UPDATE_MULTIPLIERS:
                multipliers[row] = derivative
            slope += weight * derivative * change
            curvature += weight * is_active * change * change
            total_loss += weight * loss
            total_smoothed += weight * (smoothed - proximal)
            total_proximal += weight * proximal
            if row_pass == RowPass.STEP:
                scores[row], derivatives[row] = score, weight * derivative
                state.is_active[problem, row] = is_active & (weight > 0)
        own = sums[member.rank, position]
        own[0], own[1], own[2] = slope, curvature, total_loss
        own[3], own[4] = total_smoothed, total_proximal


@compiled_inline
def interval(state: RowState, row: int, signed_weight: float) -> tuple[float, float]:
    """The scores at which a row has no loss."""
    if state.is_regression:
        return state.y[row] - state.epsilon, state.y[row] + state.epsilon
    return 1.0 if signed_weight > 0 else -np.inf, np.inf if signed_weight > 0 else -1.0

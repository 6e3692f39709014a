"""Summing the rows' losses in fixed point, so that the total does not depend on their order.

A first pass finds the largest loss's biased exponent, which sets the unit. A second multiplies each
loss by 2 ** (UNIT_EXPONENT - that exponent), and adds the whole part to one integer and LIMB_BITS
bits of the fraction to another. A sum is thus three words: MAX_EXPONENT, WHOLE and FRACTION.
"""

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.cpu.gradients import clip
from breakeven.boosting.cpu.objectives import TILE_ROWS, evaluate_tile
from breakeven.boosting.cpu.structs import CpuFit
from breakeven.boosting.structs import FRACTION, MAX_EXPONENT, UNIT_EXPONENT, WHOLE, ObjectiveId
from breakeven.cpu.jit import Integer, compiled_helper
from breakeven.cpu.team import Member, barrier, static_range
from breakeven.trees.arithmetic import power_of_two
from breakeven.utils.arrays import HostArray

_LIMB = 2.0**structs.LIMB_BITS


def merge_loss_sums(sums: HostArray) -> HostArray:
    """Add up [..., thread or worker, training or held out, word] over the threads or workers."""
    totals = sums.sum(axis=-3)
    totals[..., MAX_EXPONENT] = sums[..., MAX_EXPONENT].max(axis=-2)
    return totals


def loss_sums_as_floats(sums: HostArray) -> HostArray:
    scaled = sums[..., WHOLE] + sums[..., FRACTION] / _LIMB
    return np.ldexp(scaled, sums[..., MAX_EXPONENT] - UNIT_EXPONENT)


@compiled_helper
def sum_losses(member: Member, fit: CpuFit, out: HostArray) -> bool:
    """Write each thread's sums to `out`, which is [thread, training or held out, word]."""
    scratch = fit.workspace.floats[member.rank]
    start, stop = static_range(member, fit.params.n_rows, 1)
    sums = out[member.rank]  # On a cluster, it may start with the other workers' exponents.
    largest = max(sums[0, MAX_EXPONENT], structs.MIN_LOSS_EXPONENT)
    held_largest = max(sums[1, MAX_EXPONENT], structs.MIN_LOSS_EXPONENT)
    for first in range(start, stop, TILE_ROWS):
        losses, is_held_out = scratch[: min(stop - first, TILE_ROWS)], fit.data.is_held_out[first:]
        _weigh_losses(fit, first, losses, scratch[TILE_ROWS : 2 * TILE_ROWS])
        for row in range(len(losses)):
            exponent: Integer = np.float64(abs(losses[row])).view(np.int64) >> 52
            largest = max(largest, exponent * (not is_held_out[row]))
            held_largest = max(held_largest, exponent * is_held_out[row])
    sums[0, MAX_EXPONENT], sums[1, MAX_EXPONENT] = largest, held_largest
    if not barrier(member):
        return False
    for rank in range(member.size):
        largest = max(largest, out[rank, 0, MAX_EXPONENT])
        held_largest = max(held_largest, out[rank, 1, MAX_EXPONENT])

    scale = power_of_two(UNIT_EXPONENT - largest)
    held_scale = power_of_two(UNIT_EXPONENT - held_largest)
    wholes = fractions = held_wholes = held_fractions = 0
    for first in range(start, stop, TILE_ROWS):
        losses, is_held_out = scratch[: min(stop - first, TILE_ROWS)], fit.data.is_held_out[first:]
        _weigh_losses(fit, first, losses, scratch[TILE_ROWS : 2 * TILE_ROWS])
        for row in range(len(losses)):
            scaled = losses[row] * (held_scale if is_held_out[row] else scale)
            whole, fraction = int(np.floor(scaled)), int((scaled - np.floor(scaled)) * _LIMB)
            wholes += whole
            fractions += fraction
            held_wholes += whole * is_held_out[row]
            held_fractions += fraction * is_held_out[row]
    sums[0, WHOLE], sums[0, FRACTION] = wholes - held_wholes, fractions - held_fractions
    sums[1, WHOLE], sums[1, FRACTION] = held_wholes, held_fractions
    return True


@compiled_helper
def _weigh_losses(fit: CpuFit, first: int, totals: HostArray, losses: HostArray) -> None:
    """Write a tile's weighted losses, each summed over the outputs. `losses` is scratch."""
    params, _, data, state, _ = fit
    n_rows = len(totals)
    if params.objective == ObjectiveId.MULTINOMIAL:
        classes, log_sum_exp = data.targets[0][first:], state.log_sum_exp[first:]
        for row in range(n_rows):
            totals[row] = -(state.raw[int(classes[row]), first + row] - log_sum_exp[row])
    else:
        for row in range(n_rows):
            totals[row] = 0.0
        for output in range(params.n_outputs):
            y = data.targets[min(output, params.n_targets - 1)][first:]
            raw = state.raw[output][first : first + n_rows]
            evaluate_tile(params.objective, y, raw, data.alphas[output], losses)
            for row in range(n_rows):
                totals[row] += losses[row]
    weights = data.weights[first:]
    for row in range(n_rows):
        weight = weights[row] if params.is_weighted else 1.0
        totals[row] = clip(totals[row], structs.MAX_LOSS) * weight

"""Summing the rows' losses in fixed point, so that the total does not depend on their order.

A first pass finds the largest loss's biased exponent, which sets the unit. A second multiplies each
loss by 2 ** (UNIT_EXPONENT - that exponent), and adds the whole part to one integer and LIMB_BITS
bits of the fraction to another. A sum is thus three words: MAX_EXPONENT, WHOLE and FRACTION.
"""

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.cpu.gradients import clip
from breakeven.boosting.cpu.objectives import evaluate_objective
from breakeven.boosting.cpu.structs import CpuFit
from breakeven.boosting.structs import FRACTION, MAX_EXPONENT, UNIT_EXPONENT, WHOLE, ObjectiveId
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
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
    if fit.params.objective == ObjectiveId.BINOMIAL:  # With a constant id, the loops vectorise.
        return _sum_losses(ObjectiveId.BINOMIAL.value, member, fit, out)
    return _sum_losses(fit.params.objective, member, fit, out)


@compiled_inline
def _sum_losses(objective: int, member: Member, fit: CpuFit, out: HostArray) -> bool:
    start, stop = static_range(member, fit.params.n_rows, 1)
    sums = out[member.rank]  # On a cluster, it may start with the other workers' exponents.
    largest = max(sums[0, MAX_EXPONENT], structs.MIN_LOSS_EXPONENT)
    held_largest = max(sums[1, MAX_EXPONENT], structs.MIN_LOSS_EXPONENT)
    for row in range(np.uint64(start), np.uint64(stop)):
        loss, is_held_out = _weighted_loss(objective, fit, row), fit.data.is_held_out[row]
        exponent: Integer = np.float64(abs(loss)).view(np.int64) >> 52
        largest = max(largest, exponent * (not is_held_out))
        held_largest = max(held_largest, exponent * is_held_out)
    sums[0, MAX_EXPONENT], sums[1, MAX_EXPONENT] = largest, held_largest
    if not barrier(member):
        return False
    for rank in range(member.size):
        largest = max(largest, out[rank, 0, MAX_EXPONENT])
        held_largest = max(held_largest, out[rank, 1, MAX_EXPONENT])

    scale = power_of_two(UNIT_EXPONENT - largest)
    held_scale = power_of_two(UNIT_EXPONENT - held_largest)
    wholes = fractions = held_wholes = held_fractions = 0
    for row in range(np.uint64(start), np.uint64(stop)):
        loss, is_held_out = _weighted_loss(objective, fit, row), fit.data.is_held_out[row]
        scaled = loss * (held_scale if is_held_out else scale)
        whole, fraction = int(np.floor(scaled)), int((scaled - np.floor(scaled)) * _LIMB)
        wholes += whole
        fractions += fraction
        held_wholes += whole * is_held_out
        held_fractions += fraction * is_held_out
    sums[0, WHOLE], sums[0, FRACTION] = wholes - held_wholes, fractions - held_fractions
    sums[1, WHOLE], sums[1, FRACTION] = held_wholes, held_fractions
    return True


@compiled_inline
def _weighted_loss(objective: int, fit: CpuFit, row: Integer) -> float:
    params, _, data, state, _ = fit
    y, raw = data.targets[row], state.raw[0, row]
    if objective == ObjectiveId.MULTINOMIAL:
        y, raw = 1.0, state.raw[int(y), row] - state.log_sum_exp[row]
    weight = data.weights[row] if params.is_weighted else 1.0
    return clip(evaluate_objective(objective, y, raw, params.alpha)[0], structs.MAX_LOSS) * weight

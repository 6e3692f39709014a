"""The kernels of ../stepwise/sampling.py."""

import numpy as np

from breakeven.boosting.cpu.gradients import clip
from breakeven.boosting.structs import MAGNITUDE_BITS, MAX_GRADIENT
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, static_range
from breakeven.trees.rng import uniform
from breakeven.utils.arrays import HostArray


@compiled
def draw_rows(
    member: Member,
    n_rows: int,
    key: int,
    row_numbers: HostArray,
    is_training: HostArray,
    chances: HostArray,
    out: HostArray,
) -> None:
    start, stop = static_range(member, n_rows, 64)
    for row in range(np.uint64(start), np.uint64(stop)):
        out[row] = is_training[row] & (uniform(key, row_numbers[row]) < chances[row])


@compiled
def count_magnitudes(
    member: Member,
    n_rows: int,
    n_outputs: int,
    gradients: HostArray,
    is_training: HostArray,
    magnitudes: HostArray,
    counts: HostArray,
) -> None:
    """Find the leading bits of each row's sum of absolute gradients, and count the rows by them."""
    start, stop = static_range(member, n_rows, 64)
    for row in range(np.uint64(start), np.uint64(stop)):
        total = np.float32(0)
        for output in range(n_outputs):
            total += abs(gradients[output, row, 0])
        magnitudes[row] = magnitude = np.float32(total).view(np.uint32) >> 31 - MAGNITUDE_BITS
        counts[member.rank, np.uint32(magnitude)] += is_training[row]


@compiled
def amplify(
    member: Member,
    n_rows: int,
    n_outputs: int,
    gradients: HostArray,
    magnitudes: HostArray,
    chance_of_magnitude: HostArray,
    chances: HostArray,
) -> None:
    """Give each row its magnitude's chance, and divide its gradients and hessians by that."""
    start, stop = static_range(member, n_rows, 64)
    for row in range(np.uint64(start), np.uint64(stop)):
        chances[row] = chance_of_magnitude[np.uint16(magnitudes[row])]
    for output in range(n_outputs):
        values, own = gradients[output, start:stop].reshape(-1), chances[start:stop]
        for row in range(len(own)):
            factor = 1 / own[row]
            values[2 * row] = clip(values[2 * row] * factor, MAX_GRADIENT)
            values[2 * row + 1] = clip(values[2 * row + 1] * factor, MAX_GRADIENT)

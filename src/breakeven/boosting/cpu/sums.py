"""The kernels of ../stepwise/sums.py. Each thread writes to its own part of `out`."""

import numpy as np

from breakeven.boosting.structs import GRADIENT_SUM, HESSIAN_SUM, ROW_COUNT, SQUARE_SUM
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, static_range
from breakeven.utils.arrays import HostArray


@compiled
def find_largest(member: Member, n_rows: int, gradients: HostArray, out: HostArray) -> None:
    """Find the largest magnitude of a gradient and of a hessian, as their bits."""
    start, stop = static_range(member, n_rows, 1)
    bits, gradient, hessian = gradients[start:stop].reshape(-1).view(np.int32), 0, 0
    for row in range(stop - start):
        gradient = max(gradient, bits[2 * row] & 0x7FFFFFFF)
        hessian = max(hessian, bits[2 * row + 1] & 0x7FFFFFFF)
    out[member.rank, 0], out[member.rank, 1] = gradient, hessian


@compiled
def sum_by_key(
    member: Member,
    n_rows: int,
    keys: HostArray,
    is_used: HostArray,
    gradients: HostArray,
    gradient_scale: float,
    hessian_scale: float,
    square_scale: float,
    out: HostArray,
    n_copies: int,
    n_keys: int,
) -> None:
    start, stop = static_range(member, n_rows, 1)
    sums = out[member.rank]
    for row in range(np.uint64(start), np.uint64(stop)):
        key, used = np.uint32(keys[row]), np.float64(is_used[row])
        gradient = np.float64(gradients[row, 0]) * gradient_scale * used
        hessian = int(np.ceil(np.float64(gradients[row, 1]) * hessian_scale * used))
        sums[key, GRADIENT_SUM] += int(gradient)
        sums[key, HESSIAN_SUM] += hessian
        sums[key, SQUARE_SUM] += int(gradient * gradient * square_scale)
        sums[key, ROW_COUNT] += hessian > 0


@compiled
def add_by_key(
    member: Member,
    n_rows: int,
    keys: HostArray,
    values: HostArray,
    n_outputs: int,
    n_keys: int,
    out: HostArray,
) -> None:
    """Add `values[output, key]` to `out[output, row]`."""
    start, stop = static_range(member, n_rows, 8)
    for output in range(n_outputs):
        for row in range(np.uint64(start), np.uint64(stop)):
            out[output, row] += values[output, np.uint32(keys[row])]

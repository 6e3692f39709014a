"""The kernel that stores and checks a custom loss's values in one pass."""

import numpy as np

from breakeven.boosting.structs import GradientFlag
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, static_range
from breakeven.utils.arrays import HostArray


@compiled
def store_gradients(
    member: Member,
    n_rows: int,
    gradients: HostArray,
    hessians: HostArray,
    out: HostArray,
    n_outputs: int,
    n_all_rows: int,
    first_row: int,
    flags: HostArray,
) -> None:
    """Copy values from [row, output], flattened, to `out`'s rows from `first_row` on."""
    start, stop = static_range(member, n_rows, 8)
    is_valid, has_gradient, has_hessian = True, False, False
    for output in range(n_outputs):
        for row in range(start, stop):
            gradient, hessian = (
                gradients[row * n_outputs + output],
                hessians[row * n_outputs + output],
            )
            out[output, first_row + row, 0], out[output, first_row + row, 1] = gradient, hessian
            is_valid &= (abs(gradient) < np.inf) & (hessian >= 0) & (hessian < np.inf)
            has_gradient |= gradient != 0
            has_hessian |= hessian != 0
    # Threads only ever set a flag, so they need no atomics.
    if not is_valid:
        flags[GradientFlag.HAS_INVALID.value] = 1
    if has_gradient:
        flags[GradientFlag.HAS_GRADIENT.value] = 1
    if has_hessian:
        flags[GradientFlag.HAS_HESSIAN.value] = 1

"""Gradient quantization: rounding gradients and hessians to integers as they are summed.

Integer sums do not depend on their order. So any number of threads, a GPU or a cluster builds the
same histograms, and histogram subtraction is exact.

Each tree has one scale for its gradients and one for its hessians, both powers of two. A scale fits
most rows into QUANTIZED_BITS = 17 bits and a sign, which the fast, narrow accumulators need. The
others are outliers: they keep their size, and are added to 64-bit sums directly. Up to
`max_outliers` rows may be outliers, which is 2,048 and one in every 512.

For example, take a million rows whose gradients spread evenly from -0.3 to 0.3, except for one of
1000. Values under 0.5 fit into 17 bits at the scale 2**18:

    gradient    times 2**18    quantized
     0.3           78643.2        78643
    -0.05         -13107.2       -13107
     1000        262144000    262144000   (an outlier)

A scale chosen for the largest value would be 2**7, and would round -0.05 to -6.

A quantized hessian shares its word with the count of rows. A million rows need `count_bits` = 20,
so a row whose hessian is quantized to 500 adds (500 << 20) + 1 to a `hessian_count`.
"""

import numpy as np

from breakeven.boosting.structs import N_EXPONENTS, QUANTIZED_BITS
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.cpu.simd import Lanes
from breakeven.trees.arithmetic import power_of_two
from breakeven.utils.arrays import HostArray


@compiled_helper
def choose_scale(exponent_counts: HostArray, max_outliers: int, sum_bits: int) -> float:
    """The largest power of two that makes at most `max_outliers` outliers, and overflows no sum.

    Sums stay under 2**sum_bits, and the scale stays within 2**96, so that float32 can hold it.
    `exponent_counts` counts the values by their biased float32 exponent e. Each is under
    2 ** (e - 126).
    """
    total, n_seen, largest_ordinary = 0.0, 0, 0
    for exponent in range(N_EXPONENTS - 1, 0, -1):
        total += exponent_counts[exponent] * power_of_two(exponent - 126)
        n_seen += exponent_counts[exponent]
        if n_seen > max_outliers:
            largest_ordinary = max(largest_ordinary, exponent)
    total_bits = (np.float64(total).view(np.int64) >> 52) - 1022
    return power_of_two(min(QUANTIZED_BITS - (largest_ordinary - 126), sum_bits - total_bits, 96))


@compiled_inline
def quantize(
    gradients: HostArray, row: Integer, gradient_scale: float, hessian_scale: float
) -> tuple[int, int]:
    """Quantize one row, in float32. Hessians round up, which can only shorten a Newton step."""
    gradient = np.rint(gradients[row, 0] * gradient_scale)
    return int(gradient), int(np.ceil(gradients[row, 1] * hessian_scale))


@compiled_inline
def count_of(hessian_count: Lanes, count_bits: int) -> Lanes:
    """The number of rows in a packed sum."""
    return hessian_count & ((1 << count_bits) - 1)

"""Kernel values from dot products, in loops that vectorise."""

import math
from typing import Any

from breakeven.cpu.floats import exp2_negative
from breakeven.cpu.jit import compiled_helper
from breakeven.svm.kernel_functions import KernelType
from breakeven.utils.arrays import HostArray

_LOG2_E = math.log2(math.e)


@compiled_helper
def evaluate_kernel(
    kernel: Any, dots: HostArray, sq_norm: float, sq_norms: HostArray, out: HostArray
) -> None:
    """Write to `out` the kernel values of one row, with `sq_norm`, against rows with `sq_norms`.

    `kernel` is a `KernelParams` or a `BinaryProblem`.
    """
    real = out.dtype.type
    if kernel.kernel_type == KernelType.RBF:
        scale = real(kernel.gamma * _LOG2_E)
        for i in range(len(dots)):
            out[i] = exp2_negative(scale * ((dots[i] - sq_norm) + (dots[i] - sq_norms[i])))
    elif kernel.kernel_type == KernelType.LINEAR:
        for i in range(len(dots)):
            out[i] = dots[i]
    elif kernel.kernel_type == KernelType.POLY:
        _polynomial(dots, real(kernel.gamma), real(kernel.coef0), kernel.degree, out)
    else:
        gamma, coef0, one, scale = real(kernel.gamma), real(kernel.coef0), real(1), real(_LOG2_E)
        for i in range(len(dots)):  # `math.tanh` would not vectorise.
            argument = gamma * dots[i] + coef0
            tail = exp2_negative(-scale * abs(argument + argument))
            out[i] = math.copysign((one - tail) / (one + tail), argument)


@compiled_helper
def _polynomial(dots: HostArray, gamma: float, coef0: float, degree: int, out: HostArray) -> None:
    """Raise to the degree by repeated squaring, with one pass for each of its bits."""
    one, bit = out.dtype.type(1), 1
    while 2 * bit <= degree:
        bit *= 2
    for i in range(len(dots)):
        out[i] = gamma * dots[i] + coef0 if degree else one
    while bit > 1:
        bit //= 2
        for i in range(len(dots)):
            out[i] *= out[i] * (gamma * dots[i] + coef0 if degree & bit else one)

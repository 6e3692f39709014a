"""Kernel values from dot products, in loops that vectorise."""

import math
from typing import Any

from breakeven.cpu.floats import exp2_negative
from breakeven.cpu.jit import compiled_helper
from breakeven.svm.similarity import Shape
from breakeven.utils.arrays import HostArray

_LOG2_E = math.log2(math.e)


@compiled_helper
def evaluate(kernel: Any, dots: HostArray, norm: float, norms: HostArray, out: HostArray) -> None:
    """For one row, whose squared norm is `norm`, against rows with `norms`."""
    real = out.dtype.type
    if kernel.shape == Shape.RBF:
        scale = real(kernel.gamma * _LOG2_E)
        for i in range(len(dots)):
            out[i] = exp2_negative(scale * ((dots[i] - norm) + (dots[i] - norms[i])))
    elif kernel.shape == Shape.LINEAR:
        for i in range(len(dots)):
            out[i] = dots[i]
    elif kernel.shape == Shape.POLY:
        _power(dots, real(kernel.gamma), real(kernel.coef0), kernel.degree, out)
    else:
        gamma, coef0, one, scale = real(kernel.gamma), real(kernel.coef0), real(1), real(_LOG2_E)
        for i in range(len(dots)):
            argument = gamma * dots[i] + coef0
            tail = exp2_negative(-scale * abs(argument + argument))
            out[i] = math.copysign((one - tail) / (one + tail), argument)


@compiled_helper
def _power(dots: HostArray, gamma: float, coef0: float, degree: int, out: HostArray) -> None:
    """By squaring, with a pass for each bit of the degree."""
    one, bit = out.dtype.type(1), 1
    while 2 * bit <= degree:
        bit *= 2
    for i in range(len(dots)):
        out[i] = gamma * dots[i] + coef0 if degree else one
    while bit > 1:
        bit //= 2
        for i in range(len(dots)):
            out[i] *= out[i] * (gamma * dots[i] + coef0 if degree & bit else one)

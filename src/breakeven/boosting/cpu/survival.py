"""The gradients and losses of survival models.

In an accelerated failure time model, z = (log time - raw) / scale has a known density f. An exact
time has the loss -log f(z). An interval has -log P, where P is the probability between its bounds.
P is found from the nearer tail and in logs, so that it never cancels to 0.
"""

import numpy as np

from breakeven.boosting.structs import MAX_EXTREME_Z, MAX_Z, Distribution
from breakeven.cpu.jit import compiled, compiled_helper, compiled_inline
from breakeven.cpu.team import Member, static_range
from breakeven.trees.arithmetic import exp, log
from breakeven.utils.arrays import HostArray

_LOG_SQRT_TWO_PI = 0.9189385332046728
_RECIPROCALS = tuple(1 / odd for odd in range(61, 1, -2))


@compiled
def evaluate_cox(
    rows: HostArray,
    times: HostArray,
    is_event: HostArray,
    weights: HostArray,
    raw: HostArray,
    out: HostArray,
    losses: HostArray,
) -> None:
    """Evaluate `rows`, which are in order of time, as are the next three arrays.

    A row is at risk until its time. `losses` may be empty.
    """
    hazards, at_risk, largest = np.empty(len(rows)), np.empty(len(rows)), -np.inf
    for i, row in enumerate(rows):
        hazards[i] = raw[np.uint64(row)]
        largest = max(largest, hazards[i])
    for i in range(len(rows)):
        hazards[i] = exp(max(hazards[i] - largest, -300.0))  # Its square must not underflow.
    total = 0.0
    for i in range(len(rows) - 1, -1, -1):
        total = at_risk[i] = total + weights[i] * hazards[i]

    start, cumulative, squares = 0, 0.0, 0.0
    while start < len(rows):
        stop, events, risk = start, 0.0, at_risk[start]
        while stop < len(rows) and times[stop] == times[start]:
            stop, events = stop + 1, events + weights[stop] * is_event[stop]
        if events:
            cumulative, squares = cumulative + events / risk, squares + events / risk / risk
        for i in range(start, stop):
            row, expected = np.uint64(rows[i]), hazards[i] * cumulative
            out[row, 0] = min(expected, 1e30) - is_event[i]
            out[row, 1] = min(max(expected - weights[i] * hazards[i] ** 2 * squares, 0.0), 1e30)
            if len(losses):
                losses[row] = log(risk / hazards[i]) if is_event[i] and events else 0.0
        start = stop


@compiled
def evaluate_aft(
    member: Member,
    n_rows: int,
    lower: HostArray,
    upper: HostArray,
    raw: HostArray,
    distribution: int,
    scale: float,
    out: HostArray,
    losses: HostArray,
) -> None:
    """Evaluate rows whose log times lie between `lower` and `upper`."""
    max_z, log_scale = MAX_EXTREME_Z if distribution == Distribution.EXTREME else MAX_Z, log(scale)
    start, stop = static_range(member, n_rows, 16)
    for row in range(start, stop):
        low, high = (lower[row] - raw[row]) / scale, (upper[row] - raw[row]) / scale
        # Far out in a tail, rounding would swamp the hessian. So the bounds move in together.
        shift = max(low - max_z, 0.0) + min(high + MAX_Z, 0.0)
        if lower[row] == upper[row]:
            log_density, gradient, hessian = _density(distribution, low - shift)
            losses[row] = log_scale + lower[row] - log_density
        else:
            losses[row], gradient, hessian = _interval(
                distribution, low - shift, high - shift, max_z
            )
        out[row, 0], out[row, 1] = gradient / scale, max(hessian, 0.0) / scale / scale


@compiled_inline
def _density(distribution: int, z: float) -> tuple[float, float, float]:
    """Return log f(z), its slope, and minus its curvature."""
    if distribution == Distribution.NORMAL:
        return -0.5 * z * z - _LOG_SQRT_TWO_PI, -z, 1.0
    power = exp(z)
    if distribution == Distribution.EXTREME:
        return z - power, 1 - power, power
    return z - 2 * log(1 + power), (1 - power) / (1 + power), 2 * power / (1 + power) / (1 + power)


@compiled_helper
def _log_tail(distribution: int, z: float, is_upper: bool) -> float:
    """The log of the probability above z, or of that below it."""
    if distribution == Distribution.EXTREME:
        power = exp(z)
        return -power if is_upper else z if z < -18 else log(1 - exp(-power))
    z = z if is_upper else -z
    if distribution == Distribution.LOGISTIC:
        return -log(1 + exp(z))
    log_density = -0.5 * z * z - _LOG_SQRT_TWO_PI
    if abs(z) <= 3:  # The Taylor series of the distribution function over the density.
        series = 1.0
        for reciprocal in _RECIPROCALS:
            series = 1 + z * z * reciprocal * series
        return log(0.5 - exp(log_density) * z * series)
    above, below = 1.0, abs(z)  # Laplace's continued fraction for Mills' ratio.
    for term in range(40, 0, -1):
        above, below = below, abs(z) * below + term * above
    return (
        log_density + log(above / below) if z > 0 else log(1 - exp(log_density) * (above / below))
    )


@compiled_helper
def _interval(
    distribution: int, low: float, high: float, max_z: float
) -> tuple[float, float, float]:
    """Return the loss of an interval of z, and its gradient and hessian at a scale of 1."""
    has_low, has_high = low > -MAX_Z - 10, high < max_z + 10
    if not (has_low or has_high):
        return 0.0, 0.0, 0.0
    is_upper = not has_high or low > 0
    log_probability = _log_tail(distribution, low if is_upper else high, is_upper)
    if has_low and has_high:
        beyond = _log_tail(distribution, high if is_upper else low, is_upper)
        log_probability += log(max(1 - exp(beyond - log_probability), 1e-15))
    gradient = bend = 0.0
    for sign in (-1.0, 1.0):
        if has_high if sign > 0 else has_low:
            log_density, slope, _ = _density(distribution, high if sign > 0 else low)
            ratio = sign * exp(log_density - log_probability)
            gradient, bend = gradient + ratio, bend + ratio * slope
    return -log_probability, gradient, gradient * gradient - bend

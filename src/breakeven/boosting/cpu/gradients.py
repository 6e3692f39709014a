"""Each row's derivatives and loss, and the scale at which derivatives become integers."""

import numpy as np

from breakeven.boosting.layout import (
    FRACTION,
    LEAST_PEAK,
    LIMB_BITS,
    N_EXPONENTS,
    PEAK,
    UNIT_PEAK,
    WHOLE,
    Data,
    Rules,
    State,
)
from breakeven.boosting.losses import Kind
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.cpu.team import Member, barrier, share
from breakeven.trees.arithmetic import exp, log, power_of_two
from breakeven.utils.arrays import HostArray

# All but a few rows are rounded to this many bits, so that their sums fit in narrow words.
NARROW_BITS = 17
_LARGEST, _LARGEST_LOSS = 2.0**100, 1e250
TILE_ROWS = 1024
_LIMB = 2.0**LIMB_BITS


@compiled_inline
def _derivatives(kind: int, quantile: float, y: float, raw: float) -> tuple[float, float]:
    """For softmax, `y` says whether this is the row's class, and `raw` is a log-probability."""
    if kind == Kind.SQUARED_ERROR:
        return raw - y, 1.0
    # A tie gets the subgradient 0. With either side's, no split could part ties from that side.
    if kind == Kind.ABSOLUTE_ERROR:
        return 1.0 if raw > y else -1.0 if raw < y else 0.0, 1.0
    if kind == Kind.QUANTILE:
        return 1 - quantile if raw > y else -quantile if raw < y else 0.0, 1.0
    if kind == Kind.POISSON:
        return exp(raw) - y, exp(raw)
    if kind == Kind.GAMMA:
        return 1 - y * exp(-raw), y * exp(-raw)
    probability = 1 / (1 + exp(-raw)) if kind == Kind.BINOMIAL else exp(raw)
    return probability - y, probability * max(1 - probability, 0.0)


@compiled_inline
def _loss(kind: int, quantile: float, y: float, raw: float) -> float:
    """For softmax, `raw` is the log-probability of the row's class."""
    if kind == Kind.SQUARED_ERROR:
        return 0.5 * ((raw - y) * (raw - y))
    if kind == Kind.ABSOLUTE_ERROR:
        return abs(raw - y)
    if kind == Kind.QUANTILE:
        return (1 - quantile) * (raw - y) if raw > y else quantile * (y - raw)
    if kind == Kind.POISSON:
        return exp(raw) - y * raw
    if kind == Kind.GAMMA:
        return raw + y * exp(-raw)
    if kind == Kind.BINOMIAL:
        return log(1 + exp(-abs(raw))) + (max(raw, 0.0) - y * raw)
    return -raw


@compiled_helper
def normalize(state: State, start: int, stop: int, sums: HostArray) -> None:
    """For softmax: the log of the sum of the exponentials. `sums` is room for a tile."""
    for first in range(start, stop, TILE_ROWS):
        peaks = state.normalizers[first : min(first + TILE_ROWS, stop)]
        for row in range(len(peaks)):
            peaks[row], sums[row] = -np.inf, 0.0
        for output in range(len(state.raw)):
            raw = state.raw[output][first:]
            for row in range(len(peaks)):
                peaks[row] = max(peaks[row], raw[row])
        for output in range(len(state.raw)):
            raw = state.raw[output][first:]
            for row in range(len(peaks)):
                sums[row] += exp(raw[row] - peaks[row])
        for row in range(len(peaks)):
            peaks[row] += log(sums[row])


@compiled_helper
def differentiate(
    rules: Rules, data: Data, state: State, output: int, start: int, stop: int, tallies: HostArray
) -> None:
    """Also tallies the float32 exponents, as [two by turns, gradient or hessian, exponent]."""
    tallies[:] = 0
    for first in range(start, stop, TILE_ROWS):
        out = state.derivatives[output][first : min(first + TILE_ROWS, stop)]
        # A constant kind leaves the loop without branches, and so it vectorises.
        if rules.loss == Kind.BINOMIAL:
            _fill(Kind.BINOMIAL.value, rules, data, state, output, first, out)
        elif rules.loss == Kind.MULTINOMIAL:
            _fill(Kind.MULTINOMIAL.value, rules, data, state, output, first, out)
        elif rules.loss == Kind.SQUARED_ERROR:
            _fill(Kind.SQUARED_ERROR.value, rules, data, state, output, first, out)
        else:
            _fill(rules.loss, rules, data, state, output, first, out)
        for row in range(len(out)):
            for side in range(2):
                exponent = np.float32(out[row, side]).view(np.uint32) >> 23 & 255
                tallies[row & 1, side, exponent] += 1


@compiled_inline
def _fill(
    kind: int, rules: Rules, data: Data, state: State, output: int, first: int, out: HostArray
) -> None:
    targets, weights = data.targets[first:], data.weights[first:]
    is_held_out = data.is_held_out[first:]
    raws, normalizers = state.raw[output][first:], state.normalizers[first:]
    for row in range(len(out)):
        y, raw = targets[row], raws[row]
        if kind == Kind.MULTINOMIAL:
            y, raw = np.float64(y == output), raw - normalizers[row]
        gradient, hessian = _derivatives(kind, rules.quantile, y, raw)
        weight = (weights[row] if rules.is_weighted else 1.0) * (not is_held_out[row])
        # Flat indexes tell the compiler that rows are two apart, which it needs to vectorise.
        out.flat[2 * row] = _within(weight * _within(gradient, _LARGEST), _LARGEST)
        out.flat[2 * row + 1] = _within(weight * _within(hessian, _LARGEST), _LARGEST)


@compiled_inline
def _within(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@compiled_helper
def choose_scale(tally: HostArray, most_wide_rows: int, sum_bits: int) -> float:
    """The largest power of two that leaves few rows wide, and their sum below 2**sum_bits.

    Going by the largest value alone would round every other row to 0 beside one huge target.
    """
    total, n_wide, ordinary = 0.0, 0, 0
    for exponent in range(N_EXPONENTS - 1, 0, -1):
        total += tally[exponent] * power_of_two(exponent - 126)
        n_wide += tally[exponent]
        if n_wide > most_wide_rows:
            ordinary = max(ordinary, exponent)
    total_bits = (np.float64(total).view(np.int64) >> 52) - 1022
    return power_of_two(min(NARROW_BITS - (ordinary - 126), sum_bits - total_bits, 96))


@compiled_inline
def rounded(
    derivatives: HostArray, row: Integer, gradient_scale: float, hessian_scale: float
) -> tuple[int, int]:
    """The scales are float32. Hessians round up, which can only shorten a step."""
    gradient = np.rint(derivatives[row, 0] * gradient_scale)
    return int(gradient), int(np.ceil(derivatives[row, 1] * hessian_scale))


@compiled_helper
def sum_losses(member: Member, rules: Rules, data: Data, state: State, out: HostArray) -> bool:
    """`out` is one round of `Batch.losses`. False if the team is disbanded."""
    if rules.loss == Kind.BINOMIAL:
        return _sum_losses(Kind.BINOMIAL.value, member, rules, data, state, out)
    return _sum_losses(rules.loss, member, rules, data, state, out)


@compiled_inline
def _sum_losses(
    kind: int, member: Member, rules: Rules, data: Data, state: State, out: HostArray
) -> bool:
    start, stop = share(member, rules.n_rows, 1)
    own = out[member.rank]  # On a cluster, it starts with the peaks of the other workers.
    peak, held_peak = max(own[0, PEAK], LEAST_PEAK), max(own[1, PEAK], LEAST_PEAK)
    for row in range(np.uint64(start), np.uint64(stop)):
        loss = _weighted_loss(kind, rules, data, state, row)
        exponent: Integer = np.float64(abs(loss)).view(np.int64) >> 52
        is_held_out = data.is_held_out[row]
        peak = max(peak, exponent * (not is_held_out))
        held_peak = max(held_peak, exponent * is_held_out)
    own[0, PEAK], own[1, PEAK] = peak, held_peak
    if not barrier(member):
        return False
    for rank in range(member.size):
        peak, held_peak = max(peak, out[rank, 0, PEAK]), max(held_peak, out[rank, 1, PEAK])

    scale, held_scale = power_of_two(UNIT_PEAK - peak), power_of_two(UNIT_PEAK - held_peak)
    wholes = fractions = held_wholes = held_fractions = 0
    for row in range(np.uint64(start), np.uint64(stop)):
        loss, is_held_out = _weighted_loss(kind, rules, data, state, row), data.is_held_out[row]
        scaled = loss * (held_scale if is_held_out else scale)
        whole, fraction = int(np.floor(scaled)), int((scaled - np.floor(scaled)) * _LIMB)
        wholes += whole
        fractions += fraction
        held_wholes += whole * is_held_out
        held_fractions += fraction * is_held_out
    own[0, WHOLE], own[0, FRACTION] = wholes - held_wholes, fractions - held_fractions
    own[1, WHOLE], own[1, FRACTION] = held_wholes, held_fractions
    return True


@compiled_inline
def _weighted_loss(kind: int, rules: Rules, data: Data, state: State, row: Integer) -> float:
    y, raw = data.targets[row], state.raw[0, row]
    if kind == Kind.MULTINOMIAL:
        raw = state.raw[int(y), row] - state.normalizers[row]
    weight = data.weights[row] if rules.is_weighted else 1.0
    return _within(_loss(kind, rules.quantile, y, raw), _LARGEST_LOSS) * weight

"""What a node is worth, and a split. Sums are integers, or vectors of them.

With T the gradient shrunk by the L1 penalty and D the hessian plus the L2 penalty, a node's value
is -T / D and its score T * T / D. A split gains its children's scores less its own.

Where D is nearly 0, as for rows that are confidently wrong, that Newton step overshoots without
limit. So T is clipped to C, at which the step is `max_step`. The value is then -C / D, and the
quadratic model of the loss gives the score (2 T - C) * C / D, which is T * T / D if C is T.

With the pinball loss, rows on one side of the prediction all have one gradient, so no split of them
gains. Their leaf would then move at the pace of its nearest rows. So a split also earns a tiny
bonus, in proportion to the product of its sides' D. A tree with leaves to spare halves such nodes.
"""

from typing import NamedTuple

import numpy as np

from breakeven.boosting.layout import Rules
from breakeven.cpu.jit import compiled_inline
from breakeven.cpu.simd import Lanes, as_float, where
from breakeven.utils.arrays import HostArray


class Terms(NamedTuple):
    """All that scoring needs, as plain numbers that stay in registers."""

    gradient: int
    mass: int
    lower: float
    upper: float
    l1: float
    l2: float
    max_step: float
    bonus: float
    hessian_scale: float
    least_hessian: int
    least_leaf_rows: int
    count_bits: int
    is_monotonic: int


@compiled_inline
def terms_of(rules: Rules, growth: np.void, node: np.void, gradient: int, mass: int) -> Terms:
    hessian = as_float(mass >> rules.count_bits) + 1.0
    step = as_float(gradient) / hessian
    return Terms(
        gradient,
        mass,
        node["lower"],
        node["upper"],
        growth["l1"],
        growth["l2"],
        growth["max_step"],
        rules.balance_bonus * step * step / hessian,
        np.float64(growth["hessian_scale"]),
        growth["least_hessian"],
        rules.least_leaf_rows,
        rules.count_bits,
        rules.is_monotonic,
    )


@compiled_inline
def count_of(mass: Lanes, count_bits: int) -> Lanes:
    return mass & ((1 << count_bits) - 1)


@compiled_inline
def has_code(codes: HostArray, code: int) -> int:
    return codes[np.uint64(code >> 6)] >> (code & 63) & 1


@compiled_inline
def clamp(value: Lanes, lower: Lanes, upper: Lanes) -> Lanes:
    return where(value < lower, lower, where(value > upper, upper, value))


@compiled_inline
def _pull(terms: Terms, gradient: Lanes) -> Lanes:
    """-T."""
    whole = as_float(gradient)
    return clamp(whole, -terms.l1, terms.l1) - whole


@compiled_inline
def _clipped(terms: Terms, pull: Lanes, stiffness: Lanes) -> Lanes:
    """-C."""
    return clamp(pull, -terms.max_step * stiffness, terms.max_step * stiffness)


@compiled_inline
def value_of(terms: Terms, gradient: int, mass: int) -> float:
    """A root with too little hessian to be a leaf takes no step."""
    hessian = mass >> terms.count_bits
    stiffness, has_hessian = as_float(hessian) + terms.l2, hessian >= terms.least_hessian
    value = _clipped(terms, _pull(terms, gradient), stiffness) / stiffness if has_hessian else 0.0
    return clamp(value, terms.lower, terms.upper)


@compiled_inline
def own_score(terms: Terms, value: float) -> float:
    pull = _pull(terms, terms.gradient)
    stiffness = as_float(terms.mass >> terms.count_bits) + terms.l2
    return (2.0 * pull - _clipped(terms, pull, stiffness)) * value


@compiled_inline
def _is_allowed(terms: Terms, left_mass: Lanes) -> Lanes:
    bits, right_mass = terms.count_bits, terms.mass - left_mass
    return (
        (count_of(left_mass, bits) >= terms.least_leaf_rows)
        & (count_of(right_mass, bits) >= terms.least_leaf_rows)
        & (left_mass >> bits >= terms.least_hessian)
        & (right_mass >> bits >= terms.least_hessian)
    )


@compiled_inline
def unclipped_score(terms: Terms, left_gradient: Lanes, left_mass: Lanes) -> Lanes:
    """An upper bound on `split_score` without constraints or a bonus, and equal if C is T."""
    left, right = _pull(terms, left_gradient), _pull(terms, terms.gradient - left_gradient)
    left_stiffness = as_float(left_mass >> terms.count_bits) + terms.l2
    right_stiffness = as_float(terms.mass - left_mass >> terms.count_bits) + terms.l2
    above = left * left * right_stiffness + right * right * left_stiffness
    return where(_is_allowed(terms, left_mass), above / (left_stiffness * right_stiffness), -np.inf)


@compiled_inline
def split_score(terms: Terms, left_gradient: Lanes, left_mass: Lanes, direction: Lanes) -> Lanes:
    """The children's scores together, or -inf where the split is not allowed."""
    bits, right_mass = terms.count_bits, terms.mass - left_mass
    is_allowed = _is_allowed(terms, left_mass)
    left, right = _pull(terms, left_gradient), _pull(terms, terms.gradient - left_gradient)
    left_stiffness = as_float(left_mass >> bits) + terms.l2
    right_stiffness = as_float(right_mass >> bits) + terms.l2
    left_clipped = _clipped(terms, left, left_stiffness)
    right_clipped = _clipped(terms, right, right_stiffness)
    left, right = 2.0 * left - left_clipped, 2.0 * right - right_clipped
    if terms.is_monotonic:
        left_value = clamp(left_clipped / left_stiffness, terms.lower, terms.upper)
        right_value = clamp(right_clipped / right_stiffness, terms.lower, terms.upper)
        is_allowed = is_allowed & (direction * (right_value - left_value) >= 0.0)
        score = left * left_value + right * right_value
    else:  # With one division, which is most of a search's time.
        above = left * left_clipped * right_stiffness + right * right_clipped * left_stiffness
        score = above / (left_stiffness * right_stiffness)
    return where(is_allowed, score + terms.bonus * (left_stiffness * right_stiffness), -np.inf)

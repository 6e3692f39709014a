"""The value of a leaf and the gain of a split, from quantized sums or vectors of them.

Let G be the negative gradient, shrunk towards 0 by the L1 penalty, and H the hessian plus the L2
penalty. A node's value is the Newton step G / H, and its score is G * G / H. A split's gain is its
children's scores minus the node's.

Where H is nearly 0, as for rows that are confidently wrong, that step overshoots without limit. So
G is clipped to C, at which the step is `max_step`. The value is then C / H, and the quadratic model
of the loss gives the score (2 G - C) * C / H, which is G * G / H if C equals G.

With the pinball loss, all rows on one side of the prediction have the same gradient, so no split of
them has a gain. Their leaf would then move only as fast as its nearest rows allow. So a split also
earns a tiny bonus, in proportion to the product of its sides' H, and a tree with leaves to spare
halves such nodes.

Path smoothing moves a node's value towards its parent's, as if `path_smooth` more rows had the
parent's value. The score of such a value v is (2 G - H v) * v.
"""

from typing import NamedTuple

import numpy as np

from breakeven.boosting.cpu.quantization import count_of
from breakeven.boosting.structs import TrainParams
from breakeven.cpu.jit import compiled_inline
from breakeven.cpu.simd import Lanes, as_float, where


class GainTerms(NamedTuple):
    """A node's sums and limits, as plain numbers that can stay in registers during a scan."""

    gradient: int
    hessian_count: int
    lower: float
    upper: float
    l1: float
    l2: float
    max_step: float
    bonus: float
    path_smooth: float
    value: float  # of the node, which its children are smoothed towards
    hessian_scale: float
    min_hessian: int
    min_leaf_rows: int
    count_bits: int
    is_monotonic: int


@compiled_inline
def gain_terms(
    params: TrainParams, growth: np.void, node: np.void, sums: tuple[int, int], pays_cat_l2: bool
) -> GainTerms:
    gradient, hessian_count = sums
    value = node["value"]
    if params.path_smooth > 0 and not node["depth"]:  # A root's value is not yet known.
        g = clamp(as_float(gradient), -growth["l1"], growth["l1"]) - as_float(gradient)
        h = max(as_float(hessian_count >> params.count_bits) + growth["l2"], 1.0)
        value = clamp(g / h, -growth["max_step"], growth["max_step"])
    hessian = as_float(hessian_count >> params.count_bits) + 1.0
    step = as_float(gradient) / hessian
    return GainTerms(
        gradient,
        hessian_count,
        node["lower"],
        node["upper"],
        growth["l1"],
        growth["l2"] + growth["cat_l2"] * pays_cat_l2,
        growth["max_step"],
        params.balance_bonus * step * step / hessian,
        params.path_smooth,
        value,
        np.float64(growth["hessian_scale"]),
        growth["min_hessian"],
        params.min_leaf_rows,
        params.count_bits,
        params.is_monotonic,
    )


@compiled_inline
def clamp(value: Lanes, lower: Lanes, upper: Lanes) -> Lanes:
    return where(value < lower, lower, where(value > upper, upper, value))


@compiled_inline
def _regularize(terms: GainTerms, gradient: Lanes, hessian_count: Lanes) -> tuple[Lanes, Lanes]:
    """Compute G and H."""
    unshrunk = as_float(gradient)
    g = clamp(unshrunk, -terms.l1, terms.l1) - unshrunk
    return g, as_float(hessian_count >> terms.count_bits) + terms.l2


@compiled_inline
def _clip_gradient(terms: GainTerms, g: Lanes, h: Lanes) -> Lanes:
    """Compute C."""
    return clamp(g, -terms.max_step * h, terms.max_step * h)


@compiled_inline
def _smooth(terms: GainTerms, value: Lanes, hessian_count: Lanes) -> Lanes:
    n_rows = as_float(count_of(hessian_count, terms.count_bits))
    return (value * n_rows + terms.value * terms.path_smooth) / (n_rows + terms.path_smooth)


@compiled_inline
def leaf_value(terms: GainTerms, gradient: int, hessian_count: int) -> float:
    """The bounded Newton step. It is 0 for a root that has too little hessian to be a leaf."""
    g, h = _regularize(terms, gradient, hessian_count)
    has_hessian = hessian_count >> terms.count_bits >= terms.min_hessian
    value = _clip_gradient(terms, g, h) / h if has_hessian else 0.0
    if terms.path_smooth > 0:
        value = _smooth(terms, value, hessian_count)
    return clamp(value, terms.lower, terms.upper)


@compiled_inline
def node_score(terms: GainTerms) -> float:
    g, h = _regularize(terms, terms.gradient, terms.hessian_count)
    value = leaf_value(terms, terms.gradient, terms.hessian_count)
    return (2.0 * g - (h * value if terms.path_smooth > 0 else _clip_gradient(terms, g, h))) * value


@compiled_inline
def output_score(terms: GainTerms, gradient: Lanes, hessian_count: Lanes) -> Lanes:
    """One output's part of a vector leaf's score. The other outputs may have all its hessian."""
    g, h = _regularize(terms, gradient, hessian_count)
    h = where(h < 1.0, 1.0, h)
    c = _clip_gradient(terms, g, h)
    return (2.0 * g - c) * c / h


@compiled_inline
def _are_large_enough(terms: GainTerms, left: Lanes, right: Lanes) -> Lanes:
    """Whether two sides, given as `hessian_count`, both have enough rows and enough hessian."""
    return (
        (count_of(left, terms.count_bits) >= terms.min_leaf_rows)
        & (count_of(right, terms.count_bits) >= terms.min_leaf_rows)
        & (left >> terms.count_bits >= terms.min_hessian)
        & (right >> terms.count_bits >= terms.min_hessian)
    )


@compiled_inline
def unclipped_score(terms: GainTerms, gradient: Lanes, hessian_count: Lanes) -> Lanes:
    """An upper bound on `split_score` in its plainest form, and equal to it if C is G."""
    right = terms.hessian_count - hessian_count
    left_g, left_h = _regularize(terms, gradient, hessian_count)
    right_g, right_h = _regularize(terms, terms.gradient - gradient, right)
    score = (left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h)
    return where(_are_large_enough(terms, hessian_count, right), score, -np.inf)


@compiled_inline
def split_score(terms: GainTerms, gradient: Lanes, hessian_count: Lanes, direction: Lanes) -> Lanes:
    """The children's total score, given the left child's sums. It is -inf for a forbidden split."""
    right = terms.hessian_count - hessian_count
    is_allowed = _are_large_enough(terms, hessian_count, right)
    left_g, left_h = _regularize(terms, gradient, hessian_count)
    right_g, right_h = _regularize(terms, terms.gradient - gradient, right)
    left_c, right_c = _clip_gradient(terms, left_g, left_h), _clip_gradient(terms, right_g, right_h)
    left_factor, right_factor = 2.0 * left_g - left_c, 2.0 * right_g - right_c
    if terms.path_smooth > 0:
        left_value = clamp(_smooth(terms, left_c / left_h, hessian_count), terms.lower, terms.upper)
        right_value = clamp(_smooth(terms, right_c / right_h, right), terms.lower, terms.upper)
        is_allowed = is_allowed & (direction * (right_value - left_value) >= 0.0)
        score = (2.0 * left_g - left_h * left_value) * left_value
        score = score + (2.0 * right_g - right_h * right_value) * right_value
    elif terms.is_monotonic:
        left_value = clamp(left_c / left_h, terms.lower, terms.upper)
        right_value = clamp(right_c / right_h, terms.lower, terms.upper)
        is_allowed = is_allowed & (direction * (right_value - left_value) >= 0.0)
        score = left_factor * left_value + right_factor * right_value
    else:  # Division is most of a scan's time, so the two fractions share one.
        numerator = left_factor * left_c * right_h + right_factor * right_c * left_h
        score = numerator / (left_h * right_h)
    return where(is_allowed, score + terms.bonus * (left_h * right_h), -np.inf)

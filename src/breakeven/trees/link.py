"""Inverse link functions, which turn an ensemble's raw predictions into final ones.

They run on either device. Each may overwrite its argument, a [row, output] array.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from breakeven.cuda.gpu import array_module
from breakeven.utils.arrays import Array


class Link(NamedTuple):
    """What an ensemble's outputs mean. Imported models store the fields, in this order."""

    name: str  # Treelite's name for the function, a key of LINK_FUNCTIONS
    widths: tuple[int, ...]  # each target's number of outputs
    slope: float = 1.0  # a factor on the raw predictions, applied before the function
    is_average: bool = False  # whether the trees are averaged instead of summed
    has_vector_leaves: bool = False  # whether each tree adds to all outputs instead of one

    def trees_per_output(self, n_trees: int) -> int:
        return n_trees if self.has_vector_leaves else n_trees // sum(self.widths)

    def divisor(self, n_trees: int) -> int:
        """What the sums of leaf values are divided by, to give raw predictions."""
        return self.trees_per_output(n_trees) if self.is_average else 1

    def apply(self, raw: Array) -> Array:
        return LINK_FUNCTIONS[self.name](raw if self.slope == 1 else raw * self.slope)


def probabilities(raw: Array) -> Array:
    """Return a probability per class, from a score per class or the second class's log-odds."""
    if raw.shape[1] > 1:
        return _softmax(raw)
    xp = array_module(raw)
    both = xp.full((len(raw), 2), raw, raw.dtype)
    xp.multiply(raw, -1, out=both[:, :1])
    return _sigmoid(both)


def predicted_classes(raw: Array) -> Array:
    """Return the index of each row's most probable class, as one column."""
    xp = array_module(raw)
    if raw.shape[1] == 1:
        return xp.astype(xp.greater(raw, 0), np.int64)
    return xp.argmax(raw, axis=1)[:, None]


def _sigmoid(raw: Array) -> Array:
    xp = array_module(raw)
    with np.errstate(over="ignore"):
        xp.exp(xp.multiply(raw, -1, out=raw), out=raw)
    return xp.divide(1, xp.add(raw, 1, out=raw), out=raw)


def _softmax(raw: Array) -> Array:
    xp = array_module(raw)
    odds = xp.exp(xp.subtract(raw, raw.max(axis=1, keepdims=True)))
    return xp.divide(odds, xp.sum(odds, axis=1)[:, None], out=odds)


def identity(raw: Array) -> Array:
    return raw


LINK_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "identity": identity,
    "identity_multiclass": identity,
    "exponential": lambda raw: array_module(raw).exp(raw),
    "sigmoid": _sigmoid,
    "multiclass_ova": _sigmoid,
    "softmax": _softmax,
    "hinge": lambda raw: (raw > 0).astype(np.float64),
    "signed_square": lambda raw: raw * abs(raw),
    "logarithm_one_plus_exp": lambda raw: np.logaddexp(0.0, raw),
}

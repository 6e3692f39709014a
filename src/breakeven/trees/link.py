"""From the sums of an ensemble's leaves to predictions.

The functions run on either device: NumPy's ufuncs hand a GPU array to CuPy.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from breakeven.utils.arrays import Array


class Link(NamedTuple):
    name: str  # as in Treelite
    widths: tuple[int, ...]  # for each target, how many of the outputs are its own
    slope: float = 1.0  # a factor on the raw predictions, inside the link
    is_average: bool = False
    is_joint: bool = False  # Each tree adds to all outputs, and not to one.

    def trees_an_output(self, n_trees: int) -> int:
        return n_trees if self.is_joint else n_trees // sum(self.widths)

    def apply(self, raw: Array) -> Array:
        """It may overwrite `raw`."""
        return FUNCTIONS[self.name](raw if self.slope == 1 else raw * self.slope)


def probabilities(raw: Array) -> Array:
    """A column a class, from a column a class or from the log-odds of the second of two."""
    if raw.shape[1] > 1:
        return _softmax(raw)
    raw = raw.repeat(2, axis=1)
    raw[:, 0] *= -1
    return _sigmoid(raw)


def likeliest(raw: Array) -> Array:
    return (raw > 0).astype(np.int64) if raw.shape[1] == 1 else raw.argmax(axis=1)[:, None]


def _sigmoid(raw: Array) -> Array:
    raw *= -1
    with np.errstate(over="ignore"):
        np.exp(raw, out=raw)
    raw += 1
    return np.reciprocal(raw, out=raw)


def _softmax(raw: Array) -> Array:
    odds = np.exp(raw - raw.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda raw: raw,
    "identity_multiclass": lambda raw: raw,
    "exponential": np.exp,
    "sigmoid": _sigmoid,
    "multiclass_ova": _sigmoid,
    "softmax": _softmax,
    "hinge": lambda raw: (raw > 0).astype(np.float64),
    "signed_square": lambda raw: raw * abs(raw),
    "logarithm_one_plus_exp": lambda raw: np.logaddexp(0.0, raw),
}

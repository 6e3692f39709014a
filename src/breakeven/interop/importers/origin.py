"""A model as Treelite read it, with all that Treelite leaves out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from breakeven.trees.edges import round_down
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray


@dataclass(frozen=True, kw_only=True)
class Origin:
    library: str
    model: Any  # a treelite.Model
    names: Sequence[str] | None
    classes: list[HostArray] | None  # for each target; None for a regressor
    # By column, the label of each code.
    labels: dict[int, Sequence[Any]] = field(default_factory=dict)
    # Thresholds that sort exact values as the given ones sort what the library makes of them.
    exact: Callable[[HostArray], HostArray] = lambda thresholds: thresholds
    columns: HostArray | None = None  # X's column for each of the trees', if they differ
    n_trees: int | None = None  # that the library predicts with, if not all
    # If given, the trees' leaves hold their places in this, which keeps the library's order.
    leaf_values: HostArray | None = None
    slope: float = 1.0
    absent_is_missing: bool = False  # in a sparse matrix


def as_estimators(origin: Origin, classes: HostArray | None) -> Origin:
    """A booster's estimator says whether it classifies, whatever its objective."""
    if classes is None:
        return replace(origin, classes=None)
    link = origin.model.get_header_accessor().get_field("postprocessor")
    if origin.classes is None and link != "sigmoid":
        raise refuse(origin.library, "it is a classifier whose objective gives no probabilities")
    return origin if origin.classes and origin.classes[1:] else replace(origin, classes=[classes])


def before_float32(thresholds: HostArray) -> HostArray:
    """For a library that rounds X to float32: the greatest values that round to at most these."""
    below = np.empty(len(thresholds), FLOAT32)
    round_down(thresholds, below)
    with np.errstate(over="ignore"):
        middle = (below.astype(FLOAT64) + np.nextafter(below, np.inf)) / 2
        return np.where(middle.astype(FLOAT32) == below, middle, np.nextafter(middle, -np.inf))


def refuse(library: str, what: str) -> ValueError:
    return ValueError(f"This {library} model cannot be imported: {what}.")

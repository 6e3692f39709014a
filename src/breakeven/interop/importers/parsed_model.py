"""The form in which each library's parser returns a model, and the helpers that they share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from breakeven.trees.bin_thresholds import round_down
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray


@dataclass(frozen=True, kw_only=True)
class ParsedModel:
    """A `treelite.Model`, with all the facts that Treelite drops or misreads."""

    library: str
    treelite_model: Any
    feature_names: Sequence[str] | None
    classes: list[HostArray] | None  # each target's classes, or None for a regressor
    # For each column that was fitted on a frame's categories, the label of each category code.
    labels: dict[int, Sequence[Any]] = field(default_factory=dict)
    # A library may round X before it compares. This moves its thresholds so that the unrounded
    # values take the same branches.
    adjust_thresholds: Callable[[HostArray], HostArray] | None = None
    column_order: HostArray | None = None  # X's column for each of the trees', if they differ
    n_trees: int | None = None  # how many trees the library predicts with, if not all
    # If this is given, a leaf holds an index into it. That keeps the library's order of leaves.
    leaf_values: HostArray | None = None
    slope: float = 1.0  # see `Link`
    absent_is_missing: bool = False  # whether a sparse matrix's absent cell is NaN instead of 0

    def with_estimator_classes(self, classes: HostArray | None) -> Self:
        """Let a booster's scikit-learn wrapper, not its objective, decide whether it classifies."""
        if classes is None:
            return replace(self, classes=None)
        link = self.treelite_model.get_header_accessor().get_field("postprocessor")
        if self.classes is None and link != "sigmoid":
            raise refusal(self.library, "it is a classifier whose objective gives no probabilities")
        has_several_targets = self.classes and len(self.classes) > 1
        return self if has_several_targets else replace(self, classes=[classes])


def adjust_for_float32(thresholds: HostArray) -> HostArray:
    """Return, for each threshold, the largest float64 that rounds to a float32 at or below it."""
    below = np.empty(len(thresholds), FLOAT32)
    round_down(thresholds, below)
    with np.errstate(over="ignore"):
        middle = (below.astype(FLOAT64) + np.nextafter(below, np.inf)) / 2
        return np.where(middle.astype(FLOAT32) == below, middle, np.nextafter(middle, -np.inf))


def refusal(library: str, reason: str) -> ValueError:
    """The error for a model that would predict differently here."""
    return ValueError(f"This {library} model cannot be imported: {reason}.")

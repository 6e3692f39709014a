"""The form in which each library's parser returns a model, and the helpers that they share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np

from breakeven.trees.bin_thresholds import round_down
from breakeven.trees.export import CATEGORICAL_TEST
from breakeven.trees.link import Link
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray

# One tree's arrays, under Treelite's names for them. Its root is node 0. These are needed:
# "cleft" and "cright", which are negative in a leaf, "split_index", "threshold", "default_left" and
# "leaf_value". Any other that is left out counts as zeros.
TreeFields: TypeAlias = Mapping[str, HostArray]


@dataclass(frozen=True, kw_only=True)
class ParsedModel:
    """A library's trees, in its own terms."""

    library: str
    trees: Sequence[TreeFields]
    outputs: HostArray  # that each tree adds to. Trees with vector leaves add to all.
    link: Link
    baseline: HostArray
    n_columns: int
    feature_names: Sequence[str] | None
    classes: list[HostArray] | None  # each target's classes, or None for a regressor
    # For each column that was fitted on a frame's categories, the label of each category code.
    labels: dict[int, Sequence[Any]] = field(default_factory=dict)
    # A library may round X before it compares. This moves its thresholds so that the unrounded
    # values take the same branches.
    adjust_thresholds: Callable[[HostArray], HostArray] | None = None
    column_order: HostArray | None = None  # X's column for each of the trees', if they differ
    # If this is given, a leaf holds an index into it. That keeps the library's order of leaves.
    leaf_values: HostArray | None = None
    absent_is_missing: bool = False  # whether a sparse matrix's absent cell is NaN instead of 0

    def with_estimator_classes(self, classes: HostArray | None) -> Self:
        """Let a booster's scikit-learn wrapper, not its objective, decide whether it classifies."""
        if classes is None:
            return replace(self, classes=None)
        if self.classes is None and self.link.name != "sigmoid":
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


def category_lists(lists: Mapping[int, HostArray], n_nodes: int) -> dict[str, HostArray]:
    """The fields of a tree whose categorical nodes list these codes."""
    sizes, node_types = np.zeros(n_nodes, np.int64), np.zeros(n_nodes, np.int8)
    sizes[list(lists)], node_types[list(lists)] = list(map(len, lists.values())), CATEGORICAL_TEST
    return {
        "node_type": node_types,
        "category_list": np.concatenate([np.empty(0, np.int64), *map(lists.get, sorted(lists))]),
        "category_list_begin": np.cumsum(sizes) - sizes,
        "category_list_end": np.cumsum(sizes),
    }


@contextmanager
def damage_errors(library: str) -> Iterator[None]:
    """Report a part that is missing or malformed as damage to the model."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        if "cannot be imported" in str(error):
            raise
        message = f"This {library} model is damaged, or was not written by save_model ({error!r})."
        raise ValueError(message) from error


def refusal(library: str, reason: str) -> ValueError:
    """The error for a model that would predict differently here."""
    return ValueError(f"This {library} model cannot be imported: {reason}.")

"""The division of a fit's rows into those that train and those that only validate."""

import math
from numbers import Integral
from typing import NamedTuple

import numpy as np

from breakeven.boosting.params import BoostingProblem
from breakeven.data.targets import count_classes
from breakeven.trees.rng import Purpose, key_for, stratified_mask
from breakeven.utils.arrays import HostArray


class RowSplit(NamedTuple):
    """The targets, weights and roles of all rows: those of X, and then those of X_val."""

    y: HostArray
    weights: HostArray | None
    is_held_out: HostArray
    n_held_out: int

    def select_training(self, values: HostArray) -> HostArray:
        return values[~self.is_held_out] if self.n_held_out else values

    @property
    def is_used(self) -> HostArray | None:
        """A mask of the rows that the trees learn from, or None if they learn from all."""
        if self.weights is None:
            return ~self.is_held_out if self.n_held_out else None
        return ~self.is_held_out & (self.weights > 0)

    @property
    def total_weights(self) -> tuple[float, float]:
        """The weight of the training rows, and that of the held-out rows."""
        if self.weights is None:
            return len(self.y) - self.n_held_out, self.n_held_out
        training, held_out = self.select_training(self.weights), self.weights[self.is_held_out]
        return float(training.sum()), float(held_out.sum())


def split_rows(problem: BoostingProblem) -> RowSplit:
    """Hold out the validation sets if there are any, or else `validation_fraction` of the rows."""
    y, weights, datasets = problem.training.y, problem.training.weights, problem.datasets
    if problem.validation:
        n_training, y = len(y), np.concatenate([dataset.y for dataset in datasets])
        if any(dataset.weights is not None for dataset in datasets):
            parts = [np.ones(len(d.y)) if d.weights is None else d.weights for d in datasets]
            weights = np.concatenate(parts)
        return RowSplit(y, weights, np.arange(len(y)) >= n_training, len(y) - n_training)
    if problem.hold_out is None:
        return RowSplit(y, weights, np.zeros(len(y), bool), 0)

    count = _held_out_count(problem.hold_out, len(y))
    is_held_out = stratified_sample(problem, y, count, Purpose.HOLD_OUT)
    split = RowSplit(y, weights, is_held_out, int(np.count_nonzero(is_held_out)))
    if not all(split.total_weights):
        raise ValueError(
            f"validation_fraction={problem.hold_out} leaves no weight to train on, or none to "
            "validate on. Change it, pass X_val, or set early_stopping=False."
        )
    return split


def stratified_sample(
    problem: BoostingProblem, y: HostArray, count: int, purpose: Purpose
) -> HostArray:
    """Mark about `count` rows, from each class in proportion, but never all of a class."""
    classes = y if problem.objective.is_classification else np.zeros(len(y), np.int32)
    sizes = count_classes(classes, int(classes.max()) + 1)
    wanted = np.diff(np.cumsum(sizes) * count // len(classes), prepend=0)
    wanted = np.minimum(wanted, np.maximum(sizes - 1, 0))
    return stratified_mask(classes, sizes, wanted, key_for(problem.seed, purpose))


def _held_out_count(hold_out: float, n_rows: int) -> int:
    count = int(hold_out) if isinstance(hold_out, Integral) else math.ceil(hold_out * n_rows)
    if count >= n_rows:
        raise ValueError(
            f"validation_fraction={hold_out} leaves nothing to train on: n_samples={n_rows}."
        )
    return count

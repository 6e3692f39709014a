"""Which rows train, and which only validate."""

import math
from numbers import Integral
from typing import NamedTuple

import numpy as np

from breakeven.boosting.problem import Problem
from breakeven.data.targets import class_sizes
from breakeven.trees.draws import Purpose, key_for, stratified_mask
from breakeven.utils.arrays import HostArray


class Rows(NamedTuple):
    """All rows: those of X, then those of X_val."""

    y: HostArray
    weights: HostArray | None
    is_held_out: HostArray
    n_held_out: int

    def training(self, values: HostArray) -> HostArray:
        return values[~self.is_held_out] if self.n_held_out else values

    @property
    def is_used(self) -> HostArray | None:
        """Marks the rows that the trees learn from. None stands for all."""
        if self.weights is None:
            return ~self.is_held_out if self.n_held_out else None
        return ~self.is_held_out & (self.weights > 0)

    @property
    def total_weights(self) -> tuple[float, float]:
        """Of the training rows, and of the others."""
        if self.weights is None:
            return len(self.y) - self.n_held_out, self.n_held_out
        return float(self.training(self.weights).sum()), float(self.weights[self.is_held_out].sum())


def divide_rows(problem: Problem) -> Rows:
    y, weights = problem.training.y, problem.training.weights
    if problem.validation:
        n_training, y = len(y), np.concatenate([part.y for part in problem.parts])
        if any(part.weights is not None for part in problem.parts):
            weights = np.concatenate(
                [np.ones(len(p.y)) if p.weights is None else p.weights for p in problem.parts]
            )
        return Rows(y, weights, np.arange(len(y)) >= n_training, len(y) - n_training)
    if problem.hold_out is None:
        return Rows(y, weights, np.zeros(len(y), bool), 0)

    classes = y if problem.loss.kind.is_for_classes else np.zeros(len(y), np.int32)
    is_held_out = choose_rows(classes, _held_out_count(problem.hold_out, len(y)), problem.seed)
    rows = Rows(y, weights, is_held_out, int(np.count_nonzero(is_held_out)))
    if not all(rows.total_weights):
        raise ValueError(
            f"validation_fraction={problem.hold_out} leaves no weight to train on, or none to "
            "validate on. Change it, pass X_val, or set early_stopping=False."
        )
    return rows


def choose_rows(
    classes: HostArray, count: int, seed: int, purpose: Purpose = Purpose.HOLD_OUT
) -> HostArray:
    """Marks about `count` rows, from each class in proportion, but never a class's last row."""
    sizes = class_sizes(classes, int(classes.max()) + 1)
    wanted = np.diff(np.cumsum(sizes) * count // len(classes), prepend=0)
    wanted = np.minimum(wanted, np.maximum(sizes - 1, 0))
    return stratified_mask(classes, sizes, wanted, key_for(seed, purpose))


def _held_out_count(hold_out: float, n_rows: int) -> int:
    count = int(hold_out) if isinstance(hold_out, Integral) else math.ceil(hold_out * n_rows)
    if count >= n_rows:
        raise ValueError(
            f"validation_fraction={hold_out} leaves nothing to train on: n_samples={n_rows}."
        )
    return count

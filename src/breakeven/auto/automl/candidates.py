"""`Candidate`: one recipe, and the models that it has given on the folds so far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from breakeven.auto.automl.folds import FoldData
from breakeven.auto.automl.recipes import Recipe
from breakeven.utils.arrays import HostArray


@dataclass(eq=False)
class Candidate:
    """A recipe's fitted models, and their raw predictions for their held-out rows."""

    recipe: Recipe
    models: dict[FoldData, Any] = field(default_factory=dict)
    # Each function predicts when it is first called.
    predictions: dict[FoldData, Callable[[], HostArray]] = field(default_factory=dict)
    uncut: dict[FoldData, Any] = field(default_factory=dict)  # until `cross_fit_rounds`
    scale: float = 1.0  # This turns margins into logits.
    seconds: float = 0.0

    def raw(self, folds: list[FoldData]) -> HostArray:
        """The predictions for these folds, end to end."""
        return self.scale * np.concatenate([self.predictions[fold]() for fold in folds])

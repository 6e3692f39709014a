"""`Model`: an XGBoost model's trees and what they mean, which a file holds without loss."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from breakeven.cuda.gpu import array_module
from breakeven.data.transfer import to_device
from breakeven.interop.importers import xgboost
from breakeven.interop.importers.estimators import ImportedModel
from breakeven.interop.importers.parsed_model import adjust_for_float32
from breakeven.trees.categories import has_catch_all
from breakeven.trees.ensemble import LEAF, NODE_DTYPES, NUMERIC, Ensemble
from breakeven.trees.link import Link, identity
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, HostArray, ceil_div

_MAX_THRESHOLD = np.nextafter(np.finfo(FLOAT32).max, 0, dtype=FLOAT32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """Trees that read category codes, and never labels."""

    objective: str
    base_score: HostArray  # float32, for each output
    n_columns: int
    trees: Ensemble | None = None
    round_starts: tuple[int, ...] = (0,)  # each round's first tree, and then the number of trees
    has_vector_leaves: bool = False

    @property
    def n_rounds(self) -> int:
        return len(self.round_starts) - 1

    @property
    def link(self) -> Link:
        return xgboost.link_for(self.objective, len(self.base_score), self.has_vector_leaves)

    @property
    def baseline(self) -> HostArray:
        return self.trees.baseline if self.trees else xgboost.to_margin(self.base_score, self.link)

    @property
    def tree_outputs(self) -> HostArray:
        """The first output that each tree adds to."""
        if (trees := self.trees) is None:
            return np.empty(0, np.int32)
        outputs = trees.outputs[trees.links[trees.roots[1:] - 1]]  # A tree's last node is a leaf.
        return outputs * (not self.has_vector_leaves)

    def with_objective(self, objective: str) -> Self:
        """Change the objective, and convert `base_score` so that the margins stay the same."""
        if objective == self.objective:
            return self
        link = xgboost.link_for(objective, len(self.base_score))
        score = self.baseline[None].copy()
        score = link.apply(score) if link.name in ("sigmoid", "exponential") else score
        return replace(self, objective=objective, base_score=score[0].astype(FLOAT32))

    def with_rounds(self, trees: Ensemble, n_rounds: int, has_vector_leaves: bool) -> Self:
        """Take the trees of a fit that added `n_rounds` rounds to these."""
        new = np.linspace(self.round_starts[-1], trees.n_trees, n_rounds + 1, dtype=int)[1:]
        starts, trees = (*self.round_starts, *new.tolist()), _unknown_to_left(_in_float32(trees))
        return replace(self, trees=trees, round_starts=starts, has_vector_leaves=has_vector_leaves)

    def select_rounds(self, rounds: range) -> Self:
        """Return the model of some rounds. As in XGBoost, it keeps `base_score`."""
        if self.trees is None or rounds == range(self.n_rounds):
            return self
        if (known := self._last_selection.get(rounds)) is not None:
            return known
        spans = [range(*self.round_starts[number : number + 2]) for number in rounds]
        starts = tuple(np.cumsum([0, *map(len, spans)]).tolist())
        numbers = np.concatenate([np.empty(0, int), *map(np.array, spans)])
        trees = self.trees.take_trees(numbers) if spans else None
        self._last_selection.clear()
        return self._last_selection.setdefault(
            rounds, replace(self, trees=trees, round_starts=starts)
        )

    def predict_margin(self, matrix: Any, offset: HostArray | None, device: str) -> Array:
        """Return raw predictions as [row, output], on the device that has the matrix."""
        if self.trees is None or not matrix.shape[0]:
            xp = np if scipy.sparse.issparse(matrix) else array_module(matrix)
            raw = xp.zeros((matrix.shape[0], len(self.baseline))) + xp.asarray(self.baseline)
        else:
            raw = self.predictor(device)._predict(matrix, identity, len(self.baseline))
        if offset is None:
            return raw
        return raw + (
            offset if isinstance(raw, np.ndarray) else to_device(offset, f"cuda:{raw.device.id}")
        )

    def predictor(self, device: str) -> ImportedModel:
        """An estimator of these trees. Unless `device` is "cpu", it runs on the faster one."""
        if self.trees is None:
            raise ValueError("This Booster has no trees yet. Call update, or train.")
        model = ImportedModel(device="cpu" if device == "cpu" else "auto")
        model.n_features_in_, model._frame_kinds = self.n_columns, {}
        return model._set_trees(self.trees, self.link, xgboost.LIBRARY, absent_is_missing=True)

    @cached_property
    def _last_selection(self) -> dict[range, Self]:
        """A selection is kept for the next prediction, which then need not pack its trees."""
        return {}


def _in_float32(trees: Ensemble) -> Ensemble:
    """Round the trees as XGBoost's format will, so that a saved model predicts just the same."""
    is_numeric = (trees.columns != LEAF) & (trees.set_starts == NUMERIC)
    splits = adjust_for_float32(np.clip(trees.thresholds, -_MAX_THRESHOLD, _MAX_THRESHOLD))
    covers, gains, values = (
        array.astype(FLOAT32).astype(FLOAT64)
        for array in (np.where(is_numeric, 0, trees.thresholds), trees.gains, trees.values)
    )
    return replace(
        trees, thresholds=np.where(is_numeric, splits, covers), gains=gains, values=values
    )


def _unknown_to_left(trees: Ensemble) -> Ensemble:
    """Mirror each split that sends unknown categories right, since XGBoost sends them left."""
    fields = {name: getattr(trees, name).copy() for name in NODE_DTYPES}
    words, order = trees.set_words.copy(), np.arange(len(trees.columns))
    for column, codes in trees.categories.items():
        nodes = np.flatnonzero(trees.columns == column)
        is_left, (word, bit) = trees.missing_left[nodes], divmod(len(codes) - 1, 32)
        if has_catch_all(codes):
            is_left = trees.set_words[trees.set_starts[nodes] + word] >> bit & 1 == 1
        nodes = nodes[~is_left]
        positions = trees.set_starts[nodes, None] + np.arange(ceil_div(len(codes), 32))
        words[positions], fields["missing_left"][nodes] = (
            ~trees.set_words[positions],
            ~trees.missing_left[nodes],
        )
        lefts = trees.links[nodes] + trees.roots[trees.roots.searchsorted(nodes, "right") - 1]
        order[lefts], order[lefts + 1] = lefts + 1, lefts
    return replace(trees, set_words=words, **{name: own[order] for name, own in fields.items()})

"""What a fitted boosting model does: predict, with offsets and round by round, and export."""

from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from breakeven.base.export import Destination, write_or_return
from breakeven.base.onnx_graph import Value
from breakeven.boosting.estimators.datasets import as_offset
from breakeven.boosting.export import lightgbm_text
from breakeven.data.transfer import to_device, to_host
from breakeven.distributed.collections import compute_together
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.trees.link import Link, identity
from breakeven.trees.model import TreeModel
from breakeven.trees.tree import TreeView
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray, slices

_MAX_STAGED_LEAVES = 1 << 26  # leaf indices that a `staged_` method holds at a time


class BoostingPredictor(TreeModel):
    """A sum of trees. Those of an `init_model` come first, and then the fit's own rounds."""

    n_trees_per_iteration_: int
    _objective: dict[str, str]  # the fitted `Objective.lightgbm_parameters`, kept for export
    _link_name: str
    _has_offset: bool
    _n_initial_trees: int
    _averages_rounds: bool  # If so, each round's leaves have been divided by `n_iter_`.

    @property
    def n_iter_(self) -> int:
        """The number of rounds."""
        check_is_fitted(self)
        return (self._ensemble.n_trees - self._n_initial_trees) // self.n_trees_per_iteration_

    @property
    def feature_importances_(self) -> HostArray:
        """Each column's fraction of the total gain of all splits."""
        check_is_fitted(self)
        return self._ensemble.feature_importances(self.n_features_in_)

    @lazy_for_dask
    def apply(self, X: Any) -> Array:
        """Return the node number of each row's leaf in each tree.

        The shape is (n_samples, n_iter_), with a third axis if a round has several trees.
        """
        source, per_round = self._encoded_source(X), self.n_trees_per_iteration_
        leaves = self._find_leaves(source, range(self._n_initial_trees, self._ensemble.n_trees))
        return leaves if per_round == 1 else leaves.reshape(len(leaves), -1, per_round)

    def to_lightgbm(self, path: Destination = None) -> str | None:
        """Write the model in LightGBM's text format. Without a path, return the text."""
        self._check_export()
        rate = self.learning_rate if isinstance(self.learning_rate, Real) else 1
        return write_or_return(lightgbm_text(self, self._objective, float(rate)), path)

    def to_treelite(self) -> Any:
        """Return a `treelite.Model` with the same predictions. This needs the `interop` extra.

        That model takes text as its index in the list `attributes["categories"][str(column)]`.
        """
        self._check_export()
        return super().to_treelite()

    def _onnx_raw(self, X: Value) -> Value:
        raw, n_outputs = super()._onnx_raw(X), len(self._ensemble.baseline)
        if not self._has_offset:
            return raw
        if n_outputs > 1:
            return raw + X.graph.input("offset", n_outputs)
        return raw + X.graph.input("offset").expand_dims(1)

    def _check_export(self) -> None:
        check_is_fitted(self)

    @property
    def _link(self) -> Link:
        trees = self._ensemble
        return self._link_for(len(trees.baseline), has_vector_leaves=not trees.is_last.all())

    @property
    def _counts_are_cover(self) -> bool:
        """A leaf stores its sum of hessians, which only with these losses is its rows' weight."""
        return self.loss not in ("squared_error", "absolute_error", "quantile")

    def _link_for(self, n_outputs: int, has_vector_leaves: bool = False) -> Link:
        has_classes = self._link_name in ("softmax", "multiclass_ova")
        widths = (n_outputs,) if has_classes else (1,) * n_outputs
        return Link(self._link_name, widths, has_vector_leaves=has_vector_leaves)

    def _predict(
        self, X: Any, postprocess: Callable[[Array], Array], n_columns: int, dtype: DType = FLOAT64
    ) -> Array:
        if not (self._cached_predictions and X is self._cached_predictions[0]):
            self._require_no_offset()
        return super()._predict(X, postprocess, n_columns, dtype)

    def _require_no_offset(self) -> None:
        check_is_fitted(self)
        if self._has_offset:
            raise ValueError(
                "The model was fitted with an offset, and none was given. Pass offset=..., or "
                "offset=0 for the prediction of the trees alone."
            )

    @lazy_for_dask
    def _sum_trees(self, X: Any) -> Array:
        check_is_fitted(self)
        return super()._predict(X, identity, len(self._ensemble.baseline))

    def _with_offset(self, X: Any, offset: Any) -> Self:
        """Return a model whose predictions for this X, and no other, include the offset."""
        if offset is None:
            return self
        raw, offset = compute_together(self._sum_trees(X), offset)
        values = as_offset(offset, "offset", len(raw), "X", raw.shape[1])
        raw += values if isinstance(raw, np.ndarray) else to_device(values, f"cuda:{raw.device.id}")
        model = self._shallow_copy()
        model._cached_predictions = X, raw
        return model

    def _staged(self, X: Any, offset: Any, transform: Callable[[Array], Array]) -> Iterator[Array]:
        """Yield `transform` of the raw predictions after each round."""
        source, per_round = self._encoded_source(X), self.n_trees_per_iteration_
        raw = np.tile(self._ensemble.baseline, (source.n_rows, 1))
        if offset is None:
            self._require_no_offset()
        else:
            raw += as_offset(offset, "offset", len(raw), "X", raw.shape[1])
        start = raw.copy() if self._averages_rounds else raw
        for trees in slices(self._ensemble.n_trees, _MAX_STAGED_LEAVES // len(raw)):
            numbers = range(trees.start, trees.stop)
            for number, leaves in zip(
                numbers, to_host(self._find_leaves(source, numbers)).T, strict=True
            ):
                self._add_leaves(number, leaves, raw)
                n_rounds, rest = divmod(number + 1 - self._n_initial_trees, per_round)
                if self._averages_rounds and not (n_rounds or rest):
                    start = raw.copy()
                if n_rounds > 0 and not rest:
                    scale = self.n_iter_ / n_rounds
                    result = transform(
                        raw.copy() if start is raw else start + (raw - start) * scale
                    )
                    on_host = source.gpu_index is None
                    yield result if on_host else to_device(result, f"cuda:{source.gpu_index}")

    def _add_leaves(self, number: int, leaves: HostArray, raw: HostArray) -> None:
        trees = self._ensemble
        entries = trees.links[trees.roots[number] + leaves]
        if trees.is_last[entries].all():
            raw[np.arange(len(raw)), trees.outputs[entries]] += trees.values[entries]
        else:
            raw += TreeView(trees, number).leaf_values()[leaves]

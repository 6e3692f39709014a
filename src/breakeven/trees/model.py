"""`TreeModel`: the base of estimators that predict with an `Ensemble`."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from breakeven.base.estimator import Estimator
from breakeven.base.onnx_graph import Graph, Value
from breakeven.compat.sklearn import Interval, StrOptions
from breakeven.data.inputs import as_source
from breakeven.data.memory import Memory
from breakeven.data.source import Block, Source
from breakeven.data.transfer import to_host
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.execution.local import Context
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.sampling import sample_values
from breakeven.planner.work import DataSummary
from breakeven.trees import categories, onnx
from breakeven.trees.blocks import finite_blocks, float_blocks
from breakeven.trees.cost import EnsembleSize
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.export import to_treelite
from breakeven.trees.few_rows import encode_few_rows
from breakeven.trees.link import Link, identity
from breakeven.trees.predictor import find_leaves, predict, predict_directly, useful_threads
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, DType, HostArray

T = TypeVar("T")

COUNT = Interval(Integral, 1, None, closed="left")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
# The constraints on the parameters that boosters and forests have in common.
TREE_CONSTRAINTS: dict[str, list[Any]] = {
    "max_depth": [COUNT, None],
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "warm_start": ["boolean"],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
    "device": [str],
}


class TreeModel(Estimator):
    """What boosters, forests and imported models share: reading input, predicting and storing."""

    _ensemble: Ensemble
    _frame_kinds: dict[int, str]  # the `label_kinds` of the training data
    _takes_infinity: ClassVar[bool] = True
    # While a scorer evaluates a fit, this holds the X that it is given, and X's raw predictions.
    _cached_predictions: tuple[Any, HostArray] | None = None

    @lazy_for_dask
    def apply(self, X: Any) -> Array:
        """Return the node number of each row's leaf in each tree, as (n_samples, n_trees)."""
        return self._find_leaves(self._encoded_source(X), range(self._ensemble.n_trees))

    def to_treelite(self) -> Any:
        """Return a `treelite.Model` with the same predictions. This needs the `interop` extra.

        That model takes text as its index in the list `attributes["categories"][str(column)]`.
        """
        check_is_fitted(self)
        return to_treelite(self._ensemble, self._link, self.n_features_in_)

    @property
    @abstractmethod
    def _link(self) -> Link:
        """What the fitted ensemble's outputs mean."""

    @property
    def _counts_are_cover(self) -> bool:
        """Whether SHAP values weigh a leaf by its count of rows, and not by its stored cover."""
        return False

    @abstractmethod
    def _cost_settings(self, n_classes: int) -> Any:
        """Return the parameters that a fit's cost depends on. They estimate the ensemble's size."""

    def _onnx_matrix(self, graph: Graph) -> Value:
        text = {i: own for i, own in self._ensemble.categories.items() if own.dtype == object}
        return graph.matrix_input(
            self.n_features_in_, getattr(self, "feature_names_in_", None), text
        )

    def _onnx_raw(self, X: Value) -> Value:
        return onnx.raw_predictions(self._ensemble, self._link, X, self.n_features_in_)

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        predicted = onnx.apply_link(self._link, self._onnx_raw(X))
        return onnx.regressor_outputs(predicted, keeps_axis=len(self._ensemble.baseline) > 1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_ensemble")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_ensemble" in state:
            state["_ensemble"] = self._ensemble.state()
        return state

    def _restore_objects(self, state: dict[str, Any]) -> None:
        super()._restore_objects(state)
        if "_ensemble" in state:
            state["_ensemble"] = Ensemble(**state["_ensemble"])

    # Reading input

    @property
    def _is_warm_start(self) -> bool:
        """Whether a fit would add to the existing trees."""
        return bool(self.warm_start) and hasattr(self, "_ensemble")

    def _record_columns(
        self, X: Any, source: Source, is_warm: bool, init_model: "TreeModel | None" = None
    ) -> list[int]:
        """Record the training columns and the seed, or check the columns for a warm start.

        Returns the positions of the categorical columns, which include those of `init_model`.
        """
        categorical = categories.categorical_columns(source, self.categorical_features)
        if init_model:
            init_model._matching_source(X)
            categorical = sorted({*categorical, *init_model._ensemble.categories})
        if is_warm:
            self._prediction_source(X)
            if categorical != (previous := sorted(self._ensemble.categories)):
                raise ValueError(
                    f"With warm_start, the categorical columns must stay {previous}; they are now "
                    f"{categorical}."
                )
        else:
            self._record_features(X, source)
            self._frame_kinds = categories.label_kinds(X, source, categorical)
            self._seed = int(check_random_state(self.random_state).randint(2**32, dtype=np.int64))
        self._mark_categorical(categorical, source.n_columns)
        return categorical

    def _mark_categorical(self, categorical: list[int], n_columns: int) -> None:
        self.is_categorical_ = np.isin(range(n_columns), categorical) if categorical else None

    def _as_source(self, X: Any, is_fitted: bool) -> Source:
        if not is_fitted:
            source = as_source(X, categories.explicit_positions(self.categorical_features))
            return self._with_fitted_columns(source) if self._is_warm_start else source
        is_categorical = self.is_categorical_
        source = as_source(X, None if is_categorical is None else np.flatnonzero(is_categorical))
        return self._with_fitted_columns(source)

    def _checked_source(self, X: Any, source: Source, same_features: bool) -> Source:
        source = super()._checked_source(X, source, same_features)
        categories.check_time_zones(source, self._frame_kinds)
        return source

    def _encoded_source(self, X: Any) -> Source:
        """Check X against the fitted columns, and replace its text with category indices."""
        return categories.encode_text(self._prediction_source(X), self._ensemble.categories)

    def _read_blocks(self, source: Source, memory: Memory) -> Iterator[Block]:
        return (float_blocks if self._takes_infinity else finite_blocks)(source, memory)

    # Predicting

    def _predict(
        self, X: Any, postprocess: Callable[[Array], Array], n_columns: int, dtype: DType = FLOAT64
    ) -> Array:
        """Predict `n_columns` values per row.

        `postprocess` turns a block of raw predictions, which it may overwrite, into those values.
        """
        if self._cached_predictions is not None and X is self._cached_predictions[0]:
            return postprocess(self._cached_predictions[1].copy())
        if (values := self._few_rows(X)) is not None:
            return postprocess(predict_directly(self._ensemble, values))

        def task(context: Context) -> Array:
            ensemble = self._ensemble
            return predict(context, self._read_blocks, ensemble, postprocess, n_columns, dtype)

        return self._plan_and_predict(self._encoded_source(X), task, n_columns * dtype.itemsize)

    def _few_rows(self, X: Any) -> HostArray | None:
        """Return X as a float matrix, if it would take longer to plan than to predict."""
        if not hasattr(self, "_ensemble") or requested_device(self.device) not in ("auto", "cpu"):
            return None
        trees, names = self._ensemble, getattr(self, "feature_names_in_", None)
        if names is None:
            X = None if trees.text_indices else X
        elif {*self._frame_kinds.values()} <= {"text", "int", "float"}:
            X = encode_few_rows(X, names.tolist(), trees.text_indices)
        else:
            return None
        is_suitable = (
            type(X) is np.ndarray
            and X.shape[1:] == (self.n_features_in_,)
            and 0 < useful_threads(trees, len(X) * trees.n_trees) < 1
            and X.dtype in (FLOAT32, FLOAT64)
            and X.flags.aligned
            and (self._takes_infinity or not np.isinf(X).any())
        )
        return X if is_suitable else None

    def _find_leaves(self, source: Source, trees: range) -> Array:
        """Return the leaf that each row reaches in each of these trees."""

        def task(context: Context) -> Array:
            return find_leaves(context, self._read_blocks, self._ensemble, trees)

        return self._plan_and_predict(source, task, 4 * len(trees))

    def _plan_and_predict(
        self, source: Source, task: Callable[[Context], T], result_bytes_per_row: int
    ) -> T:
        """Plan a prediction, and run `task` on the chosen device."""
        job = self._prediction_job(DataSummary.from_source(source), result_bytes_per_row)
        with self._thread_limit():
            return self._run_prediction(task, source, job)

    def _cache_predictions(self, X: Any, features: Any) -> bool:
        raw = self._predict(features, identity, len(self._ensemble.baseline))
        self._cached_predictions = X, to_host(raw)
        return True

    # Planning

    def _summarize(self, source: Source, y: HostArray | None = None) -> DataSummary:
        """Count text columns as the category indices that they will become, without a read."""
        categorical = categories.categorical_columns(source, self.categorical_features)
        no_labels = dict.fromkeys(categories.text_columns(source, categorical), np.empty(0, object))
        data = DataSummary.from_source(categories.encode_text(source, no_labels))
        return replace(data, values=sample_values(source, categorical, y))

    def _prediction_job(self, data: DataSummary, result_bytes_per_row: int = 8) -> Job:
        trees = self._ensemble
        size = EnsembleSize(
            *(trees.n_trees, len(trees.columns), len(trees.values), len(trees.used_columns)),
            n_outputs=len(trees.baseline),
            checks_infinity=not self._takes_infinity,
            packed_on=tuple(gpu_index is not None for *_, gpu_index in list(trees.packed)),
        )
        return Job(data, size.prediction_work, result_bytes_per_row)

    def _scoring_job(self, training: DataSummary, held_out: DataSummary, n_classes: int) -> Job:
        return Job(held_out, self._cost_settings(n_classes).trees(training).prediction_work)

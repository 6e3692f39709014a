"""What fitted tree models share: reading their input, running their trees, and storing them."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from breakeven.base.estimator import Estimator
from breakeven.data.inputs import as_source
from breakeven.data.source import Source
from breakeven.data.transfer import to_host
from breakeven.execution.local import Context
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.work import DataProfile
from breakeven.trees import cost, inference
from breakeven.trees.blocks import finite_blocks, float_blocks
from breakeven.trees.categories import (
    categorical_columns,
    check_zones,
    encode_text,
    frame_kinds,
    listed_columns,
    text_columns,
)
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.export import to_treelite
from breakeven.trees.link import Link
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, DType, HostArray

T = TypeVar("T")


class TreeModel(Estimator):
    _ensemble: Ensemble
    _frame_kinds: dict[int, str]  # as `frame_kinds` gives them
    _takes_infinity: ClassVar[bool] = True
    # While a scorer looks at a fit: the rows that it is given, and their predictions.
    _cached_predictions: tuple[Any, HostArray] | None = None

    def to_treelite(self) -> Any:
        """A `treelite.Model` with the same predictions. It needs the `interop` extra.

        It reads text as its place in the list `attributes["categories"][str(column)]`.
        """
        check_is_fitted(self)
        return to_treelite(self._ensemble, self._link, self.n_features_in_)

    @property
    @abstractmethod
    def _link(self) -> Link: ...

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

    def _as_source(self, X: Any, is_fitted: bool) -> Source:
        if not is_fitted:
            source = as_source(X, listed_columns(self.categorical_features))
            return self._with_fitted_columns(source) if self._is_warm else source
        is_categorical = self.is_categorical_
        source = as_source(X, None if is_categorical is None else np.flatnonzero(is_categorical))
        return self._with_fitted_columns(source)

    def _checked_source(self, X: Any, source: Source, same_features: bool) -> Source:
        source = super()._checked_source(X, source, same_features)
        check_zones(source, self._frame_kinds)
        return source

    def _profile(self, source: Source) -> DataProfile:
        """Text counts as the codes that it will become, which takes no look at it."""
        text = text_columns(source, categorical_columns(source, self.categorical_features))
        return DataProfile.of(encode_text(source, dict.fromkeys(text, np.empty(0, object))))

    def _cache_predictions(self, X: Any, nearby: Any) -> bool:
        raw = self._predict(nearby, lambda raw: raw, len(self._ensemble.baseline))
        self._cached_predictions = X, to_host(raw)
        return True

    def _predict(
        self, X: Any, finish: Callable[[Array], Array], n_columns: int, dtype: DType = FLOAT64
    ) -> Array:
        """`finish` turns a block of raw predictions, which it may overwrite, into its results."""
        if self._cached_predictions is not None and X is self._cached_predictions[0]:
            return finish(self._cached_predictions[1].copy())
        if self._is_few_plain_rows(X):
            return finish(inference.predict_few(self._ensemble, X))
        return self._infer(
            self._readable(X),
            lambda context: inference.predict(
                context, self._reader, self._ensemble, finish, n_columns, dtype
            ),
            n_columns * dtype.itemsize,
        )

    def _is_few_plain_rows(self, X: Any) -> bool:
        """Then checking and planning would take many times as long as predicting."""
        return (
            type(X) is np.ndarray
            and hasattr(self, "_ensemble")
            and X.shape[1:] == (self.n_features_in_,)
            and 0 < inference.n_shares(self._ensemble, len(X) * self._ensemble.n_trees) < 1
            and X.dtype in (FLOAT32, FLOAT64)
            and X.flags.aligned
            and not hasattr(self, "feature_names_in_")
            and not self._ensemble.has_text
            and requested_device(self.device) in ("auto", "cpu")
            and (self._takes_infinity or not np.isinf(X).any())
        )

    @property
    def _is_warm(self) -> bool:
        """Whether a fit would add to the trees that are there."""
        return bool(self.warm_start) and hasattr(self, "_ensemble")

    @property
    def _reader(self) -> inference.Reader:
        return float_blocks if self._takes_infinity else finite_blocks

    def _readable(self, X: Any) -> Source:
        source = self._fitted_source(X)
        return encode_text(source, self._ensemble.categories)

    def _leaves(self, source: Source, trees: range) -> Array:
        return self._infer(
            source,
            lambda context: inference.find_leaves(context, self._reader, self._ensemble, trees),
            4 * len(trees),
        )

    def _infer(self, source: Source, task: Callable[[Context], T], result_bytes_a_row: int) -> T:
        job = self._prediction_job(DataProfile.of(source), result_bytes_a_row)
        return self._predicted(task, source, job)

    def _prediction_job(self, data: DataProfile, result_bytes_a_row: int = 8) -> Job:
        own = self._ensemble
        trees = cost.Trees(
            *(own.n_trees, len(own.columns), len(own.values), len(own.used_columns)),
            n_outputs=len(own.baseline),
            checks_values=not self._takes_infinity,
            packed_on=tuple(gpu_index is not None for _, gpu_index in list(own.packed)),
        )
        return Job(data, partial(cost.predict, trees), result_bytes_a_row)

    def _scoring_job(self, training: DataProfile, exam: DataProfile, n_classes: int) -> Job:
        return Job(exam, partial(cost.predict, self._cost_settings(n_classes).trees(training)))

    @abstractmethod
    def _cost_settings(self, n_classes: int) -> Any:
        """The parameters that bear on a fit's work."""

    def _learn_columns(self, X: Any, source: Source, is_warm: bool) -> list[int]:
        """Record the training input's columns, or check them. Returns the categorical ones."""
        categorical = categorical_columns(source, self.categorical_features)
        if is_warm:
            self._fitted_source(X)
            if categorical != (before := sorted(self._ensemble.categories)):
                raise ValueError(
                    f"With warm_start, the categorical columns must stay {before}; they are now "
                    f"{categorical}."
                )
        else:
            self._record_features(X, source)
            self._frame_kinds = frame_kinds(X, source, categorical)
            self._seed = int(check_random_state(self.random_state).randint(2**32, dtype=np.int64))
        self.is_categorical_ = (
            np.isin(range(source.n_columns), categorical) if categorical else None
        )
        return categorical

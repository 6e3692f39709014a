"""The random forest and extra-trees classifiers."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import sklearn
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import ClassifierMixin
from breakeven.base.onnx_graph import Value
from breakeven.compat.sklearn import StrOptions
from breakeven.cuda.gpu import array_module
from breakeven.data.remote import keep_whole
from breakeven.data.targets import (
    as_weights,
    compute_class_weights,
    decode_labels,
    encode_labels,
    match_labels,
)
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.forest.docstrings import with_classifier_sections
from breakeven.forest.estimators.base import BaseForest
from breakeven.trees import onnx
from breakeven.trees.link import Link
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.warnings import warn


class ForestClassifier(ClassifierMixin, BaseForest):
    """The base class of the forest classifiers.

    The classes of all outputs are numbered end to end as channels. With outputs of two and three
    classes, the first has channels 0 and 1, and the second has 2, 3 and 4.
    """

    classes_: Any
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseForest._parameter_constraints,
        "criterion": [StrOptions({"gini", "entropy", "log_loss"})],
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
    }

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """Predict each row's most probable class. GPU input gives numeric labels as CuPy arrays."""
        check_is_fitted(self)
        indices = self._predict(X, self._argmax, self.n_outputs_, np.dtype(np.int64))
        labels = [decode_labels(indices[:, i], classes) for i, classes in enumerate(self._classes)]
        return np.stack(labels, axis=1) if self.n_outputs_ > 1 else labels[0]

    @lazy_for_dask
    def predict_proba(self, X: Any) -> Any:
        """Predict the probability of each of `classes_`. Several outputs give a list of arrays."""
        check_is_fitted(self)
        means = self._predict(X, self._average, len(self._ensemble.baseline))
        return self._split_outputs(means) if self.n_outputs_ > 1 else means

    @lazy_for_dask
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`."""
        proba = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, proba)) if self.n_outputs_ > 1 else np.log(proba)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        return onnx.classifier_outputs(self._link, self._onnx_raw(X), self._classes)

    @property
    def _classes(self) -> list[HostArray]:
        """The classes of each output, in a list even if there is only one."""
        return self.classes_ if self.n_outputs_ > 1 else [self.classes_]

    @property
    def _link(self) -> Link:
        widths = tuple(map(len, self._classes))
        return Link("identity_multiclass", widths, is_average=True, has_vector_leaves=True)

    @property
    def _channel_offsets(self) -> HostArray:
        """Each output's first channel, followed by the number of channels."""
        return np.cumsum([0, *map(len, self._classes)], dtype=np.int32)

    @property
    def _balances_subsamples(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _split_outputs(self, channels: Array) -> list[Array]:
        return [channels[:, start:stop] for start, stop in pairwise(self._channel_offsets.tolist())]

    def _argmax(self, sums: Array) -> Array:
        """The index of each row's most probable class in each output."""
        xp, outputs = array_module(sums), self._split_outputs(self._average(sums))
        indices = xp.empty((len(sums), len(outputs)), np.int64)
        for output, probabilities in enumerate(outputs):
            xp.copyto(indices[:, output], xp.argmax(probabilities, axis=1))
        return indices

    def _encode_targets(self, y: list[HostArray], is_warm: bool) -> tuple[HostArray, int]:
        if is_warm:
            indices = [match_labels(*pair, "y") for pair in zip(y, self._classes, strict=True)]
        else:
            encoded = [encode_labels(column, "y") for column in y]
            classes, indices = map(list, zip(*encoded, strict=True))
            self.classes_ = classes if len(y) > 1 else classes[0]
            self.n_classes_ = list(map(len, classes)) if len(y) > 1 else len(classes[0])
        if self.oob_score and len(y) > 1 and set(map(len, self._classes)) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several "
                "outputs, each must have two classes."
            )
        offsets = self._channel_offsets
        return keep_whole(_as_channels, offsets, *indices), int(offsets[-1])

    def _apply_class_weight(self, y: HostArray, weights: HostArray | None) -> HostArray | None:
        """Multiply the rows' weights by those of their classes. `y` holds channels."""
        given, n_outputs = self.class_weight, self.n_outputs_
        if isinstance(given, str) and self.warm_start:
            warn(
                f"class_weight={given!r} is not recommended for warm_start if the fitted data "
                "differs from the full dataset. Pass the classes' weights as a dict."
            )
        if given is None or self._balances_subsamples:
            return weights
        by_output = ["balanced"] * n_outputs if isinstance(given, str) else given
        by_output = [by_output] if isinstance(by_output, dict) else by_output
        if len(by_output) != n_outputs:
            raise ValueError(f"class_weight must be a list of {n_outputs} dicts, one per output.")
        return keep_whole(_weigh_rows, by_output, self._classes, self._channel_offsets, y, weights)

    def _score_out_of_bag(self, means: HostArray, targets: HostArray) -> None:
        indices, score = targets.T - self._channel_offsets[:-1], self.oob_score
        proba = np.stack(self._split_outputs(means), axis=-1)
        if self.n_outputs_ == 1:
            indices, proba = indices[:, 0], proba[..., 0]
        self.oob_decision_function_ = proba
        score = score if callable(score) else sklearn.metrics.accuracy_score
        self.oob_score_ = score(indices, proba.argmax(1))


def _as_channels(offsets: HostArray, *indices: HostArray) -> HostArray:
    channels = np.stack(indices)
    channels[1:] += offsets[1:-1, None]
    return channels


def _weigh_rows(
    class_weights: list[Any],
    classes: list[HostArray],
    offsets: HostArray,
    channels: HostArray,
    weights: HostArray | None,
) -> HostArray | None:
    product = np.ones(channels.shape[1]) if weights is None else weights
    by_output = zip(class_weights, channels - offsets[:-1, None], classes, strict=True)
    for option, indices, labels in by_output:
        product = product * compute_class_weights(option, indices, labels, weights)[indices]
    return as_weights(product, "class_weight times sample_weight", len(product), "X")


@with_classifier_sections
class RandomForestClassifier(ForestClassifier):
    """A random forest classifier: the average of deep trees grown on bootstrap samples.

    Each node draws `max_features` columns, and takes the best split among them.

    This replaces scikit-learn's class of the same name, and runs on the GPU or the CPU.

    Parameters
    ----------
    bootstrap : bool, default=True
        Whether each tree is grown on a bootstrap sample, rather than on all rows.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> model = be.RandomForestClassifier(random_state=0)
    >>> model.fit([[1], [2], [3], [4]], ["low", "low", "high", "high"]).predict([[4]]).tolist()
    ['high']
    """

    _random_splits = False

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())


@with_classifier_sections
class ExtraTreesClassifier(ForestClassifier):
    """An extra-trees classifier: the average of extremely randomized trees.

    Each node draws `max_features` columns and one threshold for each, and takes the best of those.

    This replaces scikit-learn's class of the same name, and runs on the GPU or the CPU.

    Parameters
    ----------
    bootstrap : bool, default=False
        Whether each tree is grown on a bootstrap sample, rather than on all rows.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> model = be.ExtraTreesClassifier(random_state=0)
    >>> model.fit([[1], [2], [3], [4]], ["low", "low", "high", "high"]).predict([[4]]).tolist()
    ['high']
    """

    _random_splits = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

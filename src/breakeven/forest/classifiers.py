"""The classifiers' scikit-learn face."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import ClassifierMixin
from breakeven.compat.sklearn import StrOptions
from breakeven.data.targets import (
    as_weights,
    class_weights,
    decode_labels,
    encode_labels,
    match_labels,
)
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.forest.estimator import Forest
from breakeven.forest.manual import with_classifier_sections
from breakeven.trees.link import Link
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.warnings import warn


class _Classifier(ClassifierMixin, Forest):
    classes_: Any
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Forest._parameter_constraints,
        "criterion": [StrOptions({"gini", "entropy", "log_loss"})],
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
    }

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """Each row's likeliest class. GPU input gives a CuPy array, if the labels are numbers."""
        check_is_fitted(self)
        indices = self._predict(X, self._likeliest, self.n_outputs_, np.dtype(np.int64))
        labels = [decode_labels(indices[:, i], own) for i, own in enumerate(self._classes)]
        return np.stack(labels, axis=1) if self.n_outputs_ > 1 else labels[0]

    @lazy_for_dask
    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`. With several outputs, a list of such arrays."""
        check_is_fitted(self)
        means = self._predict(X, self._mean, len(self._ensemble.baseline))
        return self._by_output(means) if self.n_outputs_ > 1 else means

    @lazy_for_dask
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, shares)) if self.n_outputs_ > 1 else np.log(shares)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _classes(self) -> list[HostArray]:
        return self.classes_ if self.n_outputs_ > 1 else [self.classes_]

    @property
    def _link(self) -> Link:
        widths = tuple(map(len, self._classes))
        return Link("identity_multiclass", widths, is_average=True, is_joint=True)

    @property
    def _first_channels(self) -> HostArray:
        return np.cumsum([0, *map(len, self._classes)], dtype=np.int32)

    @property
    def _balances_bags(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _by_output(self, channels: Array) -> list[Array]:
        return [channels[:, start:stop] for start, stop in pairwise(self._first_channels.tolist())]

    def _likeliest(self, sums: Array) -> Array:
        return np.stack([own.argmax(axis=1) for own in self._by_output(self._mean(sums))], axis=1)

    def _learn_targets(self, y: list[HostArray], is_warm: bool) -> tuple[HostArray, int]:
        if is_warm:
            indices = [match_labels(*pair, "y") for pair in zip(y, self._classes, strict=True)]
        else:
            classes, indices = map(list, zip(*(encode_labels(own, "y") for own in y), strict=True))
            self.classes_ = classes if len(y) > 1 else classes[0]
            self.n_classes_ = list(map(len, classes)) if len(y) > 1 else len(classes[0])
        if self.oob_score and len(y) > 1 and set(map(len, self._classes)) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several "
                "outputs, each must have two classes."
            )
        channels, firsts = np.stack(indices), self._first_channels
        channels[1:] += firsts[1:-1, None]
        return channels, int(firsts[-1])

    def _weighted(self, targets: HostArray, weights: HostArray | None) -> HostArray | None:
        given, n_outputs = self.class_weight, self.n_outputs_
        if isinstance(given, str) and self.warm_start:
            warn(
                f"class_weight={given!r} is not recommended for warm_start if the fitted data "
                "differs from the full dataset. Pass the classes' weights as a dict."
            )
        if given is None or self._balances_bags:
            return weights
        each = ["balanced"] * n_outputs if isinstance(given, str) else given
        each = [each] if isinstance(each, dict) else each
        if len(each) != n_outputs:
            raise ValueError(f"class_weight must be a list of {n_outputs} dicts, one an output.")
        product = np.ones(targets.shape[1]) if weights is None else weights
        by_output = targets - self._first_channels[:-1, None]
        for own, indices, classes in zip(each, by_output, self._classes, strict=True):
            product = product * class_weights(own, indices, classes, weights)[indices]
        return as_weights(product, "class_weight times sample_weight", len(product), "X")

    def _score_out_of_bag(self, means: HostArray, targets: HostArray) -> None:
        indices, score = targets.T - self._first_channels[:-1], self.oob_score
        shares = np.stack(self._by_output(means), axis=-1)
        if self.n_outputs_ == 1:
            indices, shares = indices[:, 0], shares[..., 0]
        self.oob_decision_function_ = shares
        self.oob_score_ = (score if callable(score) else accuracy_score)(indices, shares.argmax(1))


@with_classifier_sections
class RandomForestClassifier(_Classifier):
    """Deep trees on resampled rows, each split at the best of a few columns.

    A replacement for scikit-learn's class of this name, on the GPU or the CPU.

    Parameters
    ----------
    bootstrap : bool, default=True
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

    _is_random = False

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
        self._keep_parameters(locals())


@with_classifier_sections
class ExtraTreesClassifier(_Classifier):
    """Deep trees that draw one threshold for each of a few columns, and split at the best.

    A replacement for scikit-learn's class of this name, on the GPU or the CPU.

    Parameters
    ----------
    bootstrap : bool, default=False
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

    _is_random = True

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
        self._keep_parameters(locals())

"""The classifiers' scikit-learn face."""

from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import ClassifierMixin
from breakeven.compat.sklearn import Hidden, Interval, StrOptions
from breakeven.data.targets import class_weights, decode_labels, encode_labels
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.svm import pairs
from breakeven.svm.calibration import N_FOLDS, probabilities
from breakeven.svm.duals import Kind, Sample
from breakeven.svm.estimator import SupportVectorMachine
from breakeven.svm.features import Features
from breakeven.svm.fitting import Fit, Folds
from breakeven.svm.manual import with_shared_sections
from breakeven.utils.arrays import Array, HostArray

_INDEX = np.dtype(np.int64)


class _Classifier(ClassifierMixin, SupportVectorMachine):
    classes_: HostArray
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SupportVectorMachine._parameter_constraints,
        # "deprecated" is scikit-learn's default, which means False.
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """The class that wins most pairs. GPU input gives a CuPy array, if labels are numbers."""
        check_is_fitted(self)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        n_classes = len(self.classes_)

        def finish(xp: Any, values: Array) -> Array:
            if self.break_ties and n_classes > 2:
                return pairs.one_against_rest(xp, values, n_classes).argmax(axis=1)[:, None]
            return pairs.most_voted(xp, values, n_classes)

        return decode_labels(self._decide(X, finish, 1, _INDEX)[:, 0], self.classes_)

    @lazy_for_dask
    def decision_function(self, X: Any) -> Array:
        """A column a class, or a pair. For two classes one value, positive for the second."""
        check_is_fitted(self)
        n_classes = len(self.classes_)
        if n_classes == 2:
            return self._decide(X, lambda xp, values: -values, 1)[:, 0]
        if self.decision_function_shape == "ovo":
            return self._decide(X, lambda xp, values: values, n_classes * (n_classes - 1) // 2)
        return self._decide(X, partial(pairs.one_against_rest, n_classes=n_classes), n_classes)

    def _check_calibrates(self) -> bool:
        if not self._calibrates:
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_check_calibrates)
    @lazy_for_dask
    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`. The likeliest class need not be `predict`'s."""
        check_is_fitted(self)
        if not self.probA_.size:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        n_classes, sigmoids = len(self.classes_), np.array([self.probA_, self.probB_])
        finish = partial(probabilities, sigmoids=sigmoids, n_classes=n_classes)
        return self._decide(X, finish, n_classes)

    @available_if(_check_calibrates)
    @lazy_for_dask
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    @property
    def _calibrates(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    @property
    def _sign(self) -> int:
        return -1 if len(self.classes_) == 2 else 1

    def _learn_targets(
        self, rows: HostArray, y: Any, weights: HostArray | None
    ) -> tuple[Sample, dict[str, Any]]:
        classes, indices = encode_labels(y, "y")
        if len(classes) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class")
        by_class = class_weights(self.class_weight, indices, classes)
        if not (np.isfinite(by_class) & (by_class >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative; got {by_class}.")
        weights = by_class[indices] * (1 if weights is None else weights)
        sample = Sample.of(rows, weights, indices, len(classes))
        if not (sizes := np.diff(sample.class_starts)).all():
            raise ValueError(
                f"The weights of class {classes.tolist()[sizes.argmin()]!r} sum to zero. "
                "Give it some weight, or drop its rows."
            )
        return sample, {"classes_": classes, "class_weight_": by_class}

    def _folds(self, sample: Sample) -> Folds | None:
        return Folds(sample, check_random_state(self.random_state)) if self._calibrates else None

    def _keep(self, fit: Fit, shape: tuple[int, int], learned: dict[str, Any]) -> None:
        super()._keep(fit, shape, learned)
        self.probA_, self.probB_ = fit.sigmoids

    @property
    def _n_solutions(self) -> float:
        return 1 + self._calibrates * (N_FOLDS - 1) ** 2 / N_FOLDS


@with_shared_sections
class SVC(_Classifier):
    """A support vector classifier, on the GPU or the CPU.

    A replacement for scikit-learn's class of this name. All pairs of classes are solved at once.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on rows inside the margin.
    {classifier_parameters}
    {parameters}

    Attributes
    ----------
    {classifier_attributes}
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> be.SVC().fit([[1], [2], [3], [4]], ["low", "low", "high", "high"]).predict([[3.5]]).tolist()
    ['high']
    """

    _kind = Kind.C_SVC
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_Classifier._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 0.001,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())


@with_shared_sections
class NuSVC(_Classifier):
    """As `SVC`, but set by its share of support vectors.

    Parameters
    ----------
    nu : float, default=0.5
        At least this share of rows are support vectors, and at most this share violate the margin.
    {classifier_parameters}
    {parameters}

    Attributes
    ----------
    {classifier_attributes}
    {attributes}
    """

    _kind = Kind.NU_SVC
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_Classifier._parameter_constraints,
        "nu": [Interval(Real, 0, 1, closed="right")],
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 0.001,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _pose(self, loaded: Features, rows: HostArray, sample: Sample, folds: Folds | None) -> Fit:
        lightest, heaviest = sample.class_weights.min(), sample.class_weights.max()
        if self.nu * (lightest + heaviest) / 2 > lightest:
            raise ValueError(
                f"specified nu is infeasible: with classes this unequal it can be at most "
                f"{2 * lightest / (lightest + heaviest):.4g}, and it is {self.nu}."
            )
        return super()._pose(loaded, rows, sample, folds)

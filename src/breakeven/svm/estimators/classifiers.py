"""The support vector classifiers, `SVC` and `NuSVC`."""

from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import ClassifierMixin
from breakeven.base.onnx_graph import Value
from breakeven.compat.sklearn import Hidden, StrOptions
from breakeven.data.targets import compute_class_weights, decode_labels, encode_labels
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.svm import one_vs_one, onnx
from breakeven.svm.docstrings import with_shared_sections
from breakeven.svm.estimators.base import C_CONSTRAINT, NU_CONSTRAINT, SupportVectorMachine
from breakeven.svm.features import SvmFeatures
from breakeven.svm.params import SvmTask, SvmType, TrainingSet
from breakeven.svm.platt import N_FOLDS, CalibrationFolds, class_probabilities, draw_folds
from breakeven.svm.training import SvmResult
from breakeven.utils.arrays import Array, HostArray


class SvmClassifier(ClassifierMixin, SupportVectorMachine):
    """The base class of the two one-vs-one classifiers."""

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
        """Predict the class that wins most pairs.

        GPU input gives a CuPy array, if the labels are numbers.
        """
        check_is_fitted(self)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        indices = self._evaluate(
            X,
            self._to_class_indices,
            reads_only_signs=not self.break_ties,
            n_columns=1,
            dtype=np.dtype(np.int64),
        )
        return decode_labels(indices[:, 0], self.classes_)

    @lazy_for_dask
    def decision_function(self, X: Any) -> Array:
        """Return a column for each class, or with "ovo" for each pair of classes.

        With two classes there is one value for each row, which is positive for the second class.
        """
        check_is_fitted(self)
        n_classes = len(self.classes_)
        if n_classes == 2:
            return self._decision_values(X)[:, 0]
        if self.decision_function_shape == "ovo":
            return self._decision_values(X, n_classes * (n_classes - 1) // 2)
        return self._evaluate(X, self._to_one_vs_rest, n_classes)

    def _check_probability(self) -> bool:
        if not self._wants_probability:
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_check_probability)
    @lazy_for_dask
    def predict_proba(self, X: Any) -> Array:
        """Return a probability for each of `classes_`. The likeliest need not be `predict`'s."""
        check_is_fitted(self)
        if not self.probA_.size:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._evaluate(X, self._to_probabilities, len(self.classes_))

    @available_if(_check_probability)
    @lazy_for_dask
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        values, n_classes = self._onnx_decision_values(X), len(self.classes_)
        ranks, scores = onnx.votes(values > 0, n_classes), values
        if n_classes == 2:
            scores = -values.take(0)
        elif self.decision_function_shape == "ovr":
            scores = onnx.one_vs_rest(values, n_classes)
            ranks = scores if self.break_ties else ranks
        outputs = {"predict": ranks.argmax().index_into(self.classes_), "decision_function": scores}
        if self._wants_probability and self.probA_.size:
            sigmoids = np.array([self.probA_, self.probB_])
            outputs["predict_proba"] = onnx.class_probabilities(values, sigmoids, n_classes)
        return outputs

    def _to_class_indices(self, xp: Any, values: Array) -> Array:
        if self.break_ties and len(self.classes_) > 2:
            return self._to_one_vs_rest(xp, values).argmax(axis=1)[:, None]
        return one_vs_one.majority_vote(xp, values, len(self.classes_))[:, None]

    def _to_one_vs_rest(self, xp: Any, values: Array) -> Array:
        return one_vs_one.to_one_vs_rest(xp, values, len(self.classes_))

    def _to_probabilities(self, xp: Any, values: Array) -> Array:
        sigmoids = np.array([self.probA_, self.probB_])
        return class_probabilities(xp, values, sigmoids, len(self.classes_))

    @property
    def _wants_probability(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    @property
    def _sign(self) -> int:
        return -1 if len(self.classes_) == 2 else 1

    def _make_training_set(
        self, rows: HostArray, y: Any, weights: HostArray | None
    ) -> tuple[TrainingSet, dict[str, Any]]:
        classes, indices = encode_labels(y, "y")
        if len(classes) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class")
        by_class = compute_class_weights(self.class_weight, indices, classes)
        if not (np.isfinite(by_class) & (by_class >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative; got {by_class}.")
        weights = by_class[indices] * (1 if weights is None else weights)
        samples = TrainingSet.from_rows(rows, weights, indices, len(classes))
        if not (sizes := np.diff(samples.class_starts)).all():
            raise ValueError(
                f"{self._describe_empty_class(int((sizes > 0).sum()))}: the weights of class "
                f"{classes.tolist()[sizes.argmin()]!r} sum to zero. "
                "Give it some weight, or drop its rows."
            )
        return samples, {"classes_": classes, "class_weight_": by_class}

    def _describe_empty_class(self, n_other_classes: int) -> str:
        """These are scikit-learn's words, which programs match."""
        cause = " - all samples with positive weights belong to the same class"
        return "Invalid input" + cause * (n_other_classes == 1)

    def _calibration_folds(self, samples: TrainingSet) -> CalibrationFolds | None:
        if not self._wants_probability:
            return None
        return draw_folds(samples, check_random_state(self.random_state))

    def _store_summary(self, result: SvmResult, shape: tuple[int, int]) -> None:
        super()._store_summary(result, shape)
        self.probA_, self.probB_ = result.sigmoids

    @property
    def _relative_cost(self) -> float:
        # Each fold has 4/5 of the rows, and the work grows with their square.
        return 1 + self._wants_probability * (N_FOLDS - 1) ** 2 / N_FOLDS


@with_shared_sections
class SVC(SvmClassifier):
    """A support vector classifier, on the GPU or the CPU.

    This is a replacement for scikit-learn's class of this name. It is one-vs-one, and solves all
    pairs of classes together.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on rows inside the margin. Infinity gives a hard margin.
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

    _svm_type = SvmType.C_SVC
    _parameter_constraints = SvmClassifier._parameter_constraints | C_CONSTRAINT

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
        self._store_parameters(locals())


@with_shared_sections
class NuSVC(SvmClassifier):
    """A support vector classifier in which `nu` bounds the fraction of support vectors.

    This is a replacement for scikit-learn's class of this name. It is like `SVC`, without `C`.

    Parameters
    ----------
    nu : float, default=0.5
        A lower bound on the fraction of rows that are support vectors, and an upper bound on the
        fraction that violate the margin.
    {classifier_parameters}
    {parameters}

    Attributes
    ----------
    {classifier_attributes}
    {attributes}
    """

    _svm_type = SvmType.NU_SVC
    _parameter_constraints = SvmClassifier._parameter_constraints | NU_CONSTRAINT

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
        self._store_parameters(locals())

    def _describe_empty_class(self, n_other_classes: int) -> str:
        return "specified nu is infeasible"

    def _make_task(self, features: SvmFeatures, rows: HostArray, samples: TrainingSet) -> SvmTask:
        lightest, heaviest = samples.weight_per_class.min(), samples.weight_per_class.max()
        if self.nu * (lightest + heaviest) / 2 > lightest:
            raise ValueError(
                f"specified nu is infeasible: with classes this unequal it can be at most "
                f"{2 * lightest / (lightest + heaviest):.4g}, and it is {self.nu}."
            )
        return super()._make_task(features, rows, samples)

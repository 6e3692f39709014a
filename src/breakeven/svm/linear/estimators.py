"""The linear SVMs, `LinearSVC` and `LinearSVR`."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from breakeven.base.mixins import ClassifierMixin, RegressorMixin
from breakeven.base.onnx_graph import Value
from breakeven.compat.sklearn import Interval, StrOptions
from breakeven.cuda.gpu import array_module
from breakeven.data.sums import total
from breakeven.data.targets import as_numbers, compute_class_weights, decode_labels, encode_labels
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.svm.linear.base import LinearSvm
from breakeven.svm.linear.params import LinearProblem, Objective, Solution, Targets
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.docstrings import with_sections

_PARAMETERS = """
C : float, default=1.0
    The weight of the loss beside the penalty.
fit_intercept : bool, default=True
    Add a constant feature. As in LIBLINEAR, its weight is penalized like the others.
intercept_scaling : float, default=1
    The value of that feature. A larger one weakens the penalty on the intercept.
tol : float, default=1e-4
    The objective ends within this fraction of its minimum.
max_iter : int, default=1000
    The most iterations for each problem.
dual : "auto" or bool, default="auto"
    Has no effect, except that scikit-learn's invalid combinations are refused.
random_state : int, RandomState or None, default=None
    Has no effect, since the solver is deterministic.
verbose : int, default=0
    Print the number of iterations, and the report.
device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}, default="auto"
    "auto" runs each call on the device that is predicted to finish first.
"""
_ATTRIBUTES = """
intercept_ : ndarray with an entry for each problem, or 0.0 without `fit_intercept`
n_iter_ : int
    The most iterations that any problem took.
n_features_in_ : int
feature_names_in_ : ndarray, if X had string column names
report_ : Report
    Where the last fit ran, why, and where its time went.
"""
_with_shared_sections = with_sections(parameters=_PARAMETERS, attributes=_ATTRIBUTES)


@_with_shared_sections
class LinearSVC(ClassifierMixin, LinearSvm):
    """A linear support vector classifier, on the GPU or the CPU.

    This is a replacement for scikit-learn's class of this name. It is one-vs-rest, and solves all
    classes together.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" makes many weights exactly zero. It needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    multi_class : {"ovr"}, default="ovr"
        "crammer_singer" is refused.
    class_weight : dict, "balanced" or None, default=None
        A factor on each class's loss. Among several classes, it applies in that class's problem.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
    coef_ : ndarray with a row for each class, or one row for two classes
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> be.LinearSVC().fit([[-2], [-1], [1]], ["no", "no", "yes"]).predict([[3]]).tolist()
    ['yes']
    """

    classes_: HostArray
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearSvm._parameter_constraints,
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "class_weight": [None, dict, StrOptions({"balanced"})],
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """Predict the class with the highest score. GPU input and numeric labels give CuPy."""
        scores = self._scores(X)
        xp = array_module(scores)
        if scores.shape[1] > 1:
            return decode_labels(xp.argmax(scores, axis=1), self.classes_)
        return decode_labels(xp.astype(xp.greater(scores[:, 0], 0), np.int64), self.classes_)

    @lazy_for_dask
    def decision_function(self, X: Any) -> Array:
        """Return a score for each class. For two, return one that is positive for the second."""
        scores = self._scores(X)
        return scores if scores.shape[1] > 1 else scores[:, 0]

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which is smaller if most weights are zero."""
        check_is_fitted(self)
        wants_arrays = get_config()["sparse_interface"] == "sparray"
        self.coef_ = (scipy.sparse.csr_array if wants_arrays else scipy.sparse.csr_matrix)(
            self.coef_
        )
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        check_is_fitted(self)
        self.coef_ = self._weights()[:, :-1]
        return self

    @property
    def _can_sweep(self) -> bool:
        """A refused candidate gets an ordinary fit, which the patch can hand to scikit-learn."""
        return bool(self.multi_class == "ovr")

    def _objective(self) -> Objective:
        if self.multi_class != "ovr":
            raise ValueError(f"multi_class={self.multi_class!r} is not supported. Use 'ovr'.")
        is_squared, has_l1_penalty = self.loss == "squared_hinge", self.penalty == "l1"
        _check_combination(self.penalty, self.loss, self.dual)
        return Objective(False, is_squared, has_l1_penalty, 0.0, self._bias)

    def _make_targets(self, y: HostArray, weights: HostArray, rows: HostArray | None) -> Targets:
        own_y, own_weights = (y, weights) if rows is None else (y[rows], weights[rows])
        classes, own = encode_labels(own_y, "y")
        if len(classes) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {classes.tolist()[0]!r}"
            )
        by_class = compute_class_weights(self.class_weight, own, classes, own_weights)
        if not (np.isfinite(by_class) & (by_class >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative; got {by_class}.")
        indices = own
        if rows is not None:
            indices = np.zeros(len(y), np.int32)
            indices[rows] = own
        return Targets(indices, _only(weights, rows), classes, by_class)

    def _store(self, problem: LinearProblem, result: Solution) -> None:
        assert problem.targets.classes is not None
        self.classes_ = problem.targets.classes
        super()._store(problem, result)

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        scores = self._onnx_scores(X)
        if len(self.classes_) > 2:
            return {
                "predict": scores.argmax().index_into(self.classes_),
                "decision_function": scores,
            }
        labels = (scores.take(0) > 0).astype(np.int64).index_into(self.classes_)
        return {"predict": labels, "decision_function": scores.take(0)}


@_with_shared_sections
class LinearSVR(RegressorMixin, LinearSvm):
    """Linear support vector regression, on the GPU or the CPU.

    This is a replacement for scikit-learn's class of this name.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
    {parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features_in_,)
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearSvm._parameter_constraints,
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "loss": [StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"})],
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """Predict a value for each row. GPU input gives a CuPy array."""
        return self._scores(X)[:, 0]

    def _objective(self) -> Objective:
        _check_combination("l2", self.loss, self.dual)
        is_squared = self.loss.startswith("squared")
        return Objective(True, is_squared, False, float(self.epsilon), self._bias)

    def _make_targets(self, y: HostArray, weights: HostArray, rows: HostArray | None) -> Targets:
        y, weights = as_numbers(y, "y"), _only(weights, rows)
        return Targets(y, weights, scale=total(abs(y) * weights) / (total(weights) or 1) or 1.0)

    def _store(self, problem: LinearProblem, result: Solution) -> None:
        super()._store(problem, result)
        self.coef_ = self.coef_[0]

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        return {"predict": self._onnx_scores(X).take(0)}


def _only(weights: HostArray, rows: HostArray | None) -> HostArray:
    """Return weights that are zero outside those rows. A row that is listed twice counts twice."""
    if rows is None:
        return weights
    return weights * np.bincount(rows, minlength=len(weights))


def _check_combination(penalty: str, loss: str, dual: bool | str) -> None:
    """Refuse what LIBLINEAR has no solver for, so that the parameters suit scikit-learn too."""
    has_primal, has_dual = loss.startswith("squared"), penalty == "l2"
    if not (has_primal or has_dual if dual == "auto" else has_dual if dual else has_primal):
        raise ValueError(
            f"Unsupported set of arguments: The combination of penalty={penalty!r} and "
            f"loss={loss!r} is not supported when dual={dual}. penalty='l1' needs the squared "
            "hinge and dual=False, and a loss that is not squared needs dual=True."
        )

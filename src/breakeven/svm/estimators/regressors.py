"""The support vector regressors, `SVR` and `NuSVR`."""

from numbers import Real
from typing import Any, ClassVar

from breakeven.base.mixins import RegressorMixin
from breakeven.base.onnx_graph import Value
from breakeven.compat.sklearn import Interval
from breakeven.data.targets import as_numbers
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.svm.docstrings import with_shared_sections
from breakeven.svm.estimators.base import C_CONSTRAINT, NU_CONSTRAINT, SupportVectorMachine
from breakeven.svm.params import SvmType, TrainingSet
from breakeven.utils.arrays import Array, HostArray


class SvmRegressor(RegressorMixin, SupportVectorMachine):
    """The base class of the two regressors."""

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """Predict each row's target. GPU input gives a CuPy array."""
        return self._decision_values(X)[:, 0]

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        return {"predict": self._onnx_decision_values(X).take(0)}

    def _make_training_set(
        self, rows: HostArray, y: Any, weights: HostArray | None
    ) -> tuple[TrainingSet, dict[str, Any]]:
        return TrainingSet.from_rows(rows, weights, targets=as_numbers(y, "y")), {}


@with_shared_sections
class SVR(SvmRegressor):
    """Support vector regression, on the GPU or the CPU.

    This is a replacement for scikit-learn's class of this name.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on errors beyond `epsilon`. It may be infinite.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    _svm_type = SvmType.EPSILON_SVR
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SupportVectorMachine._parameter_constraints,
        **C_CONSTRAINT,
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 0.001,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())


@with_shared_sections
class NuSVR(SvmRegressor):
    """Support vector regression in which `nu` bounds the fraction of support vectors.

    This is a replacement for scikit-learn's class of this name. It finds `epsilon` by itself.

    Parameters
    ----------
    nu : float, default=0.5
        A lower bound on the fraction of rows that are support vectors, and an upper bound on the
        fraction whose error exceeds epsilon.
    C : float, default=1.0
        The penalty on errors beyond epsilon. It must be finite.
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    _svm_type = SvmType.NU_SVR
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SupportVectorMachine._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="neither")],
        **NU_CONSTRAINT,
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 0.001,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

"""The regressors' scikit-learn face."""

from numbers import Real
from typing import Any, ClassVar

from breakeven.base.mixins import RegressorMixin
from breakeven.compat.sklearn import Interval
from breakeven.data.targets import as_numbers
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.svm.duals import Kind, Sample
from breakeven.svm.estimator import SupportVectorMachine
from breakeven.svm.manual import with_shared_sections
from breakeven.utils.arrays import Array, HostArray


class _Regressor(RegressorMixin, SupportVectorMachine):
    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """GPU input gives a CuPy array."""
        return self._decide(X, lambda xp, values: values, 1)[:, 0]

    def _learn_targets(
        self, rows: HostArray, y: Any, weights: HostArray | None
    ) -> tuple[Sample, dict[str, Any]]:
        return Sample.of(rows, weights, targets=as_numbers(y, "y")), {}


@with_shared_sections
class SVR(_Regressor):
    """Support vector regression, on the GPU or the CPU.

    A replacement for scikit-learn's class of this name.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on errors beyond `epsilon`.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    _kind = Kind.EPSILON_SVR
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SupportVectorMachine._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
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
        self._keep_parameters(locals())


@with_shared_sections
class NuSVR(_Regressor):
    """As `SVR`, but it finds the `epsilon` that gives a share of support vectors.

    Parameters
    ----------
    nu : float, default=0.5
        At least this share of rows are support vectors, and at most this share exceed epsilon.
    C : float, default=1.0
        The penalty on errors beyond epsilon.
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    _kind = Kind.NU_SVR
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SupportVectorMachine._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="neither")],
        "nu": [Interval(Real, 0, 1, closed="right")],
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
        self._keep_parameters(locals())

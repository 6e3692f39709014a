"""PCA's checked parameters, and the problem that one fit solves."""

from numbers import Integral
from typing import Any, NamedTuple

from breakeven.base.fit import Input
from breakeven.decomposition.incremental import PreviousBatches
from breakeven.planner.work import DataSummary

# The values of `svd_solver` that may use block Lanczos.
LANCZOS_SOLVERS = "auto", "arpack"


class PcaParams(NamedTuple):
    """The parameters of `PCA` or `TruncatedSVD` that affect a fit."""

    n_components: int | float | str | None
    whiten: bool
    svd_solver: str
    tol: float
    iterated_power: int | str
    n_oversamples: int
    random_state: Any
    scale: bool | str
    allow_nan: bool
    centres: bool = True  # False for `TruncatedSVD`.

    @property
    def nan_advice(self) -> str:
        """What to do about NaN where it is not allowed."""
        means = "their column's mean by missing='mean'"
        return f"Fill such cells with {means if self.centres else 'numbers first'}."

    def resolve_n_components(self, data: DataSummary) -> int | float | str:
        """Check `n_components` against the data, and replace None as scikit-learn does."""
        requested, maximum = self.n_components, min(data.n_rows, data.n_columns)
        solver = self.svd_solver
        if not self.centres:
            if requested > data.n_columns:  # type: ignore[operator]
                raise ValueError(
                    f"n_components({requested}) must be <= n_features({data.n_columns})."
                )
            return min(requested, maximum)  # type: ignore[return-value,type-var]
        is_truncated = solver in ("arpack", "randomized")
        if requested is None:
            # ARPACK, which scikit-learn uses in these cases, cannot find the last component.
            drops_last = solver == "arpack" or (solver == "auto" and data.is_sparse)
            return max(1, maximum - drops_last)
        if isinstance(requested, str):
            if is_truncated:
                raise ValueError(
                    f"n_components={requested!r} cannot be a string with svd_solver={solver!r}"
                )
            if data.n_rows < data.n_columns:
                raise ValueError("n_components='mle' is only supported if n_samples >= n_features")
        elif not int(is_truncated) <= requested <= maximum:
            solvers = "'full' or 'auto'" if solver == "auto" else repr(solver)
            raise ValueError(
                f"n_components={requested} must be between {int(is_truncated)} and "
                f"min(n_samples, n_features)={maximum} with svd_solver={solvers}"
            )
        return requested

    def n_power_iterations(self, n_wanted: int, max_components: int) -> int:
        """Return the randomized solver's number of iterations. "auto" is scikit-learn's rule."""
        if isinstance(self.iterated_power, str):
            return 7 if n_wanted < 0.1 * max_components else 4
        return self.iterated_power


class PcaProblem(NamedTuple):
    """The checked arguments of one call to `fit`, `fit_transform` or `partial_fit`."""

    inputs: list[Input]
    data: DataSummary
    params: PcaParams
    wants_scores: bool = False  # True for `fit_transform`.
    is_incremental: bool = False  # True for `partial_fit`.
    previous: PreviousBatches | None = None  # What `partial_fit` continues from, if anything.


def fixed_count(n_components: int | float | str) -> int | None:
    """Return the number of components, or None if it depends on the eigenvalues."""
    return int(n_components) if isinstance(n_components, Integral) else None

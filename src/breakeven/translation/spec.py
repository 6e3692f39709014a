"""A fit as another library describes it, put in the booster's terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from breakeven.boosting.column_bins import Convention
from breakeven.boosting.objectives import Objective
from breakeven.boosting.objectives.external import CustomObjective
from breakeven.boosting.objectives.regression import SquaredError
from breakeven.boosting.stepwise.dart import Dart
from breakeven.data.memory import Memory
from breakeven.trees.link import Link
from breakeven.utils.arrays import Array, HostArray

# Maps targets and raw predictions to gradients and hessians, all on the host.
Formula: TypeAlias = Callable[[HostArray, HostArray], Sequence[Any]]


class Rows(NamedTuple):
    """A training or validation set."""

    X: Any
    y: HostArray  # the labels as the library's metrics read them: [row], or [row, target]
    weights: HostArray | None = None
    offset: HostArray | None = None  # [row, output], which adds to the baseline
    query_starts: HostArray | None = None


class Metric(NamedTuple):
    """One of a library's metrics."""

    name: str
    is_higher_better: bool
    # Prepares to score these rows, from raw predictions that are [output, row] in this memory.
    bind: Callable[[Rows, Memory], Callable[[Array], float]]
    # Gives the metric from the booster's own mean loss, which a device sums at little cost.
    from_loss: Callable[[float], float] | None = None


class Loss(NamedTuple):
    """One of a library's objectives."""

    objective: Objective | None  # None if the script computes the gradients
    link: Link
    hessian_scale: float = 1.0  # the library's hessians over the objective's. See learner.py.
    encode: Callable[[HostArray], HostArray] = lambda y: y  # from labels to the objective's targets
    # Weights, by label, that apply to the gradients but not to the metrics.
    row_factors: Callable[[HostArray], HostArray] | None = None


@dataclass(frozen=True, kw_only=True)
class FitSpec:
    """All that decides a fit's trees and metrics, except for the rows and the learning rate."""

    parameters: dict[str, Any]  # of `HistGradientBoostingRegressor`, in the library's units
    loss: Loss
    baseline: HostArray | None  # With None, it is the objective's own.
    convention: Convention
    metrics: Sequence[Metric] = ()
    subsample_freq: int = 1
    class_fractions: HostArray | None = None
    dart: Dart | None = None
    lightgbm_column_seed: int | None = None
    n_threads: int | None = None
    # The library's name for each of `parameters`, for error messages.
    their_names: Mapping[str, str] = field(default_factory=dict)


class Outlook(NamedTuple):
    """What a script has said that it will do. It affects the speed, and never the result."""

    n_rounds: int = 1
    scored_sets: Sequence[int] = ()  # whose metrics it reads after every round; 0 is training
    patience: int = 0  # of early stopping
    n_fits: int = 1  # that run side by side, as the folds of a cross-validation do


def formula_objective(formula: Formula, n_outputs: int, runs_on_gpu: bool = False) -> Objective:
    """Make an objective for a loss that the kernels lack."""
    return CustomObjective(
        n_outputs,
        function=formula,
        standard=SquaredError(n_outputs),
        takes_gpu_arrays=runs_on_gpu,
        must_give_loss=False,
    )

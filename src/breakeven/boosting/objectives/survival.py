"""The losses of survival analysis, where some times are known only to exceed a bound.

Both hold y as [row, lower or upper bound]. An event has equal bounds, and a row that is censored on
the right has an infinite upper bound.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from breakeven.boosting.cpu.survival import evaluate_aft, evaluate_cox
from breakeven.boosting.objectives.external import Evaluator, ExternalObjective, ObjectiveRows
from breakeven.boosting.objectives.regression import LogLink
from breakeven.boosting.row_kernels import run_over_rows
from breakeven.boosting.stepwise.exchange import GroupExchange
from breakeven.boosting.structs import Distribution
from breakeven.data.remote import apply_whole
from breakeven.data.sums import mean
from breakeven.trees.arithmetic import portable_log
from breakeven.utils.arrays import FLOAT32, Array, HostArray

_MIN_INTERVAL = 1e-6  # A narrower interval of log time counts as an exact time.


class Survival(LogLink, ExternalObjective):
    """A loss of times, some of which are censored."""

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any], n_targets: int) -> Self:
        return cls()


class Cox(Survival):
    """The negative log of Cox's partial likelihood, with Breslow's rule for ties.

    It predicts the hazard ratio. A row's risk set is in its own part of the data, training or held
    out. The sums over risk sets are sequential, so the host computes them.
    """

    def check_targets(self, y: HostArray, name: str) -> None:
        if name == "y" and not (y[:, 0] == y[:, 1]).any():
            raise ValueError("loss='cox' needs an event, and every row of y is censored.")

    def typical_hessian(self, y: HostArray, weights: HostArray | None) -> float:
        return mean(y[:, 0] == y[:, 1], weights)

    def bind(self, rows: ObjectiveRows) -> Evaluator:
        split, memory, n_rows = rows.split, rows.memory, rows.split.set_starts[-1]
        exchange = GroupExchange(np.array([0, n_rows]), rows.held, memory, rows.comm)
        y, is_held_out = map(exchange.gather_on_host, (split.y, split.is_held_out))
        weights = (
            np.ones(n_rows) if split.weights is None else exchange.gather_on_host(split.weights)
        )
        order, is_event = np.argsort(y[:, 0], kind="stable"), y[:, 0] == y[:, 1]
        orders = order[~is_held_out[order]], order[is_held_out[order]]
        parts = [(part, y[part, 0], is_event[part], weights[part]) for part in orders]
        results, row_losses = np.zeros((n_rows, 2), FLOAT32), np.zeros(n_rows)

        def evaluate(raw: Array, gradients: Array, losses: Array | None) -> None:
            scores = memory.to_host(exchange.gather(raw[0]))
            for part in parts[: 1 + (losses is not None)]:
                evaluate_cox(*part, scores, results, row_losses[: n_rows * (losses is not None)])
            gradients[0] = exchange.own(memory.to_device(results))
            if losses is not None:
                losses[...] = exchange.own(memory.to_device(row_losses))

        return evaluate


@dataclass(frozen=True)
class AcceleratedFailureTime(Survival):
    """The negative log-likelihood if log time is the raw prediction plus `alpha` times noise."""

    distribution: Distribution = Distribution.NORMAL  # of the noise

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any], n_targets: int) -> Self:
        distribution = Distribution[parameters["aft_distribution"].upper()]
        return cls(alpha=parameters["aft_scale"], distribution=distribution)

    def check_targets(self, y: HostArray, name: str) -> None:
        if (is_bad := (y[:, 1] <= 0) | (y[:, 0] < 0)).any():
            raise ValueError(
                f"loss='aft' takes the log of time, so times must be positive, but row "
                f"{is_bad.argmax()} of {name} has {y[is_bad.argmax()].min()}."
            )

    def baseline(
        self, y: HostArray, weights: HostArray | None, offset: HostArray | None = None
    ) -> HostArray:
        """The mean of the finite bounds, which the first trees correct for the censoring."""
        return apply_whole(_mean_log_bound, y, weights, offset)

    def typical_hessian(self, y: HostArray, weights: HostArray | None) -> float:
        return 1 / self.alpha**2

    def bind(self, rows: ObjectiveRows) -> Evaluator:
        memory, noise = rows.memory, (int(self.distribution), float(self.alpha))
        lower, upper = map(memory.to_device, _log_bounds(rows.split.y))
        spare = memory.xp.empty(len(lower))

        def evaluate(raw: Array, gradients: Array, losses: Array | None) -> None:
            out = gradients[0], spare if losses is None else losses
            run_over_rows(memory, evaluate_aft, len(lower), lower, upper, raw[0], *noise, *out)

        return evaluate


def _mean_log_bound(y: HostArray, weights: Any, offset: Any) -> HostArray:
    bounds = _log_bounds(y) - (0.0 if offset is None else offset[:, 0])
    counts = np.isfinite(bounds) * (1.0 if weights is None else weights)
    return np.array([(np.where(counts, bounds, 0) * counts).sum() / (counts.sum() or 1)])


def _log_bounds(y: HostArray) -> HostArray:
    """The logs of the bounds, as [lower or upper, row]."""
    bounds = np.ascontiguousarray(y.T)
    logs = np.where(bounds == 0, -np.inf, np.where(np.isinf(bounds), np.inf, portable_log(bounds)))
    logs[1] = np.where(logs[1] - logs[0] < _MIN_INTERVAL, *logs)
    return logs

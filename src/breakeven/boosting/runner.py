"""What the driver talks to: rows in this process, or a cluster that holds them."""

from collections.abc import Callable
from typing import Protocol

from breakeven.boosting.backend import BoostingBackend, backend_for
from breakeven.boosting.distributed.backend import DistributedBoostingBackend
from breakeven.boosting.objectives.base import Objective
from breakeven.boosting.objectives.external import ObjectiveRows
from breakeven.boosting.preparation import PreparedRows
from breakeven.boosting.request import BoostRequest, BoostResult
from breakeven.boosting.rows import RowSplit
from breakeven.boosting.stepwise.loop import StepwiseBooster
from breakeven.boosting.stepwise.options import StepOptions
from breakeven.boosting.structs import TrainParams
from breakeven.data.memory import Memory
from breakeven.execution.local import Context
from breakeven.execution.worker import row_numbers
from breakeven.utils.arrays import Array, HostArray


class RoundRunner(Protocol):
    """Runs rounds, and shows the predictions after them."""

    @property
    def memory(self) -> Memory:
        """Where the predictions are shown."""

    def boost(self, request: BoostRequest) -> BoostResult: ...

    def reader(self, rows: HostArray) -> Callable[[], Array]:
        """Return a function that copies these ascending rows' raw predictions, as [output, row]."""


class LocalRunner:
    """A `RoundRunner` on this process's rows: all of them, or on a worker those in `row_ranges`."""

    def __init__(
        self,
        context: Context,
        params: TrainParams,
        options: StepOptions,
        objective: Objective,
        prepared: PreparedRows,
        whole: RowSplit,
        row_ranges: HostArray,
    ) -> None:
        self.memory, self.raw = context.memory, prepared.raw
        if prepared.grouped:
            params = params._replace(is_stepwise=1, grows_alone=1)
        backend: BoostingBackend
        if context.comm.size == 1:
            backend = backend_for(self.memory)(params, prepared.data, prepared.raw, self.memory)
        else:
            backend = DistributedBoostingBackend(params, prepared, context, row_ranges)
        self._backend, self.is_stepwise = backend, bool(params.is_stepwise)
        self._booster: BoostingBackend | StepwiseBooster = backend
        if params.is_stepwise:
            rows = ObjectiveRows(whole, row_numbers(row_ranges), self.memory, context.comm)
            self._booster = StepwiseBooster(backend, params, options, objective, prepared, rows)

    def boost(self, request: BoostRequest) -> BoostResult:
        return self._booster.boost(request)

    def reader(self, rows: HostArray) -> Callable[[], Array]:
        indices = self.memory.to_device(rows)
        return lambda: self.memory.xp.take(self.raw, indices, axis=1)

    def replay(self, start: Array, trees: HostArray) -> Array:
        """Return all rows' predictions after each round of `trees`, as [round, output, row].

        `start` is the predictions before them. This is not for a stepwise fit.
        """
        history = self.memory.xp.empty((len(trees), *start.shape), start.dtype)
        for round_, own in enumerate(trees):
            self.memory.xp.copyto(history[round_], history[round_ - 1] if round_ else start)
            for output in range(len(own)):
                self._backend.add_trees(own[output : output + 1], history[round_, output])
        return history

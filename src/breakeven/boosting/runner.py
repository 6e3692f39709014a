"""What the driver talks to: rows in this process, or a cluster that holds them."""

from collections.abc import Callable
from typing import Protocol

from breakeven.boosting.backend import BoostingBackend, backend_for
from breakeven.boosting.cuda.backend import CudaBoostingBackend
from breakeven.boosting.distributed.backend import DistributedBoostingBackend
from breakeven.boosting.distributed.cuda_shard import CudaShardBackend
from breakeven.boosting.objectives.base import Objective
from breakeven.boosting.objectives.external import ObjectiveRows
from breakeven.boosting.preparation import PreparedRows
from breakeven.boosting.request import BoostRequest, BoostResult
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

    @property
    def can_keep_history(self) -> bool:
        """Whether a request may ask for that. It pays where waiting for each round is slow."""

    def boost(self, request: BoostRequest) -> BoostResult: ...

    def reader(self, rows: HostArray) -> Callable[[], Array]:
        """Return a function that copies these ascending rows' raw predictions.

        They are [round, output, row]: all rounds of the last request if it kept their history, and
        otherwise only the latest.
        """


class LocalRunner:
    """A `RoundRunner` on this process's rows: all of them, or on a worker those in `row_ranges`."""

    def __init__(
        self,
        context: Context,
        params: TrainParams,
        options: StepOptions,
        objective: Objective,
        prepared: PreparedRows,
        row_ranges: HostArray,
    ) -> None:
        self.memory, self._raw = context.memory, prepared.raw
        self._history: Array | None = None
        if prepared.grouped:
            params = params._replace(is_stepwise=1, grows_alone=1)
        backend = _make_backend(context, params, prepared, row_ranges)
        self.can_keep_history = isinstance(backend, CudaBoostingBackend) and not params.is_stepwise
        self._booster: BoostingBackend | StepwiseBooster = backend
        if params.is_stepwise:
            rows = ObjectiveRows(prepared.split, row_numbers(row_ranges), self.memory, context.comm)
            self._booster = StepwiseBooster(backend, params, options, objective, prepared, rows)

    def boost(self, request: BoostRequest) -> BoostResult:
        self._history = None  # Its memory can then serve the next one.
        result = self._booster.boost(request)
        self._history = result.history
        return result

    def reader(self, rows: HostArray) -> Callable[[], Array]:
        indices, (n_outputs, n_rows) = self.memory.to_device(rows), self._raw.shape

        def read() -> Array:
            raw = self._raw if self._history is None else self._history.reshape(-1, n_rows)
            shape = len(raw) // n_outputs, n_outputs, len(rows)
            return self.memory.xp.take(raw, indices, axis=1).reshape(shape)

        return read


def _make_backend(
    context: Context, params: TrainParams, rows: PreparedRows, row_ranges: HostArray
) -> BoostingBackend:
    memory, comm = context.memory, context.comm
    if comm.size == 1:
        return backend_for(memory)(params, rows.data, rows.raw, memory)
    if reducer := comm.open_reducer(memory):
        return CudaShardBackend(params, rows, context, row_ranges, reducer)
    return DistributedBoostingBackend(params, rows, context, row_ranges)

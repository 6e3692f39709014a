"""Sequential minimal optimisation in two levels, for a batch of the problems in duals.py.

A round of one problem has three stages.

choose   The variables are dealt to lanes. Each lane puts into the working set its variable that
         most wants to rise and the one that most wants to fall, beside its last two choices. The
         gap between the strongest two is LIBSVM's measure of convergence.
solve    SMO with second-order selection (Fan, Chen and Lin, 2005), within the set.
update   Every pull learns of the coefficients that moved.

Steps inside a set use the products' float type. Coefficients and pulls stay in float64, so each
round corrects the last one's rounding, and nothing drifts.
"""

from typing import Protocol

from breakeven.data.memory import GpuMemory
from breakeven.svm.cpu.engine import CpuEngine
from breakeven.svm.gpu import GpuEngine
from breakeven.svm.layout import RUNNING, Batch
from breakeven.svm.store import Store
from breakeven.utils.arrays import HostArray


class Engine(Protocol):
    def converge(self) -> None:
        """Run rounds until no problem is active. All rows must be in their own slots."""

    def choose(self) -> None: ...

    def improve(self) -> None:
        """Solve and update."""

    def problems(self) -> HostArray: ...


def optimise(batch: Batch, problems: HostArray, store: Store) -> HostArray:
    """Run the batch's active problems to their ends, and return the new state of all."""
    memory = store.points.memory
    batch = batch._replace(problems=problems)
    if store.is_whole:
        batch = batch._replace(member_slots=batch.member_rows)
    engine: Engine
    if isinstance(memory, GpuMemory):
        engine = GpuEngine(batch, store.products, memory)
    else:
        engine = CpuEngine(batch, store.products)
    if store.is_whole:
        engine.converge()
        return engine.problems()
    while True:
        engine.choose()
        if not ((problems := engine.problems())["status"] <= RUNNING).any():
            return problems
        batch.member_slots[...] = memory.send(store.hold(memory.fetch(batch.member_rows)))
        engine.improve()

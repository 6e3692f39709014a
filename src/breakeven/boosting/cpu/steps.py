"""The steps on a fit's rows that a stepwise fit takes between its trees."""

import numpy as np

from breakeven.boosting.cpu.gradients import compute_log_sum_exp, fill_tile
from breakeven.boosting.cpu.objectives import TILE_ROWS
from breakeven.boosting.cpu.predictions import add_tree
from breakeven.boosting.cpu.sparse_index import SparseIndex
from breakeven.boosting.cpu.structs import CpuFit
from breakeven.boosting.structs import TrainState
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, static_range
from breakeven.utils.arrays import HostArray


class CpuRowSteps:
    """`RowSteps` on the CPU. It is the base of the back end, and of a cluster worker's rows."""

    _fit: CpuFit
    _n_threads: int
    _sparse: SparseIndex | None = None

    @property
    def state(self) -> TrainState:
        return self._fit.state

    def evaluate_gradients(self) -> None:
        run_team(self._n_threads, _evaluate_gradients, self._fit)

    def add_trees(self, trees: HostArray, out: HostArray) -> None:
        run_team(self._n_threads, _add_trees, self._fit, self._sparse, trees, out)

    def set_bins(self, column: int, keys: HostArray, bin_of_key: HostArray) -> None:
        binned, workspace = self._fit.data.binned, self._fit.workspace
        stripe, offset = divmod(column, binned.shape[2])
        first = stripe * workspace.stripe_step + offset * workspace.column_step
        copies = binned[stripe].reshape(-1)[offset:], workspace.by_column[first:]
        steps = binned.shape[2], workspace.row_step
        run_team(self._n_threads, _set_bins, keys, bin_of_key, copies, steps)


@compiled
def _evaluate_gradients(member: Member, fit: CpuFit) -> None:
    compute_log_sum_exp(member, fit)
    start, stop = static_range(member, fit.params.n_rows, 1)
    for output in range(fit.params.n_outputs):
        for first in range(start, stop, TILE_ROWS):
            out = fit.state.gradients[output][first : min(first + TILE_ROWS, stop)]
            fill_tile(fit, output, first, out, fit.workspace.floats[member.rank])


@compiled
def _add_trees(
    member: Member, fit: CpuFit, sparse: SparseIndex | None, trees: HostArray, out: HostArray
) -> None:
    start, stop = static_range(member, fit.params.n_rows, 1)
    rows = fit.workspace.sampled[1][start:stop]
    for i in range(len(rows)):
        rows[i] = start + i
    for finished in trees:
        add_tree(member, fit, sparse, finished, rows, out)


@compiled
def _set_bins(
    member: Member,
    keys: HostArray,
    bin_of_key: HostArray,
    copies: tuple[HostArray, HostArray],
    steps: tuple[int, int],
) -> None:
    start, stop = static_range(member, len(keys), 64)
    for row in range(start, stop):
        bin_ = bin_of_key[keys[np.uint64(row)]]
        copies[0][np.uint64(row * steps[0])] = copies[1][np.uint64(row * steps[1])] = bin_

"""Choosing the rows that a tree learns from: evenly, by class, or by their gradients."""

from typing import NamedTuple

import numpy as np

from breakeven.boosting.cpu.sampling import amplify, count_magnitudes, draw_rows
from breakeven.boosting.row_kernels import MIN_ROWS_PER_THREAD, run_over_rows
from breakeven.boosting.structs import N_MAGNITUDES, TrainParams, TrainState
from breakeven.comm.communicator import Communicator
from breakeven.cpu.team import team_size
from breakeven.data.memory import Memory
from breakeven.trees.rng import mix
from breakeven.utils.arrays import FLOAT64, Array, HostArray


class Goss(NamedTuple):
    """Gradient-based one-side sampling, whose rates are fractions of all the training rows.

    It keeps the rows with the largest gradients, and draws from the others. Those are weighted up,
    so that sums stay unbiased.
    """

    top_rate: float
    other_rate: float
    first_round: int  # Before this, gradients say too little about which rows are hard.


class RowSampler:
    """Fills `TrainState.is_sampled`, with the draws that a back end would make by itself."""

    def __init__(
        self,
        params: TrainParams,
        state: TrainState,
        is_training: Array,
        row_numbers: HostArray,
        fractions: HostArray | None,
        memory: Memory,
    ) -> None:
        self._params, self._state, self._memory = params, state, memory
        self._is_training, self._row_numbers = is_training, memory.to_device(row_numbers)
        chances = np.full(params.n_rows, params.row_fraction) if fractions is None else fractions
        self._chances = memory.to_device(chances.astype(FLOAT64))

    def draw(self, round_: int) -> None:
        key = mix(self._params.row_key, round_ // self._params.subsample_freq)
        arrays = self._row_numbers, self._is_training, self._chances, self._state.is_sampled
        run_over_rows(self._memory, draw_rows, self._params.n_rows, key, *arrays)

    def favour_large_gradients(self, goss: Goss, comm: Communicator) -> None:
        """Set each row's chance by GOSS, and divide its gradients by that chance.

        Rows are ranked by the leading bits of their magnitudes. Those that tie at the boundary
        share the rest of `top_rate`.
        """
        memory, (n_outputs, n_rows, _) = self._memory, self._state.gradients.shape
        n_threads, gradients = team_size(n_rows, MIN_ROWS_PER_THREAD), self._state.gradients
        counts = memory.xp.zeros(
            (n_threads if memory.gpu_index is None else 1, N_MAGNITUDES), np.int32
        )
        magnitudes = memory.xp.empty(n_rows, np.int16)
        arguments = n_outputs, gradients, self._is_training, magnitudes, counts
        run_over_rows(memory, count_magnitudes, n_rows, *arguments, n_threads=n_threads)
        totals = comm.allreduce(memory.to_host(counts).sum(axis=0, dtype=np.int64))
        n_above = totals.sum() - np.cumsum(totals)
        top = np.clip((goss.top_rate * totals.sum() - n_above) / np.maximum(totals, 1), 0, 1)
        chances = top + (1 - top) * min(goss.other_rate / (1 - goss.top_rate), 1)
        arguments = n_outputs, gradients, magnitudes, memory.to_device(chances), self._chances
        run_over_rows(memory, amplify, n_rows, *arguments)

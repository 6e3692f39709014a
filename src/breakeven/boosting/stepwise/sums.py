"""Sums of the rows' gradients by a key, such as their category or leaf, over all processes.

Gradients are scaled so that the largest has as many bits as the number of rows leaves, and rounded.
The sums are then of integers, and do not depend on their order.
"""

import math
from typing import NamedTuple

import numpy as np

from breakeven.boosting.cpu.sums import find_largest, sum_by_key
from breakeven.boosting.row_kernels import MIN_ROWS_PER_THREAD, run_over_rows
from breakeven.boosting.structs import N_KEY_SUMS
from breakeven.comm.communicator import Communicator
from breakeven.cpu.team import team_size
from breakeven.data.memory import Memory
from breakeven.utils.arrays import Array, HostArray

# A GPU's blocks add to several copies of a small table, so that fewer atomics collide.
_GPU_ENTRIES, _MAX_GPU_COPIES = 1 << 17, 256


class KeySums(NamedTuple):
    """Sums for each key. A row counts only if it has some hessian."""

    gradients: HostArray
    hessians: HostArray
    squared_gradients: HostArray
    n_rows: HostArray


class KeySummer:
    """Sums one output's gradients, which are [row, gradient or hessian], by any keys."""

    def __init__(
        self, gradients: Array, count_bits: int, memory: Memory, comm: Communicator
    ) -> None:
        self._gradients, self._memory, self._comm = gradients, memory, comm
        n_threads = team_size(len(gradients), MIN_ROWS_PER_THREAD)
        largest = memory.xp.zeros((n_threads, 2), np.int32)  # the bits of float32 magnitudes
        run_over_rows(memory, find_largest, len(gradients), gradients, largest, n_threads=n_threads)
        exponents = np.vstack(comm.allgather(memory.to_host(largest))).max(axis=0) >> 23
        bits = 62 - count_bits
        gradient_scale, hessian_scale = (math.ldexp(1, bits + 126 - int(e)) for e in exponents)
        self._scales = gradient_scale, hessian_scale, math.ldexp(1, -bits)

    def __call__(self, keys: Array, n_keys: int, is_used: Array) -> KeySums:
        memory, n_rows = self._memory, len(keys)
        n_copies = n_threads = team_size(n_rows, max(n_keys, MIN_ROWS_PER_THREAD))
        if memory.gpu_index is not None:
            n_copies = min(max(_GPU_ENTRIES // n_keys, 1), _MAX_GPU_COPIES)
        copies = memory.xp.zeros((n_copies, n_keys, N_KEY_SUMS), np.int64)
        arguments = keys, is_used, self._gradients, *self._scales, copies, n_copies, n_keys
        run_over_rows(memory, sum_by_key, n_rows, *arguments, n_threads=n_threads)
        local = memory.to_host(memory.xp.sum(copies.reshape(n_copies, -1), axis=0))
        totals = self._comm.allreduce(local.reshape(n_keys, N_KEY_SUMS))
        gradient_scale, hessian_scale, square_scale = self._scales
        units = gradient_scale, hessian_scale, gradient_scale * gradient_scale * square_scale, 1
        return KeySums(*(sums / unit for sums, unit in zip(totals.T, units, strict=True)))

"""Leaf quantiles on a cluster: the radix selection of ../cpu/refit.py, with all-reduced counts."""

from typing import NamedTuple

import numpy as np

from breakeven.boosting.cpu.refit import choose_digit, integer_weight, next_digit, residual_key
from breakeven.boosting.structs import N_DIGITS, RadixSelection, SelectionStage, TrainParams
from breakeven.comm.communicator import Communicator
from breakeven.cpu.jit import compiled
from breakeven.utils.arrays import HostArray


class LeafResiduals(NamedTuple):
    """A worker's sampled rows."""

    leaves: HostArray
    residuals: HostArray
    row_numbers: HostArray  # global ones
    weights: HostArray  # empty if there are none
    targets: HostArray


def leaf_quantiles(
    params: TrainParams, quantile: float, n_leaves: int, rows: LeafResiduals, comm: Communicator
) -> HostArray:
    """Select the quantiles of all leaves together, with one all-reduce for each digit."""
    selections = np.zeros(n_leaves, RadixSelection.dtype)
    selections["quantile"] = quantile
    while (selections["stage"] != SelectionStage.SELECTED).any():
        selections["counts"] = comm.allreduce(_count_digits(params, selections, rows))
        _choose_digits(params, selections)
    return selections["value"]


@compiled
def _count_digits(params: TrainParams, selections: HostArray, rows: LeafResiduals) -> HostArray:
    counts = np.zeros((len(selections), N_DIGITS), np.int64)
    for i, leaf in enumerate(rows.leaves):
        key, selection = residual_key(rows.residuals[i]), selections[leaf]
        digit = next_digit(key, rows.row_numbers[i], selection["prefix"], selection["n_bits"])
        if digit < np.uint64(N_DIGITS):
            counts[leaf, digit] += integer_weight(params, rows.weights, rows.targets, i)
    return counts


@compiled
def _choose_digits(params: TrainParams, selections: HostArray) -> None:
    for selection in selections:
        if selection["stage"] != SelectionStage.SELECTED:
            choose_digit(params, selection)

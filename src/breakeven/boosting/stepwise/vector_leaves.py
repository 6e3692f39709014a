"""The values of leaves that serve all outputs."""

import numpy as np

from breakeven.boosting.stepwise.sums import KeySums
from breakeven.boosting.structs import TrainParams
from breakeven.utils.arrays import HostArray


def newton_steps(params: TrainParams, sums: KeySums) -> HostArray:
    """One output's value in each leaf, with the penalties and the bound of cpu/gain.py.

    Each output has its own scale here, so one with small targets keeps its precision.
    """
    negative_gradients = np.clip(sums.gradients, -params.l1, params.l1) - sums.gradients
    hessians = np.where(sums.hessians > 0, sums.hessians + params.l2, np.inf)
    return np.clip(negative_gradients / hessians, -params.max_step, params.max_step)

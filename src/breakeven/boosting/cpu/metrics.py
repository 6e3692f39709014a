"""The kernel of ../metrics.py."""

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, static_range
from breakeven.trees.arithmetic import exp, log
from breakeven.utils.arrays import HostArray


@compiled
def apply_exp_or_log(member: Member, n_values: int, values: HostArray, takes_log: int) -> None:
    start, stop = static_range(member, n_values, 8)
    part = values[start:stop]
    for i in range(len(part) * takes_log):
        part[i] = log(part[i])
    for i in range(len(part) * (1 - takes_log)):
        part[i] = exp(part[i])

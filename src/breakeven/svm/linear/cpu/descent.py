"""Coordinate descent on rows in host memory: what its two forms share.

On nearly orthogonal rows and columns, such as text, a few dozen passes suffice, which is less work
than Newton's method needs. On others it can take millions. So it has a budget, and a solution
counts only if the duality gap proves it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from breakeven.cpu.jit import compiled_inline
from breakeven.cpu.team import Member, run_team_interruptibly, team_size
from breakeven.svm.linear.params import Limits, Solution
from breakeven.trees.rng import uniform
from breakeven.utils.arrays import HostArray

# Variables that were set aside are checked again once the others' error has shrunk by this factor.
SHRINK_FACTOR = 0.03
_MIN_CELLS_PER_THREAD = 1 << 14


def solve_path(
    descend: Callable[[Member, int, float], int],
    weights: HostArray,
    n_cells: int,
    Cs: Sequence[float],
    limits: Limits,
) -> list[Solution]:
    """Return the solutions for the first Cs, up to one at which any problem exceeds its budget.

    `descend(member, problem, C)` improves `weights[problem]`. It returns how often it checked the
    gap, or 0 if the budget ran out first.
    """
    n_problems = len(weights)
    size = min(n_problems, team_size(n_problems * n_cells, _MIN_CELLS_PER_THREAD))

    def solve(member: Member, C: float, n_iter: HostArray) -> None:
        for problem in range(member.rank, n_problems, member.size):
            if not 0 < (n_checks := descend(member, problem, C)) <= limits.max_iter:
                return
            n_iter[problem] = n_checks

    solutions = []
    for C in Cs:
        n_iter = np.zeros(n_problems, int)
        run_team_interruptibly(size, solve, C, n_iter)
        if not n_iter.all():
            break
        solutions.append(Solution(weights.copy(), n_iter, n_iter > 0))
    return solutions


@compiled_inline
def shuffle(numbers: HostArray, key: int) -> None:
    for last in range(len(numbers) - 1, 0, -1):
        other = int(uniform(key, last) * (last + 1))
        numbers[last], numbers[other] = numbers[other], numbers[last]

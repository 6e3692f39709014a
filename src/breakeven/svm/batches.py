"""Batches: binary problems that share a kernel cache, and go through the solver together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from breakeven.data.memory import Memory
from breakeven.svm import dual
from breakeven.svm.kernel_cache import KernelCache
from breakeven.svm.params import SvmTask
from breakeven.svm.points import Points
from breakeven.svm.smo import run_smo
from breakeven.svm.structs import BinaryProblem, SmoBatch, Status
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray

# Without `max_iter`, a problem's step limit is the larger of these.
MAX_STEPS, MAX_STEPS_PER_VARIABLE = 50_000_000, 100
# Float32 rounding may disturb the gradient by this fraction of the tolerance.
_ROUNDING_FRACTION = 0.5
_BYTES_PER_VARIABLE = 48


class WarmStartChain(NamedTuple):
    """Tasks that differ only in an ascending C, and the binary problems to solve for each.

    Each task starts from the solution of the one before. A larger C only widens the bounds, so that
    alpha is still feasible and the gradient is still right. A plain fit is a chain of one task.
    """

    tasks: list[SvmTask]
    problems: HostArray  # indices into `SvmTask.class_pairs`

    @property
    def ranges(self) -> dual.VariableRanges:
        return dual.variable_ranges(self.tasks[0], self.problems)

    @property
    def sizes(self) -> HostArray:
        """Each problem's number of variables."""
        return self.ranges.sizes.reshape(-1, 2).sum(axis=1)


class BatchResult(NamedTuple):
    """What one batch found for some of a task's binary problems."""

    task: SvmTask
    problems: HostArray
    states: HostArray  # their final `BinaryProblem` records
    ranges: dual.VariableRanges
    alpha: HostArray  # in the order of `ranges`


def split(
    chains: list[WarmStartChain], max_bytes: int, bytes_per_problem: int, max_problems: int
) -> Iterator[list[WarmStartChain]]:
    """Cut the problems into batches. They stay in order, so few tasks are ever half solved."""
    batches: list[list[WarmStartChain]] = [[]]
    n_bytes = n_problems = 0
    for chain in chains:
        first = 0
        for i, size in enumerate((chain.sizes * _BYTES_PER_VARIABLE + bytes_per_problem).tolist()):
            if n_problems and (n_bytes + size > max_bytes or n_problems == max_problems):
                batches[-1].append(WarmStartChain(chain.tasks, chain.problems[first:i]))
                batches.append([])
                n_bytes, n_problems, first = 0, 0, i
            n_bytes, n_problems = n_bytes + size, n_problems + 1
        batches[-1].append(WarmStartChain(chain.tasks, chain.problems[first:]))
    return ([chain for chain in batch if len(chain.problems)] for batch in batches)


def solve(
    chains: list[WarmStartChain],
    cache: KernelCache,
    point_of_row: HostArray,
    set_size: int,
    may_shrink: bool,
) -> Iterator[BatchResult]:
    """Solve one batch: the first task of every chain together, then the second, and so on.

    `point_of_row` maps a row of the input to its index among the cache's points.
    """
    memory = cache.points.memory
    states = np.concatenate([_initial_states(chain, cache.points) for chain in chains])
    states["offset"] = np.cumsum(states["n_variables"]) - states["n_variables"]
    bounds = np.cumsum([0, *(len(chain.problems) for chain in chains)])
    pending = list(zip(chains, map(slice, bounds, bounds[1:]), strict=True))
    batch = _allocate_batch(states, set_size, memory)
    for chain, span in pending:
        _upload_variables(chain, int(states["offset"][span.start]), batch, memory, point_of_row)
    for index in range(max(len(chain.tasks) for chain in chains)):
        pending = [(chain, span) for chain, span in pending if index < len(chain.tasks)]
        for chain, span in pending if index else ():
            resumed = states[span]
            resumed["C"], resumed["n_steps"] = chain.tasks[index].C, 0
            resumed["status"][resumed["status"] != Status.NEEDS_FLOAT64] = Status.RUNNING
        states = run_smo(batch._replace(problems=states), cache, may_shrink)
        alpha = memory.to_host(batch.alpha)
        for chain, span in pending:
            task, own_alpha = chain.tasks[index], alpha[states["offset"][span.start] :]
            yield BatchResult(task, chain.problems, states[span], chain.ranges, own_alpha)


def _initial_states(chain: WarmStartChain, points: Points) -> HostArray:
    task, svm_type = chain.tasks[0], chain.tasks[0].svm_type
    states = np.zeros(len(chain.problems), BinaryProblem.dtype)
    for name, value in task.kernel._asdict().items():
        states[name] = value
    states["n_variables"], states["n_positive"] = chain.sizes, chain.ranges.sizes[::2]
    states["n_constraints"] = svm_type.n_constraints
    states["is_regression"] = task.training_set.targets is not None
    states["C"], states["tolerance"] = task.C, task.tolerance
    default_limit = np.maximum(MAX_STEPS_PER_VARIABLE * states["n_variables"], MAX_STEPS)
    states["max_steps"] = default_limit if task.max_steps is None else task.max_steps
    states["max_sq_alpha"] = np.inf
    if points.dtype == FLOAT32:
        # Errors add up like a random walk, so the gradient's is about |alpha| times the kernel's.
        error = task.kernel.rounding_error(points.max_dot, FLOAT32)
        states["max_sq_alpha"] = (_ROUNDING_FRACTION * task.tolerance / error) ** 2
    states["status"] = Status.INITIALIZING
    states["n_initialized"] = states["n_variables"] * svm_type.starts_at_zero
    return states


def _allocate_batch(states: HostArray, set_size: int, memory: Memory) -> SmoBatch:
    xp, n_variables = memory.xp, int(states["n_variables"].sum())
    working_set, set_rows, set_slots, changed = xp.empty((4, len(states), set_size), np.int32)
    return SmoBatch(
        problems=states,
        rows=xp.empty(n_variables, np.int32),
        weights=xp.empty(n_variables, FLOAT64),
        alpha=xp.zeros(n_variables, FLOAT64),
        gradient=xp.empty(n_variables, FLOAT64),
        set_size=set_size,
        working_set=working_set,
        set_rows=set_rows,
        set_slots=set_slots,
        changed_positions=changed,
        alpha_deltas=xp.empty((len(states), set_size), FLOAT64),
    )


def _upload_variables(
    chain: WarmStartChain, offset: int, batch: SmoBatch, memory: Memory, point_of_row: HostArray
) -> None:
    task, ranges = chain.tasks[0], chain.ranges
    rows, weights = point_of_row[task.training_set.rows], task.training_set.weights
    rows, weights = ranges.gather(rows, rows), ranges.gather(weights, -weights)
    span = slice(offset, offset + len(weights))
    memory.copy_into(rows, batch.rows[span])
    memory.copy_into(weights, batch.weights[span])
    memory.copy_into(dual.linear_term(task, ranges), batch.gradient[span])
    if not task.svm_type.starts_at_zero:
        memory.copy_into(dual.initial_alpha(task, ranges, weights), batch.alpha[span])

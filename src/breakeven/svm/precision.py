"""The choice of centring and float type: each problem gets the cheapest that is accurate enough.

A binary problem starts in float32. If its alpha grows until rounding could outweigh the tolerance,
as happens at large C, it starts again in float64.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from breakeven.svm.batches import WarmStartChain
from breakeven.svm.kernel_functions import KernelType
from breakeven.svm.params import SvmTask, SvmType
from breakeven.svm.solution import SolutionBuilder, SvmSolution
from breakeven.svm.workspace import SvmData, SvmWorkspace
from breakeven.utils.arrays import FLOAT32, FLOAT64

Outcomes = Iterator[tuple[SvmTask, SvmSolution | ValueError]]


def solve_tasks(data: SvmData, tasks: list[SvmTask]) -> Outcomes:
    """Yield each task as it ends, with its solution or its error.

    Evaluate a solution before asking for the next, while it can still read the kernel cache.
    """
    tasks = sorted(tasks, key=lambda task: task.C)  # the order of warm starts
    for is_centred in (True, False):
        builders = [SolutionBuilder(task) for task in tasks if _can_centre(task) == is_centred]
        for dtype in (FLOAT32, FLOAT64):
            if builders := [builder for builder in builders if builder.is_unsolved.any()]:
                yield from _solve_in(SvmWorkspace(data, is_centred, dtype), builders)


def _can_centre(task: SvmTask) -> bool:
    """Whether moving the origin leaves alpha as it is.

    That holds for distances, and for a linear kernel if alpha sums to zero.
    """
    if task.kernel.kernel_type == KernelType.LINEAR:
        return task.svm_type != SvmType.ONE_CLASS
    return task.kernel.kernel_type == KernelType.RBF


def _solve_in(workspace: SvmWorkspace, builders: list[SolutionBuilder]) -> Outcomes:
    """Solve what the workspace's float type allows, and leave the other problems unsolved."""
    points, by_key = workspace.points, defaultdict(list)
    for builder in builders:
        kernel = builder.task.kernel
        if points.dtype == FLOAT32 and not kernel.suits_float32(points.max_dot):
            continue
        if error := kernel.overflow_error(points.max_dot):
            builder.is_unsolved[:] = False
            yield builder.task, error
        else:
            by_key[builder.task.warm_start_key].append(builder)
    chains = [_make_chain(related) for related in by_key.values()]
    by_task = {builder.task: builder for builder in builders}
    for result in workspace.solve(chains) if chains else ():
        builder = by_task[result.task]
        builder.add(result)
        if not builder.is_unsolved.any():
            yield builder.task, builder.build(workspace)


def _make_chain(builders: list[SolutionBuilder]) -> WarmStartChain:
    """Chain related tasks. A problem that any of them lacks is solved anew for all of them."""
    is_unsolved = np.any([builder.is_unsolved for builder in builders], axis=0)
    for builder in builders:
        builder.is_unsolved[:] = is_unsolved
    return WarmStartChain([builder.task for builder in builders], np.flatnonzero(is_unsolved))

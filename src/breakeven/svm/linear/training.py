"""The driver of a linear SVM's fit: check the rows, and solve batches of problems for each C."""

from collections.abc import Sequence

import numpy as np

from breakeven.data.source import Source
from breakeven.execution.local import Context
from breakeven.planner.work import DataSummary
from breakeven.svm.linear import cost
from breakeven.svm.linear.backend import LinearBackend, make_backend
from breakeven.svm.linear.blocks import BlockBackend
from breakeven.svm.linear.newton import NewtonSolver
from breakeven.svm.linear.params import (
    BinaryProblem,
    Limits,
    Objective,
    Solution,
    SolverPlan,
)
from breakeven.utils.arrays import HostArray, slices


def load(context: Context) -> BlockBackend:
    """Bring the rows to the context's device if they fit there, and check their values."""
    with context.phase("load"):
        backend = make_backend(context.source, context.memory)
        check_finite(context.source, backend.column_squares())
        return backend


def check_finite(source: Source, column_squares: HostArray) -> None:
    """Name the first column that has NaN or infinity in a ValueError."""
    if (is_bad := ~np.isfinite(column_squares)).any():
        column = int(is_bad.argmax())
        is_nan = np.isnan(column_squares[column])
        found = "NaN or a missing value" if is_nan else "infinity, or a value too large to square,"
        raise ValueError(f"There is {found} in {source.describe_column(column)}.")


def train(
    backend: LinearBackend,
    data: DataSummary,
    free_bytes: float,
    problems: Sequence[BinaryProblem],
    objective: Objective,
    Cs: Sequence[float],
    limits: Limits,
) -> list[Solution]:
    """Return the solution of all the problems for each C. Each C starts from the one before."""
    plan = cost.plan_solver(data, len(problems), free_bytes)
    batches = [
        _solve_path(backend, data, problems[batch], objective, Cs, limits, plan)
        for batch in slices(len(problems), plan.batch_size)
    ]
    by_c = zip(*batches, strict=True)
    return [Solution(*map(np.concatenate, zip(*parts, strict=True))) for parts in by_c]


def _solve_path(
    backend: LinearBackend,
    data: DataSummary,
    problems: Sequence[BinaryProblem],
    objective: Objective,
    Cs: Sequence[float],
    limits: Limits,
    plan: SolverPlan,
) -> list[Solution]:
    backend.set_problems(problems, objective)
    max_passes = cost.descent_passes(objective, plan)
    solved = backend.descend(Cs, limits, max_passes) if max_passes else []
    if len(solved) < len(Cs):
        scale = problems[0].targets.scale
        solver = NewtonSolver(backend, objective, (len(problems), data.n_columns + 1), scale, plan)
        solved += [solver.solve(C, limits) for C in Cs[len(solved) :]]
    return solved

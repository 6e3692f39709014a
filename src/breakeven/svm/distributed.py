"""An SVM on workers. Each gets all the rows, and solves the problems of some pairs of classes."""

import time
from dataclasses import replace
from functools import partial
from math import comb
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone

from breakeven.comm.communicator import Communicator
from breakeven.compat.sklearn import num_samples
from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source
from breakeven.distributed.targets import load
from breakeven.execution.distributed import Assignment, DistributedFit
from breakeven.execution.worker import WholeInputTask
from breakeven.planner.report import Report
from breakeven.svm.model import SvmModel
from breakeven.svm.params import SvmProblem
from breakeven.svm.training import SvmResult


def fit_on_workers(cluster: DistributedFit, estimator: Any, problem: SvmProblem) -> SvmResult:
    """Run the steps of a fit but the last. The client stores the result, and warns about it."""
    all_problems = range(comb(problem.n_classes, 2) or 1)

    def task_for(assignment: Assignment) -> WholeInputTask:
        problems = assignment.select_tasks(all_problems)
        y, weights = map(assignment.select_whole, (problem.y, problem.sample_weight))
        return partial(_fit_part, clone(estimator), problems, y, weights)

    parts = dict(cluster.run(task_for))
    return parts[all_problems] if len(parts) == 1 else _join(parts, len(problem.y))


def _fit_part(
    estimator: Any,
    problems: range,
    y: Any,
    sample_weight: Any,
    X: Any,
    comm: Communicator,
) -> tuple[tuple[range, SvmResult], Report]:
    started, estimator._problems = time.perf_counter(), problems
    problem = estimator._validate(X, load(y), load(sample_weight))
    result, report = estimator._fit_locally(problem, estimator._plan(problem), started)
    return (problems, result), report


def _join(parts: dict[range, SvmResult], n_rows: int) -> SvmResult:
    """Add up results, each of which has zeros for the others' problems."""
    results, models = list(parts.values()), [result.model for result in parts.values()]
    # Support vectors are sorted by class and then by row, and so are these keys.
    class_keys = n_rows * np.arange(len(models[0].decision_function.class_starts))
    supports = [
        class_keys[:-1].repeat(np.diff(model.decision_function.class_starts)) + model.support
        for model in models
    ]
    support, first_seen = np.unique(np.concatenate(supports), return_index=True)

    coefficients = np.zeros((len(models[0].decision_function.coefficients), len(support)))
    for model, own in zip(models, supports, strict=True):
        coefficients[:, np.searchsorted(support, own)] += model.decision_function.coefficients
    function = replace(
        models[0].decision_function,
        class_starts=np.searchsorted(support, class_keys),
        coefficients=coefficients,
        intercepts=np.sum([model.decision_function.intercepts for model in models], axis=0),
    )
    blocks = [result.support_vectors for result in results]
    stack = scipy.sparse.vstack if scipy.sparse.issparse(blocks[0]) else np.concatenate
    support_vectors = stack(blocks)[first_seen]
    vectors = sum(model.vectors for model in models) if models[0].is_linear else support_vectors
    return SvmResult(
        SvmModel(function, vectors, support % n_rows, models[0].tolerance),
        support_vectors,
        np.sum([result.n_steps for result in results], axis=0),
        all(result.is_converged for result in results),
        np.hstack([result.sigmoids[:, own.start : own.stop] for own, result in parts.items()]),
    )


def placeholder_kernel(X: Any) -> Source:
    """A source that has the shape of X's kernel matrix, and takes no memory.

    The client plans with this, since only the worker may evaluate a callable kernel.
    """
    n_rows = num_samples(X)
    return MatrixSource(np.broadcast_to(0.0, (n_rows, n_rows)))

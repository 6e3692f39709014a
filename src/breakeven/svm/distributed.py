"""An SVM on a cluster. The kernel matrix needs all the rows, so one worker fits it alone."""

import time
from typing import Any

import numpy as np

from breakeven.comm.communicator import Communicator
from breakeven.compat.sklearn import num_samples
from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source
from breakeven.planner.report import Report
from breakeven.svm.training import SvmResult
from breakeven.utils.arrays import HostArray


def fit_on_worker(
    estimator: Any, y: HostArray, sample_weight: HostArray | None, X: Any, comm: Communicator
) -> tuple[SvmResult, Report]:
    """Run the steps of a fit but the last. The client stores the result, and warns about it.

    The client sends the first three arguments, and the worker gathers X.
    """
    started = time.perf_counter()
    problem = estimator._validate(X, y, sample_weight)
    return estimator._fit_locally(problem, estimator._plan(problem), started)


def placeholder_kernel(X: Any) -> Source:
    """A source that has the shape of X's kernel matrix, and takes no memory.

    The client plans with this, since only the worker may evaluate a callable kernel.
    """
    n_rows = num_samples(X)
    return MatrixSource(np.broadcast_to(0.0, (n_rows, n_rows)))

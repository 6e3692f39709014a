"""The cost model of a whole search, which `explain` prints and a cluster chooses workers by.

A search in one process does not use it. There, each sweep is planned when it starts.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from breakeven.base.estimator import Estimator
from breakeven.compat.sklearn import num_samples, validate_parameters
from breakeven.data.remote import apply_whole
from breakeven.execution.sweep import SweepSummary
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job, divided_by_tasks
from breakeven.planner.machine import Machine
from breakeven.planner.work import Amount, DataSummary, Operation, Work
from breakeven.search.problem import SearchProblem, clone_with, last_step

# For more rows than this, running the splitter just to measure a fold would take too long.
_MAX_ROWS_TO_SPLIT = 10**7
_UNKNOWN_FIT = Operation("other libraries' fits", parallel=1.0)
_PIPELINE_ASSUMPTION = "Only the pipeline's last step is counted, on data of X's shape."


def search_job(
    estimator: Any, candidates: list[dict[str, Any]], X: Any, y: Any, cv: Any, refits: bool
) -> tuple[Job, str]:
    """Return the work of a search, and the device that it requests.

    The work is one sweep for each class of estimator, and a refit of the first candidate.
    """
    models = _valid_models(estimator, candidates)
    first, by_class = models[0], defaultdict[type[Estimator], list[Estimator]](list)
    for model in models:
        by_class[type(model)].append(model)
    data, n_classes = first._summarize_training_input(X), apply_whole(first._count_classes, y)
    n_folds, training_fraction = apply_whole(_measure_folds, cv, data.n_rows)
    sweeps = [
        cls._sweep_job(SweepSummary(group, n_folds, training_fraction), data, n_classes)
        for cls, group in by_class.items()
    ]
    refit = first._fit_job(data, n_classes) if refits else None
    n_tasks = n_folds * len(set(warm_start_chains(estimator, candidates)))

    def work(data: DataSummary, machine: Machine) -> Work:
        parts = [divided_by_tasks(sweep, n_tasks).work(data, machine) for sweep in sweeps]
        if refit:
            fit = refit.work(data, machine.standalone())
            amounts = [amount for phase in fit.phases.values() for amount in phase]
            parts.append(fit._replace(phases={"refit": amounts}))
        min_bytes = max(part.min_bytes for part in parts)
        max_bytes = max(part.min_bytes + part.optional_bytes for part in parts)
        phases = defaultdict[str, list[Amount]](list)
        for part in parts:
            for name, amounts in part.phases.items():
                phases[name] += amounts
        return Work(dict(phases), min_bytes, max_bytes - min_bytes)

    assumption = "" if last_step(estimator) is estimator else _PIPELINE_ASSUMPTION
    job = Job(data, work, assumption=assumption, n_tasks=n_tasks, needs_whole_input=True)
    return job, requested_device(first.device)


def cluster_job(problem: SearchProblem, refits: bool) -> Job:
    """Return the work of a search on a cluster. Fits of unknown cost get every worker."""
    X, candidates, splits = problem.X, problem.candidates, problem.splits
    with suppress(TypeError, ValueError):  # If the input is at fault, the fits will report it.
        return search_job(problem.estimator, candidates, X, problem.y, splits, refits)[0]
    data, n_fits = DataSummary.from_shape(num_samples(X), 1), len(candidates) * len(splits)

    def work(data: DataSummary, machine: Machine) -> Work:
        return Work({"other fits": [_UNKNOWN_FIT(n_fits * machine.fraction)]})

    return Job(data, work, n_tasks=n_fits, needs_whole_input=True)


def warm_start_chains(estimator: Any, candidates: list[dict[str, Any]]) -> list[int]:
    """Label each candidate with the position of the first candidate in its chain.

    The candidates of a chain start from each other's solutions, so they belong on one worker. An
    SVM chains over C, so (C, gamma) = (1, 0.1), (1, 1), (10, 0.1), (10, 1) gives [0, 1, 0, 1].
    """
    chained = getattr(last_step(estimator), "_chained_parameter", None)
    first_with: dict[str, int] = {}
    unchained = (
        {name: value for name, value in params.items() if name.rpartition("__")[2] != chained}
        for params in candidates
    )
    return [first_with.setdefault(repr(params), i) for i, params in enumerate(unchained)]


def _valid_models(estimator: Any, candidates: list[dict[str, Any]]) -> list[Estimator]:
    """Return the candidates' last steps, without the invalid ones, which fail at no cost."""
    models, errors = [], []
    for params in candidates:
        model = last_step(clone_with(estimator, params))
        if not isinstance(model, Estimator):
            raise TypeError(f"explain needs a search over breakeven's estimators; got {model!r}.")
        try:
            validate_parameters(model)
            models.append(model)
        except ValueError as error:
            errors.append(error)
    if not models:
        raise errors[0] if errors else ValueError("The search has no candidates.")
    return models


def _measure_folds(cv: Any, n_rows: int) -> tuple[int, float]:
    """Return the number of folds, and the fraction of the rows that one fold trains on."""
    if isinstance(cv, Iterator):
        raise ValueError("explain would use up this cv. Pass a splitter, or a list of splits.")
    splitter, rows = check_cv(deepcopy(cv)), np.broadcast_to(0, (n_rows, 1))
    try:
        n_folds = splitter.get_n_splits(rows)
    except ValueError as error:
        raise ValueError(f"explain cannot count the folds of {cv}. Pass its splits.") from error
    with suppress(TypeError, ValueError):  # A splitter may need y or groups. Then assume k-fold.
        if n_rows <= _MAX_ROWS_TO_SPLIT:
            return n_folds, len(next(splitter.split(rows))[0]) / n_rows
    return n_folds, 1 - 1 / max(n_folds, 2)

"""The work of a whole search, for `explain` and a cluster. Each batch is also planned alone."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from breakeven.base.estimator import Estimator
from breakeven.compat.sklearn import num_samples
from breakeven.execution.sweep import SweepSummary
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.machine import Machine
from breakeven.planner.work import DataProfile, Operation, Work, merged, repeated
from breakeven.search.batch import last_step, with_settings
from breakeven.search.grading import Grader
from breakeven.utils.config import settings

_MOST_SPLIT_ROWS = 10**7
_UNKNOWN_FIT = Operation("other libraries' fits", shared=1.0)


def search_job(
    search: Any, candidates: list[dict[str, Any]], X: Any, y: Any, cv: Any
) -> tuple[Job, str]:
    models = _valid_models(search.estimator, candidates)
    first, by_type = models[0], defaultdict[type[Estimator], list[Estimator]](list)
    for model in models:
        by_type[type(model)].append(model)
    data, n_classes = first._fit_profile(X), first._count_classes(y)
    folds = _folds(cv, data.n_rows)
    sweeps = [
        kind._sweep_job(SweepSummary(own, *folds), data, n_classes) for kind, own in by_type.items()
    ]
    refits = [first._fit_job(data, n_classes)] if search.refit else []

    def work(data: DataProfile, machine: Machine) -> Work:
        parts = [_shared(job.work(data, machine.alone()), machine.share) for job in sweeps]
        for refit in (job.work(data, machine.alone()) for job in refits):
            amounts = [amount for own in refit.phases.values() for amount in own]
            parts.append(refit._replace(phases={"refit": amounts}))
        least = max(part.least_bytes for part in parts)
        most = max(part.least_bytes + part.optional_bytes for part in parts)
        return Work(merged(*(part.phases for part in parts)), least, most - least)

    is_pipeline = last_step(search.estimator) is not search.estimator
    assumption = "Only the pipeline's last step is counted, on data of X's shape." * is_pipeline
    n_tasks = folds[0] * len(set(chains(search.estimator, candidates)))
    job = Job(data, work, assumption=assumption, n_tasks=n_tasks, needs_whole_input=True)
    return job, requested_device(first.device)


def cluster_job(grader: Grader) -> tuple[Job, str]:
    """Where the cost is unknown, it is taken to be worth every worker."""
    with suppress(TypeError, ValueError):  # The fits will say what is wrong, if anything is.
        job, _ = search_job(grader.search, grader.candidates, grader.X, grader.y, grader.splits)
        return job, settings().device
    data, n_fits = DataProfile.of_shape(num_samples(grader.X), 1), len(grader.wanted)

    def work(data: DataProfile, machine: Machine) -> Work:
        return Work({"other fits": [_UNKNOWN_FIT(n_fits * machine.share)]})

    return Job(data, work, n_tasks=n_fits, needs_whole_input=True), settings().device


def chains(estimator: Any, candidates: list[dict[str, Any]]) -> list[int]:
    """For each candidate, the first of those that can start from each other's solutions."""
    chained, firsts = getattr(last_step(estimator), "_chained_parameter", None), dict[str, int]()
    others = (
        {name: value for name, value in own.items() if name.rpartition("__")[2] != chained}
        for own in candidates
    )
    return [firsts.setdefault(repr(own), number) for number, own in enumerate(others)]


def _shared(work: Work, share: float) -> Work:
    """Every worker loads all of X."""
    phases = {
        name: own if name in ("plan", "load") else repeated(share, own)
        for name, own in work.phases.items()
    }
    return work._replace(phases=phases)


def _valid_models(estimator: Any, candidates: list[dict[str, Any]]) -> list[Estimator]:
    """The others would fail at once, and get `error_score`."""
    models, errors = [], []
    for own in candidates:
        model = last_step(with_settings(estimator, own))
        if not isinstance(model, Estimator):
            raise TypeError(f"explain needs a search over breakeven's estimators; got {model!r}.")
        try:
            model._validate_params()
            models.append(model)
        except ValueError as error:
            errors.append(error)
    if not models:
        raise errors[0] if errors else ValueError("The search has no candidates.")
    return models


def _folds(cv: Any, n_rows: int) -> tuple[int, float]:
    """Their number, and the share of the rows that one trains on."""
    if isinstance(cv, Iterator):
        raise ValueError("explain would use up this cv. Pass a splitter, or a list of splits.")
    splitter, rows = check_cv(deepcopy(cv)), np.broadcast_to(0, (n_rows, 1))
    try:
        n_folds = splitter.get_n_splits(rows)
    except ValueError as error:
        raise ValueError(f"explain cannot count the folds of {cv}. Pass its splits.") from error
    with suppress(TypeError, ValueError):  # It may need y or groups, which a shape does not have.
        if n_rows <= _MOST_SPLIT_ROWS:
            return n_folds, len(next(splitter.split(rows))[0]) / n_rows
    return n_folds, 1 - 1 / max(n_folds, 2)

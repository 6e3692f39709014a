"""The cost model of a sweep that runs as concurrent fits."""

import math
import random
from contextlib import suppress
from dataclasses import replace

from breakeven.execution.sweep import SweepSummary
from breakeven.planner import overheads
from breakeven.planner.job import Job
from breakeven.planner.machine import Machine
from breakeven.planner.work import Amount, Bound, DataSummary, Operation, Work

_MAX_FITS_PER_GPU = 8
_CACHED_PHASES = "find bins", "load and bin"  # A fold's fits usually share these.
_MAX_RESIDENT_FRACTION = 0.15  # The GPU holds the whole input, and the folds in progress.
_BYTES_PER_INPUT_BYTE, _BYTES_PER_ROW = 4, 256  # One fit may need this much.
# A random sample stands for a larger grid. One candidate alone can misjudge it tenfold.
_MAX_COSTED_MODELS = 32

_TRIAL = Operation("Python in a fit", serial=3.4e-3, gpu=1e-2, bound=Bound.LATENCY)
_FOLD_COPY_BYTE = Operation("copying each fold", serial=5.2e-10, gpu=2.5e-12, bound=Bound.MEMORY)


def keeps_resident(data: DataSummary, machine: Machine) -> bool:
    """Whether the input is loaded on the GPU once, and the folds are cut from it there."""
    return machine.is_gpu and data.n_bytes < _MAX_RESIDENT_FRACTION * machine.capacity


def can_keep_folds(n_folds: int, data: DataSummary, machine: Machine) -> bool:
    """Whether all folds' rows and bins would leave half of the device's memory for the fits."""
    return n_folds * (data.n_bytes + 2 * data.n_stored) < machine.capacity / 2


def fits_at_once(n_trials: int, data: DataSummary, machine: Machine) -> int:
    """The number of concurrent fits that the device's threads and memory allow."""
    bytes_per_fit = _BYTES_PER_INPUT_BYTE * data.n_bytes + _BYTES_PER_ROW * data.n_rows
    max_fits = _MAX_FITS_PER_GPU if machine.is_gpu else machine.threads
    return max(min(max_fits, int(machine.capacity // bytes_per_fit), n_trials), 1)


def concurrent_fits_job(summary: SweepSummary, data: DataSummary, n_classes: int) -> Job:
    """The job of fitting and scoring every candidate on every fold."""
    models, n_trials = summary.models, len(summary.models) * summary.n_folds
    costed = random.Random(0).sample(models, min(len(models), _MAX_COSTED_MODELS))
    training, held_out = _split(data, summary)
    jobs: list[tuple[Job, Job]] = []
    for model in costed:
        with suppress(ValueError):  # Its fit will report the bad parameter.
            fit = model._fit_job(training, n_classes)
            jobs.append((fit, model._scoring_job(training, held_out, n_classes)))

    def work(data: DataSummary, machine: Machine) -> Work:
        n_fits, is_resident = fits_at_once(n_trials, data, machine), keeps_resident(data, machine)
        per_fit = machine._replace(threads=max(machine.threads // n_fits, 1))
        loaded = replace(data, is_file=False, gpu_index=0) if is_resident else data
        training, held_out = _split(loaded, summary)
        amounts = [_TRIAL(n_trials), _FOLD_COPY_BYTE(summary.n_folds * data.n_bytes)]
        min_bytes = max_bytes = 0.0
        for fit, score in jobs:
            fitting, scoring = fit.work(training, per_fit), score.work(held_out, per_fit)
            for name, phase in [*fitting.phases.items(), *scoring.phases.items()]:
                times = summary.n_folds if name in _CACHED_PHASES else n_trials
                amounts += [_overlap(each, times / len(costed), n_fits, per_fit) for each in phase]
            min_bytes = max(min_bytes, fitting.min_bytes)
            max_bytes = max(max_bytes, fitting.min_bytes + fitting.optional_bytes)
        phases = {
            "plan": overheads.validation(data.n_rows),
            "load": overheads.input_pass(data, machine) if is_resident else [],
            "fit": amounts,
            "score": [overheads.SCORE(n_trials)],
        }
        input_bytes = 3 * data.n_bytes * (is_resident or not machine.is_gpu)
        return Work(phases, min_bytes, n_fits * max_bytes - min_bytes + input_bytes)

    return Job(data, work)


def _split(data: DataSummary, summary: SweepSummary) -> tuple[DataSummary, DataSummary]:
    """The summaries of one fold's training rows and held-out rows."""
    n_training = max(round(summary.training_fraction * data.n_rows), 1)
    return data.with_rows(n_training), data.with_rows(max(data.n_rows - n_training, 1))


def _overlap(amount: Amount, times: float, n_fits: int, per_fit: Machine) -> Amount:
    """Repeat an amount of work so many times, by `n_fits` concurrent fits.

    On the CPU their threads add up. On a GPU they only hide some of each other's latency.
    """
    operation, count, threads = amount
    if not per_fit.is_gpu:
        return operation(count * times, n_fits * per_fit.team_size(threads))
    hidden = math.sqrt(n_fits) if operation.bound is Bound.LATENCY else 1
    return operation(count * times / hidden, per_fit.team_size(threads))

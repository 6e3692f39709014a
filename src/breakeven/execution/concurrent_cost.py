"""The work of fits that run side by side, and how many of them do."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from breakeven.execution.sweep import SweepSummary
from breakeven.planner import traffic
from breakeven.planner.job import Job
from breakeven.planner.machine import Machine
from breakeven.planner.work import Amount, DataProfile, Limit, Operation, Work

FITS_ON_A_GPU = 8
CACHED_PHASES = "find bins", "load and bin"  # A fold's fits share them.
_MOST_RESIDENT_SHARE = 0.15  # It is held whole, and for the folds in progress.
_BYTES_A_BYTE, _BYTES_A_ROW = 4, 256  # that one fit may need
_MOST_COSTED_MODELS, _GOLDEN_RATIO = 8, 1.618

_TRIAL = Operation("taking turns at Python", serial=3.4e-3, gpu=1e-2, limit=Limit.LATENCY)
_DEALT_BYTE = Operation("copying each fold", serial=5.2e-10, gpu=2.5e-12, limit=Limit.MEMORY)


def keeps_resident(data: DataProfile, machine: Machine) -> bool:
    return machine.is_gpu and data.n_bytes < _MOST_RESIDENT_SHARE * machine.capacity


def fits_at_once(n_trials: int, data: DataProfile, machine: Machine) -> int:
    affordable = int(
        machine.capacity // (_BYTES_A_BYTE * data.n_bytes + _BYTES_A_ROW * data.n_rows)
    )
    return max(min(FITS_ON_A_GPU if machine.is_gpu else machine.threads, affordable, n_trials), 1)


def concurrent_fits_job(outline: SweepSummary, data: DataProfile, n_classes: int) -> Job:
    training, exam = _fold(data, outline)
    jobs: list[tuple[Job, Job]] = []
    costed = _sample(outline.models)
    for model in costed:
        with suppress(ValueError):  # Its fit will say so.
            fit = model._fit_job(training, n_classes)
            jobs.append((fit, model._scoring_job(training, exam, n_classes)))

    def work(data: DataProfile, machine: Machine) -> Work:
        n_trials = len(outline.models) * outline.n_folds
        crowd, is_held = fits_at_once(n_trials, data, machine), keeps_resident(data, machine)
        own = machine._replace(threads=max(machine.threads // crowd, 1))
        training, exam = _fold(
            replace(data, is_file=False, gpu_index=0) if is_held else data, outline
        )
        amounts, least_bytes, most_bytes = [], 0.0, 0.0
        for place, (fit, score) in enumerate(jobs):
            fitting = fit.work(training, own)
            for name, its in [*fitting.phases.items(), *score.work(exam, own).phases.items()]:
                if name not in CACHED_PHASES:
                    amounts += _crowded(n_trials / len(costed), its, crowd, own)
                elif not place:
                    amounts += _crowded(outline.n_folds, its, crowd, own)
            least_bytes = max(least_bytes, fitting.least_bytes)
            most_bytes = max(most_bytes, fitting.least_bytes + fitting.optional_bytes)
        shared = [_TRIAL(n_trials), _DEALT_BYTE(outline.n_folds * data.n_bytes)]
        whole = {
            "plan": traffic.checking(data.n_rows),
            "load": traffic.reading(data, machine) if is_held else [],
            "fit": amounts + shared,
            "score": [traffic.SCORE(n_trials)],
        }
        held_bytes = 3 * data.n_bytes * (is_held or not machine.is_gpu)
        return Work(whole, least_bytes, crowd * most_bytes - least_bytes + held_bytes)

    return Job(data, work)


def _sample(models: list[Any]) -> list[Any]:
    """One from each stretch, at uneven places, since a stride could keep in step with a grid."""
    count = min(len(models), _MOST_COSTED_MODELS)
    return [models[int((i + i * _GOLDEN_RATIO % 1) * len(models) / count)] for i in range(count)]


def _fold(data: DataProfile, outline: SweepSummary) -> tuple[DataProfile, DataProfile]:
    n_trained = max(round(outline.training_share * data.n_rows), 1)
    return data.with_rows(n_trained), data.with_rows(max(data.n_rows - n_trained, 1))


def _crowded(times: float, amounts: list[Amount], crowd: int, own: Machine) -> list[Amount]:
    """Fits on the CPU add their threads. On a GPU, they fill some of each other's waits."""
    most, waits = own.threads, Limit.LATENCY
    teams, overlap = (1, math.sqrt(crowd)) if own.is_gpu else (crowd, 1)
    return [
        (
            operation,
            count * times / (overlap if operation.limit is waits else 1),
            # `Machine.team`, without the call that would slow a search's decision.
            teams * (most if threads > most else int(threads) or 1),
        )
        for operation, count, threads in amounts
    ]

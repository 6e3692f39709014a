"""`svd_solver="randomized"`: subspace iteration with a fixed number of passes and no test.

It starts from the same random draw as scikit-learn and makes the same products, so one
`random_state` gives the same approximation in both.
"""

import numpy as np

from breakeven.data.memory import HostMemory
from breakeven.decomposition.algebra import Spectrum, eigh, orthonormalize, right_singular
from breakeven.decomposition.problem import Problem
from breakeven.decomposition.stages import Stages
from breakeven.utils.arrays import HostArray


def power_iterations(iterated_power: int | str, count: int, max_count: int) -> int:
    if isinstance(iterated_power, str):
        return 7 if count < 0.1 * max_count else 4
    return iterated_power


def solve_randomized(
    stages: Stages, problem: Problem, size: int, n_iterations: int, rng: np.random.RandomState
) -> Spectrum:
    start = rng.normal(size=(min(stages.shape), size)).T[: min(stages.shape)]
    for dtype in problem.precisions():
        spectrum = _iterate(stages.centred(problem.centring, dtype), start, n_iterations, problem)
        if problem.is_resolved(spectrum.values, dtype):
            break
    return spectrum.leading(problem.count(spectrum.values))


def _iterate(stages: Stages, start: HostArray, n_iterations: int, problem: Problem) -> Spectrum:
    memory, is_wide = stages.memory, stages.shape[0] < stages.shape[1]
    block = memory.send(stages.back_project(start) / problem.trace**0.5 if is_wide else start)
    for _ in range(n_iterations):
        block = stages.normal(orthonormalize(block, memory)) / problem.trace
    block = orthonormalize(block, memory)
    block, images = memory.fetch(block), memory.fetch(stages.normal(block))
    values, rotation = eigh(images @ block.T, HostMemory())
    if is_wide:
        return Spectrum(values, rotation @ block)
    # These rows are Uᵀ A, for orthonormal columns U that span A blockᵀ.
    sizes = np.sqrt(values.clip(values[0] * np.finfo(float).eps))
    return right_singular(rotation @ images / sizes[:, None])

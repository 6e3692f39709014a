"""Decision values from dot products. Kernel values are summed as they are made, and not stored."""

import numpy as np

from breakeven.cpu.jit import compiled_reordering
from breakeven.cpu.team import Member, run_team, static_range, team_size
from breakeven.svm.cpu.kernel_functions import evaluate_kernel
from breakeven.svm.kernel_functions import KernelParams
from breakeven.svm.structs import QueryRows, SupportVectors
from breakeven.utils.arrays import HostArray

_MIN_VALUES_PER_THREAD = 1 << 16
# A chunk of support vectors' coefficients stays in the L1 cache for a whole group of queries.
_CHUNK_SIZE, _GROUP_SIZE = 256, 32


def add_kernel_terms(
    kernel: KernelParams, support: SupportVectors, queries: QueryRows, out: HostArray
) -> None:
    """Add coefficient * K(support vector, query) to `out[query, problem]`, for every term."""
    n_threads = team_size(len(out) * len(support.columns), _MIN_VALUES_PER_THREAD)
    run_team(min(n_threads, len(out)), _add_kernel_terms, kernel, support, queries, out)


@compiled_reordering
def _add_kernel_terms(
    member: Member, kernel: KernelParams, support: SupportVectors, rows: QueryRows, out: HostArray
) -> None:
    # Numba would take the rows of an unpacked matrix to be strided, which is five times slower.
    dots = np.empty(_CHUNK_SIZE, support.sq_norms.dtype)
    values = np.empty_like(dots)
    start, stop = static_range(member, len(out), 1)
    for group in range(start, stop, _GROUP_SIZE):
        for label in range(support.n_classes):
            end = support.class_starts[label + 1]
            for first in range(support.class_starts[label], end, _CHUNK_SIZE):
                chunk = slice(first, min(first + _CHUNK_SIZE, end))
                columns, sq_norms = support.columns[chunk], support.sq_norms[chunk]
                for query in range(group, min(group + _GROUP_SIZE, stop)):
                    all_dots, sq_norm = rows.dots[rows.slots[query]], rows.sq_norms[query]
                    for i in range(len(columns)):
                        dots[i] = all_dots[np.uint32(columns[i])]
                    evaluate_kernel(kernel, dots[: len(columns)], sq_norm, sq_norms, values)
                    for other in range(len(support.coefficients)):
                        coefficients, total = support.coefficients[other][chunk], 0.0
                        for i in range(len(columns)):
                            total += coefficients[i] * values[i]
                        out[query, _pair_index(label, other, support.n_classes)] += total


@compiled_reordering
def _pair_index(label: int, other: int, n_classes: int) -> int:
    """Compute `pair_table(n_classes)[label, other]`, where `other` is a row of coefficients."""
    first, second = (other, label) if other < label else (label, other + 1)
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1

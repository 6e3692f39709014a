"""Decision values from dot products. Kernel values are summed as they are made, and not stored."""

import numpy as np

from breakeven.cpu.jit import compiled_reordering
from breakeven.cpu.team import Member, is_cancelled, run_team, static_range, team_size
from breakeven.svm.cpu.kernel_functions import evaluate_kernel
from breakeven.svm.kernel_functions import KernelParams
from breakeven.svm.structs import QueryRows, SupportVectors
from breakeven.utils.arrays import HostArray, ceil_div, round_up, slices
from breakeven.utils.config import n_threads

_MIN_VALUES_PER_THREAD = 1 << 16
# A chunk of support vectors' coefficients stays in the L1 cache for a whole group of queries.
_CHUNK_SIZE, _GROUP_SIZE = 256, 32
# A smaller tile would stay in a nearer cache, but its thread would wait for the GIL more often.
_MIN_TILE_HEIGHT, _MAX_TILE_HEIGHT, _TILE_WIDTH = 64, 320, 1024


def add_kernel_terms(
    kernel: KernelParams, support: SupportVectors, queries: QueryRows, out: HostArray
) -> None:
    """Add coefficient * K(support vector, query) to `out[query, problem]`, for every term."""

    def add_part(member: Member) -> None:
        part = slice(*static_range(member, len(out), 1))
        rows = QueryRows(queries.dots, queries.slots[part], queries.sq_norms[part])
        _add_terms(kernel, support, 0, len(support.columns), rows, out[part])

    size = team_size(len(out) * len(support.columns), _MIN_VALUES_PER_THREAD)
    run_team(min(size, len(out)), add_part)


def has_enough_queries(n_queries: int) -> bool:
    """Whether `add_dense_terms` would keep all threads busy."""
    return n_queries >= _MIN_TILE_HEIGHT * n_threads()


def add_dense_terms(
    kernel: KernelParams,
    support: SupportVectors,
    vectors: HostArray,
    queries: HostArray,
    sq_norms: HostArray,
    out: HostArray,
) -> None:
    """Do the same from the rows. A thread uses each tile of products while it is in the cache."""

    def add_tiles(member: Member) -> None:
        dots = np.empty((height, min(len(vectors), _TILE_WIDTH)), vectors.dtype)
        for part in parts:
            rows = QueryRows(dots, slots, sq_norms[part])
            for columns in slices(len(vectors), _TILE_WIDTH):
                if is_cancelled(member):
                    return
                tile = dots[: part.stop - part.start, : columns.stop - columns.start]
                with np.errstate(over="ignore", invalid="ignore"):
                    np.matmul(queries[part], vectors[columns].T, out=tile)
                _add_terms(kernel, in_tiles, columns.start, columns.stop, rows, out[part])

    size = team_size(len(out) * len(vectors), _MIN_VALUES_PER_THREAD)
    height = ceil_div(len(out), round_up(ceil_div(len(out), _MAX_TILE_HEIGHT), size))
    slots, parts = np.arange(height, dtype=np.int32), iter(list(slices(len(out), height)))
    in_tiles = support._replace(columns=support.columns % _TILE_WIDTH)
    run_team(size, add_tiles)


@compiled_reordering
def _add_terms(
    kernel: KernelParams,
    support: SupportVectors,
    first_vector: int,
    stop_vector: int,
    rows: QueryRows,
    out: HostArray,
) -> None:
    # Numba would take the rows of an unpacked matrix to be strided, which is five times slower.
    dots = np.empty(_CHUNK_SIZE, support.sq_norms.dtype)
    values = np.empty_like(dots)
    for group in range(0, len(out), _GROUP_SIZE):
        for label in range(support.n_classes):
            end = min(support.class_starts[label + 1], stop_vector)
            for first in range(max(support.class_starts[label], first_vector), end, _CHUNK_SIZE):
                chunk = slice(first, min(first + _CHUNK_SIZE, end))
                columns, sq_norms = support.columns[chunk], support.sq_norms[chunk]
                for query in range(group, min(group + _GROUP_SIZE, len(out))):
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

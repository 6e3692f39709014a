"""Decision values from dot products, with the kernel applied on the way."""

import numpy as np

from breakeven.cpu.jit import compiled_reordering
from breakeven.cpu.team import Member, run_team, share, team_size
from breakeven.svm.cpu.similarity import evaluate
from breakeven.svm.layout import Queries, Terms
from breakeven.svm.similarity import Kernel
from breakeven.utils.arrays import HostArray

_LEAST_SHARE_CELLS = 1 << 16
# A chunk of coefficients stays in the nearest cache while a group of queries meets it.
_CHUNK, _GROUP = 256, 32


def add_terms(kernel: Kernel, terms: Terms, queries: Queries, out: HostArray) -> None:
    size = team_size(len(out) * len(terms.columns), _LEAST_SHARE_CELLS)
    run_team(min(size, len(out)), _add_terms, kernel, terms, queries, out)


@compiled_reordering
def _add_terms(
    member: Member, kernel: Kernel, terms: Terms, queries: Queries, out: HostArray
) -> None:
    dots, values = np.empty((2, _CHUNK), terms.norms.dtype)
    start, stop = share(member, len(out), 1)
    for group in range(start, stop, _GROUP):
        for own in range(terms.n_classes):
            end = terms.class_starts[own + 1]
            for first in range(terms.class_starts[own], end, _CHUNK):
                chunk = slice(first, min(first + _CHUNK, end))
                columns, norms = terms.columns[chunk], terms.norms[chunk]
                for query in range(group, min(group + _GROUP, stop)):
                    source = queries.products[queries.slots[query]]
                    for i in range(len(columns)):
                        dots[i] = source[np.uint32(columns[i])]
                    evaluate(kernel, dots[: len(columns)], queries.norms[query], norms, values)
                    for row in range(len(terms.coefficients)):
                        coefficients, total = terms.coefficients[row][chunk], 0.0
                        for i in range(len(columns)):
                            total += coefficients[i] * values[i]
                        out[query, _pair_of(own, row, terms.n_classes)] += total


@compiled_reordering
def _pair_of(own: int, row: int, n_classes: int) -> int:
    """The problem that a class's coefficients in that row belong to."""
    first, second = (row, own) if row < own else (own, row + 1)
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1

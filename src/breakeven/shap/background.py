"""`Background`: the rows against which interventional values are taken, as patterns by leaf."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import comb

from breakeven.cpu.team import run_team_interruptibly, team_size
from breakeven.shap.cost import MIN_WORK_PER_THREAD
from breakeven.shap.cpu.interventional import bound_patterns, find_patterns
from breakeven.shap.scalar_trees import ScalarTrees
from breakeven.shap.structs import WORD_BITS, Patterns
from breakeven.utils.arrays import HostArray, ceil_div

MAX_PART_PATTERNS = 1 << 22  # A model with more is taken in parts, so that memory stays bounded.


class Background:
    """`tiles` holds the used columns of `n_rows` rows, as `as_tiles` gives them.

    Attributes
    ----------
    max_patterns : int
        An upper bound on the number of patterns of all leaves.
    """

    def __init__(self, trees: ScalarTrees, tiles: HostArray, n_rows: int) -> None:
        self._trees, self._tiles, self.n_rows = trees, tiles, n_rows
        bounds = np.zeros(2 * trees.n_splits + 1, np.int64)
        bound_patterns(trees.table.splits, n_rows, bounds[1:])
        self._starts = np.cumsum(bounds, out=bounds)
        self.max_patterns = int(self._starts[-1])
        cuts = self._starts[::2].searchsorted(np.arange(0, self.max_patterns, MAX_PART_PATTERNS))
        self._spans = list(pairwise(np.union1d(cuts, trees.n_splits).tolist()))

    @cached_property
    def weights(self) -> HostArray:
        """At [a, b], the weight of a row that misses b slots, for one that misses a others."""
        a, b = np.indices((self._trees.max_slots + 1,) * 2)
        return 1 / comb(a + b, a) / self.n_rows

    def parts(self) -> Iterator[Patterns]:
        """Yield the patterns of all leaves. They are kept for later calls if they are one part."""
        if len(self._spans) == 1:
            yield self._only_part
        else:
            yield from (self._find_part(*span) for span in self._spans)

    @cached_property
    def _only_part(self) -> Patterns:
        return self._find_part(*self._spans[0])

    def _find_part(self, first: int, stop: int) -> Patterns:
        starts = self._starts[2 * first : 2 * stop + 1] - self._starts[2 * first]
        n_words, room = ceil_div(self._trees.max_slots, WORD_BITS), starts[-1]
        by_pattern = (np.zeros(shape, np.int32) for shape in ((room, n_words), room, room))
        patterns = Patterns(first, stop - first, n_words, starts, starts.copy(), *by_pattern)
        size = team_size(patterns.n_splits * self.n_rows * 8, MIN_WORK_PER_THREAD)
        rows = self._tiles, self.n_rows
        run_team_interruptibly(size, find_patterns, self._trees.table, *rows, patterns)
        return patterns

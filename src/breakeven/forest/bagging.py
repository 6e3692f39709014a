"""Which rows each tree learns from, and with what integer weights."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled, compiled_inline
from breakeven.cpu.team import Member, is_cancelled, run_team, run_team_interruptibly, team_size
from breakeven.trees.draws import Purpose, key_for, mix, uniform
from breakeven.trees.ensemble import MOST_ROWS
from breakeven.utils.arrays import HostArray, ceil_div
from breakeven.utils.warnings import warn

_MOST_ROW_WEIGHT, _MOST_BAG_WEIGHT = 2**30, 2**40
_LEAST_SHARE_DRAWS = _DRAWS_A_LOOK = 1 << 17


class Bags(NamedTuple):
    """As in scikit-learn, weights are the rows' chances if bags are drawn."""

    seed: int
    n_rows: int
    n_draws: int
    cumulative_chances: HostArray

    @classmethod
    def of(
        cls, seed: int, n_rows: int, weights: HostArray | None, bootstrap: bool, max_samples: Any
    ) -> "Bags":
        if not bootstrap:
            return cls(seed, n_rows, 0, np.empty(0))
        chances = np.empty(0) if weights is None else np.cumsum(weights / weights.max())
        return cls(seed, n_rows, _count_draws(n_rows, weights, max_samples), chances)

    @property
    def expected_size(self) -> int:
        """In distinct rows. Unequal chances give fewer."""
        share = -math.expm1(-self.n_draws / self.n_rows) if self.n_draws else 1
        return math.ceil(share * self.n_rows)

    def key(self, tree: int) -> int:
        return mix(key_for(self.seed, Purpose.TREE_ROWS), tree)

    def rows(self, tree: int) -> HostArray:
        """With repeats."""
        (counts,) = run_team(1, self._counts, tree)
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), counts)

    def _counts(self, member: Member, tree: int) -> HostArray:
        counts = np.empty(self.n_rows, np.int32)
        chances = np.require(self.cumulative_chances, requirements="W")
        count_rows(member, self.key(tree), self.n_draws, chances, counts)
        return counts

    def membership(self, n_trees: int) -> HostArray:
        """Bit `tree % 8` of `[tree // 8, row]` says whether the row is in the tree's bag."""

        def mark(member: Member) -> None:
            for group in range(member.rank, len(bits), member.size):
                for tree in range(n_trees)[8 * group :][:8]:
                    if is_cancelled(member):
                        return
                    bits[group] |= (self._counts(member, tree) > 0).view(np.uint8) << tree % 8

        bits = np.zeros((ceil_div(n_trees, 8), self.n_rows), np.uint8)
        run_team_interruptibly(min(self._team_size(n_trees), len(bits)), mark)
        return bits

    def balance(self, trees: range, channels: HostArray, n_classes: int) -> tuple[HostArray, ...]:
        """For "balanced_subsample": each tree's factor on each class, and its bag's weight."""

        def weigh(member: Member) -> None:
            for i in range(member.rank, len(trees), member.size):
                counts = self._counts(member, trees[i])
                if is_cancelled(member):
                    return
                for own in channels:
                    sizes = np.bincount(own, counts, n_classes)
                    seen = sizes > 0
                    factors[i, seen] = self.n_draws / (seen.sum() * sizes[seen])
                factors[i, : channels[0].max() + 1] *= _unit(counts * factors[i, channels].prod(0))
                totals[i] = _total_weight(counts, channels, factors[i])

        factors, totals = np.zeros((len(trees), n_classes)), np.empty(len(trees), np.int64)
        run_team_interruptibly(min(self._team_size(len(trees)), len(trees)), weigh)
        return factors, totals

    def _team_size(self, n_trees: int) -> int:
        return team_size(n_trees * self.n_draws, _LEAST_SHARE_DRAWS)


def integer_weights(weights: HostArray | None) -> HostArray:
    """Scaled by a power of two, which keeps the ratios of integers. Only zero gives zero."""
    if weights is None:
        return np.empty(0, np.uint32)
    weights = np.ldexp(weights, -math.frexp(weights.max())[1])
    return np.maximum(np.rint(weights * _unit(weights)), weights > 0).astype(np.uint32)


def _unit(weights: HostArray) -> float:
    most = min(_MOST_ROW_WEIGHT / weights.max(), _MOST_BAG_WEIGHT / weights.sum())
    return math.ldexp(0.5, math.frexp(most)[1])


def _count_draws(n_rows: int, weights: HostArray | None, max_samples: Any) -> int:
    if max_samples is None:
        return n_rows
    n_draws, total = max_samples, n_rows if weights is None else weights.sum()
    if not isinstance(max_samples, Integral):
        n_draws = max(max_samples * total, 1)
        if n_draws < max(10, n_rows ** (1 / 3)):
            warn(
                f"Using the fractional value max_samples={max_samples} on a total weight of "
                f"{total:g} results in a low number ({int(n_draws)}) of bootstrap samples."
            )
    if n_draws > MOST_ROWS:
        raise ValueError(f"max_samples means {n_draws:,.0f} draws, and the most is {MOST_ROWS:,}.")
    return int(n_draws)


@compiled
def count_rows(
    member: Member, key: int, n_draws: int, cumulative_chances: HostArray, counts: HostArray
) -> None:
    counts[:] = n_draws == 0
    for draw in range(n_draws):
        if draw % _DRAWS_A_LOOK == _DRAWS_A_LOOK - 1 and is_cancelled(member):
            return
        if len(cumulative_chances):
            point = uniform(key, draw) * cumulative_chances[-1]
            counts[np.searchsorted(cumulative_chances, point, side="right")] += 1
        else:
            counts[np.uint32(uniform(key, draw) * len(counts))] += 1


@compiled_inline
def balanced_weight(count: int, channels: HostArray, row: int, factors: HostArray) -> int:
    weight = np.float64(count)
    for output in range(len(channels)):
        weight *= factors[int(channels[output, row])]
    return max(int(np.rint(weight)), 1)


@compiled
def _total_weight(counts: HostArray, channels: HostArray, factors: HostArray) -> int:
    total = 0
    for row, count in enumerate(counts):
        total += balanced_weight(count, channels, row, factors) if count else 0
    return total

"""Bootstrap samples, and the integer weights of their rows. The twin of cuda/bootstrap.cu."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled, compiled_inline
from breakeven.cpu.team import Member, is_cancelled, run_team, run_team_interruptibly, team_size
from breakeven.data.remote import fetch
from breakeven.trees.ensemble import MAX_ROWS
from breakeven.trees.rng import Purpose, key_for, mix, uniform
from breakeven.utils.arrays import HostArray, ceil_div
from breakeven.utils.warnings import warn

_MAX_ROW_WEIGHT, _MAX_TOTAL_WEIGHT = 2**30, 2**40
_MIN_DRAWS_PER_THREAD = _DRAWS_PER_CANCEL_CHECK = 1 << 17


class BootstrapSampler(NamedTuple):
    """Draws any tree's bootstrap sample from the seed, so that no sample has to be stored.

    As in scikit-learn, a row's chance of being drawn is proportional to its `sample_weight`.
    A fitted forest stores these fields, in this order, as `_bags`.
    """

    seed: int
    n_rows: int
    n_draws: int  # 0 without `bootstrap`: every row is then taken once
    cumulative_weights: HostArray  # empty if all rows are equally likely

    @property
    def expected_size(self) -> int:
        """The expected number of distinct rows in a sample. Unequal weights give fewer."""
        fraction = -math.expm1(-self.n_draws / self.n_rows) if self.n_draws else 1
        return math.ceil(fraction * self.n_rows)

    def key(self, tree: int) -> int:
        return mix(key_for(self.seed, Purpose.TREE_ROWS), tree)

    def rows(self, tree: int) -> HostArray:
        """The tree's bootstrap sample, in ascending order and with repeats."""
        (counts,) = run_team(1, self._row_counts, tree)
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), counts)

    def in_bag_bits(self, n_trees: int) -> HostArray:
        """A bit matrix: bit `tree % 8` of `[tree // 8, row]` is set if the tree drew the row."""

        def mark(member: Member) -> None:
            for byte in range(member.rank, len(bits), member.size):
                for tree in range(n_trees)[8 * byte :][:8]:
                    if is_cancelled(member):
                        return
                    bits[byte] |= (self._row_counts(member, tree) > 0).view(np.uint8) << tree % 8

        bits = np.zeros((ceil_div(n_trees, 8), self.n_rows), np.uint8)
        run_team_interruptibly(min(self._team_size(n_trees), len(bits)), mark)
        return bits

    def balance(self, trees: range, channels: HostArray, n_classes: int) -> tuple[HostArray, ...]:
        """Compute "balanced_subsample": factors as [tree, class], and each tree's total weight."""

        def weigh(member: Member) -> None:
            for i in range(member.rank, len(trees), member.size):
                counts = self._row_counts(member, trees[i])
                if is_cancelled(member):
                    return
                for output_channels in channels:
                    sizes = np.bincount(output_channels, counts, n_classes)
                    seen = sizes > 0
                    factors[i, seen] = self.n_draws / (seen.sum() * sizes[seen])
                # A row's factors are multiplied, so only the first output's carry the scale.
                scale = _weight_scale(counts * factors[i, channels].prod(0))
                factors[i, : channels[0].max() + 1] *= scale
                totals[i] = _total_weight(counts, channels, factors[i])

        factors, totals = np.zeros((len(trees), n_classes)), np.empty(len(trees), np.int64)
        run_team_interruptibly(min(self._team_size(len(trees)), len(trees)), weigh)
        return factors, totals

    def _row_counts(self, member: Member, tree: int) -> HostArray:
        counts = np.empty(self.n_rows, np.int32)
        # A loaded model's array may be read-only, for which Numba would compile the kernel again.
        cumulative = np.require(self.cumulative_weights, requirements="W")
        draw_rows(member, self.key(tree), self.n_draws, cumulative, counts)
        return counts

    def _team_size(self, n_trees: int) -> int:
        return team_size(n_trees * self.n_draws, _MIN_DRAWS_PER_THREAD)


def make_sampler(
    seed: int, n_rows: int, weights: HostArray | None, bootstrap: bool, max_samples: Any
) -> BootstrapSampler:
    if not bootstrap:
        return BootstrapSampler(seed, n_rows, 0, np.empty(0))
    weights = fetch(weights)  # The fitted forest keeps them, to draw its samples again.
    cumulative = np.empty(0) if weights is None else np.cumsum(weights / weights.max())
    return BootstrapSampler(seed, n_rows, _count_draws(n_rows, weights, max_samples), cumulative)


def quantize_weights(weights: HostArray | None) -> HostArray:
    """Scale weights by a power of two, and round them to uint32. Only zero becomes zero.

    Whole numbers keep their ratios if none exceeds 2**30 and their sum is at most 2**40.
    """
    if weights is None:
        return np.empty(0, np.uint32)
    weights = np.ldexp(weights, -math.frexp(weights.max())[1])
    return np.maximum(np.rint(weights * _weight_scale(weights)), weights > 0).astype(np.uint32)


def _weight_scale(weights: HostArray) -> float:
    """The largest power of two that keeps each weight, and their sum, within its limit."""
    limit = min(_MAX_ROW_WEIGHT / weights.max(), _MAX_TOTAL_WEIGHT / weights.sum())
    return math.ldexp(0.5, math.frexp(limit)[1])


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
    if n_draws > MAX_ROWS:
        raise ValueError(f"max_samples means {n_draws:,.0f} draws, and the most is {MAX_ROWS:,}.")
    return int(n_draws)


@compiled
def draw_rows(
    member: Member, key: int, n_draws: int, cumulative_weights: HostArray, counts: HostArray
) -> None:
    """Draw rows with replacement, and write how often each was drawn to `counts`."""
    counts[:] = n_draws == 0
    for draw in range(n_draws):
        if draw % _DRAWS_PER_CANCEL_CHECK == _DRAWS_PER_CANCEL_CHECK - 1 and is_cancelled(member):
            return
        if len(cumulative_weights):
            point = uniform(key, draw) * cumulative_weights[-1]
            counts[np.searchsorted(cumulative_weights, point, side="right")] += 1
        else:
            counts[np.uint32(uniform(key, draw) * len(counts))] += 1


@compiled_inline
def balanced_weight(count: int, channels: HostArray, row: int, class_factors: HostArray) -> int:
    """The weight of a row that was drawn `count` times, under "balanced_subsample"."""
    weight = np.float64(count)
    for output in range(len(channels)):
        weight *= class_factors[int(channels[output, row])]
    return max(int(np.rint(weight)), 1)


@compiled
def _total_weight(counts: HostArray, channels: HostArray, class_factors: HostArray) -> int:
    total = 0
    for row, count in enumerate(counts):
        total += balanced_weight(count, channels, row, class_factors) if count else 0
    return total

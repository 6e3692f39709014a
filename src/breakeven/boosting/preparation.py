"""A problem's rows on the device: binned, with their targets and their starting predictions."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from breakeven.boosting.cpu.lists import MOST_LISTED_SHARE, SparseCodes
from breakeven.boosting.holdout import Rows
from breakeven.boosting.layout import GROUP, LARGER_SIDE, Data
from breakeven.boosting.problem import Problem
from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import HostMemory, Memory
from breakeven.data.source import Source
from breakeven.data.transpose import by_column
from breakeven.execution.fold_cache import cached_for_fold
from breakeven.execution.local import Context
from breakeven.trees.bin_sample import BinSample, draw_bin_sample
from breakeven.trees.binning import Bins, Encoder, empty_codes
from breakeven.trees.blocks import float_blocks
from breakeven.trees.categories import encode_text
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.inference import add_values
from breakeven.trees.sparse import codes_of_zero, stored_codes
from breakeven.trees.survey import survey
from breakeven.utils.arrays import FLOAT64, Array, HostArray
from breakeven.utils.progress import progress
from breakeven.utils.warnings import warn


class Recipe(NamedTuple):
    """All that preparing needs besides the rows."""

    most_bins: int
    categorical: list[int]
    coded: tuple[int, ...]
    directions: HostArray
    groups: HostArray
    baseline: HostArray
    past: Ensemble | None
    sample: HostArray  # the rows that place the bins
    unseen_nan_is_zero: bool

    @classmethod
    def of(cls, problem: Problem, rows: Rows) -> "Recipe":
        weights = problem.training.weights
        weights = None if weights is None else weights[~rows.is_held_out[: len(weights)]]
        past, most_bins = problem.past, int(problem.parameters["max_bins"])
        baseline = past.baseline if past else problem.baseline
        if baseline is None:
            baseline = problem.loss.baseline(rows.training(rows.y), weights)
        columns = problem.categorical, problem.coded, problem.directions, problem.groups
        sample = draw_bin_sample(len(rows.y), rows.weights, rows.is_used, problem.seed)
        return cls(most_bins, *columns, baseline, past, sample, problem.unseen_nan_is_zero)


def prepare(
    context: Context,
    recipe: Recipe,
    rows: Rows,
    others: list[Source],
    stripe_width: int,
    X: Any = None,
    may_list: bool = False,
) -> tuple[Bins, Data, Array]:
    """The rows are those of the run's source, which is X, and then of the `others`.

    If it `may_list` them, sparse rows' codes are `SparseCodes`.
    """
    memory, n_rows, n_columns = context.memory, len(rows.y), context.source.n_columns

    def bin_rows(raw: Array) -> tuple[Bins, Array]:
        with context.phase("find bins"):
            bins = _find_bins(context, recipe, rows.is_used)
            past = recipe.past and recipe.past.with_categories(bins.categories)
        with context.phase("load and bin"):
            sources = [context.source, *map(context.within_reach, others)]
            if may_list and not bins.categories and all(map(_is_worth_listing, sources)):
                return bins, _list_codes(sources, bins, past, raw)
            codes = empty_codes(memory, n_rows, n_columns, stripe_width, bins.dtype)
            _encode(sources, bins, past, memory, codes, raw)
        return bins, codes

    raw = memory.xp.empty((len(recipe.baseline), n_rows), FLOAT64)
    raw[...] = memory.send(recipe.baseline[:, None])
    key = may_list, recipe.most_bins, tuple(recipe.categorical), recipe.sample.tobytes()
    bins, codes = cached_for_fold(X, key, partial(bin_rows, raw))
    with context.phase("load and bin"):
        data = Data(
            codes=codes,
            targets=_as_floats(rows.y, memory),
            weights=_as_floats(np.empty(0) if rows.weights is None else rows.weights, memory),
            is_held_out=memory.send(rows.is_held_out),
            n_bins=memory.send(bins.counts),
            is_categorical=memory.send(np.isin(np.arange(n_columns), recipe.categorical)),
            missing_bins=memory.send(_missing_bins(bins, recipe)),
            directions=memory.send(np.pad(recipe.directions, (0, -n_columns % GROUP))),
            groups=memory.send(recipe.groups),
        )
    return bins, data, raw


def _as_floats(values: HostArray, memory: Memory) -> Array:
    """Always a new array: kernels are compiled for those that are contiguous and writable."""
    return memory.send(values).astype(FLOAT64, order="C")


def _find_bins(context: Context, recipe: Recipe, is_used: HostArray | None) -> Bins:
    known, memory = recipe.past.categories if recipe.past else None, context.memory
    columns = recipe.categorical, known, recipe.most_bins
    source, categories, counts = survey(context.source, memory, *columns, context.comm)
    for column in recipe.coded:
        if (is_negative := categories[column].astype(FLOAT64) < 0).any():
            warn(
                "Met negative value in categorical features, will convert it to NaN: "
                f"{source.describe_column(column)} has {categories[column][is_negative][0]}."
            )
        categories[column] = categories[column][~is_negative]
        counts[column] = counts[column][~is_negative]
    sample = BinSample(recipe.sample, None if is_used is None else is_used[: source.n_rows])
    return Bins.find(source, memory, sample, recipe.most_bins, categories, counts, context.comm)


def _missing_bins(bins: Bins, recipe: Recipe) -> HostArray:
    """LightGBM sends NaN left if the column had any in training, and else reads it as 0."""
    if not recipe.unseen_nan_is_zero:
        return np.full(len(bins.edges), LARGER_SIDE)
    missing_bins = np.where(bins.has_missing, 0, codes_of_zero(bins.edges))
    missing_bins[recipe.categorical] = LARGER_SIDE
    return missing_bins


def _is_worth_listing(source: Source) -> bool:
    most = MOST_LISTED_SHARE * source.n_rows * source.n_columns
    return source.is_sparse_matrix and source.n_stored <= most


def _list_codes(
    sources: list[Source], bins: Bins, past: Ensemble | None, raw: Array
) -> SparseCodes:
    """As `_encode`."""
    matrices = [source.matrix for source in sources]
    matrix = scipy.sparse.vstack(matrices, "csr") if len(matrices) > 1 else matrices[0]
    if past:
        used, memory = MatrixSource(matrix).select(past.used_columns.tolist()), HostMemory()
        for block in float_blocks(used, memory):
            _add_past(past, block.values, memory, raw[:, block.rows], np.arange(used.n_columns))
    codes = stored_codes(matrix, bins.edges, bins.dtype)
    by_row = scipy.sparse.csr_array((codes, matrix.indices, matrix.indptr), matrix.shape)
    return SparseCodes(by_row, by_column(by_row, codes), codes_of_zero(bins.edges))


def _add_past(past: Ensemble, values: Array, memory: Memory, raw: Array, places: HostArray) -> None:
    sums = raw.T.copy(order="C")
    add_values(past, values, memory, sums, places)
    raw[...] = sums.T


def _encode(
    sources: list[Source],
    bins: Bins,
    past: Ensemble | None,
    memory: Memory,
    codes: Array,
    raw: Array,
) -> None:
    """Fill `codes`. In the same pass, add what the trees of a warm start predict to `raw`."""
    encoder, first_row = Encoder(bins, memory), 0
    with progress("Binning", raw.shape[1]) as advance:
        for source in sources:
            for block in float_blocks(encode_text(source, bins.categories), memory):
                values = block.values
                encoder.encode(values, codes, first_row)
                if past:
                    own = raw[:, first_row : first_row + len(values)]
                    _add_past(past, values, memory, own, past.used_columns)
                first_row += len(values)
                advance(len(values))

"""Out-of-bag prediction: each row is predicted by the trees that did not draw it."""

from collections.abc import Iterator

import numpy as np

from breakeven.data.memory import Memory
from breakeven.data.source import Block, Source
from breakeven.data.transfer import to_host
from breakeven.execution.local import Context
from breakeven.forest.bootstrap import BootstrapSampler
from breakeven.forest.category_ranks import CategoryRanks
from breakeven.trees.blocks import finite_blocks
from breakeven.trees.categories import as_numbers, encode_text
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.link import identity
from breakeven.trees.predictor import predict
from breakeven.utils.arrays import FLOAT64, HostArray
from breakeven.utils.warnings import warn


def sum_out_of_bag(
    context: Context,
    forest: Ensemble,
    sampler: BootstrapSampler,
    ranks: dict[int, CategoryRanks],
    rows: HostArray | None = None,
) -> tuple[HostArray, HostArray]:
    """For each row, return the sum of its out-of-bag trees' values, and the number of those trees.

    On a cluster, `rows` says which of the training rows the context's source holds.
    """
    held = slice(None) if rows is None else rows
    # A category's rank depends on the targets of its rows. So each row is given another category,
    # of the rank that the row had out of fold.
    substitutes = {
        column: ranks[column].substitutes(as_numbers(forest.categories[column]))[held]
        for column in ranks
        if column in forest.used_columns
    }

    def read_blocks(source: Source, memory: Memory) -> Iterator[Block]:
        is_whole = source.n_columns == context.source.n_columns  # Or it has only the used columns.
        for block in finite_blocks(source, memory):
            values = block.values.copy() if substitutes else block.values
            for column, categories in substitutes.items():
                position = column if is_whole else int(forest.used_columns.searchsorted(column))
                values[:, position] = memory.to_device(categories[block.rows].astype(values.dtype))
            yield block._replace(values=values)

    with context.phase("predict"):
        in_bag = sampler.in_bag_bits(forest.n_trees)[:, held]
        n_trees = forest.n_trees - np.bitwise_count(in_bag).sum(axis=0, dtype=np.int64)
    context.source, width = encode_text(context.source, forest.categories), len(forest.baseline)
    sums = predict(context, read_blocks, forest, identity, width, FLOAT64, in_bag)
    return to_host(sums), n_trees


def average_out_of_bag(sums: HostArray, n_trees: HostArray) -> HostArray:
    if not n_trees.all():
        warn(
            "Some inputs do not have OOB scores. This probably means too few trees were used "
            "to compute any reliable OOB estimates."
        )
    return sums / np.maximum(n_trees, 1)[:, None]

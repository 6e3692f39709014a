"""Each row's prediction by the trees that have not seen it."""

import numpy as np

from breakeven.data.transfer import to_host
from breakeven.execution.local import Context
from breakeven.forest.bagging import Bags
from breakeven.trees import inference
from breakeven.trees.blocks import finite_blocks
from breakeven.trees.categories import encode_text
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import FLOAT64, HostArray
from breakeven.utils.warnings import warn


def sum_out_of_bag(
    context: Context, forest: Ensemble, bags: Bags, rows: HostArray | slice = slice(None)
) -> tuple[HostArray, HostArray]:
    """The sums of those trees' values, and their numbers. The run's source has those `rows`."""
    with context.phase("predict"):
        skipped = bags.membership(forest.n_trees)[:, rows]
        n_votes = forest.n_trees - np.bitwise_count(skipped).sum(axis=0, dtype=np.int64)
    context.source, width = encode_text(context.source, forest.categories), len(forest.baseline)
    sums = inference.predict(context, finite_blocks, forest, lambda x: x, width, FLOAT64, skipped)
    return to_host(sums), n_votes


def means(sums: HostArray, n_votes: HostArray) -> HostArray:
    if not n_votes.all():
        warn(
            "Some inputs do not have OOB scores. This probably means too few trees were used "
            "to compute any reliable OOB estimates."
        )
    return sums / np.maximum(n_votes, 1)[:, None]

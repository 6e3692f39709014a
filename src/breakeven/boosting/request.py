"""What the driver asks of a back end, and what it gets back."""

from typing import NamedTuple

from breakeven.boosting.structs import TreeSettings
from breakeven.utils.arrays import GpuArray, HostArray


class BoostRequest(NamedTuple):
    """Some consecutive rounds, or in a stepwise fit some consecutive trees of one round."""

    first_round: int
    tree_columns: HostArray  # [round, tree, column]: whether the tree may use the column
    settings: TreeSettings = TreeSettings()
    first_output: int = 0
    keeps_history: bool = False  # Only the GPU's back end can.


class BoostResult(NamedTuple):
    """The trees of a request. Only a stepwise fit has leaf vectors, bins and weights."""

    trees: HostArray  # [round, tree, node]: `FinishedNode`s
    # [round, training or held out, word]: sums in fixed point. With no rounds, the current ones.
    losses: HostArray
    leaf_vectors: HostArray | None = None  # [round, tree, node, output]
    # For each grouped column, the bin that each category had, as [round, output, category].
    category_bins: dict[int, HostArray] | None = None
    # [round of this fit]: the factors on the leaves of all rounds so far, if those change.
    round_weights: HostArray | None = None
    # [round, output, row]: the raw predictions after each round, if the request keeps them.
    history: GpuArray | None = None

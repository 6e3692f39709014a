"""The driver of a fit: independent trees, grown in batches that suit the back end.

A tree depends only on the data, the seed and its own number, and never on its batch.
"""

from collections.abc import Iterator

from breakeven.execution.local import Context
from breakeven.forest.assembler import ForestAssembler
from breakeven.forest.backend import ForestBackend, make_backend
from breakeven.forest.params import ForestProblem
from breakeven.forest.ranks import RankedData
from breakeven.forest.structs import ForestData
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray
from breakeven.utils.progress import progress


def grow_forest(context: Context, problem: ForestProblem, ranked: RankedData) -> Ensemble:
    """Grow all the problem's new trees in this process. They still split categories by rank."""
    assembler = ForestAssembler(problem, len(problem.new_trees))
    for backend, _, sizes in grow_batches(context, problem, ranked.data, [problem.new_trees]):
        with context.phase("return"):
            backend.write(assembler, sizes)
    return assembler.to_ensemble(ranked.columns.categories)


def grow_batches(
    context: Context, problem: ForestProblem, data: ForestData, tree_ranges: list[range]
) -> Iterator[tuple[ForestBackend, range, HostArray]]:
    """Grow the trees in `tree_ranges`, and yield the back end, numbers and sizes of each batch.

    The caller must write a batch before it asks for the next. No batch spans two ranges.
    """
    params = problem.make_params(data.edges.shape[1], is_sparse=len(data.row_starts) > 0)
    backend = make_backend(context, params, data, problem.sampler.expected_size)
    with progress("Growing trees", sum(map(len, tree_ranges))) as advance:
        for remaining in tree_ranges:
            while remaining:
                batch = remaining[: backend.batch_size(len(remaining))]
                with context.phase("grow"):
                    sizes = backend.grow(*problem.make_specs(batch, params))
                yield backend, batch, sizes
                remaining = remaining[len(batch) :]
                advance(len(batch))

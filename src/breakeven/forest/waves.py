"""A forest, grown a wave of trees at a time. No tree depends on which wave it is in."""

from collections.abc import Iterator
from typing import Protocol

from breakeven.data.memory import GpuMemory
from breakeven.execution.local import Context
from breakeven.forest.assembly import Assembly
from breakeven.forest.cpu.engine import CpuEngine
from breakeven.forest.gpu import GpuEngine
from breakeven.forest.layout import Data, Rules
from breakeven.forest.preparation import ColumnFacts, prepare
from breakeven.forest.problem import Problem
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray
from breakeven.utils.progress import progress


class Engine(Protocol):
    def wave_size(self, n_left: int) -> int:
        """How many of the remaining trees to grow next."""

    def grow(self, trees: HostArray, factors: HostArray) -> HostArray:
        """Returns the sizes that `Assembly.reserve` takes."""

    def deliver(self, assembly: Assembly, sizes: HostArray) -> None:
        """Write the trees just grown, each with its forks' children in depth-first order."""


def grow_forest(context: Context, problem: Problem) -> tuple[Ensemble, ColumnFacts]:
    data, facts = prepare(context, problem, problem.materialized)
    rules, trees = problem.rules(data.edges.shape[1]), problem.new_trees
    assembly = Assembly(rules, len(trees))
    for engine, _, sizes in grow_waves(context, problem, rules, data, [trees]):
        with context.phase("return"):
            engine.deliver(assembly, sizes)
    return assembly.ensemble(facts.categories), facts


def grow_waves(
    context: Context, problem: Problem, rules: Rules, data: Data, stretches: list[range]
) -> Iterator[tuple[Engine, range, HostArray]]:
    """Each lies within one stretch of trees, and must be delivered before the next is asked for."""
    bag_size = problem.bags.expected_size
    engine: Engine
    if isinstance(context.memory, GpuMemory):
        engine = GpuEngine(rules, data, bool(data.is_categorical.any()), bag_size, context.memory)
    else:
        engine = CpuEngine(rules, data, context.source.is_sparse, bag_size)
    with progress("Growing trees", sum(map(len, stretches))) as advance:
        for left in stretches:
            while left:
                wave = left[: engine.wave_size(len(left))]
                with context.phase("grow"):
                    sizes = engine.grow(*problem.describe(wave, rules))
                yield engine, wave, sizes
                left = left[len(wave) :]
                advance(len(wave))

"""Dividing a step among a team. Its tasks are laid end to end, and each member takes a part."""

from typing import NamedTuple

from breakeven.cpu.jit import compiled_inline
from breakeven.cpu.team import Member
from breakeven.utils.arrays import Array, HostArray

# Dividing a shorter task costs more than it saves.
_LEAST_DIVIDED = 2048


class Desk(NamedTuple):
    """What only the CPU needs. From `tallies` on, the first index is the member."""

    # The codes once more, flat, where memory allows with each column's together.
    by_column: HostArray
    stripe_step: int
    column_step: int
    row_step: int
    drawn: HostArray  # [the round's training rows and then the others, or room to sort them]
    tallies: HostArray  # [member, tree, two by turns, gradient or hessian, exponent]
    n_placed: HostArray  # [member, tree, pair]: the rows that it sent left, or drew
    # A member whose part begins within a node sums that much apart, and says for which node.
    partials: HostArray
    partial_tasks: HostArray  # [member]: tree, node, first group, number of groups
    packed: HostArray  # [member]: as in `Band`
    floats: HostArray  # [member]: room to work in, as are the integers
    integers: HostArray


class Wave(NamedTuple):
    """The trees that grow at once: those of one round, from one output on."""

    round: int
    first_output: int
    n_trees: int
    n_drawn: int
    tree_columns: HostArray  # [tree, column]
    trees: HostArray  # [tree, node]


@compiled_inline
def part_of(member: Member, before: int, length: int, total: int, cost: int) -> tuple[int, int]:
    """The member's part, maybe empty, of a task's `length` rows, each of which takes up `cost`."""
    start = (total * member.rank // member.size - before) // cost
    stop = (total * (member.rank + 1) // member.size - before) // cost
    if length < _LEAST_DIVIDED:
        return 0, length * (start <= length // 2 < stop)
    return min(max(start, 0), length), min(max(stop, 0), length)


class Batch(NamedTuple):
    """Rounds that run without the driver."""

    first_round: int
    n_rounds: int
    tree_columns: Array  # [round, output, column]: those that the tree may use
    trees: Array  # [round, output, node]
    losses: Array  # [round, member, training or held out, PEAK or WHOLE or FRACTION]

"""A wave on the CPU. Each thread takes the next tree that nobody has."""

import math

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, is_cancelled, run_team, run_team_interruptibly, team_size
from breakeven.data.memory import HostMemory
from breakeven.forest.assembly import LEAST_SHARE_NODES, Assembly, part_of, place
from breakeven.forest.bagging import count_rows
from breakeven.forest.cpu.growth import grow_nodes
from breakeven.forest.cpu.harvest import measure, write
from breakeven.forest.cpu.scratch import Scratch, Tree, new_scratch
from breakeven.forest.cpu.sparse import Lists, list_columns
from breakeven.forest.layout import SET_WORDS, Data, Rules, TreeArrays
from breakeven.utils.arrays import HostArray

# In cells read. A wave takes about a second, since only its end moves the progress bar.
LEAST_SHARE_CELLS, _WAVE_SHARE, _CELLS_A_CALL = 1 << 17, 1 << 27, 1 << 15
_MOST_BYTES_AN_ENTRY = 300  # of scratch and nodes, if every row gets its own leaf


class CpuEngine:
    def __init__(self, rules: Rules, data: Data, is_sparse: bool, bag_size: int) -> None:
        self._rules, self._shared = rules, (rules, data, list_columns(rules, data, is_sparse))
        depth = min(math.log2(bag_size + 1), rules.most_depth)
        self._tree_work = bag_size * depth * (rules.max_features + 1) * rules.n_outputs
        thread_bytes = _MOST_BYTES_AN_ENTRY * bag_size + 8 * rules.n_rows
        self._most_threads = max(HostMemory().capacity // 2 // thread_bytes, 1)
        self._scratch: dict[int, tuple[Tree, Scratch]] = {}
        self._grown: dict[int, TreeArrays] = {}

    def wave_size(self, n_left: int) -> int:
        return self._team_size(n_left) * math.ceil(_WAVE_SHARE / (self._tree_work + _CELLS_A_CALL))

    def grow(self, trees: HostArray, factors: HostArray) -> HostArray:
        def serve(member: Member) -> None:
            if member.rank not in self._scratch:
                self._scratch[member.rank] = new_scratch(self._rules)
            shared = member, *self._shared, *self._scratch[member.rank]
            for number in turns:
                if not is_cancelled(member):
                    self._grown[number] = _grow(*shared, trees, factors, number)

        turns = iter(range(len(trees)))
        run_team_interruptibly(self._team_size(len(trees)), serve)
        grown = map(self._grown.__getitem__, range(len(trees)))
        return np.array([(len(t.columns), len(t.values), len(t.set_words)) for t in grown])

    def deliver(self, assembly: Assembly, sizes: HostArray) -> None:
        def stack(member: Member) -> None:
            for number in range(member.rank, len(sizes), member.size):
                own = part_of(room, *(firsts[number : number + 2] - firsts[0]))
                place(self._grown.pop(number), own, n_shared, firsts[number])

        (room, firsts), n_shared = assembly.reserve(sizes), self._rules.n_shared_values
        run_team(min(team_size(len(room.columns), LEAST_SHARE_NODES), len(sizes)), stack)

    def _team_size(self, n_trees: int) -> int:
        return min(
            team_size(n_trees * self._tree_work, LEAST_SHARE_CELLS), n_trees, self._most_threads
        )


@compiled
def _grow(
    member: Member,
    rules: Rules,
    data: Data,
    lists: Lists,
    tree: Tree,
    scratch: Scratch,
    trees: HostArray,
    factors: HostArray,
    number: int,
) -> TreeArrays:
    spec = trees[number]
    count_rows(member, spec["bag_key"], rules.n_draws, data.cumulative_chances, tree.counts)
    n_nodes = grow_nodes(member, rules, data, lists, spec, factors[number], tree, scratch)
    measure(rules, data, tree, n_nodes, scratch)
    n_values, n_words = tree.nodes[0]["values"], SET_WORDS * tree.nodes[0]["sets"]
    out = TreeArrays(
        columns=np.empty(n_nodes, np.int32),
        links=np.empty(n_nodes, np.int32),
        thresholds=np.empty(n_nodes),
        missing_left=np.empty(n_nodes, np.bool_),
        set_starts=np.empty(n_nodes, np.int32),
        n_samples=np.empty(n_nodes, np.int32),
        gains=np.empty(n_nodes),
        values=np.empty(n_values),
        outputs=np.empty(n_values, np.int32),
        is_last=np.empty(n_values, np.bool_),
        set_words=np.empty(n_words, np.uint32),
    )
    write(rules, data, spec, tree, n_nodes, scratch, out)
    return out

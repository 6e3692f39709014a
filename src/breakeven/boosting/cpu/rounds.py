"""A batch of boosting rounds, run by a team without Python."""

from breakeven.boosting.cpu.columns import choose_columns
from breakeven.boosting.cpu.gradients import choose_scale, differentiate, normalize, sum_losses
from breakeven.boosting.cpu.growth import N_RANKS, Tree, harvest, plan_step, plant, tree_of
from breakeven.boosting.cpu.histograms import build_histograms
from breakeven.boosting.cpu.leaves import move_other_rows, move_rows
from breakeven.boosting.cpu.lists import Lists
from breakeven.boosting.cpu.partition import draw_rows, partition
from breakeven.boosting.cpu.refit import refit_leaves, restore_monotony
from breakeven.boosting.cpu.sharing import Batch, Desk, Wave
from breakeven.boosting.cpu.sparse_splits import find_listed_splits
from breakeven.boosting.cpu.splits import find_splits
from breakeven.boosting.layout import N_EXPONENTS, Data, Room, Rules, State
from breakeven.boosting.losses import Kind
from breakeven.cpu.jit import compiled, compiled_helper, compiled_inline
from breakeven.cpu.team import Member, barrier, share
from breakeven.trees.draws import mix
from breakeven.utils.arrays import HostArray

_GRADIENT_SUM_BITS = 60


@compiled
def run_rounds(
    member: Member,
    rules: Rules,
    room: Room,
    data: Data,
    state: State,
    desk: Desk,
    lists: Lists | None,
    batch: Batch,
) -> None:
    """With no rounds to run, it only measures the losses. A member keeps to its share of rows.

    Without `lists`, nothing is compiled for sparse input.
    """
    start, stop = share(member, rules.n_rows, 1)
    n_drawn, most_trees = 0, len(state.growth)
    if rules.loss == Kind.MULTINOMIAL:
        normalize(state, start, stop, desk.floats[member.rank])
    for place in range(max(batch.n_rounds, 1)):
        round_ = batch.first_round + place
        if batch.n_rounds and (place == 0 or rules.row_share < 1):
            n_drawn = draw_rows(member, rules, data, desk, round_)
        for first in range(0, rules.n_outputs if batch.n_rounds else 0, most_trees):
            n_trees = min(most_trees, rules.n_outputs - first)
            columns, trees = batch.tree_columns[place][first:], batch.trees[place][first:]
            wave = Wave(round_, first, n_trees, n_drawn, columns, trees)
            if not (
                n_drawn >= 0
                and _plant(member, rules, data, state, desk, wave)
                and _grow(member, rules, room, data, state, desk, lists, wave)
                and _apply(member, rules, room, data, state, desk, lists, wave)
            ):
                return
        if rules.loss == Kind.MULTINOMIAL:
            normalize(state, start, stop, desk.floats[member.rank])
        losses = batch.losses[place]
        if rules.measures_losses and not sum_losses(member, rules, data, state, losses):
            return


@compiled_helper
def _plant(member: Member, rules: Rules, data: Data, state: State, desk: Desk, wave: Wave) -> bool:
    """This, `_grow` and `_apply` return False if the team is disbanded."""
    start_trees(member, rules, data, state, desk, wave)
    if not barrier(member):
        return False
    gradients, hessians = desk.integers[member.rank], desk.integers[member.rank][N_EXPONENTS:]
    for which in range(member.rank, wave.n_trees, member.size):
        _merge_tallies(desk.tallies, which, 0, gradients)
        _merge_tallies(desk.tallies, which, 1, hessians)
        plant_tree(rules, state, wave, which, gradients, hessians)
    return barrier(member)


@compiled_inline
def start_trees(
    member: Member, rules: Rules, data: Data, state: State, desk: Desk, wave: Wave
) -> None:
    """Give each its derivatives, and its list of rows."""
    start, stop = share(member, rules.n_rows, 1)
    first, last = share(member, wave.n_drawn, 1)
    for which in range(wave.n_trees):
        tallies = desk.tallies[member.rank, which]
        differentiate(rules, data, state, wave.first_output + which, start, stop, tallies)
        drawn, rows = desk.drawn[0][first:last], state.rows[which, 0][first:]
        for position in range(len(drawn)):
            rows[position] = drawn[position]


@compiled_inline
def plant_tree(
    rules: Rules, state: State, wave: Wave, which: int, gradients: HostArray, hessians: HostArray
) -> None:
    """Given the tallies of its derivatives' exponents."""
    gradient_scale = choose_scale(gradients, rules.most_wide_rows, _GRADIENT_SUM_BITS)
    hessian_scale = choose_scale(hessians, rules.most_wide_rows, 62 - rules.count_bits)
    key = mix(rules.column_key, wave.round * rules.n_outputs + wave.first_output + which)
    plant(rules, tree_of(state, which), gradient_scale, hessian_scale, wave.n_drawn, key)


@compiled_inline
def _merge_tallies(tallies: HostArray, which: int, side: int, out: HostArray) -> None:
    out[:N_EXPONENTS] = 0
    for rank in range(len(tallies)):
        even, odd = tallies[rank, which, 0, side], tallies[rank, which, 1, side]
        for exponent in range(N_EXPONENTS):
            out[exponent] += even[exponent] + odd[exponent]


@compiled_helper
def _grow(
    member: Member,
    rules: Rules,
    room: Room,
    data: Data,
    state: State,
    desk: Desk,
    lists: Lists | None,
    wave: Wave,
) -> bool:
    while True:
        choose_fresh_columns(member, rules, data, state, wave)
        if lists is None:
            build_histograms(member, rules, room, data, state, desk, wave)
            if not barrier(member):
                return False
            find_splits(member, rules, room, data, state, desk, wave.n_trees)
        elif not rules.limits_columns or barrier(member):
            find_listed_splits(member, rules, data, state, lists, wave)
        if not plan_trees(member, rules, room, data, state, desk, wave):
            return False
        n_fresh = 0
        for which in range(wave.n_trees):
            n_fresh += _n_fresh(tree_of(state, which))
        if not n_fresh:
            return True
        if not partition(member, rules, room, state, desk, lists, wave.n_trees):
            return False


@compiled_inline
def choose_fresh_columns(
    member: Member, rules: Rules, data: Data, state: State, wave: Wave
) -> None:
    for which in range(wave.n_trees if rules.limits_columns else 0):
        tree, of_tree = tree_of(state, which), wave.tree_columns[which]
        for fresh in range(member.rank, _n_fresh(tree), member.size):
            index, out = tree.growth[0]["first_fresh"] + fresh, state.is_allowed[which, fresh]
            choose_columns(rules, data.groups, tree, index, of_tree, out)


@compiled_inline
def plan_trees(
    member: Member, rules: Rules, room: Room, data: Data, state: State, desk: Desk, wave: Wave
) -> bool:
    """From the fresh nodes' splits to the next nodes, or to finished trees."""
    if not barrier(member):
        return False
    for which in range(member.rank, wave.n_trees, member.size):
        tree, ranks = tree_of(state, which), desk.integers[member.rank][:N_RANKS]
        if _n_fresh(tree):
            plan_step(rules, room, tree, state.candidates[which], data.directions, ranks)
            if not _n_fresh(tree):
                harvest(rules, tree, wave.trees[which])
    return barrier(member)


@compiled_inline
def _n_fresh(tree: Tree) -> int:
    return tree.growth[0]["n_nodes"] - tree.growth[0]["first_fresh"]


@compiled_helper
def _apply(
    member: Member,
    rules: Rules,
    room: Room,
    data: Data,
    state: State,
    desk: Desk,
    lists: Lists | None,
    wave: Wave,
) -> bool:
    for which in range(wave.n_trees):
        tree, finished = tree_of(state, which), wave.trees[which]
        if rules.loss == Kind.ABSOLUTE_ERROR or rules.loss == Kind.QUANTILE:
            refit_leaves(member, rules, data, state, tree, finished, desk.integers[member.rank])
            if not barrier(member):
                return False
            if rules.is_monotonic and member.rank == 0:
                restore_monotony(data.directions, finished, tree.nodes, tree.growth[0]["n_ordered"])
            if not barrier(member):
                return False
        move_all_rows(member, rules, room, data, state, desk, lists, wave, which)
    return barrier(member)


@compiled_inline
def move_all_rows(
    member: Member,
    rules: Rules,
    room: Room,
    data: Data,
    state: State,
    desk: Desk,
    lists: Lists | None,
    wave: Wave,
    which: int,
) -> None:
    start, stop = share(member, rules.n_rows, 1)
    raw, finished = state.raw[wave.first_output + which], wave.trees[which]
    move_rows(rules, tree_of(state, which), finished, state.rows[which, 0], raw, start, stop)
    move_other_rows(member, room, data, desk, lists, finished, desk.drawn[0][wave.n_drawn :], raw)

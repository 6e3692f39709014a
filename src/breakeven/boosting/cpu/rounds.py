"""A batch of boosting rounds, run by a team without Python."""

from breakeven.boosting.cpu.columns import choose_columns
from breakeven.boosting.cpu.gradients import choose_scale, differentiate, normalize, sum_losses
from breakeven.boosting.cpu.growth import N_RANKS, harvest, plan_step, plant, tree_of
from breakeven.boosting.cpu.histograms import build_histograms
from breakeven.boosting.cpu.leaves import move_other_rows, move_rows, refit_leaves, restore_monotony
from breakeven.boosting.cpu.partition import draw_rows, partition
from breakeven.boosting.cpu.sharing import Desk
from breakeven.boosting.cpu.splits import find_splits
from breakeven.boosting.layout import N_EXPONENTS, Batch, Data, Room, Rules, State
from breakeven.boosting.losses import Kind
from breakeven.runtime.jit import compiled, compiled_inline
from breakeven.runtime.team import Member, barrier, share
from breakeven.trees.draws import mix

_GRADIENT_SUM_BITS = 60


@compiled
def run_rounds(
    member: Member, rules: Rules, room: Room, data: Data, state: State, desk: Desk, batch: Batch
) -> None:
    """With no rounds to run, it only measures the losses. A member keeps to its share of rows."""
    start, stop = share(member, rules.n_rows, 1)
    n_drawn, wave = 0, len(state.growth)
    if rules.loss == Kind.MULTINOMIAL:
        normalize(state, start, stop, desk.floats[member.rank])
    for place in range(max(batch.n_rounds, 1)):
        if batch.n_rounds and (place == 0 or rules.row_share < 1):
            n_drawn = draw_rows(member, rules, data, desk, batch.first_round + place)
        for first in range(0, rules.n_outputs if batch.n_rounds else 0, wave):
            n_trees = min(wave, rules.n_outputs - first)
            if not (
                n_drawn >= 0
                and _plant(
                    member,
                    rules,
                    data,
                    state,
                    desk,
                    batch.first_round + place,
                    first,
                    n_trees,
                    n_drawn,
                )
                and _grow(member, rules, room, data, state, desk, batch, place, first, n_trees)
                and _apply(
                    member, rules, room, data, state, desk, batch, place, first, n_trees, n_drawn
                )
            ):
                return
        if rules.loss == Kind.MULTINOMIAL:
            normalize(state, start, stop, desk.floats[member.rank])
        if rules.loss_scale:
            sum_losses(rules, data, state, start, stop, batch.losses[member.rank, place])


@compiled_inline
def _plant(
    member: Member,
    rules: Rules,
    data: Data,
    state: State,
    desk: Desk,
    round_: int,
    first_output: int,
    n_trees: int,
    n_drawn: int,
) -> bool:
    """This and the next two return False if the team is disbanded."""
    start, stop = share(member, rules.n_rows, 1)
    first, last = share(member, n_drawn, 1)
    for tree in range(n_trees):
        differentiate(
            rules, data, state, first_output + tree, start, stop, desk.tallies[member.rank, tree]
        )
        drawn, rows = desk.drawn[0][first:last], state.rows[tree, 0][first:]
        for position in range(len(drawn)):
            rows[position] = drawn[position]
    if not barrier(member):
        return False
    tally = desk.integers[member.rank]
    for tree in range(member.rank, n_trees, member.size):
        tally[: 2 * N_EXPONENTS] = 0
        for rank in range(member.size):
            for turn in range(2):
                for side in range(2):
                    for exponent in range(N_EXPONENTS):
                        tally[side * N_EXPONENTS + exponent] += desk.tallies[
                            rank, tree, turn, side, exponent
                        ]
        gradient_scale = choose_scale(tally, rules.most_wide_rows, _GRADIENT_SUM_BITS)
        hessian_scale = choose_scale(
            tally[N_EXPONENTS:], rules.most_wide_rows, 62 - rules.count_bits
        )
        key = mix(rules.column_key, round_ * rules.n_outputs + first_output + tree)
        plant(rules, tree_of(state, tree), gradient_scale, hessian_scale, n_drawn, key)
    return barrier(member)


@compiled_inline
def _grow(
    member: Member,
    rules: Rules,
    room: Room,
    data: Data,
    state: State,
    desk: Desk,
    batch: Batch,
    place: int,
    first_output: int,
    n_trees: int,
) -> bool:
    while True:
        for which in range(n_trees if rules.limits_columns else 0):
            tree, of_tree = tree_of(state, which), batch.tree_columns[place, first_output + which]
            for fresh in range(
                member.rank, tree.growth[0]["n_nodes"] - tree.growth[0]["first_fresh"], member.size
            ):
                index = tree.growth[0]["first_fresh"] + fresh
                choose_columns(
                    rules, data.groups, tree, index, of_tree, state.is_allowed[which, fresh]
                )
        build_histograms(member, rules, room, data, state, desk, first_output, n_trees)
        if not barrier(member):
            return False
        find_splits(member, rules, room, data, state, desk, n_trees)
        if not barrier(member):
            return False
        for which in range(member.rank, n_trees, member.size):
            tree, ranks = tree_of(state, which), desk.integers[member.rank][:N_RANKS]
            if tree.growth[0]["first_fresh"] < tree.growth[0]["n_nodes"]:
                plan_step(rules, room, tree, state.candidates[which], data.directions, ranks)
                if tree.growth[0]["first_fresh"] == tree.growth[0]["n_nodes"]:
                    harvest(rules, tree, batch.trees[place, first_output + which])
        if not barrier(member):
            return False
        n_fresh = 0
        for growth in state.growth[:n_trees]:
            n_fresh += growth["n_nodes"] - growth["first_fresh"]
        if not n_fresh:
            return True
        if not partition(member, rules, room, state, desk, n_trees):
            return False


@compiled_inline
def _apply(
    member: Member,
    rules: Rules,
    room: Room,
    data: Data,
    state: State,
    desk: Desk,
    batch: Batch,
    place: int,
    first_output: int,
    n_trees: int,
    n_drawn: int,
) -> bool:
    start, stop = share(member, rules.n_rows, 1)
    integers = desk.integers[member.rank]
    for which in range(n_trees):
        tree, finished = tree_of(state, which), batch.trees[place, first_output + which]
        if rules.loss == Kind.ABSOLUTE_ERROR or rules.loss == Kind.QUANTILE:
            refit_leaves(member, rules, data, state, tree, finished, integers)
            if not barrier(member):
                return False
            if rules.is_monotonic and member.rank == 0:
                restore_monotony(data.directions, finished, tree.nodes, tree.growth[0]["n_ordered"])
            if not barrier(member):
                return False
        raw = state.raw[first_output + which]
        move_rows(rules, tree, finished, state.rows[which, 0], raw, start, stop)
        move_other_rows(room, desk, finished, desk.drawn[0][n_drawn:], raw, start, stop, integers)
    return barrier(member)

"""Each tree's list of rows, in which every node's rows lie together, ascending."""

import numpy as np

from breakeven.boosting.cpu.lists import Lists
from breakeven.boosting.cpu.scoring import count_of, has_code
from breakeven.boosting.cpu.sharing import Desk, part_of
from breakeven.boosting.cpu.sparse_rows import sort_listed_part
from breakeven.boosting.layout import Data, Room, Rules, State
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.cpu.team import Member, barrier, share
from breakeven.trees.draws import mix, uniform
from breakeven.utils.arrays import HostArray


@compiled_inline
def column_start(room: Room, desk: Desk, column: int) -> Integer:
    stripe, place = divmod(np.uint32(column), np.uint32(room.stripe_width))
    return stripe * desk.stripe_step + place * desk.column_step


@compiled_helper
def draw_rows(member: Member, rules: Rules, data: Data, desk: Desk, round_: int) -> int:
    """List the round's training rows, then the others, and count the first. -1 if disbanded."""
    key, scratch = mix(rules.row_key, round_ // rules.rounds_a_draw), desk.drawn[1]
    start, stop = share(member, rules.n_rows, 1)
    front, back = start, stop - 1
    for row in range(start, stop):
        is_drawn = not data.is_held_out[np.uint64(row)]
        if rules.row_share < 1:
            is_drawn &= uniform(key, row) < rules.row_share
        scratch[np.uint64(front)] = scratch[np.uint64(back)] = row
        front, back = front + is_drawn, back - 1 + is_drawn
    desk.n_placed[member.rank, 0, 0] = front - start
    if not barrier(member):
        return -1
    n_drawn = _total(desk.n_placed[:, 0, 0])
    _gather(scratch, desk.drawn[0], start, stop, desk.n_placed[:, 0, 0], member.rank, n_drawn)
    return n_drawn if barrier(member) else -1


@compiled_helper
def partition(
    member: Member,
    rules: Rules,
    room: Room,
    state: State,
    desk: Desk,
    lists: Lists | None,
    n_trees: int,
) -> bool:
    """Divide each expanded node's rows between its children. False if the team is disbanded."""
    total = 0
    # The first pass measures the step. The second sorts each part, and the third joins the parts.
    for stage in range(3):
        before = 0
        for tree in range(n_trees):
            growth, nodes = state.growth[tree], state.nodes[tree]
            for pair, left in enumerate(range(growth["first_fresh"], growth["n_nodes"], 2)):
                parent = nodes[left]["parent"]
                n_rows = count_of(nodes[parent]["mass"], rules.count_bits)
                start, stop = part_of(member, before, n_rows, total, 1)
                before += n_rows
                rows = state.rows[tree, 0][nodes[parent]["start"] :]
                scratch = state.rows[tree, 1][nodes[parent]["start"] :]
                if stage == 1:
                    split, part = state.splits[tree, parent], rows[start:stop]
                    if lists is None:
                        codes = desk.by_column[column_start(room, desk, split["column"]) :]
                        left_codes = split["left_codes"]
                        n_left = _sort_part(part, codes, desk.row_step, left_codes, scratch[start:])
                    else:
                        n_left = sort_listed_part(part, lists, split, scratch[start:])
                    desk.n_placed[member.rank, tree, pair] = n_left
                elif stage == 2 and start < stop:
                    lefts = desk.n_placed[:, tree, pair]
                    _gather(scratch, rows, start, stop, lefts, member.rank, _total(lefts))
        total = before
        if stage and not barrier(member):
            return False
    return True


@compiled_inline
def _sort_part(
    rows: HostArray, codes: HostArray, row_step: int, left_codes: HostArray, out: HostArray
) -> int:
    """Left rows from the front, and right rows from the back. Writing both saves a branch."""
    front = 0
    for done in range(len(rows)):
        row = rows[done]
        goes_left = has_code(left_codes, codes[np.uint64(row * row_step)])
        out[np.uint64(front)] = out[np.uint64(len(rows) - 1 - done + front)] = row
        front += goes_left
    return front


@compiled_helper
def _gather(
    parts: HostArray,
    out: HostArray,
    start: int,
    stop: int,
    lefts: HostArray,
    rank: int,
    n_left: int,
) -> None:
    """Move one member's sorted part to its places among all left rows, and all right rows."""
    earlier = _total(lefts[:rank]) if start else 0
    own_left, left_out = parts[start : start + lefts[rank]], out[earlier:]
    for i in range(len(own_left)):
        left_out[i] = own_left[i]
    own_right, right_out = parts[start + lefts[rank] : stop], out[n_left + start - earlier :]
    for i in range(len(own_right)):
        right_out[i] = own_right[np.uint64(len(own_right) - 1 - i)]


@compiled_inline
def _total(counts: HostArray) -> int:
    total = 0
    for count in counts:
        total += count
    return total

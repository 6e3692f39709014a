"""Setting out the arrays that only the CPU needs."""

import numpy as np

from breakeven.boosting.cpu.cells import PACKED_BINS
from breakeven.boosting.cpu.gradients import TILE_ROWS
from breakeven.boosting.cpu.sharing import Desk
from breakeven.boosting.layout import (
    GROUP,
    GROUP_WORDS,
    N_EXPONENTS,
    Room,
    Rules,
)
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, share
from breakeven.data.memory import Memory
from breakeven.utils.arrays import HostArray, aligned_empty, round_up

_TURNED_ROWS = 256


def has_room_to_turn(codes: HostArray, memory: Memory) -> bool:
    return 4 * codes.nbytes < memory.capacity


def make_desk(
    rules: Rules, room: Room, wave: int, size: int, codes: HostArray, turns: bool
) -> Desk:
    """For a team of `size`. If it `turns` the codes, it keeps a copy by column."""
    integer = np.dtype(np.int64)
    by_column = codes.transpose(0, 2, 1)
    if turns:
        by_column = np.empty(by_column.shape, codes.dtype)
        run_team(size, _turn, codes, by_column)
    stripe_step, column_step, row_step = by_column.strides
    packed = aligned_empty((size, room.stripe_width // GROUP, GROUP, PACKED_BINS), integer)
    packed.fill(0)
    return Desk(
        (by_column if turns else codes).reshape(-1),
        stripe_step,
        column_step,
        row_step,
        drawn=np.empty((2, rules.n_rows), np.int32),
        tallies=aligned_empty((size, wave, 2, 2, N_EXPONENTS), integer),
        n_placed=aligned_empty((size, wave, round_up(room.n_fresh // 2, 8)), integer),
        partials=aligned_empty((size, room.stripe_width // GROUP * GROUP_WORDS), integer),
        partial_tasks=aligned_empty((size, 8), integer),
        packed=packed,
        floats=np.empty((size, TILE_ROWS)),
        integers=aligned_empty((size, 2 * N_EXPONENTS), integer),
    )


@compiled
def _turn(member: Member, codes: HostArray, out: HostArray) -> None:
    start, stop = share(member, codes.shape[1], _TURNED_ROWS)
    for stripe in range(len(codes)):
        for first in range(start, stop, _TURNED_ROWS):
            tile = codes[stripe][first : min(first + _TURNED_ROWS, stop)]
            for column in range(tile.shape[1]):
                turned = out[stripe, column][first:]
                for row in range(len(tile)):
                    turned[row] = tile[row, column]

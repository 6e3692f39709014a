"""A node's own order for a column's categories, after which it is cut like any other."""

from typing import Any

from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.forest import layout
from breakeven.forest.cpu.scratch import WEIGHT, Scratch, amount_of, target_of
from breakeven.forest.layout import MISSING, Data, Rules
from breakeven.trees.draws import mix, uniform
from breakeven.utils.arrays import HostArray


@compiled_helper
def rank_categories(
    rules: Rules,
    data: Data,
    key: int,
    entries: HostArray,
    codes: HostArray,
    top: int,
    scratch: Scratch,
) -> int:
    """Replace the codes by their ranks in one channel's mean, and count them.

    For a classifier that channel is the class of a random row. Extra trees rank at random.
    """
    output = int(uniform(key, layout.LEAD_OUTPUT) * rules.n_outputs)
    lead, rows_key = 2**63 - 1, mix(key, layout.LEAD_ROW)
    for i in range(len(entries) if rules.n_classes else 0):
        lot = mix(rows_key, entries[i]["row"]) & 0x7FFFFFFF00000000
        lead = min(lead, lot | int(target_of(data, entries[i], output)))
    weights, sums = scratch.cells[:, WEIGHT], scratch.sums[0]
    for i in range(len(entries)):
        code = codes[i]
        if code != MISSING:
            weights[code] += entries[i]["weight"]
            if not rules.n_classes:
                sums[code] += amount_of(data, entries[i], output, scratch.scale[0])
            elif target_of(data, entries[i], output) == lead & 0xFFFFFFFF:
                sums[code] += entries[i]["weight"]
    present, means, count = scratch.occupied, scratch.means, 0
    for code in range(top + 1):
        if weights[code]:
            drawn = uniform(key, layout.FIRST_CATEGORY + code)
            means[count] = drawn if rules.is_random else sums[code] / weights[code]
            present[count] = code
            weights[code], sums[code], count = 0, 0, count + 1
    scratch.ranks[:] = -1
    for i in range(count):
        rank = 0
        for other in range(count):
            rank += (means[other] < means[i]) | ((means[other] == means[i]) & (other < i))
        scratch.ranks[present[i]] = rank
    for i in range(len(codes)):
        codes[i] = MISSING if codes[i] == MISSING else scratch.ranks[codes[i]]
    return count


@compiled_inline
def write_set(best: Any, ranks: HostArray) -> None:
    """Categories that the node lacks go with the missing values."""
    for byte in range(layout.SET_BYTES):
        bits = 0
        for bit in range(8):
            rank = ranks[8 * byte + bit]
            bits |= (best["missing_left"] != 0 if rank < 0 else rank <= best["cut"]) << bit
        best["set"][byte] = bits

"""Packed rows: decoding them, and selecting samples without decoding."""

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, static_range, team_size
from breakeven.utils.arrays import HostArray, ceil_div

CODE_VALUES = np.array([2, np.nan, 1, 0], np.float32)
ALL_MISSING = 0b01010101
_SHIFTS = np.array([0, 2, 4, 6])
_CODES_OF_BYTE = np.arange(256)[:, None] >> _SHIFTS & 3
# This maps a byte to the one that counts the other allele.
SWAPPED_BYTE = (np.array([3, 1, 2, 0])[_CODES_OF_BYTE] << _SHIFTS).sum(axis=1).astype(np.uint8)
_MIN_CALLS_PER_THREAD = 1 << 18


def decode(packed: HostArray, n_samples: int) -> HostArray:
    """Return the values as float32, with a row for each sample and NaN for a missing call."""
    return _look_up(CODE_VALUES, packed, n_samples)


def find_missing(packed: HostArray, n_samples: int) -> HostArray:
    """Return whether each call is missing, with a row for each sample."""
    return _look_up(np.isnan(CODE_VALUES), packed, n_samples)


def _look_up(by_code: HostArray, packed: HostArray, n_samples: int) -> HostArray:
    values = by_code[_CODES_OF_BYTE].take(packed, axis=0)
    return values.reshape(len(packed), -1)[:, :n_samples].T


def select_calls(packed: HostArray, variants: HostArray, samples: range | HostArray) -> HostArray:
    """Return new packed rows. The padding may hold any codes."""
    if isinstance(samples, range) and samples.start % 4 == 0:
        return packed[variants, samples.start // 4 : ceil_div(samples.stop, 4)]
    out = np.empty((len(variants), ceil_div(len(samples), 4)), np.uint8)
    padded = np.resize(np.asarray(samples, np.uint32), 4 * out.shape[1])
    size = team_size(4 * out.size, _MIN_CALLS_PER_THREAD)
    run_team(size, _repack, packed, variants, padded, out)
    return out


@compiled
def _repack(
    member: Member, packed: HostArray, variants: HostArray, samples: HostArray, out: HostArray
) -> None:
    start, stop = static_range(member, len(variants), 1)
    for position in range(start, stop):
        row = packed[variants[position]]
        for index in range(out.shape[1]):
            byte = 0
            for slot in range(4):
                sample = samples[4 * index + slot]
                byte |= (row[sample >> 2] >> 2 * (sample & 3) & 3) << 2 * slot
            out[position, index] = byte

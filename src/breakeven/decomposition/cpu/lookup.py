"""The CPU kernels for packed genotypes, which multiply by table lookup (the Four Russians method).

One sample's codes at four variants make a byte, its *pattern*. A table has a row for each of the
256 patterns, and a row is one SIMD vector with a lane for each vector of the product.

- For A V, a row holds what the four variants add to the scores of a sample with that pattern.
- For Aᵀ W, a row sums the weights of the samples with that pattern. Those sums are then folded into
  the four variants' results.

Either way, one SIMD addition takes the place of four decodings and four SIMD multiplications.
"""

import numpy as np

from breakeven.cpu.intrinsics import load_word
from breakeven.cpu.jit import compiled, compiled_helper, compiled_inline
from breakeven.cpu.simd import Lanes, load, repeat, store
from breakeven.cpu.team import Member, is_cancelled, static_range
from breakeven.decomposition.structs import GENOTYPE_GROUP_WIDTH as WIDTH
from breakeven.utils.arrays import HostArray

# The tables' frequent rows stay in the L1 cache, and a tile of samples' scores or weights in L2.
# Additions to one row wait for each other, so several tables keep the processor busy.
_N_TABLES, _TILE_BYTES = 8, 1280
_STEP = 4 * _N_TABLES  # The variants that the tables cover.
# Patterns without a missing call use under half of the cache's sets. A skew spreads the tables.
_TABLE_SIZE = (256 + 21) * WIDTH
_TABLES_SIZE = _N_TABLES * _TABLE_SIZE
SCRATCH_SIZE = _TABLES_SIZE + 4 * _TILE_BYTES * WIDTH  # Each thread needs the tables and a tile.
# Sums over this many variants are added to a float64 total, which bounds float32's rounding error.
_CHUNK_VARIANTS = 2048
_LOW_BITS = np.uint64(0x5555555555555555)


@compiled
def add_scores(
    member: Member,
    scratch: HostArray,
    packed: HostArray,
    levels: HostArray,
    vectors: HostArray,
    scores: HostArray,
) -> None:
    """Add A vectors to the scores of this thread's samples."""
    tables, sums = scratch[member.rank, :_TABLES_SIZE], scratch[member.rank, _TABLES_SIZE:]
    words = np.empty((_N_TABLES, _TILE_BYTES), np.uint32)
    patterns = words.view(np.uint8)
    start, stop = static_range(member, packed.shape[1], 8)
    for chunk in range(0, len(packed), _CHUNK_VARIANTS):
        for first in range(start, stop, _TILE_BYTES):
            if is_cancelled(member):
                return
            n_bytes = min(_TILE_BYTES, stop - first)
            sums[: 4 * n_bytes * WIDTH] = 0
            for variant in range(chunk, min(chunk + _CHUNK_VARIANTS, len(packed)), _STEP):
                for table in range(_N_TABLES):
                    _transpose(packed, variant + 4 * table, first, n_bytes, words, table)
                    _fill_table(levels, vectors, variant + 4 * table, tables, table * _TABLE_SIZE)
                for sample in range(4 * n_bytes):
                    total = load(sums, sample * WIDTH, WIDTH)
                    for table in range(_N_TABLES):
                        total = total + load(tables, _row_of(patterns, sample, table), WIDTH)
                    store(sums, sample * WIDTH, total)
            for sample in range(4 * n_bytes):
                for lane in range(WIDTH):
                    scores[4 * first + sample, lane] += sums[sample * WIDTH + lane]


@compiled
def add_variant_sums(
    member: Member,
    scratch: HostArray,
    packed: HostArray,
    levels: HostArray,
    weights: HostArray,
    sums: HostArray,
) -> None:
    """Add Aᵀ weights to the sums of this thread's variants."""
    tables, tile = scratch[member.rank, :_TABLES_SIZE], scratch[member.rank, _TABLES_SIZE:]
    folded = np.empty(WIDTH, levels.dtype)
    words = np.empty((_N_TABLES, _TILE_BYTES), np.uint32)
    patterns = words.view(np.uint8)
    start, stop = static_range(member, len(packed), _STEP)
    for first in range(0, packed.shape[1], _TILE_BYTES):
        if is_cancelled(member):
            return
        n_bytes = min(_TILE_BYTES, packed.shape[1] - first)
        for sample in range(4 * n_bytes):
            store(tile, sample * WIDTH, load(weights, (4 * first + sample) * WIDTH, WIDTH))
        for variant in range(start, stop, _STEP):
            tables[:] = 0
            for table in range(_N_TABLES):
                _transpose(packed, variant + 4 * table, first, n_bytes, words, table)
            for sample in range(4 * n_bytes):
                weight = load(tile, sample * WIDTH, WIDTH)
                for table in range(0, _N_TABLES, 4):
                    _add_to_four_tables(weight, patterns, sample, tables, table)
            for table in range(_N_TABLES):
                _fold_table(levels, variant + 4 * table, tables, table * _TABLE_SIZE, folded, sums)


@compiled_inline
def _row_of(patterns: HostArray, sample: int, table: int) -> int:
    return table * _TABLE_SIZE + patterns[table, sample] * WIDTH


@compiled_inline
def _add_to_four_tables(
    weight: Lanes, patterns: HostArray, sample: int, tables: HostArray, first: int
) -> None:
    """All loads come before the stores, since the compiler cannot know that the rows differ."""
    i, j = _row_of(patterns, sample, first), _row_of(patterns, sample, first + 1)
    k, m = _row_of(patterns, sample, first + 2), _row_of(patterns, sample, first + 3)
    a, b = load(tables, i, WIDTH), load(tables, j, WIDTH)
    c, d = load(tables, k, WIDTH), load(tables, m, WIDTH)
    store(tables, i, a + weight)
    store(tables, j, b + weight)
    store(tables, k, c + weight)
    store(tables, m, d + weight)


@compiled_helper
def _transpose(
    packed: HostArray, variant: int, first: int, n_bytes: int, words: HostArray, table: int
) -> None:
    """Turn a byte from each of four variants into the patterns of four samples.

    The word is a 4 x 4 matrix of codes, which two delta swaps transpose. Past the last variant,
    that one is read again.
    """
    last, span = len(packed) - 1, slice(first, first + n_bytes)
    a, b = packed[min(variant, last), span], packed[min(variant + 1, last), span]
    c, d = packed[min(variant + 2, last), span], packed[min(variant + 3, last), span]
    for i in range(n_bytes):
        word = a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24
        delta = (word ^ word >> 6) & 0x00CC00CC
        word ^= delta | delta << 6
        delta = (word ^ word >> 12) & 0x0000F0F0
        words[table, i] = word ^ (delta | delta << 12)


@compiled_helper
def _fill_table(
    levels: HostArray, vectors: HostArray, first: int, tables: HostArray, table: int
) -> None:
    """Build the rows one variant at a time. Each makes four times as many from those before."""
    zero = repeat(levels.dtype.type(0), WIDTH)
    store(tables, table, zero)
    for digit in range(4):
        variant, size = first + digit, WIDTH << 2 * digit
        for code in range(3, -1, -1):  # Code 0 overwrites the rows that the others read.
            term = zero
            if variant < len(levels):
                term = load(vectors, variant * WIDTH, WIDTH) * levels[variant, code]
            for row in range(table, table + size, WIDTH):
                store(tables, row + code * size, load(tables, row, WIDTH) + term)


@compiled_helper
def _fold_table(
    levels: HostArray, first: int, tables: HostArray, table: int, folded: HostArray, sums: HostArray
) -> None:
    """Reverse `_fill_table`: sum the rows by the last variant's code, and merge its quarters."""
    for digit in range(3, -1, -1):
        variant, size = first + digit, WIDTH << 2 * digit
        a = b = c = d = repeat(levels.dtype.type(0), WIDTH)
        for row in range(table, table + size, WIDTH):
            w, x = load(tables, row, WIDTH), load(tables, row + size, WIDTH)
            y, z = load(tables, row + 2 * size, WIDTH), load(tables, row + 3 * size, WIDTH)
            a, b, c, d = a + w, b + x, c + y, d + z
            store(tables, row, (w + x) + (y + z))
        if variant < len(levels):
            level = levels[variant]
            store(folded, 0, a * level[0] + b * level[1] + c * level[2] + d * level[3])
            for lane in range(WIDTH):
                sums[variant, lane] += folded[lane]


@compiled
def count_codes(member: Member, packed: HostArray, n_samples: int, counts: HostArray) -> None:
    """Count each code at this thread's variants, 32 samples at a time."""
    start, stop = static_range(member, len(packed), 1)
    n_words = n_samples // 32
    for variant in range(start, stop):
        n_low = n_high = n_both = 0
        for index in range(n_words):
            word = load_word(packed, variant * packed.shape[1] + 8 * index)
            low, high = word & _LOW_BITS, word >> np.uint64(1) & _LOW_BITS
            n_low += _count_low_bits(low)
            n_high += _count_low_bits(high)
            n_both += _count_low_bits(low & high)
        own = counts[variant]
        own[0] = 32 * n_words - n_low - n_high + n_both
        own[1], own[2], own[3] = n_low - n_both, n_high - n_both, n_both
        for sample in range(32 * n_words, n_samples):
            own[_code(packed, variant, sample)] += 1


@compiled_inline
def _count_low_bits(bits: np.uint64) -> int:
    """The population count of a word whose odd bits are clear."""
    signed = np.int64(bits)
    nibbles = (signed + (signed >> 2)) & 0x3333333333333333
    octets = (nibbles + (nibbles >> 4)) & 0x0F0F0F0F0F0F0F0F
    return int(octets * 0x0101010101010101 >> 56)


@compiled
def expand(member: Member, packed: HostArray, levels: HostArray, out: HostArray) -> None:
    """Write the level of each call at this thread's variants."""
    start, stop = static_range(member, len(packed), 1)
    for variant in range(start, stop):
        for sample in range(out.shape[1]):
            out[variant, sample] = levels[variant, _code(packed, variant, sample)]


@compiled_inline
def _code(packed: HostArray, variant: int, sample: int) -> int:
    return int(packed[variant, sample >> 2] >> 2 * (sample & 3) & 3)

"""What the searches for splits share: drawing a threshold, and filling in a `SplitInfo`."""

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.cpu.bitset import add_to_bitset
from breakeven.boosting.cpu.gain import GainTerms
from breakeven.boosting.cpu.quantization import count_of
from breakeven.boosting.structs import MISSING_BIN, TrainParams
from breakeven.cpu.jit import compiled_inline
from breakeven.trees.rng import mix, uniform


@compiled_inline
def threshold_key(params: TrainParams, node: np.void) -> int:
    """The key of a node's random thresholds, or 0 if every threshold is tried."""
    return mix(node["key"], structs.THRESHOLD_KEY) | 1 if params.random_thresholds else 0


@compiled_inline
def draw_threshold(key: int, column: int, n_choices: int) -> int:
    """The position of the one split that a column may try, or -1 if it tries all."""
    return int(uniform(key, column) * n_choices) if key else -1


@compiled_inline
def route_missing(candidate: np.void, terms: GainTerms, missing_bin: int) -> None:
    """Choose the side for missing values, at a node that has none to learn from."""
    n_left = count_of(candidate["hessian_count"], terms.count_bits)
    is_larger = 2 * n_left > count_of(terms.hessian_count, terms.count_bits)
    goes_left = is_larger if missing_bin == structs.LARGER_SIDE else missing_bin <= candidate["bin"]
    add_to_bitset(candidate["left_bins"], MISSING_BIN, goes_left)


@compiled_inline
def set_numeric_split(
    candidate: np.void, score: float, left_sums: tuple[int, int], last_bin: int, missing_left: int
) -> None:
    candidate["gain"], candidate["bin"] = score, last_bin
    candidate["gradient"], candidate["hessian_count"] = left_sums
    for word in range(structs.BITSET_WORDS):
        n_bits = min(max(min(last_bin + 1, MISSING_BIN) - 64 * word, 0), 64)
        candidate["left_bins"][word] = -1 if n_bits == 64 else (1 << n_bits) - 1
    add_to_bitset(candidate["left_bins"], MISSING_BIN, missing_left)

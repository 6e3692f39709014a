"""The area under the ROC curve of unweighted rows, for many rounds at once."""

from typing import Any

from breakeven.boosting.cpu import auc as cpu
from breakeven.boosting.cuda import auc as cuda
from breakeven.data.memory import GpuMemory, Memory
from breakeven.utils.arrays import Array, HostArray


class MannWhitneyAuc:
    """The fraction of (negative, positive) pairs whose scores are in order. A tie counts half."""

    def __init__(self, negatives: HostArray, positives: HostArray, memory: Memory) -> None:
        self._memory, self._n_pairs = memory, len(negatives) * len(positives)
        # A GPU sorts only the first class, so that is the smaller one.
        self._is_reversed = len(positives) < len(negatives)
        classes = (positives, negatives) if self._is_reversed else (negatives, positives)
        self._first, self._second = map(memory.to_device, classes)

    def __call__(self, raw: Array, _: Any = None) -> float:
        return self.of_rounds(raw[:1])[0]

    def of_rounds(self, scores: Array) -> list[float]:
        """Score each of [round, row], with one wait for the device."""
        if isinstance(self._memory, GpuMemory):
            counts = cuda.count_half_pairs(self._memory, scores, self._first, self._second)
        else:
            counts = [cpu.count_half_pairs(row, self._first, self._second) for row in scores]
        total = 2 * self._n_pairs
        return [(total - count if self._is_reversed else count) / total for count in counts]

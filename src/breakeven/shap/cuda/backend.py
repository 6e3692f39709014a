"""A GPU's `Backend`, which launches the kernels beside it."""

from typing import Any

import numpy as np

from breakeven.cuda.structs import matrix_argument, struct_argument
from breakeven.data.memory import GpuMemory
from breakeven.shap.quadrature import gauss_legendre, n_points_for
from breakeven.shap.scalar_trees import ScalarTrees
from breakeven.shap.structs import BLOCK_ROWS, Destination, Patterns, SplitTable
from breakeven.trees.bin_thresholds import round_down
from breakeven.trees.structs import CategoryLookup
from breakeven.utils.arrays import FLOAT32, DType, GpuArray, HostArray, ceil_div, round_up

POINTS_PER_PASS = 3, 4  # A pass keeps its points in registers.
_BATCH_WORK_PER_MULTIPROCESSOR = 4e8
_SPAN_SPLITS, _SPAN_PATTERNS = 256, 1024  # A task takes about this much of the model.
_MIN_BLOCKS, _MAX_BLOCKS = 4, 8  # on a multiprocessor at once
_MAX_GRID_Y = 65_535


class GpuBackend:
    def __init__(
        self, trees: ScalarTrees, lookup: CategoryLookup, to: Destination, memory: GpuMemory
    ) -> None:
        self._trees, self._memory, self._gpu = trees, memory, memory.gpu
        self._lookup, self._to = self._send(lookup), self._send(to)
        self._tables: dict[DType, SplitTable] = {}
        self._last_patterns: tuple[Patterns, Patterns] | None = None
        cuts = trees.starts.searchsorted(np.arange(0, trees.n_splits, _SPAN_SPLITS))
        self._span_starts = memory.to_device(np.union1d(trees.starts[cuts], trees.n_splits))

    def batch_rows(self, row_work: float) -> int:
        work = self._gpu.cuda.multiprocessors * _BATCH_WORK_PER_MULTIPROCESSOR
        return round_up(int(work / row_work) + 1, BLOCK_ROWS)

    def load(self, values: GpuArray, columns: HostArray) -> None:
        xp, pitch = self._memory.xp, round_up(len(values), BLOCK_ROWS)
        self._values = xp.empty((len(columns), pitch), values.dtype)
        self._sums = xp.full(
            (self._trees.n_outputs * self._to.cells_per_output, pitch), 0, np.int64
        )
        inputs = matrix_argument(values), self._memory.to_device(columns)
        arguments = (*inputs, struct_argument(self._lookup), len(columns), self._values)
        self._kernel("batch", "read_rows")((pitch // BLOCK_ROWS,), (BLOCK_ROWS,), arguments)

    def add_path_dependent(self) -> None:
        n_points, has_pairs = n_points_for(self._trees.max_slots), self._to.has_pairs
        n_passes = ceil_div(n_points, max(POINTS_PER_PASS))
        points = max(ceil_div(n_points, n_passes), min(POINTS_PER_PASS))
        quadrature = self._memory.to_device(gauss_legendre(n_passes * points).astype(FLOAT32))
        frame_words, n_spans = 1 + 2 * points + has_pairs * (1 + points), len(self._span_starts) - 1
        n_words = (self._trees.n_levels - 1) * frame_words  # The last level needs no frame.
        arguments = self._span_starts, n_spans, quadrature, n_passes
        macros = {"POINTS": points, "HAS_PAIRS": has_pairs}
        self._launch("path_dependent", arguments, n_spans * n_passes, n_words, **macros)

    def add_interventional(self, patterns: Patterns, weights: HostArray) -> None:
        if not self._last_patterns or self._last_patterns[0] is not patterns:
            self._last_patterns = patterns, self._send(patterns)
        span_splits = ceil_div(_SPAN_PATTERNS * patterns.n_splits, len(patterns.counts))
        max_slots, sent = self._trees.max_slots, struct_argument(self._last_patterns[1])
        arguments = sent, span_splits, self._memory.to_device(weights.astype(FLOAT32)), max_slots
        n_spans, n_words = (
            ceil_div(patterns.n_splits, span_splits),
            patterns.n_words + 2 * max_slots,
        )
        self._launch("interventional", arguments, n_spans, n_words)

    def store(self, out: GpuArray) -> None:
        to = self._to
        grid = ceil_div(len(out), BLOCK_ROWS), min(to.n_used * to.n_outputs, _MAX_GRID_Y)
        arguments = self._sums, struct_argument(to), len(out), out
        self._kernel("batch", "write_values")(grid, (BLOCK_ROWS,), arguments)

    def _launch(
        self, method: str, arguments: tuple[Any, ...], n_parts: int, n_words: int, **macros: int
    ) -> None:
        """Run a task for each block of rows and each of `n_parts` parts of the work, and wait.

        Each thread needs `n_words` words of memory.
        """
        cuda, (n_used, pitch) = self._gpu.cuda, self._values.shape
        n_blocks, block_bytes = pitch // BLOCK_ROWS * n_parts, 4 * n_words * BLOCK_ROWS
        spilled: Any = 0
        if spills := _MIN_BLOCKS * block_bytes > cuda.shared_bytes:
            max_blocks = max(self._memory.capacity // 8 // block_bytes, 1)
            n_blocks = min(n_blocks, _MAX_BLOCKS * cuda.multiprocessors, max_blocks)
            spilled, block_bytes = self._memory.xp.empty(n_blocks * block_bytes, np.uint8), 0
        batch = self._values, self._sums, n_used, pitch, spilled, n_words
        table = struct_argument(self._table(self._values.dtype))
        kernel = self._kernel(method, f"add_{method}", SPILLS=int(spills), **macros)
        kernel((n_blocks,), (BLOCK_ROWS,), (table, *arguments, *batch), block_bytes)
        cuda.synchronize()  # The progress bar and Ctrl-C need the host to keep in step.

    def _table(self, dtype: DType) -> SplitTable:
        if dtype not in self._tables:
            splits, numbers, thresholds, set_words = self._trees.table
            round_down(thresholds, rounded := np.empty(len(thresholds), dtype))
            # CuPy has no structured arrays, so those go as bytes.
            table = self._send(SplitTable(splits.view(np.uint8), numbers, rounded, set_words))
            narrowed = self._memory.xp.astype(table.numbers, FLOAT32)
            self._tables[dtype] = table._replace(numbers=narrowed)
        return self._tables[dtype]

    def _send(self, fields: Any) -> Any:
        """Copy the arrays of a named tuple to the GPU."""
        return fields._make(
            self._memory.to_device(x) if isinstance(x, np.ndarray) else x for x in fields
        )

    def _kernel(self, file: str, name: str, **macros: int) -> Any:
        return self._gpu.kernel(f"shap/cuda/{file}.cu", name, REAL=self._values.dtype, **macros)

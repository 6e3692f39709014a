"""`TreeShap`: the SHAP values of a tree model's raw predictions, on the device that ends first.

**Path-dependent values.** Let each column be known with probability t. A split on a known column
sends the row its own way, and any other divides it by the children's shares of the cover. A
column's SHAP value is the integral over t in [0, 1] of the expected prediction's derivative in that
column's probability (Owen, 1972). At a split,

    known     = t / (t + z (1 - t))   the chance that the column is known, given the path to here
    deviation = goes left - left share, or 0 if the row left the path at a split on this column
    edge      = left share + known * deviation   the chance of going left

where z is the product of the path's shares at the earlier splits on the column. A split's `reach`
is the product of the edges above it, and its `value` is the mean of its children's by their edges.
The split then adds to its column

    reach * (left value - right value) * deviation * d(known) / dt.

So one pass down a tree and one pass up give every derivative. Multiplying that term by the
derivative of the log of an ancestor's edge gives the second derivative, and so the interactions.

**Interventional values.** Call the distinct columns on a leaf's path its slots. A mixture of a row
and a background row reaches the leaf only if no slot is missed by both. If the row misses a slots
and the background row b others, the leaf's value times a! b! / (a + b)! is gained in equal parts by
those b, and lost by those a. Background rows that miss the same slots are counted once, so a
shallow tree costs no more for a large background than for a small one.
"""

import math
import time
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.data.source import Block, Source
from breakeven.data.table import Table
from breakeven.data.transfer import to_host
from breakeven.execution.local import Context, HostMemoryError
from breakeven.execution.several_gpus import execute_by_rows
from breakeven.planner.choice import requested_device
from breakeven.planner.report import Report
from breakeven.planner.work import DataSummary
from breakeven.shap.backend import Backend
from breakeven.shap.background import MAX_PART_PATTERNS, Background
from breakeven.shap.cost import MIN_WORK_PER_THREAD, ShapSize
from breakeven.shap.cpu.backend import CpuBackend, as_tiles
from breakeven.shap.cuda.backend import GpuBackend
from breakeven.shap.quadrature import n_points_for
from breakeven.shap.scalar_trees import as_scalar_trees
from breakeven.shap.structs import LANES, Destination
from breakeven.trees.categories import category_lookup
from breakeven.trees.model import TreeModel
from breakeven.trees.predictor import add_leaf_values
from breakeven.utils.arrays import FLOAT64, Array, HostArray, slices
from breakeven.utils.progress import progress
from breakeven.utils.units import format_bytes


class TreeShap:
    """Explains a fitted model. `prefers_counts` overrides the model's choice of cover.

    Attributes
    ----------
    expected : ndarray of shape (n_outputs,)
        What a row's values must be added to, to give its raw prediction.
    report : Report or None
        How the last call ran, unless it was too little work to plan.
    """

    def __init__(self, model: TreeModel, prefers_counts: bool = False) -> None:
        self.model, ensemble = model, model._ensemble
        self._trees = as_scalar_trees(
            ensemble, model._link, prefers_counts or model._counts_are_cover
        )
        self._used_columns = ensemble.used_columns
        self._lookup = category_lookup(ensemble.categories, ensemble.used_columns)
        self._background: Background | None = None
        self.expected = self._trees.expected
        self.report: Report | None = None

    @classmethod
    def with_cover_from(cls, model: TreeModel, data: Any) -> Self:
        """Explain a model whose leaves are covered by these rows, and not by the training data."""
        ensemble, model = model._ensemble, model._shallow_copy()
        leaves = to_host(model._find_leaves(model._encoded_source(data), range(ensemble.n_trees)))
        counts = np.bincount((leaves + ensemble.roots[:-1]).ravel(), None, len(ensemble.columns))
        model._ensemble = replace(ensemble, n_samples=counts.astype(np.int32))
        return cls(model, prefers_counts=True)

    def read_rows(self, data: Any) -> HostArray:
        """Read the columns that the trees use into a float matrix on the host."""
        model, source = self.model, self.model._encoded_source(data)
        if source.gpu_index is not None:
            source = MatrixSource(to_host(Table(source).to_device(f"cuda:{source.gpu_index}")))
        blocks = model._read_blocks(source.select(self._used_columns.tolist()), HostMemory())
        return np.concatenate([block.values.copy() for block in blocks])

    def raw_predictions(self, rows: HostArray) -> HostArray:
        """Predict for a result of `read_rows`, as [row, output]."""
        ensemble = self.model._ensemble
        sums = np.tile(ensemble.baseline, (len(rows), 1))
        add_leaf_values(ensemble, rows, HostMemory(), sums, np.arange(rows.shape[1]))
        return sums / self.model._link.divisor(ensemble.n_trees)

    def against(self, rows: HostArray) -> Self:
        """Return an explainer of interventional values, whose background is from `read_rows`."""
        tiles, other = as_tiles(rows, np.arange(rows.shape[1]), self._lookup), copy(self)
        other._background = Background(self._trees, tiles, len(rows))
        other.expected = self.raw_predictions(rows).mean(axis=0)
        return other

    def require_cover(self) -> None:
        if self._background is None and not self._trees.has_cover:
            raise ValueError(
                "This model was stored without the cover of its leaves, which path-dependent SHAP "
                "values need. Give TreeExplainer some rows as `data`, or import the model again."
            )

    def values(self, X: Any, device: str, has_pairs: bool = False) -> Array:
        """Return [row, column, partner, output], on X's device. Without pairs there is one partner.

        With pairs, the values add up over the partners to those without.
        """
        self.require_cover()
        started, to, request = (
            time.perf_counter(),
            self._destination(has_pairs),
            requested_device(device),
        )
        size = self.size(has_pairs)
        rows = self.model._few_rows(X) if request in ("auto", "cpu") else None
        if rows is not None and len(rows) * (size.row_work + size.n_results) < MIN_WORK_PER_THREAD:
            out, self.report = np.zeros((len(rows), size.n_results)), None
            backend = CpuBackend(self._trees, self._lookup, to)
            list(self._explain_batch(backend, rows, to.used_columns, out))
            return out.reshape(-1, *to.row_shape)

        source = self.model._encoded_source(X)
        job = size.job(DataSummary.from_source(source))
        _check_room(source, size)

        def task(context: Context) -> Array:
            fill = partial(self._fill, context, size, to)
            with context.phase("explain"):
                return context.result(size.n_results, FLOAT64, fill).reshape(-1, *to.row_shape)

        with self.model._thread_limit():
            values, self.report = execute_by_rows(task, source, job, request, started)
        return values

    def size(self, has_pairs: bool) -> ShapSize:
        trees, to, background = self._trees, self._destination(has_pairs), self._background
        return ShapSize(
            n_splits=trees.n_splits,
            n_tree_splits=int(np.diff(trees.starts).max(initial=0)),
            n_levels=trees.n_levels,
            n_points=n_points_for(trees.max_slots),
            has_pairs=has_pairs,
            n_patterns=background.max_patterns if background else 0,
            n_background=background.n_rows if background else 0,
            n_used=to.n_used,
            n_sums=trees.n_outputs * to.cells_per_output,
            n_results=math.prod(to.row_shape),
        )

    def _destination(self, has_pairs: bool) -> Destination:
        trees, used = self._trees, self._used_columns
        sizes = len(used), self.model.n_features_in_, len(trees.sources), int(has_pairs)
        return Destination(*sizes, used, trees.sources, trees.scales)

    def _fill(self, context: Context, size: ShapSize, to: Destination, out: Array) -> None:
        """Stream the rows through the device, in batches that are small in memory and in time."""
        source, memory, columns = context.source, context.memory, to.used_columns
        if source.matrix is None or source.is_sparse:  # Selecting from a dense one saves no work.
            source, columns = source.select(columns.tolist()), np.arange(len(columns))
        backend = self._backend(memory, to)
        # A background in several parts is a step for each, so the time of one part is what counts.
        step_work = size.row_work * min(MAX_PART_PATTERNS / max(size.n_patterns, 1), 1)
        max_rows = min(
            backend.batch_rows(step_work), max(memory.block_bytes // size.row_bytes, LANES)
        )
        with progress("Explaining", source.n_rows) as advance:
            for values, first_row, _ in self.model._read_blocks(source, memory):
                for rows in slices(len(values), max_rows):
                    batch = Block(values[rows], first_row + rows.start)
                    with memory.output_buffer(out[batch.rows]) as buffer:
                        if to.n_used < to.n_columns:
                            memory.xp.copyto(buffer, 0)
                        for fraction in self._explain_batch(backend, batch.values, columns, buffer):
                            advance(fraction * len(buffer))

    def _backend(self, memory: Memory, to: Destination) -> Backend:
        if isinstance(memory, GpuMemory):
            return GpuBackend(self._trees, self._lookup, to, memory)
        return CpuBackend(self._trees, self._lookup, to)

    def _explain_batch(
        self, backend: Backend, values: Array, columns: HostArray, out: Array
    ) -> Iterator[float]:
        """Fill `out`, and after each step yield its fraction of the work."""
        backend.load(values, columns)
        if background := self._background:
            for patterns in background.parts():
                backend.add_interventional(patterns, background.weights)
                yield len(patterns.counts) / background.max_patterns
        elif self._trees.n_splits:
            backend.add_path_dependent()
            yield 1
        backend.store(out)


def _check_room(source: Source, size: ShapSize) -> None:
    """Refuse a result that the host cannot hold. A GPU's allocator does so by itself."""
    row_bytes, free = 8 * size.n_results, HostMemory().capacity
    max_rows = (free - size.min_batch_bytes(is_gpu=False)) // row_bytes
    if source.gpu_index is not None or source.n_rows <= max_rows:
        return
    advice = f"Explain up to {max_rows:,} rows at a time, or pass a Dask array."
    if max_rows < 1:
        working = format_bytes(size.min_batch_bytes(is_gpu=False))
        advice = f"Any number of rows needs {working} more, so use a model of fewer columns."
    raise HostMemoryError(
        f"The SHAP values of {source.n_rows:,} rows would take "
        f"{format_bytes(source.n_rows * row_bytes)}, and {format_bytes(free)} is free. {advice}"
    )

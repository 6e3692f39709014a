"""The part of a PCA backend that is the same on every device: the loops over blocks of rows.

The data is cut up in four ways:

- A *block* is a range of raw rows, as the dataset delivers them. Resident data may be one block.
- A *tile* is a standardized copy of some rows of a block, which BLAS can multiply.
- A *panel* is a standardized copy of some columns, with all their rows.
- A *strip* is a range of columns of a Gram matrix.

A product with a dense block takes one of two paths. For a few vectors, a *fused* kernel
standardizes and multiplies in one step. For more, the block is copied tile by tile for BLAS.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Literal, Self, TypeAlias

import numpy as np

from breakeven.data.memory import Csr, Memory
from breakeven.data.prepared import PreparedSource
from breakeven.decomposition import sparse
from breakeven.decomposition.moments import Moments, Standardizer
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray, is_row_major, slices

# A function of a tile and of its rows within the block. It may return a term to be summed.
TileFunction: TypeAlias = Callable[[Array, slice], Array | None]


@dataclass(frozen=True)
class BlockBackend(ABC):
    """A `PcaBackend` for one device. A subclass supplies the work on a single block."""

    dataset: PreparedSource
    standardizer: Standardizer | None = None
    dtype: DType = FLOAT64

    @property
    def memory(self) -> Memory:
        return self.dataset.memory

    @property
    def shape(self) -> tuple[int, int]:
        return self.dataset.source.shape

    @property
    @abstractmethod
    def prefers_float32_gram(self) -> bool: ...

    def standardized(self, standardizer: Standardizer, dtype: DType) -> Self:
        # Sparse rows are centred after the product. That cancels digits, so it needs float64.
        dtype = FLOAT64 if self.dataset.source.is_sparse else dtype
        return replace(self, standardizer=standardizer, dtype=dtype)

    def moments(self) -> Moments:
        """Return the statistics of the raw columns."""
        parts = (
            sparse.moments(values, self._sum_stored)
            if isinstance(values, Csr)
            else self._dense_moments(values)
            for values, _, _ in self.dataset.blocks()
        )
        return reduce(add, parts)

    def normal_product(self, vectors: Array) -> Array:
        parts = (self._normal_product(block.values, vectors) for block in self.dataset.blocks())
        return reduce(add, parts)

    def project(self, vectors: HostArray, out: Array) -> None:
        """Write A vectorsᵀ to `out`."""
        on_device = self.memory.to_device(vectors.astype(self.dtype))
        for block in self.dataset.blocks():
            with self.memory.output_buffer(out[block.rows]) as scores:
                if isinstance(block.values, Csr):
                    self.memory.xp.copyto(scores, self._project_sparse(block.values, on_device))
                elif self._prefers_fused(block.values, len(vectors)):
                    self._project_fused(block.values, on_device, scores)
                else:
                    self._project_tiles(block.values, on_device, scores)

    def back_project(self, weights: HostArray) -> HostArray:
        on_device, blocks = self.memory.to_device(weights.astype(self.dtype)), self.dataset.blocks()
        parts = (self._back_project(block.values, on_device[:, block.rows]) for block in blocks)
        return self.memory.to_host(reduce(add, parts))

    def gram(self, rotation: HostArray | None = None) -> Array:
        if rotation is None:
            return self._unrotated_gram(self.shape[1])
        on_device = self.memory.to_device(rotation)
        return self._gram_of_tiles(len(rotation), (tile @ on_device.T for tile in self.tiles()))

    def row_gram(self) -> Array:
        return self.row_gram_of_panels(self.shape[0], self.panel)

    def row_gram_of_panels(self, n_rows: int, get_panel: Callable[[slice], Array]) -> Array:
        """Return AAᵀ, summed over the panels that `get_panel` returns for ranges of columns."""
        panels = map(get_panel, slices(self.shape[1], self._rows_per_tile(n_rows)))
        return self._gram_of_tiles(n_rows, (panel.T for panel in panels))

    def panel(self, columns: slice) -> Array:
        """Return A[:, columns]."""
        assert self.standardizer is not None
        dataset, standardizer = self.dataset.select(columns), self.standardizer.select(columns)
        selected = replace(self, dataset=dataset, standardizer=standardizer)
        panel = self.memory.xp.empty(selected.shape, self.dtype)
        for block in dataset.blocks():
            selected._tile(block.values, slice(0, block.values.shape[0]), panel[block.rows])
        return panel

    def map_rows(self, function: Callable[[Array], Array], out: Array) -> None:
        """Write function(A) to `out`. The function must treat each row independently."""

        def write(results: Array, tile: Array, rows: slice) -> None:
            results[rows] = function(tile)

        for block in self.dataset.blocks():
            with self.memory.output_buffer(out[block.rows]) as results:
                self._sum_over_tiles(block.values, partial(write, results), 0)

    def tiles(self) -> Iterator[Array]:
        """Yield all of A, one tile at a time."""
        for values, _, _ in self.dataset.blocks():
            for rows in slices(values.shape[0], self._rows_per_tile(values.shape[1])):
                yield self._tile(values, rows)

    @cached_property
    def _constants(self) -> Array:
        """The standardizer's constants, in the device's memory."""
        assert self.standardizer is not None
        return self.memory.to_device(self.standardizer.constants(self.dtype))

    def _normal_product(self, values: Array | Csr, vectors: Array) -> Array:
        if isinstance(values, Csr):
            return self._back_project(values, self._project_sparse(values, vectors).T)
        if self._prefers_fused(values, len(vectors)):
            return self._normal_product_fused(values, vectors)
        cast = vectors.astype(self.dtype)
        return self._sum_over_tiles(values, lambda tile, _: (cast @ tile.T) @ tile, vectors.size)

    def _project_tiles(self, values: Array, vectors: Array, out: Array) -> None:
        def write(tile: Array, rows: slice) -> None:
            self.memory.xp.matmul(tile, vectors.T, out=out[rows])

        self._sum_over_tiles(values, write, 0)

    def _project_sparse(self, values: Csr, vectors: Array) -> Array:
        from_zeros = vectors @ sparse.zero_row(self._constants)
        return self.memory.xp.add(self._project_stored(values, vectors), from_zeros)

    def _back_project(self, values: Array | Csr, weights: Array) -> Array:
        if isinstance(values, Csr):
            xp = self.memory.xp
            totals = weights @ xp.full((weights.shape[1], 1), 1, weights.dtype)
            from_zeros = xp.multiply(totals, sparse.zero_row(self._constants))
            return xp.add(self._back_project_stored(values, weights), from_zeros)
        if self._prefers_fused(values, len(weights)):
            return self._back_project_fused(values, weights)
        term_size = len(weights) * values.shape[1]
        return self._sum_over_tiles(values, lambda tile, rows: weights[:, rows] @ tile, term_size)

    def _tile(self, values: Array | Csr, rows: slice, out: Array | None = None) -> Array:
        """Return a dense, standardized copy of some rows of a block."""
        if out is None:
            shape = rows.stop - rows.start, values.shape[1]
            out = self.memory.xp.empty(shape, self.dtype, order=self._tile_order(values))
        if isinstance(values, Csr):
            self._standardize(self.memory.densify(values, rows, 0, values.data.dtype), out)
        else:
            self._standardize(values[rows], out)
        return out

    def _tile_order(self, values: Array | Csr) -> Literal["C", "F"]:
        return "C" if isinstance(values, Csr) or is_row_major(values) else "F"

    def _unrotated_gram(self, dim: int) -> Array:
        return self._gram_of_tiles(dim, self.tiles())

    def _gram_of_tiles(self, dim: int, tiles: Iterable[Array]) -> Array:
        """Sum tileᵀ tile. Only the upper triangle is computed, by strips, and then mirrored."""
        total = self.memory.xp.zeros((dim, dim), np.float64)
        strips = list(slices(dim, self._strip_width(dim)))
        for tile in tiles:
            self._add_upper_gram(tile, strips, total)
        for strip in strips[:-1]:
            total[strip.stop :, strip] = total[strip, strip.stop :].T
        return total

    # Each device implements the rest, for one block of raw `values`.

    @abstractmethod
    def _dense_moments(self, values: Array) -> Moments: ...

    @abstractmethod
    def _standardize(self, values: Array, out: Array) -> None: ...

    @abstractmethod
    def _prefers_fused(self, values: Array, n_vectors: int) -> bool:
        """Whether the fused kernels are faster than tiles and BLAS for this product."""

    @abstractmethod
    def _project_fused(self, values: Array, vectors: Array, out: Array) -> None: ...

    @abstractmethod
    def _back_project_fused(self, values: Array, weights: Array) -> Array: ...

    @abstractmethod
    def _normal_product_fused(self, values: Array, vectors: Array) -> Array: ...

    @abstractmethod
    def _sum_stored(self, values: Csr, shifts: HostArray) -> HostArray:
        """Return the column sums that `sparse.SumStored` describes."""

    @abstractmethod
    def _project_stored(self, values: Csr, vectors: Array) -> Array:
        """Return S vectorsᵀ, where S is the sparse part of A that `sparse.py` describes."""

    @abstractmethod
    def _back_project_stored(self, values: Csr, weights: Array) -> Array:
        """Return weights S."""

    @abstractmethod
    def _rows_per_tile(self, n_columns: int) -> int: ...

    @abstractmethod
    def _sum_over_tiles(self, values: Array | Csr, function: TileFunction, term_size: int) -> Array:
        """Call `function` on every tile, in any order and on any thread, and sum in float64.

        `term_size` is the number of elements that the function returns, or 0 if it returns None.
        """

    @abstractmethod
    def _strip_width(self, dim: int) -> int: ...

    @abstractmethod
    def _add_upper_gram(self, tile: Array, strips: list[slice], total: Array) -> None:
        """Add tileᵀ tile to `total`, in the squares on and above the diagonal."""


def accumulate(total: Array | None, term: Array | None) -> Array | None:
    """Return total + term in float64, in place where possible. None is an empty sum."""
    if total is None:
        return None if term is None else term.astype(np.float64, copy=False)
    total += term
    return total

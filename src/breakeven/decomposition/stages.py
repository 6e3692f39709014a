"""The passes over the data that PCA is made of.

A is the data, centred and scaled. It is never stored: every pass standardises what it reads.
Sets of vectors are rows, as in `components_`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Literal, Protocol, Self, TypeAlias

import numpy as np

from breakeven.data.dataset import Dataset
from breakeven.data.memory import Csr, Memory
from breakeven.decomposition import sparse
from breakeven.decomposition.moments import Centring, Moments
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray, is_row_major, slices

# Called with a standardised tile and its rows within the block; may return something to sum.
TileTerm: TypeAlias = Callable[[Array, slice], Array | None]


class Stages(Protocol):
    """All that the solvers know of the data and the device."""

    @property
    def memory(self) -> Memory: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def prefers_float32_gram(self) -> bool:
        """Whether float32 is so much faster here that it is worth trying first."""

    def centred(self, centring: Centring, dtype: DType) -> Self:
        """The same data under this centring, with products taken in `dtype`."""

    def normal(self, vectors: Array) -> Array:
        """vectors AᵀA, in float64. Both stay in `memory`."""

    def back_project(self, weights: HostArray) -> HostArray:
        """weights A."""

    def gram(self, rotation: HostArray | None = None) -> Array:
        """AᵀA in float64; with a rotation R, the same for A Rᵀ."""

    def row_gram(self) -> Array:
        """AAᵀ in float64."""


@dataclass(frozen=True)
class BlockStages(ABC):
    """`Stages` as loops over a dataset's blocks. A device supplies the work on one block."""

    dataset: Dataset
    centring: Centring | None = None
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

    def centred(self, centring: Centring, dtype: DType) -> Self:
        # Sparse rows are centred after the product, which needs the spare digits.
        dtype = FLOAT64 if self.dataset.source.is_sparse else dtype
        return replace(self, centring=centring, dtype=dtype)

    def moments(self) -> Moments:
        parts = (
            sparse.moments(values, self._sum_stored, self.memory)
            if isinstance(values, Csr)
            else self._moments(values)
            for values, _, _ in self.dataset.blocks()
        )
        return reduce(add, parts)

    def normal(self, vectors: Array) -> Array:
        return reduce(add, (self._normal(block.values, vectors) for block in self.dataset.blocks()))

    def project(self, vectors: HostArray, out: Array) -> None:
        """out = A vectorsᵀ."""
        here = self.memory.send(vectors.astype(self.dtype))
        for block in self.dataset.blocks():
            with self.memory.writing(out[block.rows]) as scores:
                if isinstance(block.values, Csr):
                    scores[...] = self._project_csr(block.values, here)
                elif self._is_thin(block.values, len(here)):
                    self._project_thin(block.values, here, scores)
                else:
                    self._project_tiles(block.values, here, scores)

    def back_project(self, weights: HostArray) -> HostArray:
        here = self.memory.send(weights.astype(self.dtype))
        parts = (self._back_project(b.values, here[:, b.rows]) for b in self.dataset.blocks())
        return self.memory.fetch(reduce(add, parts))

    def gram(self, rotation: HostArray | None = None) -> Array:
        if rotation is None:
            return self._gram(self.shape[1])
        here = self.memory.send(rotation)
        return self._gram_of(len(rotation), (tile @ here.T for tile in self.tiles()))

    def row_gram(self) -> Array:
        return self.row_gram_of(self.shape[0], self.panel)

    def row_gram_of(self, n_rows: int, panel: Callable[[slice], Array]) -> Array:
        panels = map(panel, slices(self.shape[1], self._tile_rows(n_rows)))
        return self._gram_of(n_rows, (panel.T for panel in panels))

    def panel(self, columns: slice) -> Array:
        """Every row of some columns of A."""
        assert self.centring is not None
        dataset, centring = self.dataset.select(columns), self.centring.select(columns)
        narrow = replace(self, dataset=dataset, centring=centring)
        panel = self.memory.xp.empty(narrow.shape, self.dtype)
        for block in dataset.blocks():
            narrow._tile(block.values, slice(0, block.values.shape[0]), panel[block.rows])
        return panel

    def map_rows(self, function: Callable[[Array], Array], out: Array) -> None:
        """out = function(A), for a function that treats each row alone."""

        def write(results: Array, tile: Array, rows: slice) -> None:
            results[rows] = function(tile)

        for block in self.dataset.blocks():
            with self.memory.writing(out[block.rows]) as results:
                self._sum_tiles(block.values, partial(write, results), 0)

    def tiles(self) -> Iterator[Array]:
        """A, some rows at a time."""
        for values, _, _ in self.dataset.blocks():
            for rows in slices(values.shape[0], self._tile_rows(values.shape[1])):
                yield self._tile(values, rows)

    @cached_property
    def _constants(self) -> Array:
        assert self.centring is not None
        return self.memory.send(self.centring.constants(self.dtype))

    def _normal(self, values: Array | Csr, vectors: Array) -> Array:
        if isinstance(values, Csr):
            return self._back_project(values, self._project_csr(values, vectors).T)
        if self._is_thin(values, len(vectors)):
            return self._normal_thin(values, vectors)
        narrow = vectors.astype(self.dtype)
        return self._sum_tiles(values, lambda tile, _: (narrow @ tile.T) @ tile, vectors.size)

    def _project_tiles(self, values: Array, vectors: Array, out: Array) -> None:
        def write(tile: Array, rows: slice) -> None:
            self.memory.xp.matmul(tile, vectors.T, out=out[rows])

        self._sum_tiles(values, write, 0)

    def _project_csr(self, values: Csr, vectors: Array) -> Array:
        return self._project_stored(values, vectors) + vectors @ sparse.zero_row(self._constants)

    def _back_project(self, values: Array | Csr, weights: Array) -> Array:
        if isinstance(values, Csr):
            from_zeros = weights.sum(axis=1)[:, None] * sparse.zero_row(self._constants)
            return self._back_project_stored(values, weights) + from_zeros
        if self._is_thin(values, len(weights)):
            return self._back_project_thin(values, weights)
        cells = len(weights) * values.shape[1]
        return self._sum_tiles(values, lambda tile, rows: weights[:, rows] @ tile, cells)

    def _tile(self, values: Array | Csr, rows: slice, out: Array | None = None) -> Array:
        if out is None:
            shape = rows.stop - rows.start, values.shape[1]
            out = self.memory.xp.empty(shape, self.dtype, order=self._tile_order(values))
        if isinstance(values, Csr):
            sparse.standardize(values, rows, self._constants, out, self.memory.xp)
        else:
            self._standardize(values[rows], out)
        return out

    def _tile_order(self, values: Array | Csr) -> Literal["C", "F"]:
        return "C" if isinstance(values, Csr) or is_row_major(values) else "F"

    def _gram(self, order: int) -> Array:
        return self._gram_of(order, self.tiles())

    def _gram_of(self, order: int, tiles: Iterable[Array]) -> Array:
        """Only the upper triangle is computed, in strips; the rest is its mirror image."""
        total = self.memory.xp.zeros((order, order), np.float64)
        strips = list(slices(order, self._strip_width(order)))
        for tile in tiles:
            self._add_upper_gram(tile, strips, total)
        for strip in strips[:-1]:
            total[strip.stop :, strip] = total[strip, strip.stop :].T
        return total

    @abstractmethod
    def _moments(self, values: Array) -> Moments: ...

    @abstractmethod
    def _standardize(self, values: Array, out: Array) -> None: ...

    @abstractmethod
    def _is_thin(self, values: Array, n_vectors: int) -> bool:
        """Whether the device's own product kernels beat standardising tiles for BLAS."""

    @abstractmethod
    def _project_thin(self, values: Array, vectors: Array, out: Array) -> None: ...

    @abstractmethod
    def _back_project_thin(self, values: Array, weights: Array) -> Array: ...

    @abstractmethod
    def _normal_thin(self, values: Array, vectors: Array) -> Array: ...

    @abstractmethod
    def _sum_stored(self, values: Csr, centres: Array) -> Array:
        """As `sparse.SumStored`."""

    @abstractmethod
    def _project_stored(self, values: Csr, vectors: Array) -> Array:
        """As `project`, for how the stored entries differ from a zero in their place."""

    @abstractmethod
    def _back_project_stored(self, values: Csr, weights: Array) -> Array: ...

    @abstractmethod
    def _tile_rows(self, n_columns: int) -> int: ...

    @abstractmethod
    def _sum_tiles(self, values: Array | Csr, term: TileTerm, term_cells: int) -> Array:
        """The float64 sum of `term` over a block's tiles, in any order and on any thread."""

    @abstractmethod
    def _strip_width(self, order: int) -> int: ...

    @abstractmethod
    def _add_upper_gram(self, tile: Array, strips: list[slice], total: Array) -> None: ...


def accumulate(total: Array | None, term: Array | None) -> Array | None:
    """total + term in float64, in place where it can be."""
    if total is None:
        return None if term is None else term.astype(np.float64, copy=False)
    total += term
    return total

"""PCA of genotypes, and the part of their backend that is the same on every device.

A .bed file stores one variant after another, so a block here is a range of A's *columns*. A variant
has only four codes, so its standardization is a table of four *levels*, one for each code.

The kernels take vectors as the columns of a matrix, `GENOTYPE_GROUP_WIDTH` at a time. A matrix with
a row for each sample has rows for the padding of the last byte too.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from breakeven.data.files.plink.packing import CODE_VALUES
from breakeven.data.files.plink.source import GenotypeSource
from breakeven.data.memory import Csr, Memory
from breakeven.data.prepared import MAX_RESIDENT_FRACTION, PreparedSource
from breakeven.decomposition.blocks import BlockBackend
from breakeven.decomposition.moments import Moments
from breakeven.decomposition.structs import GENOTYPE_GROUP_WIDTH
from breakeven.utils.arrays import Array, HostArray, slices

_IS_CALLED = ~np.isnan(CODE_VALUES)
_CHECKED_CELLS = 1 << 24


def check_dosages(dataset: PreparedSource) -> None:
    """Refuse values outside 0 to 2, such as a -9 that stands for a missing call."""
    if isinstance(dataset, PreparedGenotypes):
        return
    xp, source = dataset.memory.xp, dataset.source
    for block in dataset.blocks():
        is_sparse = isinstance(block.values, Csr)
        values = block.values.data[:, None] if is_sparse else block.values
        for rows in slices(len(values), _CHECKED_CELLS // values.shape[1]):
            if xp.any(xp.greater(values[rows], 2)) or xp.any(xp.greater(0, values[rows])):
                found = dataset.memory.to_host(values[rows])
                row, column = np.argwhere((found < 0) | (found > 2))[0]
                at = int(block.values.indices[rows.start + row]) if is_sparse else column
                raise ValueError(
                    f"scale='allele' needs counts of an allele from 0 to 2, and there is "
                    f"{found[row, column]} in {source.describe_column(at)}. Mark a missing call "
                    "with NaN."
                )


@dataclass(frozen=True)
class PreparedGenotypes(PreparedSource):
    """Genotypes, and their packed blocks in `memory` if those fit. `blocks` still gives floats."""

    source: GenotypeSource
    resident_blocks: list[tuple[slice, Array]] | None = None

    @classmethod
    def of(cls, source: GenotypeSource, memory: Memory, is_read_once: bool) -> Self:
        streamed, n_bytes = cls(source, memory), source.row_bytes * source.n_columns
        if is_read_once or n_bytes > MAX_RESIDENT_FRACTION * memory.capacity:
            return streamed
        return replace(streamed, resident_blocks=list(streamed._read(transient=False)))

    def packed_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield ranges of variants, and their rows. A streamed one is valid until the next."""
        return iter(self.resident_blocks) if self.resident_blocks else self._read(transient=True)

    def _read(self, transient: bool) -> Iterator[tuple[slice, Array]]:
        for columns in self.source.column_slices(self.memory.block_bytes):
            packed = self.source.packed(columns)
            yield columns, self.memory.load_block(packed, packed.dtype, transient)


class GenotypeBackend(BlockBackend):
    """Products that read two bits a call. A subclass supplies the work on a single block."""

    dataset: PreparedGenotypes

    def moments(self) -> Moments:
        blocks = self.dataset.packed_blocks()
        counts = np.vstack([self._count_codes(packed) for _, packed in blocks])[:, _IS_CALLED]
        values, n_observed = CODE_VALUES[_IS_CALLED], counts.sum(axis=1, dtype=np.float64)
        mean = counts @ values / np.maximum(n_observed, 1)
        return Moments(n_observed, mean, (counts * (values - mean[:, None]) ** 2).sum(axis=1))

    def normal_product(self, vectors: Array) -> Array:
        out = self.memory.xp.empty(vectors.shape, np.float64)
        for group in slices(len(vectors), GENOTYPE_GROUP_WIDTH):
            scores = self._scores(vectors[group])
            self._write_variant_sums(scores[: self.shape[0]].T, out[group])
        return out

    def project(self, vectors: HostArray, out: Array) -> None:
        on_device = self.memory.to_device(vectors)
        with self.memory.output_buffer(out) as buffer:
            for group in slices(len(vectors), GENOTYPE_GROUP_WIDTH):
                scores = self._scores(on_device[group])[: len(out), : group.stop - group.start]
                self.memory.xp.copyto(buffer[:, group], scores)

    def back_project(self, weights: HostArray) -> HostArray:
        on_device = self.memory.to_device(weights)
        out = self.memory.xp.empty((len(weights), self.shape[1]), np.float64)
        for group in slices(len(weights), GENOTYPE_GROUP_WIDTH):
            self._write_variant_sums(on_device[group], out[group])
        return self.memory.to_host(out)

    def panel(self, columns: slice) -> Array:
        return self._expanded(slice(0, self.shape[0]), columns)

    def tiles(self) -> Iterator[Array]:
        for rows in self.dataset.source.row_slices(self._rows_per_tile(self.shape[1])):
            yield self._expanded(rows, slice(None))

    def _unrotated_gram(self, dim: int) -> Array:
        return self._gram_of_tiles(dim, self.tiles())

    @cached_property
    def _levels(self) -> Array:
        """Each variant's standardized value for each code, in the device's memory."""
        assert self.standardizer is not None
        levels = (CODE_VALUES - self.standardizer.mean[:, None]) / self.standardizer.scale[:, None]
        levels[:, ~_IS_CALLED] = self.standardizer.fill
        return self.memory.to_device(levels.astype(self.dtype))

    def _scores(self, vectors: Array) -> Array:
        """Return A vectorsᵀ in float64 for one group of vectors, with all its padding."""
        columns = self._padded_columns(vectors, self.shape[1])
        scores = self.memory.xp.zeros((4 * self.dataset.source.row_bytes, GENOTYPE_GROUP_WIDTH))
        for variants, packed in self.dataset.packed_blocks():
            self._add_scores(packed, self._levels[variants], columns[variants], scores)
        return scores

    def _write_variant_sums(self, weights: Array, out: Array) -> None:
        """Write weights A to `out`, for one group of weights."""
        columns = self._padded_columns(weights, 4 * self.dataset.source.row_bytes)
        for variants, packed in self.dataset.packed_blocks():
            sums = self._variant_sums(packed, self._levels[variants], columns)
            self.memory.xp.copyto(out[:, variants], sums.T[: len(out)])

    def _padded_columns(self, vectors: Array, n_rows: int) -> Array:
        columns = self.memory.xp.zeros((n_rows, GENOTYPE_GROUP_WIDTH), self.dtype)
        self.memory.xp.copyto(columns[: vectors.shape[1], : len(vectors)], vectors.T)
        return columns

    def _expanded(self, rows: slice, columns: slice) -> Array:
        """Return A[rows, columns], in column-major order."""
        packed = self.dataset.source.packed(columns, rows)
        out = self.memory.xp.empty((len(packed), rows.stop - rows.start), self.dtype)
        self._expand(self.memory.to_device(packed), self._levels[columns], out)
        return out.T

    # Each device implements the rest, for one block of packed rows.

    @abstractmethod
    def _count_codes(self, packed: Array) -> HostArray:
        """Return the number of samples with each of the four codes, for each variant."""

    @abstractmethod
    def _add_scores(self, packed: Array, levels: Array, vectors: Array, scores: Array) -> None:
        """Add the block's columns of A, times `vectors`, to `scores`."""

    @abstractmethod
    def _variant_sums(self, packed: Array, levels: Array, weights: Array) -> Array:
        """Return the transpose of the block's columns of A, times `weights`, in float64."""

    @abstractmethod
    def _expand(self, packed: Array, levels: Array, out: Array) -> None:
        """Write each call's level to `out`, which has a row for each variant."""

"""Projecting samples that lack some of a model's variants.

A missing call that counts as the mean shrinks a sample's scores towards zero. The remedy is a
least-squares fit of the components to the calls that there are, as in smartpca's `lsqproject`.
"""

import numpy as np

from breakeven.data.files.plink.packing import find_missing
from breakeven.data.files.plink.source import ABSENT, GenotypeSource
from breakeven.data.source import Source
from breakeven.utils.arrays import HostArray, ceil_div, slices

# Up to this fraction, which is the limit of PLINK's `--mind`, missing calls count as the mean.
MAX_MISSING_FRACTION = 0.1
_N_SAMPLED_VARIANTS = 512
_TILE_ROWS, _TILE_COLUMNS = 1024, 1024


def project_on_shared_variants(components: HostArray, source: Source) -> HostArray:
    """Return the vectors that give least-squares scores from the variants that the source has."""
    if not isinstance(source, GenotypeSource) or (source.columns != ABSENT).all():
        return components
    shared = _shared(components, source)
    return np.linalg.pinv(shared @ shared.T, hermitian=True) @ shared


def refit_poorly_called(scores: HostArray, components: HostArray, source: GenotypeSource) -> None:
    """Fit each sample that misses many calls to its own calls, in place.

    The scores must be those of `project_on_shared_variants`.
    """
    if not len(poor := _find_poorly_called(source)):
        return
    shared = _shared(components, source)
    plain_scores = scores[poor] @ (shared @ shared.T)
    for rows in slices(len(poor), _TILE_ROWS):
        inverses = np.linalg.pinv(_grams(shared, source.take(poor[rows])), hermitian=True)
        scores[poor[rows]] = np.einsum("ijk,ik->ij", inverses, plain_scores[rows])


def _shared(components: HostArray, source: GenotypeSource) -> HostArray:
    return components.astype(np.float64) * (source.columns != ABSENT)


def _find_poorly_called(source: GenotypeSource) -> HostArray:
    """Evenly spaced variants give each sample's fraction, which saves a pass over the file."""
    present = np.flatnonzero(source.columns != ABSENT)
    sampled = source.select(present[:: ceil_div(len(present), _N_SAMPLED_VARIANTS)].tolist())
    is_missing = find_missing(sampled.packed(slice(None)), source.n_rows)
    return np.flatnonzero(is_missing.mean(axis=1) > MAX_MISSING_FRACTION)


def _grams(components: HostArray, source: GenotypeSource) -> HostArray:
    """Return each sample's Gram matrix of the components, over the variants of its calls."""
    k = len(components)
    grams = np.zeros((source.n_rows, k * k))
    for columns in slices(source.n_columns, _TILE_COLUMNS):
        is_called = ~find_missing(source.packed(columns), source.n_rows)
        part = components[:, columns]
        grams += is_called @ np.einsum("ij,kj->jik", part, part).reshape(-1, k * k)
    return grams.reshape(-1, k, k)

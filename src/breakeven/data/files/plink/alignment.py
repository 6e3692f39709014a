"""Matching a fileset's variants to those that a model was fitted on."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from breakeven.data.files.plink.fileset import chromosome_code
from breakeven.data.files.plink.source import ABSENT, GenotypeSource
from breakeven.data.source import Source
from breakeven.utils.arrays import HostArray
from breakeven.utils.warnings import warn

MIN_SHARED_FRACTION = 0.5
# PLINK writes one of these for an allele that no sample has.
_UNKNOWN_ALLELES = ["0", "."]
_COMPLEMENTS = {"A": "T", "T": "A", "C": "G", "G": "C"}
_PLACE = re.compile(r"\w+:\d+(?=:|$)")  # This is the "1:752566" of "1:752566:A:G".
_upper = np.vectorize(str.upper, otypes=[object])
_complement = np.vectorize(lambda base: _COMPLEMENTS.get(base, base), otypes=[object])


def align(source: GenotypeSource, names: Sequence[str], alleles: HostArray) -> GenotypeSource:
    """Return a source with those variants, in which each counts the first of its `alleles`.

    A variant is absent if the source lacks its name, or has other alleles under that name.
    """
    positions = _find(names, source.names)
    is_named, found = positions != ABSENT, _upper(source.alleles[positions])
    alleles = _upper(alleles)
    is_same, is_swapped = _agree(found, alleles), _agree(found[:, ::-1], alleles)
    if (is_disputed := is_named & ~is_same & ~is_swapped).any():
        other_strand = _complement(found)
        is_flipped = _agree(other_strand, alleles), _agree(other_strand[:, ::-1], alleles)
        if (is_disputed & (is_flipped[0] | is_flipped[1])).any():
            # The files differ in strand, and for A/T and C/G that looks just like a swap.
            # Either file may know only one of the two alleles.
            is_certain = ~_is_palindromic(found) & ~_is_palindromic(alleles)
            is_same = np.where(is_disputed, is_flipped[0], is_same) & is_certain
            is_swapped = np.where(is_disputed, is_flipped[1], is_swapped) & is_certain
    is_shared = is_named & (is_same | is_swapped)
    _report_overlap(source.origin, len(names), int(is_named.sum()), int(is_shared.sum()))
    return replace(
        source,
        names=list(names),
        columns=np.where(is_shared, source.columns[positions], ABSENT),
        is_swapped=is_shared & (source.is_swapped[positions] ^ ~is_same),
    )


def refuse_genotypes(source: Source, reader: str) -> None:
    """Refuse a fileset where no alleles are kept, since another file may count the other ones."""
    if isinstance(source, GenotypeSource):
        raise ValueError(
            f"{source.origin} is a PLINK file. {reader} cannot tell which allele of a variant is "
            "counted. Fit one of breakeven's scikit-learn estimators on the file, or match the "
            "alleles yourself and pass table.to_numpy()."
        )


def _find(names: Sequence[str], among: Sequence[str]) -> HostArray:
    """Return each name's position, or that of the only name with its chromosome and position.

    Such names end in the alleles, which differ on the other strand or where one is unknown.
    """
    position_of = {name: position for position, name in enumerate(among)}
    positions = np.array([position_of.get(name, ABSENT) for name in names])
    if absent := np.flatnonzero(positions == ABSENT).tolist():
        places = list(map(_place, among))
        counts = Counter(places)
        position_of = {place: i for i, place in enumerate(places) if counts[place] == 1}
        positions[absent] = [position_of.get(_place(names[i]), ABSENT) for i in absent]
    return positions


def _place(name: str) -> str:
    """The chromosome and position that start a name, or else the whole name."""
    return chromosome_code(match[0]) if (match := _PLACE.match(name)) else name


def _is_palindromic(pairs: HostArray) -> HostArray:
    return _complement(pairs[:, 0]) == pairs[:, 1]


def _agree(found: HostArray, wanted: HostArray) -> HostArray:
    """Whether two pairs have an allele in the same place, and differ only where one is unknown."""
    is_unknown = np.isin(found, _UNKNOWN_ALLELES) | np.isin(wanted, _UNKNOWN_ALLELES)
    is_equal = (found == wanted) & ~is_unknown
    return (is_equal | is_unknown).all(axis=1) & is_equal.any(axis=1)


def _report_overlap(origin: str, n_wanted: int, n_named: int, n_shared: int) -> None:
    overlap = (
        f"{origin} has {n_shared:,} of the model's {n_wanted:,} variants: {n_wanted - n_named:,} "
        f"ids are absent from it or repeated, and {n_named - n_shared:,} have alleles that cannot "
        "be matched."
    )
    if n_shared < MIN_SHARED_FRACTION * n_wanted:
        raise ValueError(
            f"{overlap} That is too few shared variants, as it needs {MIN_SHARED_FRACTION:.0%}. "
            "Give both files the same ids, or fit the model on the variants that they share."
        )
    if n_shared < n_wanted:
        warn(overlap)

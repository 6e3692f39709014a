"""What the commands do differently for PLINK files: autosomes, sample ids and PLINK's outputs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from breakeven.cli.output import atomic_output
from breakeven.data.files.plink.fileset import chromosome_code
from breakeven.data.files.plink.source import GenotypeSource
from breakeven.data.table import Table
from breakeven.utils.arrays import HostArray
from breakeven.utils.warnings import warn

EIGENVEC, EIGENVAL = ".eigenvec", ".eigenval"
ID_COLUMNS = ["FID", "IID"]
_SEX_CHROMOSOMES, _MITOCHONDRIA = {"X", "Y", "XY", "PAR1", "PAR2", "Z", "W"}, {"M", "MT"}
# PLINK 1 writes X, Y, XY and MT as these numbers, unless the species has more autosomes.
_NUMBERED_NON_AUTOSOMES = range(23, 27)


def is_plink(table: Table) -> bool:
    return isinstance(table._source, GenotypeSource)


def autosomal(table: Table) -> Table:
    """Keep the variants that PLINK's PCA uses. The sex chromosomes' components would show sex."""
    variants = table.variants
    codes = list(map(chromosome_code, variants["chromosome"].to_pylist()))
    others = _non_autosomes(set(codes))
    # A negative position is PLINK's mark for a variant to ignore.
    is_ignored = [position.startswith("-") for position in variants["position"].to_pylist()]
    rows = zip(table.columns, codes, is_ignored, strict=True)
    if not (dropped := [name for name, code, ignored in rows if ignored or code in others]):
        return table
    places = [f"on chromosome {', '.join(sorted(others))}"] if others else []
    found = " or ".join(places + ["at a negative position"] * any(is_ignored))
    if len(dropped) == len(codes):
        raise ValueError(f"Every variant is {found}. Use them with --all-chromosomes.")
    warn(f"Left out {len(dropped):,} variants {found}. Keep them with --all-chromosomes.")
    return table.drop(dropped)


def _non_autosomes(codes: set[str]) -> set[str]:
    """Those of a file's chromosomes that are sex chromosomes or the mitochondria."""
    last = max(_NUMBERED_NON_AUTOSOMES)
    highest = max((int(code) for code in codes if code.isdecimal()), default=0)
    # A file that names a chromosome does not also number it. Many name only the mitochondria.
    is_human = highest < last or (highest == last and _MITOCHONDRIA.isdisjoint(codes))
    is_human &= _SEX_CHROMOSOMES.isdisjoint(codes)
    numbered = set(map(str, _NUMBERED_NON_AUTOSOMES if is_human else ()))
    return codes & (_SEX_CHROMOSOMES | _MITOCHONDRIA | numbered)


def sample_columns(table: Table, others: Iterable[str] = ()) -> pa.Table:
    """The samples' ids, and then any other fields of the .fam file."""
    samples, names = table.samples, list(dict.fromkeys([*ID_COLUMNS, *others]))
    if unknown := [name for name in names if name not in samples.column_names]:
        known = ", ".join(samples.column_names)
        raise ValueError(f"A .fam file has no column {unknown[0]!r}. It has {known}.")
    return samples.select(names)


def write_eigenvectors(path: Path, ids: pa.Table, scores: HostArray, model: Any) -> None:
    """Write the eigenpairs of the genetic relationship matrix, as `plink2 --pca` does."""
    singular_values = model.singular_values_.astype(np.float64)
    vectors = scores / np.where(singular_values > 0, singular_values, 1)
    # A monomorphic variant adds nothing to that matrix, but it still counts in the divisor.
    values = singular_values**2 / model.n_features_in_
    header = ["#FID", "IID", *(f"PC{number + 1}" for number in range(len(values)))]
    rows = zip(*(ids[name].to_pylist() for name in ID_COLUMNS), vectors.tolist(), strict=True)
    lines = [header, *([fid, iid, *map("{:.6g}".format, row)] for fid, iid, row in rows)]
    with atomic_output(path) as first, atomic_output(path.with_suffix(EIGENVAL)) as second:
        first.write_bytes("".join("\t".join(line) + "\n" for line in lines).encode())
        second.write_bytes("".join(f"{value:.6g}\n" for value in values).encode())

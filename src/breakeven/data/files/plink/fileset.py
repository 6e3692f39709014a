"""Opening a .bed file with its .bim and .fam, and checking that the three agree."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from breakeven.data.files.fragment import translate_errors
from breakeven.utils.arrays import HostArray, ceil_div
from breakeven.utils.warnings import warn

MAGIC = b"\x6c\x1b"
_VARIANT_MAJOR, _SAMPLE_MAJOR = MAGIC + b"\x01", MAGIC + b"\x00"
_N_CHECKED_VARIANTS = 256
_SAMPLE_FIELDS = "FID", "IID", "father", "mother", "sex", "phenotype"
_VARIANT_FIELDS = "chromosome", "id", "centimorgans", "position", "allele_1", "allele_2"


@dataclass(frozen=True)
class BedFile:
    """The packed rows of one file."""

    path: Path
    shape: tuple[int, int]
    modified_ns: int

    def map(self) -> HostArray:
        """Map the rows into memory. The system reads and drops their pages as it needs to."""
        if self.path.stat().st_mtime_ns != self.modified_ns:
            raise ValueError(f"{self.path} has changed since it was opened. Read it again.")
        return np.asarray(np.memmap(self.path, np.uint8, "r", len(_VARIANT_MAJOR), self.shape))


@dataclass(frozen=True)
class Fileset:
    """One or more .bed files with the same samples. The tables hold text, as it was written."""

    files: Sequence[BedFile]
    samples: pa.Table
    variants: pa.Table

    @classmethod
    def open(cls, paths: Sequence[Path]) -> "Fileset":
        files, samples, variants = zip(*map(_open_one, paths), strict=True)
        for path, own in zip(paths, samples, strict=True):
            if own.select(["FID", "IID"]) != samples[0].select(["FID", "IID"]):
                raise ValueError(
                    f"{path.with_suffix('.fam')} and {paths[0].with_suffix('.fam')} differ. Files "
                    "that are read together must have the same samples in the same order."
                )
        return cls(files, samples[0], pa.concat_tables(variants).combine_chunks())

    def variant_names(self) -> list[str]:
        """Name each variant by its id. If that is absent or repeated, use its place and alleles."""
        names = self.variants["id"].to_pylist()
        counts = Counter(names)
        unnamed = [i for i, name in enumerate(names) if name == "." or counts[name] > 1]
        repeats: Counter[str] = Counter()
        details = self.variants.take(pa.array(unnamed, pa.int64())).to_pylist()
        for index, variant in zip(unnamed, details, strict=True):
            alleles = sorted([variant["allele_1"].upper(), variant["allele_2"].upper()])
            chromosome = chromosome_code(variant["chromosome"])
            name = ":".join([chromosome, variant["position"], *alleles])
            repeats[name] += 1
            copy = repeats[name] + (counts[name] == 1)
            names[index] = name if copy == 1 else f"{name}:{copy}"
        return names


def chromosome_code(name: str) -> str:
    """Spell "chrX" and "x" alike, as "X"."""
    return name.upper().removeprefix("CHR")


def conversion_advice(option: str, path: Path) -> str:
    """The command that makes a .bed file of what `plink2` reads with that option."""
    prefix = path.with_name(path.name.removesuffix(".gz")).with_suffix("")
    is_prefix = option in ("--pfile", "--bfile", "--pedmap")
    output = f"{prefix}-converted" if option == "--bfile" else prefix
    words = ["plink2", option, prefix if is_prefix else path, "--max-alleles", 2, "--make-bed"]
    return f"Convert it with `{shlex.join(map(str, [*words, '--out', output]))}`."


def _open_one(path: Path) -> tuple[BedFile, pa.Table, pa.Table]:
    with path.open("rb") as file:
        magic = file.read(len(_VARIANT_MAJOR))
    if magic == _SAMPLE_MAJOR:
        advice = conversion_advice("--bfile", path)
        raise ValueError(f"{path} is in PLINK's old sample-major order. {advice}")
    if magic != _VARIANT_MAJOR:
        raise ValueError(f"{path} does not start as a PLINK .bed file does. It may be damaged.")
    samples = _read_fields(path, ".fam", _SAMPLE_FIELDS)
    variants = _read_fields(path, ".bim", _VARIANT_FIELDS)
    status = path.stat()
    _check_size(path, status.st_size - len(magic), len(samples), len(variants))
    shape = len(variants), ceil_div(len(samples), 4)
    bed = BedFile(path.absolute(), shape, status.st_mtime_ns)
    _check_padding(path, bed, len(samples))
    _check_last_sample(path, bed, len(samples))
    return bed, samples, variants


def _read_fields(bed: Path, suffix: str, names: Sequence[str]) -> pa.Table:
    """Read a .bim or .fam file, whose fields are separated by any spaces and tabs."""
    if not (path := bed.with_suffix(suffix)).is_file():
        raise FileNotFoundError(f"{bed} needs {path.name} beside it, and there is none.")
    with translate_errors(path, f"a PLINK {suffix} file"):
        text = path.read_text("utf-8-sig")
    cells: list[str] = []
    for number, fields in enumerate(map(str.split, text.splitlines()), 1):
        if 0 < len(fields) < len(names):
            raise ValueError(
                f"Line {number} of {path} has {len(fields)} fields, and needs {len(names)}: "
                f"{', '.join(names)}."
            )
        cells += fields[: len(names)]
    if [cell.lstrip("#").upper() for cell in cells[:2]] == ["FID", "IID"]:  # It is a header.
        del cells[: len(names)]
    if not cells:
        raise ValueError(f"{path} is empty.")
    return pa.table({name: cells[field :: len(names)] for field, name in enumerate(names)})


def _check_size(path: Path, n_bytes: int, n_samples: int, n_variants: int) -> None:
    """Say which of the three files is likely to be wrong, from what divides the size."""
    row_bytes = ceil_div(n_samples, 4)
    if n_bytes == row_bytes * n_variants:
        return
    causes = []
    if n_bytes and n_bytes % row_bytes == 0:
        causes.append(f"it holds {n_bytes // row_bytes:,} variants, so the .bim file is wrong")
    if n_bytes and n_bytes % n_variants == 0:
        held = n_bytes // n_variants * 4
        causes.append(f"it holds {held - 3:,} to {held:,} samples, so the .fam file is wrong")
    if n_bytes < row_bytes * n_variants:
        causes.append("it is truncated")
    raise ValueError(
        f"{path} has {n_bytes:,} bytes of calls, but the {n_samples:,} samples of its .fam and the "
        f"{n_variants:,} variants of its .bim need {row_bytes * n_variants:,}. Probably "
        f"{', or '.join(causes) or 'the three files do not belong together'}."
    )


def _check_padding(path: Path, bed: BedFile, n_samples: int) -> None:
    """A .fam file that lost up to three lines leaves the size right, but calls in the padding.

    Writers pad with one code throughout, so padding that varies holds somebody's calls.
    """
    if n_samples % 4 and np.ptp(bed.map()[:_N_CHECKED_VARIANTS, -1] >> 2 * (n_samples % 4)):
        raise ValueError(
            f"{path} holds more than the {n_samples:,} samples of its .fam file. To leave samples "
            "out, use `plink2 --remove`, and do not edit that file."
        )


def _check_last_sample(path: Path, bed: BedFile, n_samples: int) -> None:
    """A .fam file with up to three extra lines also fits, and makes samples of the padding.

    This is only a warning, since a reference genome's calls can look just the same.
    """
    n_variants, row_bytes = bed.shape
    if n_variants < _N_CHECKED_VARIANTS or n_samples % 4 == 1 or row_bytes == 1:
        return
    ends = bed.map()[:: n_variants // _N_CHECKED_VARIANTS, -16:]
    # A code is 0 here only if that sample has it at each of those variants.
    codes = np.bitwise_or.reduce(ends)[:, None] >> np.arange(0, 8, 2) & 3
    if codes[:-1].all() and not codes[-1, (n_samples - 1) % 4]:
        warn(
            f"The last sample of {path} seems to have two copies of every first allele, as the "
            "file's padding does. Check that its .fam file has no extra lines."
        )

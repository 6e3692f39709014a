"""Which format a file has, from its first bytes or else from its name."""

import re
from pathlib import Path

import pyarrow as pa

from breakeven.data.files import ipc, libsvm, npy
from breakeven.data.files.reading import reading

PARQUET, ARROW, CSV, JSON_LINES = "Parquet", "Arrow IPC", "CSV", "JSON Lines"
LIBSVM, NUMPY = "LIBSVM", "NumPy"

_SUFFIXES = {
    PARQUET: (".parquet", ".parq", ".pq"),
    ARROW: (".arrow", ".arrows", ".feather", ".ipc"),
    CSV: (".csv", ".tsv"),
    JSON_LINES: (".jsonl", ".ndjson"),
    LIBSVM: (".libsvm", ".svm", ".svmlight"),
    NUMPY: (".npy",),
}
_FORMAT_OF_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes}
_FORMAT_OF_MAGIC = {
    b"PAR1": PARQUET,
    ipc.FILE_MAGIC: ARROW,
    ipc.STREAM_MAGIC: ARROW,
    npy.MAGIC: NUMPY,
}
_COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")
_HEAD_BYTES = 1 << 16
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_SAVE = "Save its table as CSV or Parquet."
# What is often taken for a table, by a pattern of its first bytes. The first that fits is named.
_OTHER_FORMATS = {
    rb"PK\x03\x04.{26}model\.json": "a breakeven model, not a table. Open it with breakeven.load.",
    rb"PK\x03\x04.*(xl/|Content_Types)|\xd0\xcf\x11\xe0": f"an Excel workbook. {_SAVE}",
    rb"PK\x03\x04.{26}mimetype.*spreadsheet": f"an OpenDocument spreadsheet. {_SAVE}",
    rb"PK\x03\x04.{26}[^\x00]*\.npy": "a NumPy .npz archive. Save one array with numpy.save.",
    rb"PK\x03\x04|\xfd7zXZ": "a ZIP or xz archive. Unpack it, or save it as CSV or Parquet.",
    rb"\x6c\x1b": "a PLINK genotype file. Export a table with `plink2 --export A`.",
    rb"##fileformat=VCF": "a VCF file. Export a table with `plink2 --vcf FILE --export A`.",
    rb"\x89HDF\r\n": f"an HDF5 file. {_SAVE}",
    rb"SQLite format 3\x00": f"an SQLite database. {_SAVE}",
    rb"ORC[\x00-\x08\x0a\x11].*\x00": f"an ORC file. {_SAVE}",
    rb"Obj\x01": f"an Avro file. {_SAVE}",
    rb"\x80[\x02-\x05]": f"a Python pickle. {_SAVE}",
    rb"<stata_dta>": f"a Stata file. {_SAVE}",
    rb"\$FL[23]@": f"an SPSS file. {_SAVE}",
    rb"\x00{12}\xc2\xea\x81\x60": f"a SAS file. {_SAVE}",
    rb"%PDF-": f"a PDF document. {_SAVE}",
    rb"(?i:(%[^\n]*+\n|\s)*+@relation\s)": f"an ARFF file. {_SAVE}",
    rb'\s*\[\s*(\{\s*"|\[)': "one JSON array. Save it as JSON Lines, with an object on each line.",
}


def format_of(path: Path) -> str:
    by_suffix = suffix_format(path)
    if by_suffix != CSV and (by_magic := magic_format(path)):
        return by_magic
    with reading(path, by_suffix or "a table"), pa.input_stream(path) as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise ValueError(f"{path} is empty.")
    for pattern, description in _OTHER_FORMATS.items():
        if re.match(pattern, head, re.DOTALL):
            raise ValueError(f"{path} is {description}")
    if _JSON_OBJECT.match(head):
        return JSON_LINES
    return by_suffix or (LIBSVM if libsvm.FIRST_LINES.match(head) else CSV)


def plain_suffix(path: Path) -> str:
    """The suffix before that of any compression, in lower case."""
    return (Path(path.stem) if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()


def suffix_format(path: Path) -> str | None:
    return _FORMAT_OF_SUFFIX.get(plain_suffix(path))


def magic_format(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(8)
    return next((name for magic, name in _FORMAT_OF_MAGIC.items() if head.startswith(magic)), None)

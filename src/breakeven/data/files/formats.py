"""Detection of a file's format, from its first bytes and its name."""

import re
from pathlib import Path

import pyarrow as pa

from breakeven.data.files import ipc, libsvm, npy
from breakeven.data.files.fragment import translate_errors
from breakeven.data.files.plink import fileset

PARQUET, ARROW, CSV, JSON_LINES = "Parquet", "Arrow IPC", "CSV", "JSON Lines"
LIBSVM, NUMPY, EXCEL, PLINK = "LIBSVM", "NumPy", "Excel", "PLINK"

_SUFFIXES = {
    PARQUET: (".parquet", ".parq", ".pq"),
    ARROW: (".arrow", ".arrows", ".feather", ".ipc"),
    CSV: (".csv", ".tsv"),
    JSON_LINES: (".jsonl", ".ndjson"),
    LIBSVM: (".libsvm", ".svm", ".svmlight"),
    NUMPY: (".npy",),
    EXCEL: (".xlsx", ".xlsm"),
}
_FORMAT_OF_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes}
_FORMAT_OF_MAGIC = {
    b"PAR1": PARQUET,
    ipc.FILE_MAGIC: ARROW,
    ipc.STREAM_MAGIC: ARROW,
    npy.MAGIC: NUMPY,
}
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")
_HEAD_BYTES = 1 << 16
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_WORKBOOK = re.compile(rb"PK\x03\x04.*(xl/|Content_Types)", re.DOTALL)
_SAVE = "Save its table as CSV or Parquet."
# Formats that cannot be read, by a pattern of their first bytes. The first match gives the error.
# In a ZIP file, the name of the first member follows the signature and 26 bytes of header.
_UNSUPPORTED_FORMATS = {
    rb"PK\x03\x04.{26}model\.json": "a breakeven model, not a table. Open it with breakeven.load.",
    rb"\xd0\xcf\x11\xe0": "an old or locked Excel workbook. Save it as .xlsx, with no password.",
    rb"PK\x03\x04.{26}mimetype.*spreadsheet": f"an OpenDocument spreadsheet. {_SAVE}",
    rb"PK\x03\x04.{26}[^\x00]*\.npy": "a NumPy .npz archive. Save one array with numpy.save.",
    rb"PK\x03\x04|\xfd7zXZ": "a ZIP or xz archive. Unpack it, or save it as CSV or Parquet.",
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
# Genotype formats that PLINK can convert, and its option for each.
_OTHER_GENOTYPES = {
    rb"\x6c\x1b[\x02-\x21]": ("PLINK 2", "--pfile"),
    rb"##fileformat=VCF": ("VCF", "--vcf"),
    rb"BCF\x02": ("BCF", "--bcf"),
}
# These are usually compressed inside, or have no signature.
_GENOTYPES_BY_SUFFIX = {".bcf": ("BCF", "--bcf"), ".ped": ("PLINK text", "--pedmap")}


def detect_format(path: Path) -> str:
    """Return the format's name. Raises ValueError, with advice, for one that cannot be read."""
    by_suffix = suffix_format(path)
    if is_bed(path):
        return PLINK
    if path.suffix in (".bim", ".fam") and path.with_suffix(".bed").exists():
        raise ValueError(f"{path} is part of a PLINK fileset. Open {path.with_suffix('.bed')}.")
    if converter := _GENOTYPES_BY_SUFFIX.get(path.suffix.lower()):
        name, option = converter
        raise ValueError(f"{path} is a {name} file. {fileset.conversion_advice(option, path)}")
    # A CSV file's header may start with any text, such as "PAR1".
    if by_suffix != CSV and (by_magic := magic_format(path)):
        return by_magic
    with translate_errors(path, by_suffix or "a table"), pa.input_stream(path) as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise ValueError(f"{path} is empty.")
    if _WORKBOOK.match(head):
        return EXCEL
    for pattern, description in _UNSUPPORTED_FORMATS.items():
        if re.match(pattern, head, re.DOTALL):
            raise ValueError(f"{path} is {description}")
    for pattern, (name, option) in _OTHER_GENOTYPES.items():
        if re.match(pattern, head):
            raise ValueError(f"{path} is a {name} file. {fileset.conversion_advice(option, path)}")
    if head.startswith(fileset.MAGIC):
        raise ValueError(f"{path} is a PLINK file. Unpack it, and end its name in .bed.")
    if _JSON_OBJECT.match(head):
        return JSON_LINES
    return by_suffix or (LIBSVM if libsvm.SIGNATURE.match(head) else CSV)


def is_bed(path: Path) -> bool:
    """Whether this is PLINK's .bed file. Text tables of genomic intervals have that suffix too."""
    if path.suffix.lower() != ".bed":
        return False
    with path.open("rb") as file:
        return file.read(2) == fileset.MAGIC or path.with_suffix(".bim").exists()


def uncompressed_suffix(path: Path) -> str:
    """The suffix in lower case, ignoring compression: ".csv" for "data.CSV.gz"."""
    is_compressed = path.suffix.lower() in _COMPRESSION_SUFFIXES
    return Path(path.stem if is_compressed else path).suffix.lower()


def suffix_format(path: Path) -> str | None:
    """The format that the file's name implies, if any."""
    return _FORMAT_OF_SUFFIX.get(uncompressed_suffix(path))


def magic_format(path: Path) -> str | None:
    """The binary format that the file's magic bytes show, if any."""
    with path.open("rb") as file:
        head = file.read(8)
    return next((name for magic, name in _FORMAT_OF_MAGIC.items() if head.startswith(magic)), None)

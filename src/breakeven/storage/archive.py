"""The ZIP container of a model file: one JSON document, and each array's raw bytes.

Nothing is compressed, so a file can never ask for more memory than its own size.
"""

import json
import math
import os
import re
import sys
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo, is_zipfile

import numpy as np

from breakeven.base.migrations import STATE_FORMAT, check_format
from breakeven.data.memory import HostMemory
from breakeven.utils.arrays import HostArray
from breakeven.utils.atomic_file import atomic_write
from breakeven.utils.units import format_bytes

_DOCUMENT_NAME, _MAGIC = "model.json", "breakeven model"
_MAX_DOCUMENT_BYTES = 64 << 20
# The little-endian types that a file can hold: booleans, numbers, fixed-width text and times.
DTYPE = re.compile(r"\|b1|\|[iu]1|<[iu][248]|<f[248]|(<U|\|S)[1-9]\d{0,5}|<[mM]8\[[a-zA-Z]{1,2}\]")


def write(path: Path, model: Any, arrays: list[HostArray]) -> None:
    """Write an encoded model, and the arrays that it refers to by number."""
    headers = [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays]
    document = {"kind": _MAGIC, "format": STATE_FORMAT, "model": model, "arrays": headers}
    text = json.dumps(document, allow_nan=False).encode()
    _check_document_size(len(text))
    with atomic_write(path) as temporary_path, ZipFile(temporary_path, "w") as archive:
        archive.writestr(ZipInfo(_DOCUMENT_NAME), text)
        for number, array in enumerate(arrays):
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            archive.writestr(ZipInfo(f"arrays/{number}"), content.data)


def read(file: IO[bytes]) -> tuple[Any, list[HostArray]]:
    """Return the encoded model and its arrays. Raises ValueError for a file that is not valid."""
    n_bytes, n_free = os.fstat(file.fileno()).st_size, HostMemory().capacity
    if n_bytes > n_free:
        raise ValueError(f"It takes {format_bytes(n_bytes)}, and {format_bytes(n_free)} is free.")
    if file.read(2) != b"PK":
        raise ValueError(
            "It is not a file from breakeven.save. For another library's model, use import_model."
        )
    if not is_zipfile(file):
        raise ValueError("It is cut short, or its end is damaged.")
    with ZipFile(file) as archive:
        document = _read_document(archive)
        if sum(entry.file_size for entry in archive.infolist()) > n_bytes:
            raise ValueError("Its parts claim more bytes than it has.")
        headers = enumerate(document["arrays"])
        arrays = [_read_array(archive, f"arrays/{number}", **header) for number, header in headers]
        return document["model"], arrays


def _read_document(archive: ZipFile) -> dict[str, Any]:
    document = None
    if _DOCUMENT_NAME in archive.namelist():
        _check_document_size(archive.getinfo(_DOCUMENT_NAME).file_size)
        document = json.loads(_read_part(archive, _DOCUMENT_NAME))
    if not isinstance(document, dict) or document.get("kind") != _MAGIC:
        raise ValueError("It is a ZIP archive, but not one from breakeven.save.")
    check_format(document["format"])
    return document


def _check_document_size(n_bytes: int) -> None:
    if n_bytes > _MAX_DOCUMENT_BYTES:
        raise ValueError(
            f"Its labels and settings take {format_bytes(n_bytes)} as JSON, and the limit is "
            f"{format_bytes(_MAX_DOCUMENT_BYTES)}."
        )


def _read_part(archive: ZipFile, name: str) -> bytes:
    if archive.getinfo(name).compress_type != ZIP_STORED:
        raise ValueError(f"Its part {name} is compressed, which breakeven.save never does.")
    return archive.read(name)


def _read_array(archive: ZipFile, name: str, dtype: str, shape: list[int]) -> HostArray:
    if not DTYPE.fullmatch(dtype):
        raise ValueError(f"Its part {name} has the type {dtype[:20]!r}, which no model has.")
    is_valid_shape = len(shape) <= 8 and all(type(size) is int and size >= 0 for size in shape)
    n_bytes = archive.getinfo(name).file_size
    if not is_valid_shape or math.prod(shape) * np.dtype(dtype).itemsize != n_bytes:
        raise ValueError(f"Its part {name} has {n_bytes:,} bytes, which do not suit its shape.")
    array = np.frombuffer(_read_part(archive, name), dtype)
    # Not every bit pattern is a valid boolean or Unicode character.
    unit, limit = {"b": ("u1", 1), "U": ("u4", sys.maxunicode)}.get(array.dtype.kind, ("u1", None))
    if limit and array.view(unit).max(initial=0) > limit:
        raise ValueError(f"Its part {name} has a value that its type cannot hold.")
    return array.reshape(shape).copy()

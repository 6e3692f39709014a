"""The container: one JSON document, and arrays as their raw bytes. Nothing in it is compressed."""

import json
import math
import os
import re
import sys
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from breakeven.base.migrations import STATE_FORMAT, check_format
from breakeven.data.memory import HostMemory
from breakeven.utils.arrays import HostArray
from breakeven.utils.atomic_file import atomic_write
from breakeven.utils.units import format_bytes

_DOCUMENT, _MARK = "model.json", "breakeven model"
_MOST_DOCUMENT_BYTES = 64 << 20
DTYPE = re.compile(r"\|b1|\|[iu]1|<[iu][248]|<f[248]|(<U|\|S)[1-9]\d{0,5}|<[mM]8\[[a-zA-Z]{1,2}\]")


def write(path: Path, model: Any, arrays: list[HostArray]) -> None:
    listed = [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays]
    document = {"kind": _MARK, "format": STATE_FORMAT, "model": model, "arrays": listed}
    text = json.dumps(document, allow_nan=False).encode()
    _check_document_size(len(text))
    with atomic_write(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for number, array in enumerate(arrays):
            cells = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            archive.writestr(zipfile.ZipInfo(f"arrays/{number}"), cells.data)


def read(file: IO[bytes]) -> tuple[Any, list[HostArray]]:
    n_bytes, room = os.fstat(file.fileno()).st_size, HostMemory().capacity
    if n_bytes > room:
        raise ValueError(f"It takes {format_bytes(n_bytes)}, and {format_bytes(room)} is free.")
    if file.read(2) != b"PK":
        raise ValueError(
            "It is not a file from breakeven.save. For another library's model, use import_model."
        )
    if not zipfile.is_zipfile(file):
        raise ValueError("It is cut short, or its end is damaged.")
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        document = _read_document(archive)
        # So no file can ask for more memory than its own size.
        if sum(entry.file_size for entry in entries) > n_bytes:
            raise ValueError("Its parts claim more bytes than it has.")
        listed = enumerate(document["arrays"])
        return document["model"], [_read_array(archive, f"arrays/{i}", **own) for i, own in listed]


def _read_document(archive: zipfile.ZipFile) -> dict[str, Any]:
    document = None
    if _DOCUMENT in archive.namelist():
        _check_document_size(archive.getinfo(_DOCUMENT).file_size)
        document = json.loads(_read_part(archive, _DOCUMENT))
    if not isinstance(document, dict) or document.get("kind") != _MARK:
        raise ValueError("It is a ZIP archive, but not one from breakeven.save.")
    check_format(document["format"])
    return document


def _check_document_size(n_bytes: int) -> None:
    if n_bytes > _MOST_DOCUMENT_BYTES:
        raise ValueError(
            f"Its labels and settings take {format_bytes(n_bytes)} as JSON, and the limit is "
            f"{format_bytes(_MOST_DOCUMENT_BYTES)}."
        )


def _read_part(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"Its part {name} is compressed, which breakeven.save never does.")
    return archive.read(name)


def _read_array(archive: zipfile.ZipFile, name: str, dtype: str, shape: list[int]) -> HostArray:
    if not DTYPE.fullmatch(dtype):
        raise ValueError(f"Its part {name} has the type {dtype[:20]!r}, which no model has.")
    is_shape = len(shape) <= 8 and all(type(size) is int and size >= 0 for size in shape)
    n_bytes = archive.getinfo(name).file_size
    if not is_shape or math.prod(shape) * np.dtype(dtype).itemsize != n_bytes:
        raise ValueError(f"Its part {name} has {n_bytes:,} bytes, which do not suit its shape.")
    array = np.frombuffer(_read_part(archive, name), dtype)
    unit, most = {"b": ("u1", 1), "U": ("u4", sys.maxunicode)}.get(array.dtype.kind, ("u1", None))
    if most and array.view(unit).max(initial=0) > most:
        raise ValueError(f"Its part {name} has a value that its type cannot hold.")
    return array.reshape(shape).copy()

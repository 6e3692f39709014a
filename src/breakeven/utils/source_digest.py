"""Hashes of the package's source, which tell builds apart where a version number would not."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A module-level import from the package: the module, and the names, which may be modules too.
_IMPORT = re.compile(rb"\nfrom breakeven\b([\w.]*) import (\([^)]*|.*)")


@cache
def source_digest() -> str:
    """A hash of all the package's modules."""
    return _digest(PACKAGE.rglob("*.py"))


@cache
def module_digest(path: Path) -> str:
    """A hash of one module, and of all in the package that it imports, directly or not.

    Compiled code holds its callees and the values of its constants, wherever they were defined.
    """
    found, unread = {path}, [path]
    while unread:
        new = _imports_of(unread.pop()) - found
        found |= new
        unread += new
    return _digest(found)


def _digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(sorted(map(_hash_file, paths)))).hexdigest()[:16]


@cache
def _hash_file(path: Path) -> bytes:
    """Git may give Windows other line ends, and a cluster's machines must still agree."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).digest()


@cache
def _imports_of(path: Path) -> set[Path]:
    imported = set()
    for module, names in _IMPORT.findall(path.read_bytes()):
        stem = PACKAGE.joinpath(*module.decode().split("."))
        if stem.is_dir():
            members = (stem / f"{name}.py" for name in re.findall(r"\w+", names.decode()))
            imported |= {stem / "__init__.py", *filter(Path.exists, members)}
        else:
            imported.add(stem.with_suffix(".py"))
    return imported

"""Stored CPU and GPU code: that in the wheel, and a disk cache that any processes may share.

An entry is one file, named by a hash of everything that its code depends on, and written
atomically. There is no index for writers to race on. The file starts with a checksum of that name
and the code, so a damaged or swapped file is a miss, and the code is compiled again.
"""

import hashlib
import os
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from breakeven.utils.atomic_file import atomic_write
from breakeven.utils.source_digest import PACKAGE

PRECOMPILED = PACKAGE / "precompiled"  # Building a wheel fills it.
# Several environments may share the cache, so the versions of a kernel that were used last stay.
_MAX_VERSIONS, _MAX_IDLE_SECONDS = 4, 30 * 86_400
_HASH_DIGITS = 16
_HASHES = ("-" + "[0-9a-f]" * _HASH_DIGITS) * 2  # This pattern ends the name of every entry.
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_root() -> Path:
    return Path(os.environ.get("BREAKEVEN_CACHE_DIR") or platformdirs.user_cache_dir("breakeven"))


def kernel_folder() -> Path:
    return cache_root() / "kernels"


def is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


class CacheEntry:
    """The code of one variant of a kernel. `version` covers its source and its compiler."""

    def __init__(self, name: str, variant: object, version: object) -> None:
        self._stem = f"{name}-{_hash(variant)}-"
        self._name = self._stem + _hash(version)

    def load(self) -> bytes | None:
        """Read the code from the wheel, or else from the cache."""
        if code := self._read(PRECOMPILED):
            return code
        with suppress(OSError):
            os.utime(kernel_folder() / self._name)
        return self._read(kernel_folder())

    def save(self, code: bytes) -> None:
        """Store the code if possible. A full or read-only cache only costs a later compilation."""
        with suppress(OSError):
            (folder := kernel_folder()).mkdir(parents=True, exist_ok=True)
            with atomic_write(folder / self._name) as draft:
                draft.write_bytes(self._checksum(code) + code)
            self._delete_old_versions(folder)
            _delete_idle_entries(folder)

    def _read(self, folder: Path) -> bytes | None:
        try:
            content = (folder / self._name).read_bytes()
        except OSError:
            return None
        checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return code if checksum == self._checksum(code) else None

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self._name.encode() + code).digest()

    def _delete_old_versions(self, folder: Path) -> None:
        versions = sorted(folder.glob(f"{self._stem}*"), key=lambda path: path.stat().st_mtime)
        for path in versions[:-_MAX_VERSIONS]:
            path.unlink(missing_ok=True)


@cache
def _delete_idle_entries(folder: Path) -> None:
    """This reads the whole folder, so a process does it only once."""
    for path in folder.glob(f"*{_HASHES}"):
        if time.time() - path.stat().st_mtime > _MAX_IDLE_SECONDS:
            path.unlink(missing_ok=True)


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:_HASH_DIGITS]

"""The disk cache of compiled CPU and GPU code, which any number of processes may share.

An entry is one file, named by a hash of everything that its code depends on, and written
atomically. There is no index for writers to race on. The file starts with a checksum of that name
and the code, so a damaged or swapped file is a miss, and the code is compiled again.
"""

import hashlib
import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from breakeven.utils.atomic_file import atomic_write

# Several environments may share the cache, so the builds that were used last are kept.
_MAX_OTHER_BUILDS, _MAX_IDLE_SECONDS = 3, 30 * 86_400
_BUILD_FOLDER = re.compile(r"(kernels|cpu)-[0-9a-f]{16}")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_root() -> Path:
    return Path(os.environ.get("BREAKEVEN_CACHE_DIR") or platformdirs.user_cache_dir("breakeven"))


@cache
def source_digest() -> str:
    """A hash of the package's source, which tells builds apart where a version number would not."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


class CacheEntry:
    """The cached code of one kernel. `key` holds all that it depends on, apart from the source."""

    def __init__(self, name: str, key: object) -> None:
        self._key = hashlib.sha256(repr((source_digest(), name, key)).encode()).digest()
        self._path = _build_folder(cache_root()) / f"{name}-{self._key.hex()[:32]}"

    def load(self) -> bytes | None:
        try:
            content = self._path.read_bytes()
        except OSError:
            return None
        checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return code if checksum == self._checksum(code) else None

    def save(self, code: bytes) -> None:
        """Store the code if possible. A full or read-only cache only costs a later compilation."""
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path) as draft:
                draft.write_bytes(self._checksum(code) + code)

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self._key + code).digest()


@cache
def _build_folder(root: Path) -> Path:
    """This build's folder. The first call marks it as used, and prunes old builds."""
    folder = root / f"kernels-{source_digest()}"
    with suppress(OSError):
        os.utime(folder)
    with suppress(OSError):
        _prune([path for path in root.iterdir() if path != folder])
    return folder


def _prune(paths: list[Path]) -> None:
    builds = [(p.stat().st_mtime, p) for p in paths if _BUILD_FOLDER.fullmatch(p.name)]
    for rank, (last_use, folder) in enumerate(sorted(builds, reverse=True)):
        if rank >= _MAX_OTHER_BUILDS or time.time() - last_use > _MAX_IDLE_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)

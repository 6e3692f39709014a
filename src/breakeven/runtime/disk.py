"""The folder for compiled code, and files that appear whole or not at all."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs


@cache
def cache_folder(name: str) -> Path | None:
    """A writable folder for compiled code, or None, in which case every process compiles anew."""
    root = os.environ.get("BREAKEVEN_CACHE_DIR") or platformdirs.user_cache_dir("breakeven")
    folder = Path(root, name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a draft that replaces `path` once the block ends without an error."""
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

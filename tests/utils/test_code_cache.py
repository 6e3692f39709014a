"""The cache of compiled code, as processes share it and disks damage it."""

import errno
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from breakeven.utils import code_cache
from breakeven.utils.code_cache import CacheEntry

TYPES = "int8", "int64", "float32", "float64"
# A kernel for another type would misread the array. It prints whether it had to compile.
KERNEL = """
import sys, numpy as np
from breakeven.cpu.jit import compiled

@compiled
def total(values):
    return values.sum()

def run(*types):
    assert [total(np.arange(10).astype(dtype)) for dtype in types] == [45] * len(types)
    print(sum(total.stats.cache_misses.values()))
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("BREAKEVEN_CACHE_DIR", str(tmp_path / "root"))
    return tmp_path / "root"


def python(code):
    command = [sys.executable, "-c", KERNEL + code]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=900, check=True
    ).stdout


def entries(root):
    return sorted(root.glob("kernels-*/*"))


def race(root, n_trials):
    """Four processes compile one kernel for four types at once, and a fifth uses their cache."""
    return python(f"""
import multiprocessing, os
context = multiprocessing.get_context("fork")
compiled(lambda values: values.sum())(np.zeros(1))  # Numba starts up once for all.

def at_once(barrier, *types):
    barrier.wait()
    run(*types)

def in_children(*tasks):
    barrier = context.Barrier(len(tasks))
    children = [context.Process(target=at_once, args=(barrier, *task)) for task in tasks]
    [child.start() for child in children], [child.join() for child in children]
    assert not any(child.exitcode for child in children)

for trial in range({n_trials}):
    os.environ["BREAKEVEN_CACHE_DIR"] = f"{root}/{{trial}}"
    in_children(*zip({TYPES}))
    in_children({TYPES})
""")


def test_processes_that_compile_at_once_leave_every_entry_right(root):
    n_trials = int(os.environ.get("CACHE_RACE_TRIALS", 3))
    assert "".join(race(root, n_trials).split()) == "11110" * n_trials


def test_entries_that_are_empty_cut_or_swapped_are_compiled_again(root):
    assert python(f"run(*{TYPES})") == "4\n"
    empty, cut, one, other = entries(root)
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-9])
    contents = one.read_bytes(), other.read_bytes()
    other.write_bytes(contents[0]), one.write_bytes(contents[1])
    assert [python(f"run(*{TYPES})") for _ in range(2)] == ["4\n", "0\n"]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_cache_is_still_read(root, monkeypatch, code):
    def fail(*arguments, **options):
        raise OSError(code, os.strerror(code))

    CacheEntry("kernel", 1).save(b"code")
    code_cache._build_folder.cache_clear()
    for owner, name in ((Path, "write_bytes"), (Path, "mkdir"), (os, "utime")):
        monkeypatch.setattr(owner, name, fail)
    CacheEntry("kernel", 2).save(b"other")
    assert [CacheEntry("kernel", key).load() for key in (1, 2)] == [b"code", None]
    assert len(entries(root)) == 1


@pytest.mark.parametrize(("days_idle", "n_kept"), [([1, 2, 3, 4, 5], 3), ([1, 40], 1)])
def test_old_builds_are_pruned_and_nothing_else(root, days_idle, n_kept):
    builds = [root / f"kernels-{days:016x}" for days in days_idle]
    others = [root / "profiles", root / "kernels-of-mine"]
    for folder, days in zip([*builds, *others], [*days_idle, 99, 99], strict=True):
        (folder / "entry").mkdir(parents=True)
        os.utime(folder, (time.time() - days * 86_400,) * 2)
    assert CacheEntry("kernel", 1).load() is None
    assert set(root.iterdir()) == {*builds[:n_kept], *others}


def test_a_child_forked_while_another_thread_compiles_finishes(root):
    code = """
import multiprocessing, threading, time
from numba.extending import overload

def slow():
    pass

@overload(slow)
def _():
    is_compiling.set()
    time.sleep(0.5)
    return lambda: None

is_compiling = threading.Event()
threading.Thread(target=compiled(lambda: slow())).start()
is_compiling.wait()
child = multiprocessing.get_context("fork").Process(target=run, args=["int8"], daemon=True)
child.start()
child.join(60)
"""
    assert python(code) == "1\n"


def test_a_child_forked_while_another_thread_frees_llvm_objects_finishes(root):
    code = """
import multiprocessing, threading, time
from llvmlite.binding import ffi

def finalize():
    with ffi.lib._lock:
        is_in_llvm.set()
        time.sleep(0.3)

is_in_llvm = threading.Event()
threading.Thread(target=finalize).start()
is_in_llvm.wait()
child = multiprocessing.get_context("fork").Process(target=run, args=["int8"], daemon=True)
child.start()
child.join(60)
"""
    assert python(code) == "1\n"

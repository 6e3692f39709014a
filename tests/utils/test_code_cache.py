"""The cache of compiled code, as processes share it and disks damage it."""

import errno
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from breakeven.utils import code_cache, source_digest
from breakeven.utils.code_cache import CacheEntry

TYPES = "int8", "int64", "float32", "float64"
# A kernel for another type would misread the array. It prints whether it had to compile.
KERNEL = """
import sys, numba, numpy as np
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


@pytest.fixture
def python(tmp_path):
    def run(code):
        (tmp_path / "kernel.py").write_text(KERNEL)
        command = [sys.executable, "-c", f"from kernel import *\n{code}"]
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=900)

    return run


def entries(root):
    return sorted(root.glob("kernels/*"))


def race(python, root, n_trials):
    """Four processes compile one kernel for four types at once, and a fifth uses their cache."""
    return python(f"""
import multiprocessing, os
context = multiprocessing.get_context("fork")
numba.njit(lambda values: values.sum())(np.zeros(1))  # Numba starts up once for all.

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


def test_processes_that_compile_at_once_leave_every_entry_right(python, root):
    n_trials = int(os.environ.get("CACHE_RACE_TRIALS", 3))
    assert "".join(race(python, root, n_trials).split()) == "11110" * n_trials


def test_entries_that_are_empty_cut_or_swapped_are_compiled_again(python, root):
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

    CacheEntry("kernel", 1, 0).save(b"code")
    for owner, name in ((Path, "write_bytes"), (Path, "mkdir"), (os, "utime")):
        monkeypatch.setattr(owner, name, fail)
    CacheEntry("kernel", 2, 0).save(b"other")
    assert [CacheEntry("kernel", key, 0).load() for key in (1, 2)] == [b"code", None]
    assert len(entries(root)) == 1


@pytest.mark.parametrize(("days_idle", "n_kept"), [([1, 2, 3, 4], 3), ([1, 40], 1)])
def test_old_versions_are_pruned_and_nothing_else(root, days_idle, n_kept):
    CacheEntry("kernel", "another variant", 0).save(b"code")
    (root / "kernels" / "notes-of-mine").touch()
    os.utime(root / "kernels" / "notes-of-mine", (0, 0))
    for days in days_idle:
        before = set(entries(root))
        CacheEntry("kernel", 1, days).save(b"code")
        os.utime(*set(entries(root)) - before, (time.time() - days * 86_400,) * 2)
    code_cache._delete_idle_entries.cache_clear()
    CacheEntry("kernel", 1, 0).save(b"code")
    assert [days for days in days_idle if CacheEntry("kernel", 1, days).load()] == days_idle[
        :n_kept
    ]
    assert len(entries(root)) == n_kept + 3


@pytest.mark.parametrize(
    ("edited", "is_recompiled"),
    [
        ("trees/cpu/predictor.py", True),
        ("trees/structs.py", True),  # It is imported as a name of its package.
        ("compat/numba_compiler.py", True),  # It is imported through another module.
        ("trees/model.py", False),
        ("svm/cpu/backend.py", False),
    ],
)
def test_an_edit_recompiles_only_the_kernels_that_import_it(edited, is_recompiled, monkeypatch):
    def digest():
        source_digest._hash_file.cache_clear()
        return source_digest.module_digest.__wrapped__(package / "trees/cpu/predictor.py")

    package, read = source_digest.PACKAGE, Path.read_bytes
    with monkeypatch.context() as patch:
        patch.setattr(
            Path, "read_bytes", lambda path: read(path) + b"#" * (path == package / edited)
        )
        after = digest()
    assert (digest() != after) == is_recompiled


def test_every_import_has_the_form_that_the_digest_follows():
    for path in source_digest.PACKAGE.rglob("*.py"):
        assert not re.search(r"(?m)^(import breakeven|from \.)", path.read_text("utf-8")), path


def test_a_child_forked_while_another_thread_compiles_finishes(python, root):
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
threading.Thread(target=numba.njit(lambda: slow())).start()
is_compiling.wait()
child = multiprocessing.get_context("fork").Process(target=run, args=["int8"], daemon=True)
child.start()
child.join(60)
"""
    assert python(code) == "1\n"


def test_a_child_forked_while_another_thread_frees_llvm_objects_finishes(python, root):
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


CLOSURES = """
from breakeven.cpu.jit import compiled, compiled_helper

def make(factor):
    @compiled_helper
    def power(n):  # Recursion keeps it from being inlined.
        return factor * power(n - 1) - power(n - 2) % 1 if n > 0 else 1
    return power

of_two, of_three = make(2), make(3)

@compiled
def first(n):
    return of_two(n)

@compiled
def second(n):
    return of_three(n)
"""


@pytest.mark.parametrize("forks", [False, True])
def test_kernels_from_two_processes_each_call_their_own_closure(python, root, tmp_path, forks):
    (tmp_path / "closures.py").write_text(CLOSURES)
    if forks:
        python("""
import closures, multiprocessing
for kernel in closures.first, closures.second:
    (child := multiprocessing.get_context("fork").Process(target=kernel, args=[3])).start()
    child.join()
""")
    else:
        python("import closures; closures.first(3)"), python("import closures; closures.second(3)")
    assert len(entries(root)) == 2
    assert python("from closures import *; print(first(3), second(3))") == "8 27\n"

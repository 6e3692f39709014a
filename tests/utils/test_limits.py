"""The threads and the memory that a call may use."""

import subprocess
import sys

import joblib
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from threadpoolctl import threadpool_limits

import breakeven as be
from breakeven.utils import config, limits
from breakeven.utils.threads import read_ahead

GIB = 1 << 30


def threads_of_a_fit():
    return be.PCA(1, device="cpu").fit(np.eye(3)).report_.threads


def test_openmps_limits_hold_unless_threads_are_asked_for(monkeypatch):
    monkeypatch.setattr(config, "usable_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    limits.thread_pools()  # `threadpool_limits` reaches only libraries that are loaded.
    with threadpool_limits(5):
        assert threads_of_a_fit() == 5
        monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
        assert threads_of_a_fit() == 3
    with threadpool_limits(1):
        assert threads_of_a_fit() == 1
        assert list(read_ahead([config.n_threads], 1)) == [1]
        with be.config(n_threads=4):
            assert threads_of_a_fit() == 4


AFTER_A_CLUSTER = """
import os, distributed, breakeven as be
if __name__ == "__main__":
    with {start} as client:
        from breakeven.utils.limits import openmp_limit
        is_restored = "OMP_NUM_THREADS" not in os.environ
        be.read("rows.csv").to_numpy()
        import pyarrow
        print(openmp_limit() > 1, pyarrow.cpu_count() > 1)
        print(client.submit(openmp_limit).result(), is_restored)
"""
OWN_CLIENT = "distributed.Client(n_workers=1, host='127.0.0.1', dashboard_address=None)"


@pytest.mark.skipif(limits.usable_cores() < 2 or sys.platform == "win32", reason="no limit to see")
@pytest.mark.parametrize(
    ("start", "given"), [("be.local_cluster(1)", ""), (OWN_CLIENT, ""), (OWN_CLIENT, "1")]
)
def test_a_cluster_does_not_limit_its_clients_threads(tmp_path, monkeypatch, start, given):
    monkeypatch.setenv("OMP_NUM_THREADS", given)
    if not given:
        monkeypatch.delenv("OMP_NUM_THREADS")
    (tmp_path / "script.py").write_text(AFTER_A_CLUSTER.format(start=start))
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    printed = subprocess.check_output([sys.executable, "script.py"], text=True, cwd=tmp_path)
    assert printed.split() == [str(not given), str(not given), "1", str(start != OWN_CLIENT)]


def test_a_joblib_worker_keeps_to_its_share():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(threads_of_a_fit)()]) == [1]


@pytest.mark.parametrize(
    ("membership", "mount", "limit", "usage", "prefix", "unlimited"),
    [
        ("0::/job/step", "", "max", "current", "", "max"),
        ("4:memory:/job/step", "memory", "limit_in_bytes", "usage_in_bytes", "total_", 2**63),
    ],
)
def test_a_parent_cgroups_limit_counts_without_its_cached_files(
    membership, mount, limit, usage, prefix, unlimited, tmp_path, monkeypatch
):
    (tmp_path / "cgroup").write_text(f"2:cpu:/\n{membership}\n")
    for path, n_bytes in (("job", GIB), ("job/step", unlimited)):
        (folder := tmp_path / mount / path).mkdir(parents=True)
        (folder / f"memory.{limit}").write_text(f"{n_bytes}\n")
        (folder / f"memory.{usage}").write_text(f"{GIB - 1000}\n")
        (folder / "memory.stat").write_text(f"{prefix}active_file 20\n{prefix}inactive_file 3\n")
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "_limiting_cgroups", limits._limiting_cgroups.__wrapped__)
    assert limits.available_memory() == 1023


@pytest.mark.parametrize(("kind", "counted"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_file_larger_than_the_rlimit_is_streamed(kind, counted, tmp_path):
    column = np.tile([-1.0, 1.0], 1 << 16)
    part = pa.table({f"c{i}": column for i in range(64)})
    with pq.ParquetWriter(tmp_path / "large.parquet", part.schema) as writer:
        for _ in range(20):  # 1.25 GiB
            writer.write_table(part)
    code = f"""
import resource, psutil, breakeven as be
table = be.read("large.parquet")
with be.config(n_threads=2):
    be.PCA(1, device="cpu").fit(table[:1000])
    limit = psutil.Process().memory_info().{counted} + {GIB}
    resource.setrlimit(resource.{kind}, (limit, limit))
    print(be.PCA(1, device="cpu").fit(table).explained_variance_[0])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(64, rel=1e-6)

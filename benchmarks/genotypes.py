"""PCA with 10 components from a PLINK fileset, beside `plink2 --pca approx` if it is on the path.

The error is the largest residual of an eigenvalue equation, relative to its eigenvalue. It is
computed from the file by plain NumPy, or by plain CuPy for the GPU's case.
"""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import (
    NO_TARGET,
    OURS,
    Case,
    Metric,
    SlowPeer,
    has_gpu,
    peak_host_gigabytes,
    speedup,
)
from breakeven.utils.config import n_threads

N_COMPONENTS, TOLERANCE = 10, 0.01
PLINK = "plink2 --pca approx"
# Each byte has four calls. A call's code gives its count of the first allele.
_COUNTS = np.float32([2, np.nan, 1, 0])[np.arange(256)[:, None] >> [0, 2, 4, 6] & 3]


def cases():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cohort.bed")
        # Four populations leave seven of the components in the noise, where they converge slowly.
        for n_populations in (12, 4):
            workloads.write_bed(path, 20_000, 50_000, n_populations)
            yield cpu_case(path, f"CPU, 20,000 x 50,000 genotypes, {n_populations} populations")
        if has_gpu():
            import cupy

            workloads.write_bed(path, 488_000, 147_000, 12)
            calls = {OURS: partial(ours, path, "cuda")}
            name = "GPU, 488,000 x 147,000 genotypes, 12 populations"
            yield Case(name, calls, partial(error, path, xp=cupy), TOLERANCE, 15.0)


def cpu_case(path, name):
    call, peers = partial(ours, path, "cpu"), {}
    if shutil.which("plink2"):
        peers[PLINK] = SlowPeer(f"{PLINK}, {name}", partial(plink, path), partial(error, path))
    memory = Metric(lambda: 1e9 * peak_host_gigabytes(call) / path.stat().st_size, 1.3)
    return Case(
        name,
        {OURS: call},
        partial(error, path),
        TOLERANCE,
        speedup(5) if peers else NO_TARGET,
        metrics={"memory over the file's size": memory},
        slow_peers=peers,
    )


def ours(path, device):
    return be.PCA(N_COMPONENTS, scale="allele", device=device).fit_transform(be.read(path))


def plink(path):
    stem = path.with_suffix("")
    options = "--bfile", stem, "--out", stem, "--threads", n_threads(), "--pca", N_COMPONENTS
    subprocess.run(["plink2", *map(str, options), "approx"], check=True, capture_output=True)
    return np.loadtxt(path.with_suffix(".eigenvec"), usecols=range(2, 2 + N_COMPONENTS))


def error(path, scores, xp=np):
    vectors = xp.asarray(scores / np.linalg.norm(scores, axis=0), np.float32)
    packed = np.memmap(path, np.uint8, "r", 3).reshape(-1, -(-len(scores) // 4))
    products, counts_by_byte = xp.zeros(vectors.shape), xp.asarray(_COUNTS)
    for start in range(0, len(packed), 256):
        block = xp.asarray(packed[start : start + 256])
        counts = counts_by_byte[block].reshape(len(block), -1)[:, : len(scores)]
        means = xp.nanmean(counts, axis=1, keepdims=True)
        scaled = xp.nan_to_num((counts - means) / xp.sqrt(means * (1 - means / 2)))
        products += scaled.T @ (scaled @ vectors)
    values = (vectors * products).sum(axis=0)
    return float((xp.linalg.norm(products - values * vectors, axis=0) / values).max())

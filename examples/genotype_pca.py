"""Find two principal components of a genotype file, on one Dask worker and then on two.

Usage: python genotype_pca.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import breakeven as be


def write_genotypes(path: Path, n_rows: int, n_markers: int = 1000) -> None:
    """Write allele counts from three populations, in row groups that workers can divide."""
    rng = np.random.default_rng(0)
    frequencies = rng.uniform(0.2, 0.8, n_markers) + rng.normal(0, 0.05, (3, n_markers))
    populations = rng.integers(3, size=n_rows)
    markers = {
        f"snp{index}": rng.binomial(2, frequency.clip(0, 1)[populations]).astype(np.int8)
        for index, frequency in enumerate(frequencies.T)
    }
    pq.write_table(pa.table(markers), path, row_group_size=n_rows // 8)


if __name__ == "__main__":  # Each worker imports this file, and must not run this part.
    n_rows = int(sys.argv[1]) if sys.argv[1:] else 200_000
    with tempfile.TemporaryDirectory() as folder, be.local_cluster(2) as client:
        write_genotypes(path := Path(folder, "snps.parquet"), n_rows)
        for n_workers in (1, 2):
            with be.config(client=client, n_workers=n_workers):
                be.PCA(2).fit(be.read(path))  # The first fit on a worker loads its kernels.
                model = be.PCA(2).fit(be.read(path))
            report, variances = model.report_, model.explained_variance_.round(2)
            print(f"workers: {report.workers}, {report.seconds:.2f} s, variances {variances}")

"""Two components of a genotype file, on one Dask worker and on two: genotype_pca.py [ROWS]"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import breakeven as be


def write_genotypes(path: Path, n_rows: int, n_markers: int = 1000) -> None:
    """Allele counts of three populations, in row groups that workers can divide."""
    random = np.random.default_rng(0)
    frequencies = random.uniform(0.2, 0.8, n_markers) + random.normal(0, 0.05, (3, n_markers))
    populations = random.integers(3, size=n_rows)
    markers = {
        f"snp{place}": random.binomial(2, own.clip(0, 1)[populations]).astype(np.int8)
        for place, own in enumerate(frequencies.T)
    }
    pq.write_table(pa.table(markers), path, row_group_size=n_rows // 8)


if __name__ == "__main__":  # Workers import this file.
    n_rows = int(sys.argv[1]) if sys.argv[1:] else 200_000
    with tempfile.TemporaryDirectory() as folder, be.local_cluster(2) as client:
        write_genotypes(path := Path(folder, "snps.parquet"), n_rows)
        for n_workers in (1, 2):
            with be.config(client=client, n_workers=n_workers):
                be.PCA(2).fit(be.read(path))  # The first fit on a worker loads its kernels.
                model = be.PCA(2).fit(be.read(path))
            report, variances = model.report_, model.explained_variance_.round(2)
            print(f"workers: {report.workers}, {report.seconds:.2f} s, variances {variances}")

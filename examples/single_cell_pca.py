"""PCA of sparse single-cell counts in an AnnData, stored where Scanpy looks for it.

The counts are centred and scaled as they are read, so they are never made dense.

Usage: python single_cell_pca.py [CELLS | FILE.h5ad]
"""

import sys

import anndata
import numpy as np
import scipy.sparse

import breakeven as be


def simulate(n_cells: int, n_genes: int = 2000, n_types: int = 5) -> anndata.AnnData:
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-3, 1, n_genes) * rng.lognormal(0, 0.7, (n_types, n_genes))
    blocks = [
        rng.poisson(rates[number % n_types], (100, n_genes)) for number in range(n_cells // 100)
    ]
    return anndata.AnnData(scipy.sparse.vstack(list(map(scipy.sparse.csr_array, blocks))))


argument = sys.argv[1] if sys.argv[1:] else "20000"
cells = simulate(int(argument)) if argument.isdigit() else anndata.read_h5ad(argument)

# Give every cell a total of 10,000, and take logarithms. Zeros stay zeros.
counts = scipy.sparse.csr_array(cells.X, dtype=np.float32)
cells.X = (scipy.sparse.diags_array(1e4 / counts.sum(axis=1).clip(1)) @ counts).log1p()

pca = be.PCA(50, scale=True)
cells.obsm["X_pca"] = pca.fit_transform(cells.X)
cells.varm["PCs"] = pca.components_.T
cells.uns["pca"] = {
    "variance": pca.explained_variance_,
    "variance_ratio": pca.explained_variance_ratio_,
}
print(cells, pca.report_, f"variances: {pca.explained_variance_[:6].round(1)}", sep="\n")

"""Principal component analysis.

Throughout this package, A is the standardized data: centred, optionally scaled, and with missing
values filled in. PCA finds the leading eigenpairs of AᵀA. A set of vectors is a matrix with one
vector per row, like `components_`.

A fit goes from `estimators/` to the driver in `pca.py`, and from there to one of the `solvers/`.
The solvers reach the data only through a `PcaBackend`, which `blocks.py` implements as a loop over
blocks of rows. The kernels for one block are in `cpu/` and `cuda/`. Packed genotypes have a backend
of their own, in `genotypes.py`. `TruncatedSVD` takes the same path, and leaves A uncentred.
"""

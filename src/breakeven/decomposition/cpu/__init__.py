"""PCA's passes over the data, in Numba."""

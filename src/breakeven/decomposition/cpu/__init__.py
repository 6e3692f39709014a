"""The CPU backend of PCA, and its Numba kernels."""

"""The CPU backend of the linear SVMs, and its Numba kernels."""

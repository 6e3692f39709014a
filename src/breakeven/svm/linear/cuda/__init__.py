"""The CUDA backend of the linear SVMs, and its kernels."""

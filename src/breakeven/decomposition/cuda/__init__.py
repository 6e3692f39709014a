"""The CUDA backend of PCA, and its kernels."""

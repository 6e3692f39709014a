from breakeven.svm.kernel_cache import KernelCache as Store  # noqa: F401  # MOVED

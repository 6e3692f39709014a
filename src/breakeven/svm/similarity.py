from breakeven.svm.kernel_functions import KernelType as Shape  # noqa: F401  # MOVED

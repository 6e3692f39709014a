"""The CUDA backend: the kernels, and the launchers that go with them."""

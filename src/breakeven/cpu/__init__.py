"""What CPU kernels are built from: the JIT decorators, SIMD vectors and the thread team."""

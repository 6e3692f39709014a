// Kernel values from dot products.

template <int SHAPE>
struct Similarity {
  int degree;
  REAL gamma, coef0;

  __device__ Similarity(const Kernel& kernel)
      : degree(kernel.degree),
        gamma(kernel.gamma * (SHAPE == RBF ? 1.4426950408889634 : 1)),  // for exp2
        coef0(kernel.coef0) {}

  __device__ REAL operator()(REAL dot, REAL norm, REAL other_norm) const {
    if (SHAPE == LINEAR) return dot;
    if (SHAPE == RBF) {
      const REAL exponent = gamma * ((dot - norm) + (dot - other_norm));
      return exp2(exponent > 0 ? REAL(0) : exponent);
    }
    REAL base = gamma * dot + coef0, power = 1;
    if (SHAPE == SIGMOID) return tanh(base);
    for (int bits = degree; bits; bits >>= 1, base *= base) {
      if (bits & 1) power *= base;
    }
    return power;
  }
};

// Calls `work` with the kernel as a function, so that the choice of shape is outside its loops.
template <typename Work>
__device__ void with_kernel(const Kernel& kernel, Work work) {
  if (kernel.shape == RBF) work(Similarity<RBF>(kernel));
  else if (kernel.shape == LINEAR) work(Similarity<LINEAR>(kernel));
  else if (kernel.shape == POLY) work(Similarity<POLY>(kernel));
  else work(Similarity<SIGMOID>(kernel));
}
